"""Which tests run, and the trainings behind them."""

import re
import warnings
from collections.abc import Generator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from pinncheck.plugin.items import claim_of, study_of, tier_of

if TYPE_CHECKING:
    from pinncheck.testing import Runs
    from pinncheck.training import Machine, RunSpec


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
    from pinncheck.runs import Store, machine_for
    from pinncheck.runs.archive import Archive
    from pinncheck.testing import Runs

    study, option = request.param, request.config.option
    if study.scale == "paper" and not option.from_records:
        require_cuda(request.config)
    archive, store, records = Archive(), Store(), {}
    for spec in study.all_specs():
        if not option.from_records:
            records[spec] = store.run(spec, machine_for(study.scale)).record
            if option.save_records:
                archive.add(spec, records[spec])
        elif record := archive.record(spec):
            records[spec] = record
        else:
            pytest.skip(f"no committed record, or a stale one, at {study.scale} scale")
    return Runs(study, {arm: [records[spec] for spec in study.specs(arm)] for arm in study.arms})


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
    from filelock import Timeout

    from pinncheck.report.progress import say, training_bar
    from pinncheck.runs import Store, machine_for

    store = Store()
    wanted: dict[Path, tuple[RunSpec, Machine]] = {}
    for study in filter(None, map(study_of, session.items)):
        machine = machine_for(study.scale)
        if study.scale == "desk" or machine.device == "cuda":
            # The test that needs a bad spec reports it.
            with suppress(Exception):
                wanted |= {store.path(spec, machine): (spec, machine) for spec in study.all_specs()}
    missing = [run for run in wanted.values() if store.record(*run) is None]
    worker = getattr(session.config, "workerinput", {}).get("workerid")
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
        except Exception as error:  # noqa: BLE001
            say(f"{label} failed, and the test that needs it will show why: {error!r}")
