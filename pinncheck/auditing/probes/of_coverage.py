"""The parts of the domain that a set of points says nothing about."""

from collections.abc import Iterator
from math import ceil

import numpy as np
from torch import Tensor

from pinncheck.auditing.result import Finding
from pinncheck.auditing.samples import SLACK, TENTHS, described, domain, extent
from pinncheck.auditing.terms import is_periodic
from pinncheck.problems import Problem

WIDEST_GAP = 1 / TENTHS
"""As a share of an axis. The error is reported for each tenth, so each tenth must have samples."""
CELLS = 100


def incomplete(points: Tensor, problem: Problem, whose: str = "file") -> Iterator[Finding]:
    box = domain(problem)
    unit = ((points - box[0]) / (box[1] - box[0])).clamp(0, 1).numpy()
    holes = [
        *([[low, 0], [high, 1]] for low, high in _gaps(unit[:, 0], wraps=is_periodic(problem))),
        *([[0, low], [1, high]] for low, high in _gaps(unit[:, 1], wraps=False)),
    ] or _empty_box(unit)
    if holes:
        corners = box.new_tensor(holes)
        areas = corners.diff(dim=1).prod(-1).flatten()
        largest = box[0] + (box[1] - box[0]) * corners[areas.argmax()]
        more = f", nor in {len(holes) - 1} more such strips" if len(holes) > 1 else ""
        names = "x_from", "t_from", "x_to", "t_to"
        yield Finding(
            "incomplete",
            f"The {whose} has no point inside {described(largest)}{more}, so nothing was measured "
            f"there. It spans {described(extent(points))}.",
            f"Give values all over {described(box)}, at most a tenth of each range apart, and "
            "check any scaling of x and t.",
            dict(zip(names, largest.flatten().tolist(), strict=True)),
        )


def _gaps(coordinates: np.ndarray, *, wraps: bool) -> list[tuple[float, float]]:
    """The intervals of [0, 1] that are left out."""
    lines = np.unique(coordinates)
    steps = np.diff(lines)
    wide = steps > WIDEST_GAP + SLACK
    # Open and cell-centred grids stop up to a step short of an edge, and a file that was cut stops
    # further. An edge has a sample on one side only, unless it wraps around to the other edge.
    margin = (
        np.clip(1.5 * steps.max(initial=0), 1 / CELLS, WIDEST_GAP / (1 if wraps else 2)) + SLACK
    )
    edges = [(0, lines[0]), (lines[-1], 1)]
    if wraps and lines[0] + 1 - lines[-1] > WIDEST_GAP + SLACK:
        margin = min(margin, WIDEST_GAP / 2)
    inner = zip(lines[:-1][wide], lines[1:][wide], strict=True)
    return [*inner, *((low, high) for low, high in edges if high - low > margin)]


def _empty_box(unit: np.ndarray) -> list[list[list[float]]]:
    """A box with no point, wider than a gap both ways, that chance would not have left empty."""
    from scipy.ndimage import binary_opening, find_objects, label

    empty = np.ones((CELLS + 1, CELLS + 1), dtype=bool)
    empty[tuple((unit * CELLS).round().astype(int).T)] = False
    # Random points leave a box empty that expects 25 of them with a chance of 1e-11, and there are
    # some 1e5 boxes. But no box of a fifth by a fifth may be empty, however few the points are.
    side = round(WIDEST_GAP * CELLS)
    area = min(25 / len(unit), (2 * WIDEST_GAP) ** 2) * CELLS**2
    for width in range(side, max(side, ceil(area / side)) + 1):
        shape = width, max(side, ceil(area / width))
        if holes := find_objects(label(binary_opening(empty, np.ones(shape, dtype=bool)))[0]):
            x, t = holes[0]
            return [(np.array([[x.start, t.start], [x.stop - 1, t.stop - 1]]) / CELLS).tolist()]
    return []
