"""Values at points, and the few measures that every probe uses."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from pinncheck.problems import Problem

WRONG = 0.05
"""A relative miss above this is a fault. PINNMamba's released solutions are off by 0.02."""
FAILED = 0.1
"""A relative error above this is a failed training, in the sources' tables as in ours."""
TENTHS = 10
SLACK = 1e-3
"""How far past the domain's edge, as a share of its width, a rounded coordinate may lie: 6.283
for 2π is 3e-5 short, 6.28 is 5e-4 short and 3.142 for π is 1e-4 over."""


@dataclass(frozen=True)
class Samples:
    """FP64 values `(N,)` at points `(N, 2)`, and the reference there if there is one."""

    points: Tensor
    values: Tensor
    reference: Tensor | None = None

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
        return None if self.reference is None else relative(self.values, self.reference)

    def within(self, error: float) -> bool:
        return self.error is not None and self.error <= error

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


def rms(values: Tensor) -> float:
    """The root mean square of the values that are finite; NaN if none is."""
    finite = values if values.sum().isfinite() else values[values.isfinite()]
    return float(finite.norm() / finite.numel() ** 0.5)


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


def fresh(box: Tensor, count: int) -> Tensor:
    """Points that cover a box evenly and lie on no grid: multiples of two irrational steps."""
    plastic = 1.324717957244746
    steps = torch.tensor([1 / plastic, 1 / plastic**2], dtype=torch.float64)
    return box[0] + (box[1] - box[0]) * ((0.5 + torch.arange(1, count + 1)[:, None] * steps) % 1)


def start_values(problem: Problem) -> Tensor:
    """The initial condition at fresh points: the solution, as far as it is always known."""
    return problem.initial(fresh(domain(problem), 256)[:, 0])


def thinned(count: int, most: int) -> Tensor:
    """At most `most` evenly spread indices below `count`, with the first and the last."""
    return torch.linspace(0, count - 1, min(count, most), dtype=torch.float64).round().long()
