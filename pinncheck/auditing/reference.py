"""A problem's solution, at the points where an audit needs it."""

import numpy as np
import torch
from torch import Tensor

from pinncheck import usercode
from pinncheck.auditing.result import Audit
from pinncheck.auditing.samples import domain
from pinncheck.problems import Problem
from pinncheck.problems.base import NoReference

SIDE = 258
"""A model is scored on this many points a side. With 257 intervals, a prime, no inner point lies
on a usual training grid."""


def reference_grid(result: Audit) -> tuple[Tensor, Tensor | None]:
    problem = result.problem
    try:
        with usercode.blamed(f"The reference of {problem.name}"), torch.no_grad():
            points, values = problem.reference(SIDE)
    except NoReference:
        result.notes.append(f"{problem.name} has no reference, so the true error is unknown.")
        return problem.grid(SIDE, SIDE).view(-1, 2), None
    return points.reshape(-1, 2), values.flatten()


@torch.no_grad()
def reference_at(problem: Problem, points: Tensor) -> Tensor | None:
    """The solution at a file's points: by formula, or from data that has those very points."""
    from scipy.spatial import KDTree

    box = domain(problem)
    with usercode.blamed(f"The reference of {problem.name}"):
        try:
            parts = points.split(2**16)
            return torch.cat([problem.exact(*part.clamp(*box).unbind(-1)) for part in parts])
        except NoReference:
            pass
        try:
            known, values = problem.reference(SIDE)
        except NoReference:
            return None
    # Interpolating would add an error of its own. The distance allows for FP32 coordinates.
    tree = KDTree(known.reshape(-1, 2).numpy())
    distances, nearest = tree.query(points.numpy(), distance_upper_bound=1e-5)
    return values.flatten()[nearest] if np.isfinite(distances).all() else None
