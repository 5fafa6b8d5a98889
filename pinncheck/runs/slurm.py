"""Training a study's missing runs as Slurm job arrays, which fill the store."""

import os
import re
import shutil
import signal
import subprocess
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from math import ceil
from operator import mul
from pathlib import Path
from tempfile import mkdtemp
from time import monotonic, sleep
from typing import Any, Self

import torch

from pinncheck.errors import InputError
from pinncheck.runs.pool import Crash, Finish, Job, Wanted, attempt
from pinncheck.runs.store import Store
from pinncheck.runs.study import Scale
from pinncheck.training.checkpoint import OutOfTime
from pinncheck.usercode import reads

DEFAULTS = {"job-name": "pinncheck", "time": "4:00:00", "cpus-per-task": "1"}
RESERVED = ("array", "output", "error", "open-mode", "signal", "wrap", "wait", "nodes", "ntasks")
SUBMISSIONS, REQUEUES = 3, 20
"""How often a run is sent if its job dies, and how often a job renews its time."""
NO_LIMIT = 365 * 24 * 60
"""Minutes."""
_ENDED = "COMPLETED FAILED CANCELLED TIMEOUT OUT_OF_MEMORY NODE_FAIL PREEMPTED BOOT_FAIL DEADLINE"
_OF_THE_JOB = "$SLURM", "$SUBMITIT", "$HOSTNAME", "$TMPDIR", "$CUDA_VISIBLE_DEVICES"
"""In a job of ours, these variables say where a run trains and not what it computes."""


class SlurmFailed(InputError):
    """Runs are still missing for reasons of the cluster's, which must not become a verdict."""


@dataclass(frozen=True)
class Slurm:
    """sbatch's long options for every job. One without a value is True."""

    options: dict[str, str | bool]

    @classmethod
    def parse(cls, texts: Sequence[str] = (), *, gpu: bool = False) -> Self:
        """From `partition=long` and the like. With `gpu`, a job gets one unless these say."""
        options: dict[str, str | bool] = dict(DEFAULTS)
        for text in texts:
            name, equals, value = text.strip().removeprefix("--").partition("=")
            name, value = name.strip().replace("_", "-"), value.strip()
            # Each becomes one line of a script.
            if not (re.fullmatch("[a-z][a-z-]+", name) and value.isprintable()):
                raise InputError(f"--sbatch takes NAME=VALUE, such as partition=gpu, not {text!r}.")
            if name in RESERVED:
                raise InputError(f"--sbatch cannot set {name}, which pinncheck sets itself.")
            options[name] = value if equals else True
        if not re.fullmatch(r"[1-9]\d*", str(options["cpus-per-task"])):
            raise InputError("--sbatch cpus-per-task must be a positive whole number.")
        _minutes(str(options["time"]))
        if gpu and not any(name.startswith(("gres", "gpus")) for name in options):
            options["gres"] = "gpu:1"
        if not any(name.startswith("mem") for name in options):
            options["mem"] = "4G"
        return cls({k: v for k, v in options.items() if not (k.startswith("gpus") and v == "0")})

    @property
    def gpu(self) -> bool:
        return "gpu" in str(self.options.get("gres")) or any("gpus" in k for k in self.options)

    def executor(self, logs: Path) -> Any:
        from submitit import SlurmExecutor

        executor = SlurmExecutor(logs, max_num_timeout=REQUEUES)
        options = {name.replace("-", "_"): value for name, value in self.options.items()}
        # By `time` submitit tells a preemption, which uses up no requeue, from a lack of time.
        minutes = _minutes(str(self.options["time"]))
        executor.update_parameters(time=minutes, additional_parameters=options, wckey=None)
        return executor

    def __call__(self, missing: dict[Path, Wanted], store: Store, finish: Finish) -> None:
        """Send the runs, and wait. If the wait is cut short, their jobs are cancelled."""
        store.require_writable()
        (logs := store.folder.resolve().parent / "slurm").mkdir(exist_ok=True)
        _Campaign(self, missing, store, Path(mkdtemp(dir=logs))).run(finish)


def _minutes(time: str) -> int:
    """Of a time limit in any of sbatch's forms."""
    if time.lower() in ("unlimited", "infinite"):
        return NO_LIMIT
    if not re.fullmatch(r"(\d+-)?\d+(:\d+){0,2}", time):
        raise InputError(f"--sbatch time takes minutes or [DAYS-]HH:MM:SS, not {time!r}.")
    days, _, clock = time.rpartition("-")
    parts = list(map(int, clock.split(":")))
    units = (3600, 60, 1) if days or len(parts) == 3 else (60, 1)
    return ceil(int(days or 0) * 24 * 60 + sum(map(mul, parts, units)) / 60) or NO_LIMIT


def slurm_for(scale: Scale, asked: bool, sbatch: Sequence[str] | None) -> Slurm | None:
    """What `--slurm` and `--sbatch` ask for, refused if this machine cannot send jobs."""
    if not (asked or sbatch):
        return None
    slurm = Slurm.parse(sbatch or (), gpu=scale == "paper")
    if not find_spec("submitit"):
        raise InputError('Slurm needs submitit. In a clone, run: pip install ".[slurm]"')
    if not all(map(shutil.which, ("sbatch", "srun", "squeue", "scontrol", "scancel"))):
        raise InputError("Slurm's commands, such as sbatch, are not on the PATH of this machine.")
    if slurm.gpu and not torch.backends.cuda.is_built():
        release = torch.__version__.partition("+")[0]
        raise InputError(
            f"The jobs would use this environment's torch {torch.__version__}, which has no CUDA. "
            f"Run `pip install --force-reinstall torch=={release}` in it, after ./run in a clone, "
            "or train on CPUs with --sbatch gpus=0."
        )
    return slurm


