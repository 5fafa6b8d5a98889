"""Where a loss is sampled."""

from dataclasses import dataclass

import torch
from torch import Tensor

from pinncheck.errors import InputError, require_at_least
from pinncheck.problems import Problem
from pinncheck.streams import Streams
from pinncheck.usercode import blamed

Points = dict[str, Tensor]
"""Point sets by name, in FP64. Rows (the first axis) never depend on each other.

`interior` is `(rows, ..., 2)`; `boundary` is `(rows, 2, 2)`, the left end and then the right;
`initial` and `data` are `(rows, 3)`, with the value to match after x and t, and after that any
velocity that an earlier stretch of time hands on.
"""

Span = tuple[float, float]


@dataclass(frozen=True)
class Grid:
    """`nx` × `nt` evenly spaced points, whose edges carry the conditions unless counts are given.

    An open grid leaves out the right end of x.
    """

    nx: int = 101
    nt: int = 101
    initial: int | None = None
    boundary: int | None = None
    closed: bool = True

    def __post_init__(self) -> None:
        require_at_least(2, self, "nx", "nt")
        _check_edges(self)

    def draw(self, problem: Problem, span: Span, streams: Streams) -> Points:
        interior = problem.grid(self.nx, self.nt, closed=self.closed)
        interior[..., 1] = span[0] + (span[1] - span[0]) * interior[..., 1]
        times = self.nt if self.boundary is None else self.boundary
        return _with_edges(problem, span, interior, self.initial or self.nx, times, self.closed)


@dataclass(frozen=True)
class Scatter:
    """Uniformly random interior points, with evenly spaced ones for the conditions."""

    interior: int = 1000
    initial: int = 100
    boundary: int = 100

    def __post_init__(self) -> None:
        require_at_least(1, self, "interior")
        _check_edges(self)

    def draw(self, problem: Problem, span: Span, streams: Streams) -> Points:
        interior = uniform_points(problem, span, self.interior, streams)
        return _with_edges(problem, span, interior, self.initial, self.boundary, closed=True)


def count_of(points: Points) -> int:
    return sum(where.numel() // where.shape[-1] for where in points.values())


def require_points(points: Points, like: Points) -> None:
    """Refuse sets that are empty, or not laid out like those that they replace."""
    for name, where in points.items():
        if not (isinstance(where, Tensor) and where.is_floating_point()):
            raise InputError(f"The points {name!r} must be a floating-point tensor.")
        shape, old = tuple(where.shape), tuple(like[name].shape) if name in like else ("rows", 2)
        edge = -2 if name == "boundary" else -1
        if len(shape) < 1 - edge or (name in like and shape[edge:] != old[edge:]):
            raise InputError(f"The points {name!r} have shape {shape}, but must be like {old}.")
        if not where.numel():
            raise InputError(f"{name!r} has no points, so the mean of its terms would be NaN.")


def uniform_points(problem: Problem, span: Span, count: int, streams: Streams) -> Tensor:
    """`(count, 2)` random points of the domain between two times."""
    low, high = torch.tensor([problem.x_range, span], dtype=torch.float64).T
    return low + (high - low) * streams.uniform(count, 2)


def with_initial_values(where: Tensor, problem: Problem) -> Tensor:
    with blamed(f"The initial condition of {problem.name}"):
        values = torch.as_tensor(problem.initial(where[:, 0]), dtype=where.dtype)
    if values.shape not in ((len(where),), (len(where), 1), ()):
        raise InputError(
            f"{problem.name}: initial(x) must have the shape of x, ({len(where)},), "
            f"not {tuple(values.shape)}."
        )
    return torch.column_stack([where, values.reshape(-1).expand(len(where))])


def _check_edges(points: Grid | Scatter) -> None:
    if points.initial is not None and points.initial < 1:
        raise InputError("The initial term has no points, so its mean would be NaN.")
    if points.boundary is not None:
        require_at_least(0, points, "boundary")


def _with_edges(
    problem: Problem, span: Span, interior: Tensor, initial: int, boundary: int, closed: bool
) -> Points:
    x = problem.grid(initial, 1, closed=closed)[:, 0, 0]
    where = torch.stack([x, torch.full_like(x, span[0])], dim=-1)
    points = {"interior": interior, "initial": with_initial_values(where, problem)}
    if boundary:
        t = torch.linspace(*span, boundary, dtype=torch.float64)
        ends = torch.meshgrid(x.new_tensor(problem.x_range), t, indexing="xy")
        points["boundary"] = torch.stack(ends, dim=-1)
    return points
