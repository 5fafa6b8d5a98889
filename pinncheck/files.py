"""Writing files so that nothing is lost."""

import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from pinncheck.errors import InputError


class CannotWrite(InputError):
    """The disk is full, or the place is not writable. What was there before is unharmed."""


def require_writable(path: Path, is_ours: Callable[[BinaryIO], bool], kind: str) -> None:
    """Find out before a training, not after it. Only our own `kind` of output is replaced."""
    try:
        target = path.resolve()
        if target.is_dir() or not (target.parent.is_dir() and os.access(target.parent, os.W_OK)):
            raise CannotWrite(f"Cannot write {path}: it must be a file in a writable folder.")
        if not path.exists():
            return
        if target.is_file() and os.access(target, os.W_OK):
            with target.open("rb") as file:
                if not target.stat().st_size or is_ours(file):
                    return
    except (OSError, RuntimeError) as error:
        raise CannotWrite(f"Cannot write {path}: {error}.") from None
    raise CannotWrite(
        f"{path} exists and is not {kind} that pinncheck may replace. Choose another name, or "
        "remove it."
    )


def write_atomically(path: Path, *contents: bytes | memoryview) -> None:
    with atomically(path) as file:
        file.writelines(contents)


@contextmanager
def atomically(path: Path) -> Iterator[BinaryIO]:
    """A reader sees the old file or the whole new one, however the writer ends."""
    # Replacing a link would cut it, and leave its target as it was.
    target = path.resolve()
    partial = target.with_name(f".{target.name[:50]}.{os.getpid()}")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        with suppress(OSError):
            shutil.copymode(target, partial)
        partial.replace(target)
    except OSError as error:
        raise CannotWrite(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        partial.unlink(missing_ok=True)


def strict_json(values: Any) -> Any:
    """The same values, with null for each number that is not finite."""
    return json.loads(json.dumps(values), parse_constant=lambda _: None)
