"""Training a session's missing runs: where, and for how long."""

import warnings
from collections.abc import Generator, Iterable
from contextlib import suppress
from time import time
from typing import TYPE_CHECKING, Any

import pytest

from pinncheck.errors import InputError
from pinncheck.plugin.items import claim_of, study_of

if TYPE_CHECKING:
    from pinncheck.runs import Store
    from pinncheck.runs.pool import Result, Wanted
    from pinncheck.runs.schedule import Planned
    from pinncheck.runs.slurm import Slurm
    from pinncheck.runs.study import Scale
    from pinncheck.training import RunSpec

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


def planned_runs(items: list[pytest.Item], scale: "Scale") -> "list[Planned]":
    """The runs that these tests need, in the order of the tests."""
    from pinncheck.runs.schedule import once_each, runs_of

    runs = []
    for item in items:
        if (study := study_of(item)) and study.scale == scale:
            # The test that needs a bad spec reports it.
            with suppress(Exception):
                runs += once_each(runs_of(c.id if (c := claim_of(item)) else item.name, study))
    return once_each(runs)


def _train_missing(training: Training, session: pytest.Session) -> None:
    """Train before any test runs. xdist deals out tests, but this way its workers share runs."""
    from pinncheck.report.terminal.progress import OUT_OF_TIME, local_trainer, say
    from pinncheck.runs import machine_for
    from pinncheck.training.checkpoint import OutOfTime

    store, xdist = training.store(), getattr(session.config, "workerinput", {})
    try:
        if training.on_slurm:
            for scale in sorted({s.scale for s in map(study_of, session.items) if s}):
                runs = planned_runs(session.items, scale)
                local_trainer(store, training.slurm(scale))(_wanted(runs))
        else:
            gpu = machine_for("paper").device == "cuda"
            full_size = planned_runs(session.items, "paper") if gpu else []
            _train_here(planned_runs(session.items, "desk"), full_size, store, xdist)
    except OutOfTime:
        if _leads(xdist):
            say(OUT_OF_TIME)
    except InputError as error:
        raise pytest.UsageError(str(error)) from None


def _leads(xdist: dict[str, Any]) -> bool:
    return xdist.get("workerid", "gw0") == "gw0"


def _wanted(runs: "Iterable[Planned]") -> "list[Wanted]":
    from pinncheck.runs.schedule import machine_of

    return [(run.spec, machine_of(run.gpu)) for run in runs]


def _train_here(
    desk: "list[Planned]", full_size: "list[Planned]", store: "Store", xdist: dict[str, Any]
) -> None:
    """pytest's workers take the runs in turn. Small full-size ones go to the spare cores."""
    from pinncheck.report.terminal.estimate import estimate_table
    from pinncheck.report.terminal.progress import outcome, say, title
    from pinncheck.runs.pool import cores_beside, train_meanwhile
    from pinncheck.runs.schedule import machine_of

    total = len(desk) + len(full_size)
    desk, full_size = (
        [run for run in runs if not store.record(run.spec, machine_of(run.gpu))]
        for runs in (desk, full_size)
    )
    if total and _leads(xdist):
        missing = len(desk) + len(full_size)
        say(f"\npinncheck: {missing} of {total} runs are missing from {store.folder}")
        if full_size:
            say(estimate_table(full_size))

    def report(spec: "RunSpec", result: "Result") -> None:
        say(f"[CPU] {title(spec)}: {outcome(result)}")

    small = _wanted(run for run in full_size if not run.gpu) if _leads(xdist) else []
    with train_meanwhile(small, store, cores_beside(xdist.get("workercount", 1)), report):
        _train_in_turn(_wanted(desk + [run for run in full_size if run.gpu]), store, not xdist)


def _train_in_turn(missing: "list[Wanted]", store: "Store", alone: bool) -> None:
    from filelock import Timeout

    from pinncheck.report.terminal.progress import say, training_bar
    from pinncheck.training.checkpoint import OutOfTime

    for number, (spec, machine) in enumerate(missing, start=1):
        label = f"[{number}/{len(missing)}]"
        try:
            if store.record(spec, machine) is None:
                with training_bar(spec, label, live=alone) as bar:
                    bar.finish(store.run(spec, machine, bar.update, wait=False).record)
        except Timeout:
            continue
        except OutOfTime:
            raise
        except Exception as error:  # noqa: BLE001
            say(f"{label} failed, and the test that needs it will show why: {error!r}")
