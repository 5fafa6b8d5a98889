"""The files and environment variables that users' code reads while it trains."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, partial
from hashlib import file_digest, sha256
from pathlib import Path
from types import FrameType
from typing import Any, TypedDict

from pinncheck.usercode.blame import is_installed, is_local
from pinncheck.usercode.memo import remembered

IGNORED: set[str] = set()
"""The beginnings of names that are no input in this process."""


class Inputs(TypedDict):
    """Paths, and variables as `$NAME`. One digest covers them all, so it gives no value away."""

    names: list[str]
    digest: str


class Reads:
    def __init__(self, caller: FrameType, packages: frozenset[str] = frozenset()) -> None:
        self.caller, self.packages = caller, packages
        self.contents: dict[str, str] = {}

    def note(self, name: str) -> None:
        if name not in self.contents:
            self.contents[name] = ""  # Reading it here is a read too.
            self.contents[name] = _content(name)

    def resume(self, inputs: Inputs | None) -> bool:
        """Take over what the earlier part of a run read, unless any of that has changed."""
        if same := unchanged(inputs):
            for name in inputs["names"] if inputs else ():
                self.note(name)
        return same

    def inputs(self) -> Inputs | None:
        if not self.contents:
            return None
        return {"names": list(self.contents), "digest": _joined(list(self.contents.values()))}

    def by_users_code(self) -> bool:
        frame: FrameType | None = sys._getframe()
        while frame and frame is not self.caller:
            module = frame.f_globals.get("__name__", "")
            if module == "linecache" or module.startswith("importlib._"):
                return False
            # The code that torch generates lies outside its installation.
            package = module.partition(".")[0]
            if package in self.packages or (
                is_local(frame.f_code.co_filename) and package != "torch"
            ):
                return True
            frame = frame.f_back
        return False


def unchanged(inputs: Inputs | None) -> bool:
    if not inputs:
        return True
    now = [remembered(("read", name), partial(_content, name)) for name in inputs["names"]]
    return _joined(now) == inputs["digest"]


def _joined(contents: list[str]) -> str:
    return sha256(ascii(contents).encode()).hexdigest()


def _content(name: str) -> str:
    if name.startswith("$"):
        return ascii(os.environ.get(name[1:]))
    with suppress(OSError, ValueError):
        if (path := Path(name)).is_dir():
            return ascii(sorted(entry.name for entry in path.iterdir()))
        if path.is_file():
            with path.open("rb") as file:
                return file_digest(file, "sha256").hexdigest()
    return ""


_reads: ContextVar[Reads | None] = ContextVar("reads", default=None)


def _heard(event: str, arguments: tuple[Any, ...]) -> None:
    if event in ("open", "os.listdir", "os.scandir") and (reads := _reads.get()):
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_CREAT)
        if not (writes or isinstance(arguments[0], int)):
            name = os.fsdecode(arguments[0] or ".")
            if not (is_installed(name) or name.startswith(("/proc/", "/sys/"))):
                _note(reads, f"./{name}" if name.startswith("$") else name)


def _note(reads: Reads, name: str) -> None:
    if not (name in reads.contents or name.startswith(tuple(IGNORED))) and reads.by_users_code():
        reads.note(name)


class _Environment(os._Environ[str]):
    """Python announces each file that is opened, but no variable that is looked up."""

    def __getitem__(self, name: str) -> str:
        if (reads := _reads.get()) and isinstance(name, str):
            _note(reads, f"${name}")
        return super().__getitem__(name)


@cache
def _listen() -> None:
    """An audit hook cannot be removed, so only a process that runs users' code gets one."""
    sys.addaudithook(_heard)


@contextmanager
def watched(reads: Reads) -> Iterator[None]:
    """Note in `reads` what users' code reads, when its `caller` has called that code."""
    _listen()
    kind, token = type(os.environ), _reads.set(reads)
    if kind is os._Environ:
        os.environ.__class__ = _Environment
    try:
        yield
    finally:
        os.environ.__class__ = kind
        _reads.reset(token)
