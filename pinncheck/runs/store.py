"""Finished runs on disk, so that every claim, worker and command shares a training."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from math import inf
from pathlib import Path
from tempfile import TemporaryFile
from time import monotonic

import torch
from filelock import FileLock, Timeout

from pinncheck.errors import InputError
from pinncheck.files import CannotWrite, write_atomically
from pinncheck.locations import cache
from pinncheck.runs.gpus import gpu_slot
from pinncheck.runs.keys import OUR_CODE, run_key
from pinncheck.runs.stored import ADOPTED, Stored, read_checkpoint, read_run, run_bytes
from pinncheck.training import Machine, Run, RunRecord, RunSpec, Solution, train
from pinncheck.training.checkpoint import Checkpoint, OutOfTime
from pinncheck.training.loop import Progress
from pinncheck.training.loss import Loss
from pinncheck.training.spec import describe


class Store:
    """One `.npz` file for each run: its record as JSON text, and its final weights.

    A run counts only in the environment that trained it, unless it lies in `adopted`.
    """

    def __init__(
        self, folder: Path | None = None, *, time_limit: float = inf, adopting: bool = False
    ) -> None:
        """`time_limit` seconds from now, a training saves its state and raises `OutOfTime`.

        An `adopting` store trains for other environments, as a cluster's node does.
        """
        if not time_limit >= 0:
            raise InputError(f"The time limit must be 0 or more seconds, not {time_limit}.")
        self.folder = folder or cache() / "runs"
        self.adopted = self.folder / ADOPTED
        self.home = self.adopted if adopting else self.folder
        self.deadline = monotonic() + time_limit

    @property
    def out_of_time(self) -> bool:
        return monotonic() >= self.deadline

    def path(self, spec: RunSpec, machine: Machine) -> Path:
        return self.home / f"{run_key(spec, machine)}.npz"

    def record(self, spec: RunSpec, machine: Machine = Machine()) -> RunRecord | None:
        """The stored record, if there is one. A damaged file counts as none, and is retrained."""
        found = self._find(self.path(spec, machine))
        return found and found.record

    def run(
        self,
        spec: RunSpec,
        machine: Machine = Machine(),
        progress: Progress | None = None,
        *,
        wait: bool = True,
    ) -> Run:
        """The stored run, trained first if need be, from where it last got to.

        While another process trains it, this waits, or without `wait` raises `filelock.Timeout`.
        """
        path = self.path(spec, machine)
        if not (found := self._find(path)):
            self.require_writable()
            with self._locked(path.stem, wait):
                if not (found := self._find(path)):
                    return self._train(path, spec, machine, progress)
        weights = torch.from_numpy(found.weights).to(machine.device)
        pieces = dict(zip(found.starts.tolist(), weights, strict=True))
        return Run(found.record, Solution(Loss(spec.resolved(), machine.device), pieces))

    def lock(self, key: str) -> FileLock:
        """Held by whoever trains a run or removes its files."""
        return FileLock(self.folder / f"{key}.lock")

    def require_writable(self) -> None:
        try:
            self.home.mkdir(parents=True, exist_ok=True)
            TemporaryFile(dir=self.home).close()
        except OSError as error:
            raise CannotWrite(
                f"Cannot write to the run store {self.folder}: {error.strerror}. "
                "Set PINNCHECK_CACHE to another folder."
            ) from None

    @contextmanager
    def _locked(self, key: str, wait: bool) -> Iterator[None]:
        try:
            held = self.lock(key).acquire(max(0, self.deadline - monotonic()), blocking=wait)
        except Timeout:
            if wait:
                raise OutOfTime from None
            raise
        with held:
            yield

    def _candidates(self, path: Path) -> list[Path]:
        """The file itself, then the adopted ones of the same work, this environment's first."""
        others = self.adopted.glob(f"{path.stem.partition('-')[0]}-*{path.suffix}")
        return [path, *sorted(set(others) - {path}, key=lambda p: (p.name != path.name, p.name))]

    def _find(self, path: Path) -> Stored | None:
        return next(filter(None, map(read_run, self._candidates(path))), None)

    def _train(self, path: Path, spec: RunSpec, machine: Machine, progress: Progress | None) -> Run:
        if self.out_of_time:
            raise OutOfTime
        for partial in self.home.glob(f".{path.stem}.*"):
            # Its writer was killed, since we hold the lock.
            partial.unlink(missing_ok=True)
        if after := spec.resolved().after:
            # First, so that nobody waits for a run while holding a GPU that it needs.
            self.run(replace(after, seed=spec.seed), machine)
        checkpoint = self._checkpoint(path.with_suffix(".checkpoint"), spec, machine)
        with gpu_slot(machine, self.deadline):
            run = train(spec, machine, progress, checkpoint, self.run)
        if earlier := checkpoint.about["earlier"]:
            environment = run.record.environment | {"earlier": earlier}
            run = replace(run, record=replace(run.record, environment=environment))
        write_atomically(path, run_bytes(run))
        for finished in self._candidates(checkpoint.path):
            finished.unlink(missing_ok=True)
        return run

    def _checkpoint(self, path: Path, spec: RunSpec, machine: Machine) -> Checkpoint:
        """The run's checkpoint, taken over from an adopted one if that has got further."""
        here, earlier = machine.environment(), []
        saved = {
            candidate: about
            for candidate in self._candidates(path)
            if (about := read_checkpoint(candidate))
            and about["environment"].get("device") == machine.device
        }
        if saved:
            furthest = max(saved, key=lambda candidate: saved[candidate]["evaluations"])
            if furthest != path:
                write_atomically(path, furthest.read_bytes())
            earlier, there = saved[furthest]["earlier"], saved[furthest]["environment"]
            earlier += [there] if there != here else []
        about = {"spec": describe(spec.resolved()), "environment": here, "code": OUR_CODE}
        return Checkpoint(path, self.deadline, about=about | {"earlier": earlier})
