"""Committed records of finished runs, which outlive a refactoring but not a change of behaviour."""

import json
from contextlib import suppress
from dataclasses import replace
from functools import cache
from math import isclose
from pathlib import Path
from typing import Any

from pinncheck import locations
from pinncheck.files import CannotWrite, write_atomically
from pinncheck.runs.keys import digest, work_key
from pinncheck.training import (
    LBFGS,
    Adam,
    Grid,
    LevenbergMarquardt,
    Machine,
    RunRecord,
    RunSpec,
    train,
)
from pinncheck.training.optimizers.base import Optimizer
from pinncheck.training.spec import describe

TOLERANCE = 1e-4
"""Processors may round an FP32 draw differently, by 6e-8, and a few steps magnify that."""


_THIS_CODE = digest(Path(__file__).read_text("utf-8"))
_SHORT: dict[type, dict[str, Any]] = {
    Adam: {"steps": 3},
    LBFGS: {"calls": 2, "iterations": 2},
    LevenbergMarquardt: {"steps": 2},
}


def brief(spec: RunSpec) -> RunSpec:
    """The same run for a few steps, at each of which its remedies act."""

    def short(optimizer: Optimizer) -> Optimizer:
        changes = (v for kind, v in _SHORT.items() if isinstance(optimizer, kind))
        return replace(optimizer, **next(changes, {}))

    def eager(remedy: Any) -> Any:
        return replace(remedy, every=1) if "every" in vars(remedy) else remedy

    spec = spec.resolved()
    optimizers, remedies = tuple(map(short, spec.optimizers)), tuple(map(eager, spec.remedies))
    return replace(
        spec, optimizers=optimizers, remedies=remedies, max_evaluations=None, evaluation_grid=12
    )


def miniature(spec: RunSpec) -> RunSpec:
    """A brief run on a few points."""
    spec = spec.resolved()
    edges: dict[str, Any] = {"initial": 5, "boundary": 0 if spec.points.boundary == 0 else 3}
    size: dict[str, Any] = {"nx": 3} if isinstance(spec.points, Grid) else {"interior": 64}
    points, after = replace(spec.points, **size, **edges), spec.after and miniature(spec.after)
    return replace(brief(spec), points=points, after=after)


def fingerprint(spec: RunSpec) -> dict[str, float]:
    """How this code behaves on the spec: where its miniature ends, in FP64, from seed 1."""
    small = miniature(spec)
    after = small.after and replace(small.after, precision="fp64")
    return _fingerprint(replace(small, precision="fp64", seed=1, after=after))


@cache
def _fingerprint(small: RunSpec) -> dict[str, float]:
    record = train(small, Machine(compile=False)).record
    return {"rl2": record.rl2, "loss": record.loss, **record.terms}


def _remembered(spec: RunSpec) -> dict[str, float]:
    """Fingerprints take a while, so the cache keeps them until the code changes."""
    name = digest([work_key(replace(spec, seed=0)), Machine().environment(), _THIS_CODE])
    path = locations.cache() / "fingerprints" / f"{name[:32]}.json"
    with suppress(OSError, ValueError):
        return json.loads(path.read_bytes())
    found = fingerprint(spec)
    with suppress(OSError, CannotWrite):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, json.dumps(found).encode())
    return found


class Archive:
    """One JSON file for each run: its record, and the fingerprint of the code that made it."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder or locations.bundled("fixtures") / "records"

    def path(self, spec: RunSpec) -> Path:
        spec = spec.resolved()
        cell = digest(describe(replace(spec, seed=0)))[:12]
        model = type(spec.model).__name__.lower()
        return self.folder / f"{spec.problem.name}-{model}-{cell}" / f"seed{spec.seed}.json"

    def add(self, spec: RunSpec, record: RunRecord) -> None:
        path = self.path(spec)
        path.parent.mkdir(parents=True, exist_ok=True)
        text = json.dumps(
            {"fingerprint": fingerprint(spec), **record.to_json()}, separators=(",", ":")
        )
        write_atomically(path, f"{text}\n".encode())

    def record(self, spec: RunSpec) -> RunRecord | None:
        """The committed record, unless there is none or this code would behave differently."""
        path = self.path(spec)
        if not path.is_file():
            return None
        values = json.loads(path.read_bytes())
        then, now = values.pop("fingerprint"), _remembered(spec)
        same = then.keys() == now.keys() and all(
            isclose(then[name], now[name], rel_tol=TOLERANCE, abs_tol=1e-20) for name in now
        )
        return RunRecord.from_json(values) if same else None
