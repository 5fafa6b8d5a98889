"""Whether the alignment study still comes out as it did. Whether the paper is right is a claim."""

import json
from statistics import geometric_mean

import protocols
import pytest
from syrupy.extensions.json import JSONSnapshotExtension

from pinncheck.judging.statistics import successes
from pinncheck.locations import bundled
from pinncheck.testing import exactly, near, trained, within_factor

# A run repeats bit for bit on one machine. Another processor rounds differently, which is enough
# to move a seed between success (0.01) and failure (1). We allow that for four seeds of ten,
# and it moves the geometric mean by 100^(4/10), or 6.3.
TOLERANCES = {
    "parameters": exactly,
    "successes": lambda stored: near(stored, abs=4),
    "mean_rl2": lambda stored: within_factor(10, stored),
}


class WithinTolerance(JSONSnapshotExtension):
    @classmethod
    def dirname(cls, *, test_location):
        return str(bundled("fixtures") / "snapshots")

    def matches(self, *, serialized_data, snapshot_data):
        now, stored = json.loads(serialized_data), json.loads(snapshot_data)
        return now.keys() == stored.keys() and all(
            allowed(stored[arm][name]).matches(now[arm][name])
            for arm in now
            for name, allowed in TOLERANCES.items()
        )


@trained(*(study for study in protocols.ALIGNMENT if study.scale == "desk" and not study.waiting))
def test_alignment(runs, snapshot):
    summary = {
        arm: {
            "parameters": records[0].parameters,
            "successes": successes(runs[arm]),
            "mean_rl2": float(f"{geometric_mean(runs[arm]):.3g}"),
        }
        for arm, records in runs.records.items()
    }
    assert summary == snapshot.use_extension(WithinTolerance)


@pytest.mark.parametrize(
    ("change", "matches"),
    [
        ({"successes": 2, "mean_rl2": 0.09}, True),
        ({"successes": 1}, False),
        ({"mean_rl2": 0.11}, False),
        ({"parameters": 8}, False),
    ],
)
def test_tolerances_reject_a_real_change(change, matches):
    stored = {"parameters": 7, "successes": 6, "mean_rl2": 0.01}
    now, then = (json.dumps({"arm": values}) for values in (stored | change, stored))
    assert WithinTolerance().matches(serialized_data=now, snapshot_data=then) == matches
