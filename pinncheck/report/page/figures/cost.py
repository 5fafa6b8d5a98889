"""Error against cost, for every remedy and the classical solver."""

from collections import defaultdict
from functools import partial
from statistics import median
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from pinncheck.analysis.solvers import classical
from pinncheck.judging.statistics import THRESHOLD
from pinncheck.problems import parse_problem
from pinncheck.report.page.figures.drawing import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    PURPLE,
    Figure,
    Panel,
    clipped,
    error_axis,
    legend,
    logarithmic,
    plain,
)
from pinncheck.report.page.results import Results, origin, scale_name, values
from pinncheck.report.page.trials import Point, solver_point
from pinncheck.trials.arms import FAILURE_CASES

KINDS = {
    "built-in, recorded": (BLUE, "o"),
    "built-in, fresh": (GREEN, "o"),
    "built-in, from a study": (GREY, "o"),
    "example, recorded": (PURPLE, "s"),
    "yours": (ORANGE, "D"),
    "classical": (INK, "*"),
}
MOST_PROBLEMS, MOST_OWN = 9, 10
Points = list[tuple[str, Point]]
"""Each with its kind."""


def points_by_case(results: Results) -> dict[tuple[str, str], Points]:
    """By scale and problem. A trial's own ranking serves where no claim has ranked the remedies."""
    cases: dict[tuple[str, str], dict[tuple[str, str], Point]] = defaultdict(dict)
    for row in results.studies("ours.reference.ranks_first"):
        problems = map(parse_problem, FAILURE_CASES[row["scale"]])
        problem = next(each for each in problems if each.name in row["study"])
        points = cases[row["scale"], str(problem)]
        if not points and (solver := solver_point(classical(problem))):
            points["classical", ""] = solver
        for arm in row["runs"]:
            if all(name != arm for _, name in points):
                medians = (median(values(row, arm, name)) for name in ("rl2", "train_seconds"))
                points[f"built-in, {origin(row)}", arm] = Point(arm, *medians)
    for trial in results.trials:
        for case in trial.cases:
            points = cases[trial.scale, case.problem]
            if not points:
                points |= {("built-in, from a study", rival.name): rival for rival in case.rivals}
                points |= {("classical", ""): case.classical} if case.classical else {}
            if trial.recorded:
                points.setdefault(("example, recorded", case.point.name), case.point)
            elif sum(kind == "yours" for kind, _ in points) < MOST_OWN:
                points.setdefault(("yours", case.point.name), case.point)
    return {
        key: sorted(((kind, point) for (kind, _), point in points.items()), key=lambda p: p[1].rl2)
        for key, points in cases.items()
    }


def _marks(points: Points, places: Any, axes: Axes) -> None:
    for kind, (colour, marker) in KINDS.items():
        if len(chosen := np.array(places)[[each == kind for each, _ in points]]):
            size = 9 if marker == "*" else 4.5
            axes.plot(*chosen.T, marker, color=colour, markersize=size, label=kind)


def _scatter(points: Points, axes: Axes) -> None:
    # An arm whose every run crashed took no known time.
    places = [(max(clipped(point.seconds, 1e7), 1e-4), clipped(point.rl2)) for _, point in points]
    _marks(points, places, axes)
    logarithmic(axes, "x", "seconds")
    error_axis(axes)
    # The others crowd together, and the ranking names them.
    for (kind, point), place in zip(points, places, strict=True):
        if kind == "classical":
            axes.annotate(point.name, place, (7, 0), textcoords="offset points", va="center")
        elif point.name == "reference":
            axes.annotate(point.name, place, (-6, -3), textcoords="offset points", ha="right")
    legend(axes)


def _ranking(points: Points, axes: Axes) -> None:
    ranks = range(len(points))
    _marks(points, [(clipped(p.rl2), rank) for rank, (_, p) in enumerate(points)], axes)
    axes.axvline(THRESHOLD, color=GREY, linestyle=":", linewidth=1)
    logarithmic(axes, "x", "relative error", ticks=4)
    axes.set_yticks(ranks, [plain(point.name, 18) for _, point in points], fontsize=8)
    axes.set_ylim(len(points) - 0.5, -0.5)
    axes.grid(axis="y", color="0.92")
    seconds = axes.secondary_yaxis("right")
    seconds.set_yticks(ranks, [f"{float(f'{p.seconds:.2g}'):g} s" for _, p in points], fontsize=8)


def error_against_cost(results: Results) -> Figure:
    scatters, rankings = [], []
    for (scale, problem), points in list(points_by_case(results).items())[:MOST_PROBLEMS]:
        title, (_, best) = f"{problem}\n{scale_name(scale)}", points[0]
        alt = f"{len(points)} methods, of which the most accurate is {best.name}."
        scatters.append(Panel(title, alt, partial(_scatter, points), 3.4))
        if arms := [each for each in points if each[0] != "classical"]:
            alt = "; ".join(f"{p.name}: {p.rl2:.2g} in {p.seconds:.3g} s" for _, p in points)
            rankings.append(Panel(title, alt, partial(_ranking, arms), 1.2 + 0.16 * len(arms)))
    caption = (
        "Median error against training time, and then the same remedies by name. All "
        "the built-in ones have the same budget of evaluations. The reference recipe was chosen in "
        "pilots, and the others were not tuned. Recorded times come from another machine, so "
        "compare them only with each other. The classical solver is a spectral or "
        "Runge–Kutta method."
    )
    if any(not trial.recorded for trial in results.trials):
        caption += (
            " A study of yours may have another budget. "
            f"At most {MOST_PROBLEMS} problems are drawn, each with your newest {MOST_OWN} arms."
        )
    return Figure("cost", "Error against cost", caption, scatters + rankings)