class _Task:
    """One run, on a node. It trains into `adopted`, since the node is another environment."""

    def __init__(self, slurm: Slurm, store: Store, run: Wanted) -> None:
        self.slurm, self.search_path = slurm, list(sys.path)
        self.job = Job(Store(store.folder.resolve(), adopting=True), *run)

    def __call__(self) -> Crash | None:
        from submitit import JobEnvironment

        warning = signal.Signals[f"SIG{JobEnvironment.USR_SIG}"]
        requeue: Any = signal.getsignal(warning)

        def leave(*arguments: Any) -> None:
            # submitit ends by raising, which would pass for a crash of the run.
            try:
                requeue(*arguments)
            finally:
                os._exit(1)

        signal.signal(warning, leave)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        sys.path[:] = self.search_path
        reads.IGNORED.update(_OF_THE_JOB)
        store, spec, machine = self.job.load()
        threads = min(machine.threads, int(self.slurm.options["cpus-per-task"]))
        machine = replace(machine, device="cuda" if self.slurm.gpu else "cpu", threads=threads)
        result = attempt(store, spec, machine)
        return result if isinstance(result, Crash) else None

    def checkpoint(self) -> Any:
        """What submitit requeues when time runs short. The state is in the store."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)


class _Campaign:
    def __init__(self, slurm: Slurm, missing: dict[Path, Wanted], store: Store, logs: Path) -> None:
        self.slurm, self.missing, self.store, self.logs = slurm, missing, store, logs
        self.jobs: dict[Path, Any] = {}
        self.sent: Counter[Path] = Counter()
        self.failures: list[str] = []

    def run(self, finish: Finish) -> None:
        unsent, began = list(self.missing), monotonic()
        try:
            while unsent or self.jobs:
                if self.store.out_of_time:
                    raise OutOfTime
                self.submit(unsent)
                # Less often as the wait goes on, to spare the controller.
                pause = min(0.5 + (monotonic() - began) / 20, 30)
                sleep(max(0, min(pause, self.store.deadline - monotonic())))
                unsent = [path for path, state in self.ended() if self.settle(path, state, finish)]
        finally:
            if self.jobs:
                _ask("scancel", *(job.job_id for job in self.jobs.values()))
        if self.failures:
            raise SlurmFailed(
                f"{len(self.failures)} runs did not finish on Slurm. {self.failures[0]} The logs "
                f"are in {self.logs}, and the same command continues from the checkpoints."
            )
        shutil.rmtree(self.logs, ignore_errors=True)

    def submit(self, paths: list[Path]) -> None:
        from submitit.core.utils import FailedJobError

        executor = self.slurm.executor(self.logs)
        for batch in arrays(paths):
            try:
                tasks = [_Task(self.slurm, self.store, self.missing[path]) for path in batch]
                self.jobs |= zip(batch, executor.submit_array(tasks), strict=True)
            except FailedJobError as error:
                raise SlurmFailed(f"Slurm refused the jobs. {str(error).strip()}") from None
            self.sent.update(batch)

    def ended(self) -> list[tuple[Path, str]]:
        """From the queue: without accounting, submitit never learns that a killed job is over."""
        queue = _ask("squeue", "--me", "--all", "--array", "--states=all", "-h", "--format=%i %T")
        if queue is None:
            return []
        states = dict(line.split()[:2] for line in queue.splitlines())
        found = [(path, states.get(job.job_id, "FAILED")) for path, job in self.jobs.items()]
        return [(path, state) for path, state in found if state in _ENDED.split()]

    def settle(self, path: Path, state: str, finish: Finish) -> bool:
        """Deal with a job that has ended, and say whether to send its run again."""
        job = self.jobs.pop(path)
        answered = job.paths.result_pickle.exists()
        if record := self.store.record(*self.missing[path]):
            finish(path, record)
        elif answered and (error := job.exception()):
            self.failures.append(f"Job {job.job_id} raised {_last_error(str(error))}")
        elif answered and (crash := job.result()):
            finish(path, crash)
        elif answered:
            self.failures.append(f"Job {job.job_id} read files or variables that differ here.")
        elif state == "CANCELLED" or self.sent[path] == SUBMISSIONS:
            self.failures.append(f"Job {job.job_id} ended as {state}.")
        else:
            return True
        return False


def arrays(paths: list[Path]) -> list[list[Path]]:
    """Batches that the cluster takes as one array. Slurm's default limit is 1001."""
    if not paths:
        return []
    stated = re.search(r"MaxArraySize\s*=\s*(\d+)", _ask("scontrol", "show", "config") or "")
    size = max(1, int(stated[1])) if stated else 1001
    return [paths[first : first + size] for first in range(0, len(paths), size)]


def _last_error(report: str) -> str:
    """The exception's own line, out of submitit's report of a traceback."""
    return report.rpartition("-" * 22)[0].strip().rpartition("\n")[2]


def _ask(*command: str) -> str | None:
    """A command's output, or None if it failed, as it does while the controller is busy."""
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return None if done.returncode else done.stdout
