"""Writing files so that nothing is lost."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from pinncheck.errors import InputError


class CannotWrite(InputError):
    """The disk is full, or the place is not writable. What was there before is unharmed."""


def require_writable(path: Path) -> None:
    """Find out before a training, not after it."""
    if path.is_dir() or not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise CannotWrite(f"Cannot write {path}: it must be a file in a writable folder.")


def write_atomically(path: Path, *contents: bytes | memoryview) -> None:
    with atomically(path) as file:
        file.writelines(contents)


@contextmanager
def atomically(path: Path) -> Iterator[BinaryIO]:
    """A reader sees the old file or the whole new one, however the writer ends."""
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise CannotWrite(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        partial.unlink(missing_ok=True)


def strict_json(values: Any) -> Any:
    """The same values, with null for each number that is not finite."""
    return json.loads(json.dumps(values), parse_constant=lambda _: None)
