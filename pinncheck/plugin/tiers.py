"""Which tests run, and the trainings behind them."""

import re
import warnings
from collections.abc import Generator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from pinncheck.errors import InputError
from pinncheck.plugin.items import claim_of, study_of, tier_of
from pinncheck.plugin.training import training_of

if TYPE_CHECKING:
    from pinncheck.runs import Store, Study
    from pinncheck.runs.pool import Wanted
    from pinncheck.runs.study import Scale
    from pinncheck.testing import Runs
    from pinncheck.training import RunRecord, RunSpec


def require_cuda(config: pytest.Config) -> None:
    """Skip the current test if there is no CUDA, or fail it under `--require-gpu`."""
    import torch

    if not torch.cuda.is_available():
        if config.option.require_gpu:
            pytest.fail("--require-gpu was given, but torch finds no CUDA device", pytrace=False)
        pytest.skip("torch finds no CUDA device")


@pytest.fixture
def runs(request: pytest.FixtureRequest) -> "Runs":
    """The records of the study that `pinncheck.testing.trained` gives this test."""
    from pinncheck.runs.archive import Archive
    from pinncheck.testing import Runs

    study, option, archive = request.param, request.config.option, Archive()
    if option.from_records:
        records = {}
        for spec in study.all_specs():
            if not (record := archive.record(spec)):
                pytest.skip(f"no committed record, or a stale one, at {study.scale} scale")
            records[spec] = record
    else:
        records = _stored(study, request.config)
        for spec in records if option.save_records else ():
            archive.add(spec, records[spec])
    return Runs(study, {arm: [records[spec] for spec in study.specs(arm)] for arm in study.arms})


def _stored(study: "Study", config: pytest.Config) -> "dict[RunSpec, RunRecord]":
    """A study that the store has whole needs no GPU."""
    from pinncheck.runs import machine_for
    from pinncheck.training.checkpoint import OutOfTime

    training = training_of(config)
    store, machine, records = training.store(), machine_for(study.scale), {}
    for spec in study.all_specs():
        if not (record := store.record(spec, machine)):
            if training.on_slurm and not store.out_of_time:
                pytest.fail("a run crashed on Slurm; its reason is above", pytrace=False)
            if study.scale == "paper" and not training.on_slurm:
                require_cuda(config)
            try:
                record = store.run(spec, machine).record
            except OutOfTime:
                pytest.skip("the time limit passed; the same command continues the training")
        records[spec] = record
    return records


class Tiers:
    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> None:
        """Mark the fast claims before `-m` looks, and drop trainings that it does not name."""
        named = {"fast", *re.findall(r"\w+", config.option.markexpr)}
        for item in items:
            if claim := claim_of(item):
                item.extra_keyword_matches.add(claim.id)
                if not study_of(item):
                    item.add_marker("fast")
        if unasked := [item for item in items if tier_of(item) not in named]:
            config.hook.pytest_deselected(items=unasked)
            items[:] = [item for item in items if tier_of(item) in named]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        option = session.config.option
        idle = option.collectonly or option.from_records or session.testsfailed
        if not idle and any(map(study_of, session.items)):
            with warnings.catch_warnings():
                # pytest turns these on, and torch's compiler is full of them.
                warnings.simplefilter("ignore", DeprecationWarning)
                _train_missing(session)
        return (yield)


def _train_missing(session: pytest.Session) -> None:
    """Train before any test runs. xdist deals out tests, but this way its workers share runs."""
    from pinncheck.report.terminal.progress import OUT_OF_TIME, local_trainer, say
    from pinncheck.runs import machine_for
    from pinncheck.training.checkpoint import OutOfTime

    training, studies = (
        training_of(session.config),
        list(filter(None, map(study_of, session.items))),
    )
    store, worker = training.store(), getattr(session.config, "workerinput", {}).get("workerid")

    def wanted(*scales: "Scale") -> "list[Wanted]":
        found: dict[Path, Wanted] = {}
        for study in (study for study in studies if study.scale in scales):
            # The test that needs a bad spec reports it.
            with suppress(Exception):
                runs = [(spec, machine_for(study.scale)) for spec in study.all_specs()]
                found |= {store.path(*run): run for run in runs}
        return list(found.values())

    try:
        if training.on_slurm:
            for scale in sorted({study.scale for study in studies}):
                local_trainer(store, training.slurm(scale))(wanted(scale))
        else:
            gpu = machine_for("paper").device == "cuda"
            _train_here(wanted("desk", "paper") if gpu else wanted("desk"), store, worker)
    except OutOfTime:
        if worker in (None, "gw0"):
            say(OUT_OF_TIME)
    except InputError as error:
        raise pytest.UsageError(str(error)) from None


def _train_here(wanted: "list[Wanted]", store: "Store", worker: str | None) -> None:
    from filelock import Timeout

    from pinncheck.report.terminal.progress import say, training_bar
    from pinncheck.training.checkpoint import OutOfTime

    missing = [run for run in wanted if store.record(*run) is None]
    if wanted and worker in (None, "gw0"):
        say(f"\npinncheck: {len(missing)} of {len(wanted)} runs are missing from {store.folder}")
    for number, (spec, machine) in enumerate(missing, start=1):
        label = f"[{number}/{len(missing)}]"
        try:
            if store.record(spec, machine) is None:
                with training_bar(spec, label, live=worker is None) as bar:
                    bar.finish(store.run(spec, machine, bar.update, wait=False).record)
        except Timeout:
            continue
        except OutOfTime:
            raise
        except Exception as error:  # noqa: BLE001
            say(f"{label} failed, and the test that needs it will show why: {error!r}")
