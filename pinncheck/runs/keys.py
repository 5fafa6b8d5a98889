"""A run's identity: its settings, the code that does its arithmetic, and its machine."""

import ast
import inspect
import json
import sys
import sysconfig
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from functools import cache
from hashlib import sha256
from importlib.util import resolve_name
from pathlib import Path
from types import ModuleType
from typing import Any

from pinncheck.errors import InputError
from pinncheck.locations import PACKAGE
from pinncheck.training import Machine, RunSpec
from pinncheck.training.spec import describe

NUMERICAL = (
    "streams.py",
    "calculus/*.py",
    "problems/*.py",
    "models/*.py",
    "training/*.py",
    "remedies/*.py",
)


def digest(value: Any) -> str:
    return sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def run_key(spec: RunSpec, machine: Machine) -> str:
    resolved = spec.resolved()
    theirs = sorted({_their_code(kind) for kind in _foreign_types(resolved)})
    return digest([describe(resolved), _OUR_CODE, theirs, machine.environment()])[:32]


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


# Read at import, so that it is the code that this process runs even if the files change later.
_OUR_CODE = digest([ast.dump(_syntax(p)) for glob in NUMERICAL for p in sorted(PACKAGE.glob(glob))])


def _foreign_types(value: Any) -> Iterator[type]:
    if isinstance(value, tuple | list):
        for item in value:
            yield from _foreign_types(item)
    elif is_dataclass(value):
        if type(value).__module__.partition(".")[0] != "pinncheck":
            if hidden := sorted(vars(value).keys() - {field.name for field in fields(value)}):
                raise InputError(
                    f"{type(value).__name__} keeps {', '.join(hidden)} outside dataclass fields, "
                    "where the store cannot see a change. Make it a @dataclass(frozen=True)."
                )
            yield type(value)
        for field in fields(value):
            yield from _foreign_types(getattr(value, field.name))


@cache
def _their_code(kind: type) -> str:
    """The file that defines a user's class, and every local module that it imports."""
    module = inspect.getmodule(kind)
    if module is None or not Path(getattr(module, "__file__", None) or "").is_file():
        raise InputError(
            f"{kind.__name__} is not defined in a file, so the store could not tell when it "
            "changes. Move it to a file, or call train() without the store."
        )
    trees: dict[str, str] = {}
    pending = [module]
    while pending:
        module = pending.pop()
        if module.__name__ not in trees:
            tree = _syntax(Path(inspect.getfile(module)))
            trees[module.__name__] = ast.dump(tree)
            pending += filter(_is_local, _imports(tree, module))
    return digest(sorted(trees.values()))


def _imports(tree: ast.Module, module: ModuleType) -> Iterator[ModuleType]:
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), module.__package__)
            names += [base, *(f"{base}.{alias.name}" for alias in node.names)]
    return (sys.modules[name] for name in names if name in sys.modules)


def _is_local(module: ModuleType) -> bool:
    path = Path(getattr(module, "__file__", None) or "")
    installed = [str(PACKAGE), *map(sysconfig.get_path, ("stdlib", "purelib", "platlib"))]
    return path.suffix == ".py" and not any(path.is_relative_to(each) for each in installed)
