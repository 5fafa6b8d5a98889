"""All the Python state that some of a user's objects can reach.

That is their attributes, their classes, their functions' closures and defaults, the globals that
those functions name, and so on through each. One walk serves to notice a change, to undo it, and
to tell two users' objects apart.
"""

import gc
import io
import pickle
import random
import sys
from argparse import Namespace
from collections import deque
from collections.abc import Callable, Collection, Iterator, MutableMapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import is_dataclass
from functools import _lru_cache_wrapper, cached_property, partial
from hashlib import sha256
from importlib.util import find_spec
from operator import is_
from pathlib import PurePath
from types import (
    BuiltinMethodType,
    CellType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, NamedTuple

import numpy as np
import torch

from pinncheck.usercode.blame import is_local, is_users, packages_of
from pinncheck.usercode.bytecode import read_code

_VALUES = type(None), bool, int, float, complex, str, bytes, range, PurePath, torch.dtype
_WRAPPERS = tuple, MethodType, partial, property, staticmethod, classmethod
_HOLDERS = torch.nn.Module, SimpleNamespace, Namespace
_UNSET = object()
_SEEDED_BY_THE_RUN = random.random.__self__, np.random.mtrand._rand, torch.default_generator  # type: ignore[attr-defined]


class _Place(NamedTuple):
    """Something that can change: how to read and write it, and what it held."""

    read: Callable[[], list[Any]]
    write: Callable[[list[Any]], object]
    then: list[Any]

    def changed(self) -> bool:
        now = self.read()
        return len(now) != len(self.then) or not (
            all(map(is_, now, self.then)) or all(map(_same, now, self.then))
        )


def _same(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) and isinstance(a, _VALUES) and bool(a == b))


