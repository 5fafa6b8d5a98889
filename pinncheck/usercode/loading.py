"""Loading `FILE.py:NAME`, here and again in a worker."""

import pickle
import sys
from collections import defaultdict
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from hashlib import sha256
from importlib import invalidate_caches
from importlib.util import cache_from_source
from pathlib import Path
from time import time_ns
from types import FunctionType, ModuleType
from typing import Any, TypeVar

from pinncheck.errors import InputError
from pinncheck.streams import Streams, global_generators_kept
from pinncheck.usercode.blame import blamed, is_local, packages_of
from pinncheck.usercode.neighbours import among_neighbours
from pinncheck.usercode.reads import Inputs, Reads, unchanged, watched

T = TypeVar("T")
_PREFIX = "_pinncheck_user_"
_homes: dict[Any, Path] = {}
"""The folder from which each class or function was loaded."""
_names: dict[Any, tuple[Path, str, int]] = {}
"""Where it was found: the file, a name in it, and a position in what that names."""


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
    invalidate_caches()
    with among_neighbours([path.parent]):
        _forget_if_edited(path.parent)
        name = _PREFIX + sha256(bytes(path) + source).hexdigest()[:16]
        if name not in sys.modules:
            _run(name, path, source)
    return sys.modules[name]


def _run(name: str, path: Path, source: bytes) -> None:
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    reads = Reads(sys._getframe())
    try:
        with blamed(f"Importing {path.name}"), global_generators_kept(), watched(reads):
            # So that what it draws as it is imported is the same in every process.
            Streams(0, "import").seed_globally()
            exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except InputError:
        del sys.modules[name]
        raise
    finally:
        _read_on_import[path.parent].append(reads.inputs())
    for key, value in vars(module).items():
        for index, kind in enumerate(_kinds_in(value)):
            if packages_of([kind]):
                _homes[kind], _names[kind] = path.parent, (path, key, index)


_first_loads: dict[Path, tuple[int, set[str]]] = {}
_read_on_import: dict[Path, list[Inputs | None]] = defaultdict(list)


def _forget_if_edited(folder: Path) -> None:
    """In a process that lives on, such as a notebook's, import the folder's code afresh if that
    was edited, or what it read as it was imported."""
    since, earlier = _first_loads.setdefault(folder, (time_ns(), set(sys.modules)))
    files = {
        name: getattr(sys.modules[name], "__file__", "") for name in set(sys.modules) - earlier
    }
    theirs = {
        n: Path(f) for n, f in files.items() if str(f).startswith(str(folder)) and is_local(f)
    }
    edited = any(file.exists() and file.stat().st_mtime_ns > since for file in theirs.values())
    if edited or not all(map(unchanged, _read_on_import[folder])):
        _read_on_import[folder].clear()
        for name, file in theirs.items():
            del sys.modules[name]
            # Python takes bytecode for current if its source has the same size and second.
            Path(cache_from_source(str(file))).unlink(missing_ok=True)
        _first_loads[folder] = time_ns(), earlier


def beside(parts: Iterable[Any]) -> AbstractContextManager[None]:
    """Have these objects' code import the neighbours of the files that they were loaded from."""
    folders = {_homes[kind] for kind in map(_kind, parts) if kind in _homes}
    return among_neighbours(folders) if folders else nullcontext()


def _kind(part: Any) -> Any:
    return part if isinstance(part, type | FunctionType) else type(part)


def _kinds_in(value: Any) -> list[Any]:
    return list(map(_kind, value if isinstance(value, tuple | list) else [value]))


class Pickler(pickle.Pickler):
    """Has the other process load users' files, and find each class by the name that it has there.

    A class that a function made does not answer to its own name.
    """

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type | FunctionType) and value in _names:
            return _find, _names[value]
        return NotImplemented


def _find(file: Path, name: str, index: int) -> Any:
    return _kinds_in(vars(load_file(file))[name])[index]
