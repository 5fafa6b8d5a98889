"""Error against cost, for every remedy and the classical solver."""

from collections import defaultdict
from functools import partial
from statistics import median
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from pinncheck.analysis.solvers import classical
from pinncheck.problems import parse_problem
from pinncheck.report.page.drawing import (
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
from pinncheck.report.page.own import Point, solver_point
from pinncheck.report.page.results import Results, origin, scale_name, values
from pinncheck.trials.arms import FAILURE_CASES

KINDS = {
    "built-in, recorded": (BLUE, "o"),
    "built-in, fresh": (GREEN, "o"),
    "built-in, from a study": (GREY, "o"),
    "example, recorded": (PURPLE, "s"),
    "yours": (ORANGE, "D"),
    "classical": (INK, "*"),
}
MOST_PANELS, MOST_OWN = 9, 10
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


def _draw(points: Points, axes: Axes) -> None:
    places = np.array([(clipped(p.seconds, 1e7), clipped(p.rl2)) for _, p in points])
    for kind, (colour, marker) in KINDS.items():
        if len(chosen := places[[each == kind for each, _ in points]]):
            size = 9 if marker == "*" else 4.5
            axes.plot(*chosen.T, marker, color=colour, markersize=size, label=kind)
    logarithmic(axes, "x", "seconds")
    error_axis(axes)
    # Most remedies crowd together, so their names stand in a column, in the order of their errors.
    heights = np.linspace(0.02, 0.98, len(points))
    for (kind, point), place, height in zip(points, places, heights, strict=True):
        colour = KINDS[kind][0]
        line: dict[str, Any] = {"arrowstyle": "-", "color": colour, "alpha": 0.3, "lw": 0.6}
        axes.annotate(
            plain(point.name, 18),
            place,
            (1.12, height),
            textcoords="axes fraction",
            arrowprops=line | {"relpos": (0, 0.5), "patchA": None},
            color=colour if kind == "yours" else INK,
            fontsize=8,
            va="center",
        )
    legend(axes, 2, across=0.75)


def error_against_cost(results: Results) -> Figure:
    cases = points_by_case(results)
    panels = [
        Panel(
            f"{problem}\n{scale_name(scale)}",
            "; ".join(f"{p.name}: {p.rl2:.2g} in {p.seconds:.2g} s" for _, p in points),
            partial(_draw, points),
            max(3.4, 1.9 + 0.135 * len(points)),
        )
        for (scale, problem), points in list(cases.items())[:MOST_PANELS]
    ]
    caption = (
        "Median error and wall time, without compiling. Each built-in remedy but the reference "
        "recipe has one untuned setting, and "
        "all have the same budget of evaluations, though a study of yours may have "
        "another. Recorded times come from another machine, at times a busy one, so read only "
        "their order of magnitude. The classical solver is a spectral or Runge–Kutta method."
    )
    if any(not trial.recorded for trial in results.trials):
        caption += (
            f" At most {MOST_PANELS} problems are drawn, each with your newest {MOST_OWN} arms."
        )
    return Figure("cost", "Error against cost", caption, panels)
