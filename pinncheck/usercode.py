"""Loading `FILE.py:NAME`, and pointing at the user's line when their code fails."""

import inspect
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from hashlib import sha256
from importlib.util import cache_from_source
from pathlib import Path
from time import time_ns
from types import ModuleType
from typing import Any, TypeVar

from pinncheck.errors import InputError
from pinncheck.locations import PACKAGE

T = TypeVar("T")
_PREFIX = "_pinncheck_user_"
_INSTALLED = [str(PACKAGE), *map(sysconfig.get_path, ("stdlib", "purelib", "platlib", "scripts"))]


def names_a_file(text: str) -> bool:
    """Whether `text` is meant as `FILE.py:NAME`, even if the name was left out."""
    return any(part.strip().lower().endswith(".py") for part in (text, text.rpartition(":")[0]))


def load(text: str) -> Any:
    """The object that `FILE.py:NAME` names. The file may import its neighbours."""
    file, _, name = (f"{text}:" if text.lower().endswith(".py") else text).rpartition(":")
    module = load_file(Path(file).expanduser())
    if name.strip() not in vars(module):
        own = [
            key
            for key, value in vars(module).items()
            if key[0] != "_"
            and not isinstance(value, ModuleType)
            and (not hasattr(value, "__qualname__") or value.__module__ == module.__name__)
        ]
        lack = f"{file} has no {name!r}" if name else f"Name what to use, as in {file}:NAME"
        raise InputError(f"{lack}. It defines: {', '.join(own) or 'nothing'}.")
    return vars(module)[name.strip()]


def instance(text: str, kind: type[T]) -> T:
    """The instance of `kind` that `FILE.py:NAME` names. A class is made with its defaults."""
    return made(load(text), kind, text)


def made(found: Any, kind: type[T], text: str) -> T:
    if isinstance(found, type) and issubclass(found, kind):
        with blamed(f"Making {found.__name__}()"):
            found = found()
    if not isinstance(found, kind):
        raise InputError(f"{text} must be a subclass of {kind.__name__}, or an instance of one.")
    return found


def load_file(path: Path) -> ModuleType:
    """Run a file once for each content, under a name that no real module has."""
    try:
        source, path = path.read_bytes(), path.resolve()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    _forget_if_edited(path.parent)
    name = _PREFIX + sha256(bytes(path) + source).hexdigest()[:16]
    if name not in sys.modules:
        module = ModuleType(name)
        module.__file__ = str(path)
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))
        sys.modules[name] = module
        try:
            with blamed(f"Importing {path.name}"):
                exec(compile(source, path, "exec", dont_inherit=True), vars(module))
        except InputError:
            del sys.modules[name]
            raise
    return sys.modules[name]


_first_loads: dict[Path, tuple[int, set[str]]] = {}


def _forget_if_edited(folder: Path) -> None:
    """In a process that lives on, such as a notebook's, import the folder's edited code afresh."""
    since, earlier = _first_loads.setdefault(folder, (time_ns(), set(sys.modules)))
    files = {
        name: getattr(sys.modules[name], "__file__", "") for name in set(sys.modules) - earlier
    }
    theirs = {
        n: Path(f) for n, f in files.items() if str(f).startswith(str(folder)) and is_local(f)
    }
    if any(file.exists() and file.stat().st_mtime_ns > since for file in theirs.values()):
        for name, file in theirs.items():
            del sys.modules[name]
            # Python takes bytecode for current if its source has the same size and second.
            Path(cache_from_source(str(file))).unlink(missing_ok=True)
        _first_loads[folder] = time_ns(), earlier


def loaded_files() -> list[Path]:
    """What another process must load before it can rebuild this one's objects."""
    modules = [module for name, module in sys.modules.items() if name.startswith(_PREFIX)]
    return [Path(str(module.__file__)) for module in modules]


def is_local(file: str | None) -> bool:
    """Whether a source file is the user's own, rather than part of an installed package."""
    path = Path(file or "")
    return path.suffix.lower() == ".py" and not any(map(path.is_relative_to, _INSTALLED))


def place_of(function: Any) -> str:
    """`file:line (name)` of a user's function, and nothing for anyone else's."""
    try:
        code = inspect.unwrap(function).__code__
    except AttributeError:
        return ""
    place = f"{code.co_filename}:{code.co_firstlineno} ({function.__qualname__})"
    return place if is_local(code.co_filename) else ""


def explain(error: BaseException) -> str:
    """The error, and the innermost line of the user's that led to it."""
    message = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    if isinstance(error, SyntaxError):
        return f"{error.filename}:{error.lineno}: SyntaxError: {error.msg}"
    frames = [f for f in traceback.extract_tb(error.__traceback__) if is_local(f.filename)]
    if not frames:
        return message
    return f"{frames[-1].filename}:{frames[-1].lineno}: {message}\n    {frames[-1].line}"


@contextmanager
def blamed(doing: str) -> Iterator[None]:
    """Run users' code: its failures are bad input, and its prints stay off standard output."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except (Exception, SystemExit) as error:
        kind = type(error) if isinstance(error, InputError) else InputError
        raise kind(f"{doing} failed. {explain(error)}") from error