class Snapshot:
    def __init__(self, *roots: Any, without: Collection[Any] = ()) -> None:
        """`without` are objects not to look into."""
        self.libraries: set[str] = set()
        """The installed packages whose classes, functions or modules were reached."""
        self.hidden: list[str] = []
        """The iterators, such as generators, whose position Python does not tell."""
        self._packages = packages_of(roots)
        self._places: list[_Place] = []
        self._empty: list[Any] = []
        """Containers that were empty. Each torch module has a dozen, so they are checked as one."""
        self._caches: list[tuple[Any, Any]] = []
        self._sealed: list[tuple[Any, Any, _Place]] = []
        self._values: list[Any] = []
        self._code: list[str] = []
        seen = {id(each): (-1, each) for each in (*without, *_SEEDED_BY_THE_RUN)}
        pending = deque(roots)
        while pending:
            if type(item := pending.popleft()) in _VALUES or isinstance(item, PurePath):
                self._values.append(item)
            elif id(item) in seen and not isinstance(item, tuple | frozenset):
                self._values.append(("again", seen[id(item)][0]))
            else:
                seen[id(item)] = len(self._values), item
                parts = list(self._look_into(item))
                self._values.append((type(item).__qualname__, len(parts)))
                pending += parts

    def changed(self) -> bool:
        return bool(self.hidden) or any(self._empty) or any(map(_Place.changed, self._places))

    def restore(self) -> None:
        for container in self._empty:
            container.clear()
        for place in self._places:
            if place.changed():
                place.write(place.then)
        # What cannot be set back, such as an `itertools.count`, is replaced wherever it is held.
        copies = {id(item): deepcopy(copy) for item, copy, at in self._sealed if at.changed()}
        for place in self._places if copies else ():
            if not copies.keys().isdisjoint(map(id, place.then)):
                place.write([copies.get(id(item), item) for item in place.then])
        for function, size in self._caches:
            if function.cache_info().currsize != size:
                function.cache_clear()

    def digest(self, project: str = "") -> str:
        """With a `project` folder, the digest is the same in its copies, under any Python."""
        total = sha256()
        for value in self._values if project else (*self._values, *self._code):
            if project and isinstance(value, str | PurePath):
                value = str(value).replace(project, "")
            text = value if isinstance(value, bytes) else ascii(value).encode()
            total.update(b"%d:%b" % (len(text), text))
        return total.hexdigest()

    def _look_into(self, item: Any) -> Iterator[Any]:
        if isinstance(item, FunctionType):
            yield from self._function(item)
        elif isinstance(item, type | ModuleType):
            yield from self._namespace(item)
        elif isinstance(item, _lru_cache_wrapper):
            # Filling a cache changes no result. But one that is full may hold a file's contents.
            self._caches.append((item, item.cache_info().currsize))
            for part in gc.get_referents(item):
                yield tuple(part.items()) if type(part) is dict else part
        elif isinstance(item, cached_property):
            yield item.func
        elif item is not _UNSET:
            yield from self._instance(item)

    def _function(self, function: FunctionType) -> Iterator[Any]:
        file, module = function.__code__.co_filename, function.__module__ or ""
        if not is_users(file, module, self._packages):
            self.libraries.add(module.partition(".")[0])
            yield f"{module}.{function.__qualname__}"
            # A library's decorator keeps the user's function in a cell.
            yield from function.__closure__ or ()
            return
        code, names = read_code(function.__code__), function.__globals__
        self._code.append(code.instructions)
        yield from (function.__defaults__, function.__kwdefaults__, vars(function))
        yield from function.__closure__ or ()
        whole = "globals" in code.globals
        yield from self._entries(names, None if whole else code.globals)
        for name, members, level in code.imports:
            # Now, so that the module is part of the state whenever the function gets to it.
            with suppress(Exception):
                top = None if level else find_spec(name.partition(".")[0])
                if not top or is_local(top.origin) or top.origin is None:
                    yield __import__(name, names, None, members, level)

    def _namespace(self, item: type | ModuleType) -> Iterator[Any]:
        module = item.__module__ if isinstance(item, type) else item.__name__
        if isinstance(item, type):
            yield item.__qualname__
        if not self._is_users(module):
            self.libraries.add(module.partition(".")[0])
            yield module
        elif isinstance(item, type):
            yield item.__bases__
            yield from self._entries(_Attributes(item))
        else:
            yield from self._entries(vars(item))

    def _is_users(self, module: str) -> bool:
        if (name := module.partition(".")[0]) in sys.stdlib_module_names:
            return False
        package = sys.modules.get(name)
        folders = getattr(package, "__path__", ())
        return is_users(
            getattr(package, "__file__", None) or next(iter(folders), ""), name, self._packages
        )

    def _instance(self, item: Any) -> Iterator[Any]:
        kind = type(item)
        module = kind.__module__
        is_open = isinstance(item, _HOLDERS) or is_dataclass(item)
        if is_open := is_open or module.startswith("pinncheck.") or self._is_users(module):
            yield kind
            yield getattr(item, "__dict__", None)
            for attributes in (vars(base) for base in kind.__mro__ if "__slots__" in vars(base)):
                for name, slot in attributes.items():
                    if isinstance(slot, MemberDescriptorType):
                        yield from self._attribute(item, name)
        if isinstance(item, dict | list | deque | set) and not item:
            self._empty.append(item)
        elif isinstance(item, dict):
            yield from self._dict(item)
        elif isinstance(item, list | deque | set | frozenset):
            yield from self._collection(item)
        elif isinstance(item, CellType):
            yield from self._attribute(item, "cell_contents")
        elif isinstance(item, _WRAPPERS):
            yield from item if isinstance(item, tuple) else gc.get_referents(item)
        elif isinstance(item, torch.Tensor) or (kind is np.ndarray and not item.dtype.hasobject):
            yield from self._array(item)
        elif isinstance(item, BuiltinMethodType) and item.__self__ is not None:
            yield from (item.__name__, item.__self__)
        elif isinstance(item, np.random.Generator):
            yield item.bit_generator
        elif isinstance(item, _VALUES):
            yield ascii(item)
        elif not is_open:
            yield from self._library_object(item)

    def _keep(self, read: Callable[[], list[Any]], write: Callable[[list[Any]], object]) -> Any:
        self._places.append(_Place(read, write, read()))
        return self._places[-1].then

    def _entries(self, table: Any, names: Collection[str] | None = None) -> Any:
        """A namespace's entries of these names. By default, all but Python's own bookkeeping."""

        def entries() -> dict[str, Any]:
            if names is not None:
                return {name: table[name] for name in names if name in table}
            return {
                n: v for n, v in table.items() if callable(v) or not n.startswith(("__", "_abc"))
            }

        def write(then: list[Any]) -> None:
            wanted = _unflattened(then)
            for name, value in entries().items():
                # An import has added a module, and would not add it again.
                if name not in wanted and not isinstance(value, ModuleType):
                    del table[name]
            table.update({n: v for n, v in wanted.items() if table.get(n, _UNSET) is not v})

        return self._keep(lambda: _flattened(entries()), write)

    def _dict(self, table: dict[Any, Any]) -> Any:
        def write(then: list[Any]) -> None:
            table.clear()
            for key, value in _unflattened(then).items():
                table[key] = value

        return self._keep(partial(_flattened, table), write)

    def _collection(self, items: Any) -> Any:
        def write(then: list[Any]) -> None:
            items.clear()
            (items.update if isinstance(items, set) else items.extend)(then)

        unordered = isinstance(items, set | frozenset)
        return self._keep(lambda: sorted(items, key=ascii) if unordered else list(items), write)

    def _attribute(self, item: Any, name: str) -> Any:
        def read() -> list[Any]:
            try:
                return [getattr(item, name)]
            except (AttributeError, ValueError):
                return [_UNSET]

        def write(then: list[Any]) -> None:
            if then[0] is _UNSET:
                return object.__delattr__(item, name)
            return object.__setattr__(item, name, then[0])

        return self._keep(read, write)

    def _array(self, array: Any) -> Any:
        try:
            _bytes_of(array)
        except RuntimeError:
            # It was left over from inside a derivative, and has no memory of its own.
            return
        kept = array.detach().clone() if isinstance(array, torch.Tensor) else array.copy()

        def write(_: list[Any]) -> None:
            if isinstance(array, torch.Tensor) and array.shape != kept.shape:
                array.data = kept.clone()
            else:
                (array.detach() if isinstance(array, torch.Tensor) else array)[...] = kept

        yield str(array.dtype), tuple(array.shape)
        yield from self._keep(lambda: [_bytes_of(array)], write)

    def _library_object(self, item: Any) -> Iterator[Any]:
        """Such as a random generator. Its pickle shows a change, and a copy undoes one."""
        try:
            content, inner = _Pickler.of(item)
            copy = deepcopy(item)
        except Exception:  # noqa: BLE001
            # Open files, locks and the like hold nothing that a result is made of.
            if isinstance(item, Iterator) and not isinstance(item, io.IOBase):
                self.hidden.append(getattr(item, "__name__", type(item).__name__))
            return

        def write(_: list[Any]) -> None:
            if hasattr(item, "__setstate__"):
                parts = deepcopy(copy).__reduce_ex__(4)
                if len(parts) > 2 and parts[2] is not None:
                    item.__setstate__(parts[2])

        self._keep(lambda: [_Pickler.of(item)[0]], write)
        self._sealed.append((item, copy, self._places[-1]))
        yield from (content, *inner)


