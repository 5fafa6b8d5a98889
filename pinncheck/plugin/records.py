"""The `runs` fixture: a study's records, from the store or from those that are committed."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import pytest

from pinncheck.locations import bundled
from pinncheck.plugin.items import FROM_STORE, claim_of
from pinncheck.plugin.judging import judge_of
from pinncheck.plugin.tiers import require_cuda
from pinncheck.plugin.training import training_of

if TYPE_CHECKING:
    from pinncheck.runs import Study
    from pinncheck.runs.study import Scale
    from pinncheck.testing import Runs
    from pinncheck.training import Machine, RunRecord, RunSpec


@pytest.fixture
def runs(request: pytest.FixtureRequest) -> "Runs":
    """The records of the study that `pinncheck.testing.trained` gives this test."""
    from pinncheck.runs import Store
    from pinncheck.runs.archive import Archive
    from pinncheck.runs.schedule import machine_of, needs_gpu
    from pinncheck.usercode.memo import one_job

    study, option = request.param, request.config.option
    if study.waiting:
        pytest.skip(study.waiting)
    ours = request.path.resolve().is_relative_to(bundled("claims").resolve())
    archive = Archive(None if ours else request.config.rootpath / "fixtures" / "records")
    with one_job():
        machine = machine_of(needs_gpu(study))
        if not option.from_records:
            found = _whole(study, partial(_trained, request.config, study.scale, machine))
            assert found
            for arm, records in found.records.items() if option.save_records else ():
                for spec, record in zip(study.specs(arm), records, strict=True):
                    archive.add(spec, record)
            return found
        stored = partial(Store().record, machine=machine)
        if option.prefer_store and (found := _whole(study, stored)):
            request.node.stash[FROM_STORE] = True
            return found
        if found := _whole(study, archive.record) or _whole(study, Archive().record):
            return found
    lack = f"no committed record, or a stale one, at {study.scale} scale"
    if (claim := claim_of(request.node)) and judge_of(request.config).expected(request.node, claim):
        pytest.fail(
            f"The ledger has a verdict for {claim.id}, but {archive.folder} has {lack}. "
            "Train it again with --save-records.",
            pytrace=False,
        )
    pytest.skip(lack)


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


def _trained(
    config: pytest.Config, scale: "Scale", machine: "Machine", spec: "RunSpec"
) -> "RunRecord":
    """A run that the store has needs no GPU."""
    from pinncheck.training.checkpoint import OutOfTime

    training = training_of(config)
    store = training.store()
    if record := store.record(spec, machine):
        return record
    if training.on_slurm and not store.out_of_time:
        pytest.fail("a run crashed on Slurm; its reason is above", pytrace=False)
    if scale == "paper" and not training.on_slurm:
        require_cuda(config)
    try:
        return store.run(spec, machine).record
    except OutOfTime:
        pytest.skip("the time limit passed; the same command continues the training")
