"""A loaded file imports the modules beside it, though another folder has some of the same names."""

import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from importlib.machinery import BuiltinImporter, ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

from pinncheck.usercode.blame import is_installed

_set_aside: dict[frozenset[Path], dict[str, ModuleType]] = {}
"""Each folder's modules whose names are taken, outside `among_neighbours`, by another's."""


class _Finder:
    def __init__(self, folders: Collection[Path]) -> None:
        self.folders = sorted(map(str, folders))

    def specs(self, name: str) -> list[ModuleSpec]:
        """A neighbour does not hide an installed package, which libraries may yet import."""
        found = [spec for f in self.folders if (spec := PathFinder.find_spec(name, [f]))]
        installed = [entry for entry in sys.path if is_installed(entry)]
        hides = found and (BuiltinImporter.find_spec(name) or PathFinder.find_spec(name, installed))
        return [] if hides else found

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if path is not None or not (specs := self.specs(name)):
            return None
        if len(specs) > 1:
            raise ImportError(
                f"{' and '.join(self.folders)} take part in one run, and more than one has a "
                f"module {name!r}. Import it at the top of the file that needs it."
            )
        spec = specs[0]
        if spec.origin is None:
            # A folder with no __init__.py is a package only where nothing else has its name.
            usual = PathFinder.find_spec(name)
            if name in sys.stdlib_module_names or (usual and usual.origin):
                return None
            spec.submodule_search_locations = list(_places(spec))
        return spec

    def taken(self) -> set[str]:
        """The neighbours' names under which another of the user's modules has been imported."""
        names = {p.name.removesuffix(".py") for f in self.folders for p in Path(f).glob("*")}
        return {
            name
            for name in names & sys.modules.keys()
            if (there := _places(getattr(sys.modules[name], "__spec__", None)))
            and not any(map(is_installed, there))
            and any(
                _places(spec) != there and bool(spec.origin) >= there[0].endswith(".py")
                for spec in self.specs(name)
            )
        }


def _places(spec: ModuleSpec | None) -> list[str]:
    if spec is None:
        return []
    found = [spec.origin] if spec.has_location else spec.submodule_search_locations or ()
    return [str(Path(str(place)).resolve()) for place in found]


def _take_out(names: Collection[str]) -> dict[str, ModuleType]:
    return {n: sys.modules.pop(n) for n in list(sys.modules) if n.partition(".")[0] in names}


@contextmanager
def among_neighbours(folders: Collection[Path]) -> Iterator[None]:
    """Make `import name` mean the module of that name in these folders, if they have one."""
    finder = _Finder(folders)
    ours = _set_aside.pop(frozenset(folders), {})
    names = finder.taken() | {name.partition(".")[0] for name in ours}
    others = _take_out(names) if names else {}
    sys.modules.update(ours)
    sys.meta_path.insert(0, finder)
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
        if names:
            _set_aside[frozenset(folders)] = _take_out(names)
            sys.modules.update(others)
