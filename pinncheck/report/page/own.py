"""Reading the user's runs and trials. A file that cannot be read is passed over, with a note."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from math import inf
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple, TypeVar

import numpy as np

from pinncheck.judging.statistics import successes
from pinncheck.report import trial as words
from pinncheck.runs.keys import digest
from pinncheck.training import RunRecord
from pinncheck.trials.running import FORMAT

T = TypeVar("T")
LARGEST = 2**26
"""Bytes of JSON: a thousand times what a run or a usual study takes."""
MOST_NOTES = 20


def measured(value: float | None) -> float:
    """JSON has null where a run diverged or crashed."""
    return inf if value is None else float(value)


class Cell(NamedTuple):
    """What runs share if only their seeds differ."""

    problem: str
    model: str
    remedies: str
    precision: str
    device: str
    digest: str


class OwnRun(NamedTuple):
    cell: Cell
    rl2: float
    loss: float
    evaluations: float
    seconds: float


class Point(NamedTuple):
    """An arm's median error and seconds."""

    name: str
    rl2: float
    seconds: float


@dataclass(frozen=True)
class Case:
    arm: str
    label: str
    problem: str
    verdict: str
    figures: dict[str, str]
    remarks: list[str]
    control: list[float]
    treatment: list[float]
    point: Point
    rivals: list[Point]
    classical: Point | None


@dataclass(frozen=True)
class Trial:
    scale: str
    recorded: bool
    threshold: float
    method: list[str]
    cases: list[Case]


def read_each(files: Iterable[Path], read: Callable[[Path], T]) -> tuple[list[T], list[str]]:
    """What can be read, the newest first, and notes on the rest."""
    found, notes = [], []
    for file in sorted(files):
        try:
            if not file.is_file():
                raise ValueError
            found.append((file.stat().st_mtime, read(file)))
        # Anything may lie in these folders, and zipfile, NumPy and json each fail in many ways.
        except Exception as error:  # noqa: BLE001
            reason = getattr(error, "strerror", None) or "it is damaged, or not of our format"
            notes.append(f"Passed over {file.name!r}: {reason}.")
    if len(notes) > MOST_NOTES:
        notes[MOST_NOTES:] = [f"Passed over {len(notes) - MOST_NOTES} more files."]
    return [value for _, value in sorted(found, key=lambda pair: -pair[0])], notes


def read_run(file: Path) -> OwnRun:
    """Only the record is read, and never the weights."""
    with file.open("rb") as stream, np.load(stream, allow_pickle=False) as arrays:
        _require_small(arrays.zip.getinfo("record.npy").file_size)
        record = RunRecord.from_json(json.loads(arrays["record"].item()))
    spec, device = record.spec, str(record.environment["device"])
    cell = Cell(
        _named(spec["problem"]),
        str(spec["model"]["type"]),
        ", ".join(map(_named, spec["remedies"])),
        str(spec["precision"]),
        device,
        digest(spec | {"seed": 0}),
    )
    cost = float(record.evaluations), float(record.train_seconds)
    return OwnRun(cell, float(record.rl2), float(record.loss), *cost)


def _named(settings: dict[str, Any]) -> str:
    values = ", ".join(f"{name}={value}" for name, value in settings.items() if name != "type")
    return f"{settings['type']}({values})" if values else str(settings["type"])


def _require_small(size: int) -> None:
    if size > LARGEST:
        raise ValueError


def cells_of(runs: Iterable[OwnRun]) -> list[dict[str, Any]]:
    """The runs by cell, with their successes and medians."""
    cells = defaultdict(list)
    for run in runs:
        cells[run.cell].append(run)
    return [
        cell._asdict()
        | {"runs": len(members), "successes": successes(run.rl2 for run in members)}
        | {n: median(getattr(run, n) for run in members) for n in ("rl2", "evaluations", "seconds")}
        for cell, members in cells.items()
    ]


def read_trial(file: Path, *, recorded: bool) -> Trial:
    _require_small(file.stat().st_size)
    result = json.loads(file.read_bytes())
    cases = [_case(case) for case in result["cases"]]
    whole = all(case.control for case in cases) and 0 < result["threshold"] < 1
    if result["format"] != FORMAT or not whole:
        raise ValueError
    return Trial(
        str(result["scale"]), recorded, float(result["threshold"]), words.method(result), cases
    )


def _case(case: dict[str, Any]) -> Case:
    def point(name: str, arm: dict[str, Any]) -> Point:
        return Point(str(name), measured(arm["median"]), float(arm["seconds"]))

    levels = (f"{name}={level}" for name, level in case["factors"].items())
    return Case(
        arm=str(case["arm"]),
        label=words.label(case),
        problem=str(case["problem"]),
        verdict=str(case["verdict"]),
        figures={
            "control": words.rate(case["control"]),
            "treatment": words.rate(case["treatment"]),
            "error ratio": words.ratio(case),
            "p": f"{case['p']:.2g}",
        },
        remarks=[str(remark) for remark in words.remarks(case)],
        control=[measured(pair["control"]) for pair in case["pairs"]],
        treatment=[measured(pair["treatment"]) for pair in case["pairs"]],
        point=point(", ".join([case["arm"], *levels]), case["treatment"]),
        rivals=[point(row["name"], row) for row in case["ranking"] if row["role"] != "treatment"],
        classical=solver_point(case["classical"]),
    )


def solver_point(solver: dict[str, Any] | None) -> Point | None:
    if not solver:
        return None
    return Point("classical solver", measured(solver["rl2"]), float(solver["seconds"]))
