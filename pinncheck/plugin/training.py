"""Training a session's missing runs: where, and for how long."""

import warnings
from collections.abc import Generator
from contextlib import suppress
from pathlib import Path
from time import time
from typing import TYPE_CHECKING, Any

import pytest

from pinncheck.errors import InputError
from pinncheck.plugin.items import study_of

if TYPE_CHECKING:
    from pinncheck.runs import Store
    from pinncheck.runs.pool import Wanted
    from pinncheck.runs.slurm import Slurm
    from pinncheck.runs.study import Scale

_ENDS = "pinncheck_ends"


class Training:
    def __init__(self, config: pytest.Config) -> None:
        option = self.option = config.option
        limit = float("inf") if option.pinncheck_time_limit is None else option.pinncheck_time_limit
        if not limit >= 0:
            raise pytest.UsageError(f"--time-limit must be 0 or more seconds, not {limit}.")
        self.on_slurm = bool(option.pinncheck_slurm or option.pinncheck_sbatch)
        if self.on_slurm and getattr(option, "numprocesses", None):
            raise pytest.UsageError("With --slurm the cluster does the training. Leave out -n.")
        # One moment for all workers, also for one that replaces a dead one.
        self.ends = getattr(config, "workerinput", {}).get(_ENDS, time() + limit)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[_ENDS] = self.ends

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        option = session.config.option
        idle = option.collectonly or option.from_records or session.testsfailed
        if not idle and any(map(study_of, session.items)):
            from pinncheck.usercode.memo import one_job

            with warnings.catch_warnings(), one_job():
                # pytest turns these on, and torch's compiler is full of them.
                warnings.simplefilter("ignore", DeprecationWarning)
                _train_missing(self, session)
        return (yield)

    def store(self) -> "Store":
        from pinncheck.runs import Store

        return Store(time_limit=max(0, self.ends - time()))

    def slurm(self, scale: "Scale") -> "Slurm | None":
        from pinncheck.runs.slurm import slurm_for

        return slurm_for(scale, self.option.pinncheck_slurm, self.option.pinncheck_sbatch)


def training_of(config: pytest.Config) -> Training:
    plugin = config.pluginmanager.get_plugin("pinncheck-training")
    assert isinstance(plugin, Training)
    return plugin


def _train_missing(training: Training, session: pytest.Session) -> None:
    """Train before any test runs. xdist deals out tests, but this way its workers share runs."""
    from pinncheck.report.terminal.progress import OUT_OF_TIME, local_trainer, say
    from pinncheck.runs import machine_for
    from pinncheck.training.checkpoint import OutOfTime

    studies = [study for study in map(study_of, session.items) if study and not study.waiting]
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
