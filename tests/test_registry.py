"""The claims, the ledger and the committed records must tell one story."""

import json
import re
from contextlib import suppress
from functools import cache
from importlib import import_module
from math import isfinite

import pytest

from pinncheck.judging.evidence import gathering
from pinncheck.judging.ledger import read_ledger
from pinncheck.judging.verdicts import Unfavourable
from pinncheck.locations import bundled
from pinncheck.runs.archive import Archive
from pinncheck.runs.fingerprints import miniature
from pinncheck.testing import Runs
from pinncheck.training import Machine, RunRecord, train

LEDGER = read_ledger(bundled("fixtures") / "ledger.toml")


def studied_claims():
    for path in sorted(bundled("claims").glob("*/test_*.py")):
        module = import_module(f"{path.parent.name}.{path.stem}")
        for test in (value for name, value in vars(module).items() if name.startswith("test_")):
            for mark in test.pytestmark:
                if mark.name == "parametrize" and mark.args[0] == "runs":
                    yield from ((test, case.values[0]) for case in mark.args[1])


STUDIED = list(studied_claims())


def key_of(test, study):
    (claim,) = (mark.args[0] for mark in test.pytestmark if mark.name == "claim")
    return f"{claim.id}[{study.name}]"


def at(scale):
    cases = [
        pytest.param(t, s, id=f"{t.__name__}-{s.name}") for t, s in STUDIED if s.scale == scale
    ]
    return pytest.mark.parametrize(("test", "study"), cases)


def test_every_claim_has_a_well_formed_id_and_a_statement(registry):
    assert sum(not entry["id"].startswith("ours") for entry in registry) == 140
    for entry in registry:
        assert re.fullmatch(r"(paper|lesson|ours)\.\w+\.\w+", entry["id"])
        assert entry["source"].lower().startswith(entry["id"].partition(".")[0])
        assert all(test["statement"] for test in entry["tests"].values())


def test_ledger_has_every_verdict_that_needs_no_gpu_and_no_stray_one(registry):
    waiting = {key_of(test, study) for test, study in STUDIED if study.waiting}
    keys = {
        entry["id"] if study == "fast" else f"{entry['id']}[{study}]"
        for entry in registry
        for study in entry["verdicts"]
    }
    assert {key for key in keys if "[paper" not in key} - waiting <= set(LEDGER) <= keys - waiting


def test_refuted_claims_and_no_others_have_a_correction(registry):
    corrected = {e["id"] for e in registry if any(t["corrected"] for t in e["tests"].values())}
    assert corrected == {key for key, verdict in LEDGER.items() if verdict == "refuted"}


def test_every_training_claim_can_run_at_a_desk(registry):
    trainings = [e for e in registry if e["kind"] == "training" or "gpu" in e["marks"]]
    assert all("desk" in entry["marks"] for entry in trainings)


@at("desk")
def test_a_ledger_entry_rests_on_complete_records_that_are_not_stale(test, study):
    recorded = all(Archive().record(spec) for spec in study.all_specs())
    assert recorded == (key_of(test, study) in LEDGER)


def test_every_committed_loss_is_the_sum_of_its_weighted_terms():
    """Where a remedy weighs single points, only a record that lists the weighted terms can tell."""
    plain = {
        Archive().path(spec)
        for _, study in STUDIED
        for spec in study.all_specs()
        if not any(remedy.has("weights") for remedy in spec.resolved().remedies)
    }
    for path in Archive().folder.glob("*/*.json"):
        values = json.loads(path.read_bytes())
        record = RunRecord.from_json({k: v for k, v in values.items() if k != "fingerprint"})
        assert not record.withdrawn, path
        totals = [sum(record.weighted_terms.values())] if record.weighted_terms else []
        if path in plain:
            spec = record.spec
            weights = spec["weights"] | {
                "alignment": sum(r.get("alpha", 0) for r in spec["remedies"])
            }
            total = sum(weights[name.partition(".")[0]] * v for name, v in record.terms.items())
            totals.append(spec.get("loss_scale", 1) * total)
        # FP32 sums of some thousand squares, in another order.
        assert totals == pytest.approx([record.loss] * len(totals), rel=1e-5, abs=0), path


def test_every_committed_record_belongs_to_a_study():
    wanted = {Archive().path(spec) for _, study in STUDIED for spec in study.all_specs()}
    assert set(Archive().folder.glob("*/*.json")) <= wanted


@cache
def smoke_record(spec):
    """The full-size model under its remedies, for a few steps on a few points."""
    record = train(miniature(spec.resolved()), Machine(compile=False)).record
    # Calls of two iterations cannot backtrack, so the end may be worse than the start.
    assert isfinite(record.history[0]["loss"])
    assert record.evaluations > 2
    return record


@at("paper")
def test_full_size_study_trains_and_reaches_a_verdict_on_the_cpu(test, study):
    records = {arm: [smoke_record(spec)] * study.seeds for arm, spec in study.arms.items()}
    with gathering("") as evidence, suppress(Unfavourable):
        test(Runs(study, records))
    assert evidence.listed()
