"""A run's identity: its settings, the code that does its arithmetic, and its machine."""

import ast
import inspect
import json
import sys
from collections.abc import Iterator
from dataclasses import fields
from functools import cache, lru_cache
from hashlib import sha256
from importlib.machinery import ModuleSpec, PathFinder
from importlib.metadata import packages_distributions, version
from importlib.util import find_spec
from inspect import isclass, isfunction
from pathlib import Path
from typing import Any

from pinncheck.errors import InputError
from pinncheck.locations import PACKAGE
from pinncheck.problems import Problem
from pinncheck.training import Machine, RunSpec
from pinncheck.training.scoring import require_reference
from pinncheck.training.spec import describe, foreign_parts
from pinncheck.usercode import is_local

NUMERICAL = (
    "streams.py",
    *(f"{name}/**/*.py" for name in ("calculus", "problems", "models", "training", "remedies")),
)


def digest(value: Any) -> str:
    return sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def run_key(spec: RunSpec, machine: Machine) -> str:
    """`work-place`: what is computed, and what else can change its last bits."""
    place = digest([machine.environment(), machine.compile])
    return f"{work_key(spec)}-{place[:8]}"


def work_key(spec: RunSpec) -> str:
    resolved = spec.resolved()
    theirs = sorted({_their_code(part) for part in foreign_parts(resolved)})
    if any(foreign_parts(spec.problem)):
        theirs.append(_their_reference(spec.problem, spec.evaluation_grid))
    return digest([describe(resolved), OUR_CODE, theirs])[:24]


@lru_cache(maxsize=8)
def _their_reference(problem: Problem, size: int) -> str:
    """Its values, since a user's problem may read them from a file."""
    arrays = require_reference(problem, size)
    return digest([sha256(array.numpy().tobytes()).hexdigest() for array in arrays])


def _syntax(path: Path) -> ast.Module:
    """A file's code without its comments, docstrings and layout, which change no number."""
    tree = ast.parse(path.read_bytes())
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            node.body = [
                s
                for s in node.body
                if not (isinstance(s, ast.Expr) and isinstance(s.value, ast.Constant))
            ]
    return tree


def _dump(node: Any) -> str:
    """`ast.dump` without the empty fields, which each version of Python adds to or hides."""
    if isinstance(node, list):
        return f"[{','.join(map(_dump, node))}]"
    if not isinstance(node, ast.AST):
        return ascii(node)
    given = (f"{name}={_dump(v)}" for name, v in ast.iter_fields(node) if v not in (None, []))
    return f"{type(node).__name__}({','.join(given)})"


# Read at import, so that it is the code that this process runs even if the files change later.
OUR_CODE = digest([_dump(_syntax(p)) for glob in NUMERICAL for p in sorted(PACKAGE.glob(glob))])


def _their_code(part: Any) -> str:
    named: Any = part if isclass(part) or isfunction(part) else type(part)
    if named is not part and (hidden := vars(part).keys() - {f.name for f in fields(part)}):
        raise InputError(
            f"{named.__name__} keeps {', '.join(sorted(hidden))} outside dataclass fields, where "
            "the store cannot see a change. Settings belong in a @dataclass(frozen=True), and "
            "what changes during a run in step.state."
        )
    return _code_of(named)


@cache
def _code_of(named: Any) -> str:
    """The file that defines a class or function, every local module that it may import, and the
    versions of the packages that they import."""
    module = inspect.getmodule(named)
    if not Path(file := getattr(module, "__file__", None) or "").is_file():
        raise InputError(
            f"{named.__name__} is not defined in a file, so the store could not tell when it "
            "changes. Move it to a file, or call train() without the store."
        )
    trees: dict[Path, str] = {}
    packages, pending = set(), [Path(file)]
    while pending:
        if (path := pending.pop()) not in trees:
            tree = _syntax(path)
            trees[path] = _dump(tree)
            for name, folders in _imports(tree, path):
                pending += map(Path, filter(is_local, _files_of(name, folders)))
                packages.add(name.partition(".")[0])
    return digest([sorted(trees.values()), sorted(_versions(packages))])


def _imports(tree: ast.Module, path: Path) -> Iterator[tuple[str, list[str] | None]]:
    """Each name that a file imports, even inside a function, and where a relative one starts."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((alias.name, None) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            folders = [str(path.parents[node.level - 1])] if node.level else None
            prefix = f"{node.module}." if node.module else ""
            yield from ((prefix + alias.name, folders) for alias in node.names)


def _files_of(name: str, folders: list[str] | None) -> Iterator[str]:
    """The files that importing a dotted name would run, found without running them."""
    for part in name.split("."):
        if not (found := PathFinder.find_spec(part, folders) if folders else _find_top(part)):
            return
        yield found.origin or ""
        if not (folders := list(found.submodule_search_locations or ())):
            return


def _find_top(name: str) -> ModuleSpec | None:
    # Through every finder, since an editable install may have its own.
    return getattr(sys.modules[name], "__spec__", None) if name in sys.modules else find_spec(name)


def _versions(packages: set[str]) -> Iterator[str]:
    # Ours is in the key as code, and torch's with the machine.
    if others := packages - sys.stdlib_module_names - {"pinncheck", "torch"}:
        owners = _owners()
        yield from (f"{d} {version(d)}" for name in others for d in owners.get(name, ()))


_owners = cache(packages_distributions)
