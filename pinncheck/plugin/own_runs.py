"""`--prefer-store`: judge what this machine has trained, and committed records for the rest."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import pytest

from pinncheck.plugin.items import FROM_STORE

if TYPE_CHECKING:
    from pinncheck.runs import Study
    from pinncheck.testing import Runs
    from pinncheck.training import RunRecord, RunSpec


@pytest.fixture
def runs(request: pytest.FixtureRequest) -> "Runs":
    """Takes the place of the usual fixture, and trains nothing."""
    from pinncheck.runs import Store, machine_for
    from pinncheck.runs.archive import Archive

    study, store = request.param, Store()
    if own := _whole(study, lambda spec: store.record(spec, machine_for(study.scale))):
        request.node.stash[FROM_STORE] = True
        return own
    return _whole(study, Archive().record) or pytest.skip(
        "Neither the store nor the committed records have all its runs."
    )


def _whole(study: "Study", find: "Callable[[RunSpec], RunRecord | None]") -> "Runs | None":
    """Every run from one place or none, so that no pair mixes two machines."""
    from pinncheck.testing import Runs

    found = Runs(study, {arm: [] for arm in study.arms})
    for arm, records in found.records.items():
        for spec in study.specs(arm):
            if not (record := find(spec)):
                return None
            records.append(record)
    return found
