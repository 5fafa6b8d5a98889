"""Stored trials, the user's and ours, as the page shows them."""

import json
from dataclasses import dataclass
from math import inf
from pathlib import Path
from typing import Any, NamedTuple

from pinncheck.report import trial as words
from pinncheck.report.page.own_runs import OwnRuns
from pinncheck.runs.stored import MALFORMED
from pinncheck.trials.running import FORMAT

LARGEST = 2**26
"""Bytes of JSON: a thousand times what a usual study takes."""


def measured(value: float | None) -> float:
    """JSON has null where a run diverged or crashed."""
    return inf if value is None else float(value)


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
    withdrawn: list[str]
    """The cases that may rest on withdrawn runs, and so have no verdict."""


def read_trials(folder: Path, own: OwnRuns, *, recorded: bool) -> tuple[list[Trial], list[str]]:
    """Those that can be read, the newest first, and the names of the other files."""
    found, damaged = [], []
    works = [{key.partition("-")[0] for key in keys} for keys in (own.withdrawn, own.sound)]
    for file in sorted(folder.glob("*.json")):
        try:
            found.append((file.stat().st_mtime, _trial(file, recorded, *works)))
        except (OSError, *MALFORMED):
            damaged.append(file.name)
    return [trial for _, trial in sorted(found, key=lambda pair: -pair[0])], damaged


def _trial(file: Path, recorded: bool, withdrawn: set[str], sound: set[str]) -> Trial:
    if not file.is_file() or file.stat().st_size > LARGEST:
        raise ValueError
    result = json.loads(file.read_bytes())
    doubtful = [c for c in result["cases"] if _may_be_withdrawn(c, withdrawn, sound)]
    cases = [_case(case) for case in result["cases"] if case not in doubtful]
    whole = all(case.control for case in cases) and 0 < result["threshold"] < 1
    if result["format"] != FORMAT or not whole:
        raise ValueError
    names = [f"{case['arm']} on {words.label(case)}" for case in doubtful]
    threshold = float(result["threshold"])
    return Trial(str(result["scale"]), recorded, threshold, words.method(result), cases, names)


def _may_be_withdrawn(case: dict[str, Any], withdrawn: set[str], sound: set[str]) -> bool:
    """A case of 0.3.0 or before does not name its models. Its runs do, if the store has them."""
    if "compiled" in case or (keys := set(case["keys"].values())) <= sound:
        return False
    names = [*(row["name"] for row in case["ranking"]), *case["unranked"]]
    # The sequence models' recipes train on a grid, to which resampling does not apply.
    return bool(keys & withdrawn) or "alignment" in case["arm"].lower() or "resample" not in names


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
        rivals=[
            point(row["name"], row)
            for row in case["ranking"]
            if row["role"] != "treatment" and ("compiled" in case or row["name"] != "alignment")
        ],
        classical=solver_point(case["classical"]),
    )


def solver_point(solver: dict[str, Any] | None) -> Point | None:
    if not solver:
        return None
    return Point("classical solver", measured(solver["rl2"]), float(solver["seconds"]))
