"""Committed records of finished runs, which outlive a refactoring but not a change of behaviour."""

import json
from dataclasses import replace
from functools import cache
from math import isclose
from pathlib import Path
from typing import Any

from pinncheck.locations import bundled
from pinncheck.runs.keys import digest
from pinncheck.runs.store import write_atomically
from pinncheck.training import LBFGS, Adam, Grid, Machine, RunRecord, RunSpec, train
from pinncheck.training.spec import describe

TOLERANCE = 1e-4
"""Processors may round an FP32 draw differently, by 6e-8, and a few steps magnify that."""


def miniature(spec: RunSpec) -> RunSpec:
    """The same model, remedies and optimizers, for a few steps on a few points."""
    edges: dict[str, Any] = {"initial": 5, "boundary": 0 if spec.points.boundary == 0 else 3}
    size: dict[str, Any] = {"nx": 3} if isinstance(spec.points, Grid) else {"interior": 64}
    short: dict[type, dict[str, Any]] = {Adam: {"steps": 3}, LBFGS: {"calls": 2, "iterations": 2}}
    eager: dict[str, Any] = {"every": 1}
    return replace(
        spec,
        points=replace(spec.points, **size, **edges),
        optimizers=tuple(replace(each, **short[type(each)]) for each in spec.optimizers),
        remedies=tuple(replace(r, **eager) if hasattr(r, "every") else r for r in spec.remedies),
        evaluation_grid=12,
    )


def fingerprint(spec: RunSpec) -> dict[str, float]:
    """How this code behaves on the spec: where its miniature ends, in FP64, from seed 1."""
    return _fingerprint(replace(miniature(spec.resolved()), precision="fp64", seed=1))


@cache
def _fingerprint(small: RunSpec) -> dict[str, float]:
    record = train(small, Machine(compile=False)).record
    return {"rl2": record.rl2, "loss": record.loss, **record.terms}


class Archive:
    """One JSON file for each run: its record, and the fingerprint of the code that made it."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder or bundled("fixtures") / "records"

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
        then, now = values.pop("fingerprint"), fingerprint(spec)
        same = then.keys() == now.keys() and all(
            isclose(then[name], now[name], rel_tol=TOLERANCE, abs_tol=1e-20) for name in now
        )
        return RunRecord.from_json(values) if same else None
