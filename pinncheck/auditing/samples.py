"""Values at points, and the few measures that every probe uses."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from pinncheck.analysis.partials import fresh, rms
from pinncheck.judging.statistics import THRESHOLD
from pinncheck.problems import Problem

WRONG = THRESHOLD
"""A relative miss of this or more is a fault, as it is a failure for a run."""
EXACT = WRONG / 50
"""A relative miss below this is too small to bear on any verdict."""
CLOSE = 2 * WRONG
"""A field this near to something is recognisably that thing. It names causes, never passes."""
TENTHS = 10
SLACK = 1e-3
"""How far past the domain's edge, as a share of its width, a rounded coordinate may lie: 6.283
for 2π is 3e-5 short, 6.28 is 5e-4 short and 3.142 for π is 1e-4 over."""


Values = Callable[[Tensor], Tensor]
"""Maps FP64 points `(N, 2)` to values `(N,)`."""


@dataclass(frozen=True)
class Samples:
    """FP64 values `(N,)` at points `(N, 2)`, and the reference there if there is one."""

    points: Tensor
    values: Tensor
    reference: Tensor | None = None
    against: str | None = None
    """What the reference is."""
    doubt: float = 0.0
    """How far the reference may be from the solution, as a relative error."""
    by_area: bool = False
    """Whether the error weighs each part of the domain alike, however many points it has."""

    @cached_property
    def axes(self) -> tuple[Tensor, Tensor]:
        """The distinct x and the distinct t, sorted."""
        x, t = (torch.from_numpy(np.unique(column)) for column in self.points.numpy().T)
        return x, t

    @cached_property
    def order(self) -> Tensor | None:
        """`(nx, nt)`: which sample lies at each node, or `None` if they are not a whole grid."""
        x, t = self.axes
        if min(len(x), len(t)) < 2 or len(x) * len(t) > len(self.points):
            return None
        i, j = (torch.searchsorted(a, self.points[:, k].contiguous()) for k, a in enumerate((x, t)))
        order = torch.full((len(x), len(t)), -1)
        order[i, j] = torch.arange(len(self.points))
        return order if (order >= 0).all() else None

    @cached_property
    def error(self) -> float | None:
        """The relative error of the values that are finite."""
        if self.reference is None:
            return None
        if not self.by_area:
            return relative(self.values, self.reference)
        x = self.points[:, 0] - self.points[:, 0].min()
        cell = (x / (x.max() or 1) * TENTHS).long().clamp(max=TENTHS - 1) * TENTHS + self._tenth
        weights = cell.bincount().double().rsqrt()[cell]
        return relative(weights * self.values, weights * self.reference)

    def within(self, error: float) -> bool:
        return self.error is not None and self.error < error

    @cached_property
    def _tenth(self) -> Tensor:
        # The nudge puts a grid time that lies on an edge in the same tenth in both precisions.
        return ((self.points[:, 1] + 1e-6) * TENTHS).long().clamp(0, TENTHS - 1)

    def by_time(self, values: Tensor) -> Tensor:
        """The mean of the finite `values` in each tenth of the time; NaN where there are none."""
        tenth = self._tenth
        if not values.sum().isfinite():
            tenth, values = tenth[values.isfinite()], values[values.isfinite()]
        return tenth.bincount(values, TENTHS) / tenth.bincount(minlength=TENTHS)


def share(part: float, whole: float) -> float:
    return part / whole if whole else (float("inf") if part else 0.0)


def relative(values: Tensor, reference: Tensor) -> float:
    return share(rms(values - reference), rms(reference))


def domain(problem: Problem) -> Tensor:
    """A box: its rows are the lower and the upper corner."""
    return torch.tensor([problem.x_range, (0, 1)], dtype=torch.float64).T


def inside(points: Tensor, box: Tensor) -> Tensor:
    slack = SLACK * (box[1] - box[0])
    return ((points >= box[0] - slack) & (points <= box[1] + slack)).all(-1)


def extent(points: Tensor) -> Tensor:
    """The smallest box around `(N, 2)` points."""
    return torch.stack(tuple(points.aminmax(dim=0)))


def described(box: Tensor) -> str:
    (left, start), (right, end) = box.tolist()
    return f"{left:.4g} ≤ x ≤ {right:.4g}, {start:.4g} ≤ t ≤ {end:.4g}"


def start_values(problem: Problem) -> Tensor:
    """The initial condition at fresh points: the solution, as far as it is always known."""
    return problem.initial(fresh(domain(problem), 256)[:, 0])


def thinned(count: int, most: int) -> Tensor:
    """At most `most` evenly spread indices below `count`, with the first and the last."""
    return torch.linspace(0, count - 1, min(count, most), dtype=torch.float64).round().long()
