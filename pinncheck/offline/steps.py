"""How the tests, the benchmark or the training ended, on which code and machine."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any, Self

from pinncheck.files import write_atomically
from pinncheck.runs.stored import refused

FORMAT = 1
TESTS, BENCHMARK, TRAINING = "tests", "benchmark", "training"
UNFINISHED_STATUS = 75
"""The exit status of a step that stopped at the time limit."""
COMMITTED = "gpu"
"""The folder of the fixtures that has the steps behind their records."""


class Ending(StrEnum):
    PASSED = "passed"
    FAILED = "FAILED"
    UNFINISHED = "unfinished"
    """It was cut by the time limit, or killed."""


@dataclass(frozen=True)
class Step:
    name: str
    began: str
    """In UTC, to the microsecond, so that no two steps share a file."""
    code: str
    """A digest of the library and its tests."""
    environment: dict[str, Any]
    ending: Ending = Ending.UNFINISHED
    seconds: float = 0.0

    @property
    def stem(self) -> str:
        return f"{self.began}-{self.name}"

    def __str__(self) -> str:
        where = f"{self.environment['processor']}, torch {self.environment['torch']}"
        return f"{self.name}: {self.ending} after {self.seconds:.0f} s on {where}"

    def to_bytes(self) -> bytes:
        return f"{json.dumps({'format': FORMAT, **asdict(self)}, indent=1)}\n".encode()

    def write(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        write_atomically(folder / f"{self.stem}.json", self.to_bytes())

    @classmethod
    def parse(cls, content: bytes) -> Self:
        values = json.loads(content)
        if (version := values.pop("format")) != FORMAT:
            raise ValueError(f"It is of format {version!r}; pinncheck reads {FORMAT}.")
        step = cls(**values | {"ending": Ending(values["ending"])})
        # Tried here, so that no step that was read can break a listing.
        str(step)
        return step


def steps_in(*folders: Path) -> list[Step]:
    """The oldest first."""
    files = {path.name: path for folder in folders for path in folder.glob("*.json")}
    return [_read(files[name]) for name in sorted(files)]


def _read(path: Path) -> Step:
    with refused(f"Cannot read {path}"):
        return Step.parse(path.read_bytes())


def latest(steps: Iterable[Step]) -> dict[str, Step]:
    return {step.name: step for step in steps}
