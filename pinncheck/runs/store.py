"""Finished runs on disk, so that every claim, worker and command shares a training."""

import io
import json
from math import inf
from pathlib import Path
from tempfile import TemporaryFile
from time import monotonic
from zipfile import BadZipFile

import numpy as np
import torch
from filelock import FileLock

from pinncheck.errors import InputError
from pinncheck.files import write_atomically
from pinncheck.locations import cache
from pinncheck.runs.keys import run_key
from pinncheck.training import Machine, Run, RunRecord, RunSpec, Solution, train
from pinncheck.training.checkpoint import Checkpoint, OutOfTime
from pinncheck.training.loop import Progress
from pinncheck.training.loss import Loss


class Store:
    """One `.npz` file for each run: its record as JSON text, and its final weights."""

    def __init__(self, folder: Path | None = None, *, time_limit: float = inf) -> None:
        """`time_limit` seconds from now, a training saves its state and raises `OutOfTime`."""
        self.folder = folder or cache() / "runs"
        self.deadline = monotonic() + time_limit

    def path(self, spec: RunSpec, machine: Machine) -> Path:
        return self.folder / f"{run_key(spec, machine)}.npz"

    def record(self, spec: RunSpec, machine: Machine = Machine()) -> RunRecord | None:
        """The stored record, if there is one. A damaged file counts as none, and is retrained."""
        found = self._read(self.path(spec, machine))
        return found and found[0]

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
        if not (found := self._read(path)):
            self._require_writable()
            with FileLock(path.with_suffix(".lock"), blocking=wait):
                if not (found := self._read(path)):
                    if monotonic() >= self.deadline:
                        raise OutOfTime
                    checkpoint = Checkpoint(path.with_suffix(".checkpoint"), self.deadline)
                    run = train(spec, machine, progress, checkpoint, self.run)
                    self._write(path, run)
                    checkpoint.path.unlink(missing_ok=True)
                    return run
        record, starts, weights = found
        pieces = zip(starts.tolist(), torch.from_numpy(weights).to(machine.device), strict=True)
        return Run(record, Solution(Loss(spec.resolved(), machine.device), dict(pieces)))

    def _require_writable(self) -> None:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            TemporaryFile(dir=self.folder).close()
        except OSError as error:
            raise InputError(
                f"Cannot write to the run store {self.folder}: {error.strerror}. "
                "Set PINNCHECK_CACHE to another folder."
            ) from None

    def _read(self, path: Path) -> tuple[RunRecord, np.ndarray, np.ndarray] | None:
        try:
            with path.open("rb") as file, np.load(file) as arrays:
                record = RunRecord.from_json(json.loads(arrays["record"].item()))
                return record, arrays["starts"], arrays["weights"]
        except (FileNotFoundError, NotADirectoryError, BadZipFile, EOFError, KeyError, ValueError):
            return None

    def _write(self, path: Path, run: Run) -> None:
        buffer, pieces = io.BytesIO(), run.field.pieces
        np.savez(
            buffer,
            record=json.dumps(run.record.to_json()).encode(),
            starts=list(pieces),
            weights=torch.stack(list(pieces.values())).cpu().numpy(),
        )
        write_atomically(path, buffer.getvalue())
