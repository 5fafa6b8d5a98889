"""Saving a run as it trains, so that it can be killed at any moment and taken up again."""

import io
import warnings
from dataclasses import dataclass, field
from hashlib import sha256
from math import inf
from pathlib import Path
from pickle import UnpicklingError
from time import monotonic
from typing import Any

import torch

from pinncheck.errors import InputError
from pinncheck.files import write_atomically

HEADER = b"pinncheck checkpoint 1\n"
INTERVAL = 15.0
"""Seconds. With a step of up to as long again, a killed run loses at most 30."""


class OutOfTime(Exception):
    """The time limit has passed. The run is saved, and the same command continues it."""


@dataclass
class Checkpoint:
    """A file of tensors and plain values, behind a header and their SHA-256."""

    path: Path
    deadline: float = inf
    """The reading of `time.monotonic` at which to save and stop."""
    interval: float = INTERVAL
    saved_at: float = field(default_factory=monotonic)

    @property
    def due(self) -> bool:
        return monotonic() >= min(self.deadline, self.saved_at + self.interval)

    def save(self, state: dict[str, Any]) -> None:
        buffer = io.BytesIO()
        torch.save(state, buffer)
        write_atomically(self.path, HEADER, sha256(buffer.getbuffer()).digest(), buffer.getbuffer())
        self.saved_at = monotonic()
        if self.saved_at >= self.deadline:
            raise OutOfTime

    def load(self) -> dict[str, Any] | None:
        if not self.path.exists():
            return None
        with self.path.open("rb") as file:
            header, digest, content = file.read(len(HEADER)), file.read(32), file.read()
        if (header, digest) != (HEADER, sha256(content).digest()):
            warnings.warn(f"{self.path} is damaged, so its run starts again.", stacklevel=2)
            return None
        try:
            return torch.load(io.BytesIO(content), weights_only=True)
        except UnpicklingError:
            self.path.unlink()
            raise InputError(
                "A remedy's state cannot be restored. Keep only tensors, numbers, text, and lists "
                "and dicts of them in step.state."
            ) from None
