"""An array in a file. Its size is known, and can be refused, before it is loaded."""

from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from typing import Any

from pinncheck.errors import InputError

MOST_POINTS = 10_000_000
WIDEST_TABLE = 4
"""An unnamed array with more columns than DeepXDE's x, t, y_true, y_pred is a matrix of values."""


@dataclass(frozen=True)
class Entry:
    shape: tuple[int, ...]
    load: Callable[[], Any]


def require_few(points: int) -> None:
    if points > MOST_POINTS:
        raise InputError(
            f"It holds more than {MOST_POINTS:,} points, the most that an audit takes. "
            "Save a coarser grid, or a sample of the rows."
        )


def size(entry: Entry) -> int:
    return prod(entry.shape)
