"""Saving a run as it trains, so that it can be killed at any moment and taken up again."""

import io
import json
import warnings
from dataclasses import dataclass, field
from hashlib import sha256
from math import inf
from pathlib import Path
from time import monotonic
from typing import Any

from pinncheck.errors import InputError
from pinncheck.files import write_atomically
from pinncheck.training.packing import NotPacked, pack, unpack

HEADER = b"pinncheck checkpoint 1\n"
INTERVAL = 15.0
"""Seconds. With a step of up to as long again, a killed run loses at most 30."""


class OutOfTime(Exception):
    """The time limit has passed. The run is saved, and the same command continues it."""


@dataclass
class Checkpoint:
    """A header, the SHA-256 of the rest, a line of JSON, and the tensors' memory."""

    path: Path
    deadline: float = inf
    """The reading of `time.monotonic` at which to save and stop."""
    interval: float = field(default_factory=lambda: INTERVAL)
    about: dict[str, Any] = field(default_factory=dict)
    """JSON values that say whose checkpoint this is. Each save adds `evaluations`."""
    saved_at: float = field(default_factory=monotonic)

    @property
    def due(self) -> bool:
        return monotonic() >= min(self.deadline, self.saved_at + self.interval)

    def save(self, state: dict[str, Any]) -> None:
        packed, blocks = pack(state)
        about = self.about | {"evaluations": state["objective"]["spent"]}
        line = json.dumps({"about": about, **packed}).encode() + b"\n"
        digest = sha256(line)
        for block in blocks:
            digest.update(block)
        write_atomically(self.path, HEADER, digest.digest(), line, *blocks)
        self.saved_at = monotonic()
        if self.saved_at >= self.deadline:
            raise OutOfTime

    def load(self) -> dict[str, Any] | None:
        try:
            return unpack(*parts_of(self.path.read_bytes()))
        except FileNotFoundError:
            return None
        except ValueError:
            warnings.warn(f"{self.path} is damaged, so its run starts again.", stacklevel=2)
            return None
        except NotPacked as kind:
            self.path.unlink()
            raise InputError(
                f"A remedy's state cannot be restored, since it holds a {kind}. Keep only tensors, "
                "numbers, text, and lists and dicts of them in step.state."
            ) from None


def parts_of(content: bytes) -> tuple[dict[str, Any], memoryview]:
    """A checkpoint's JSON and its memory. Raises `ValueError` unless it is whole."""
    file, view = io.BytesIO(content), memoryview(content)
    if (file.read(len(HEADER)), file.read(32)) != (HEADER, sha256(view[file.tell() :]).digest()):
        raise ValueError("It is damaged, or not a checkpoint of format 1.")
    return json.loads(file.readline()), view[file.tell() :]