def _bytes_of(array: Any) -> bytes:
    if isinstance(array, torch.Tensor):
        flat = array.detach().to_dense().resolve_conj().cpu().contiguous().view(-1)
        array = flat.as_strided([len(flat)], [1]).view(torch.uint8).numpy()
    return array.tobytes()


def _flattened(table: dict[Any, Any]) -> list[Any]:
    return [*table, *table.values()]


def _unflattened(flat: list[Any]) -> dict[Any, Any]:
    return dict(zip(flat, flat[len(flat) // 2 :], strict=False))


class _Pickler(pickle.Pickler):
    inner: list[Any]

    @classmethod
    def of(cls, item: Any) -> tuple[bytes, list[Any]]:
        """An object's pickle, and the code in it, which the walk knows better."""
        pickler = cls(content := io.BytesIO(), protocol=4)
        pickler.inner = []
        pickler.dump(item)
        return content.getvalue(), pickler.inner

    def persistent_id(self, part: Any) -> object:
        if isinstance(part, torch.Tensor):
            # Its own pickle has its address.
            return _bytes_of(part)
        if not isinstance(part, FunctionType | type | ModuleType):
            return None
        self.inner.append(part)
        return len(self.inner)


class _Attributes(MutableMapping[str, Any]):
    """A class's own attributes, which `vars` gives only to read."""

    def __init__(self, kind: type) -> None:
        self.kind = kind

    def __getitem__(self, name: str) -> Any:
        return _unhooked(vars(self.kind)[name])

    def __setitem__(self, name: str, value: Any) -> None:
        setattr(self.kind, name, value)

    def __delitem__(self, name: str) -> None:
        delattr(self.kind, name)

    def __iter__(self) -> Iterator[str]:
        for name, value in list(vars(self.kind).items()):
            inherited = (vars(base).get(name) for base in self.kind.__mro__[1:])
            if self[name] is value or all(self[name] is not _unhooked(v) for v in inherited):
                yield name

    def __len__(self) -> int:
        return sum(1 for _ in self)


def _unhooked(value: Any) -> Any:
    """The first use of a torch optimizer wraps its class's `step`, to no effect on a result."""
    hooked = isinstance(value, FunctionType) and vars(value).get("hooked")
    return vars(value).get("__wrapped__", value) if hooked else value
