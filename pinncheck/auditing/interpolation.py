"""A file's samples as a field, so that its derivatives can be probed."""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pinncheck.analysis.partials import Axes, NotMeasured, Rule, differences, symbol
from pinncheck.auditing.field import AuditedField
from pinncheck.auditing.samples import SLACK, TENTHS, Samples, domain, extent, thinned
from pinncheck.problems import Problem
from pinncheck.streams import Streams

MOST_LINES = 1024
MOST_CENTRES = 1500
"""A fit to scattered points costs the cube of this, and takes about 0.1 s."""


def interpolated(samples: Samples, problem: Problem) -> AuditedField:
    finite = samples.values.isfinite()
    if not finite.all():
        samples = Samples(samples.points[finite], samples.values[finite])
    if min(map(len, samples.axes)) < 4 or len(samples.values) < 60:
        raise NotMeasured("The samples are too few to give derivatives.")
    box, whole = extent(samples.points), domain(problem)
    fit = _scattered if samples.order is None else _gridded
    fine, rough, nodes = fit(samples, box)
    near = (nodes[:, None] - whole).abs() <= SLACK * whole.diff(dim=0)
    ends = near[..., 0].any(1) & near[..., 0].any(0).all()
    edges = nodes[near[:, 0, 1] & (nodes[:, 1] == box[0, 1]), 0], nodes[ends, 1].unique()
    field = AuditedField(problem, rough, box, *edges, sampled=True)
    return replace(field, rule=fine, rough=field)


def _gridded(samples: Samples, box: Tensor) -> tuple[Rule, Rule, Tensor]:
    """Quintic splines through all lines and through every other, and the nodes that they share."""
    from scipy.interpolate import RectBivariateSpline

    assert samples.order is not None
    (x, t), u = samples.axes, samples.values[samples.order]

    def spline(i: Tensor, j: Tensor) -> Rule:
        kx, ky = (min(5, len(lines) - 1) for lines in (i, j))
        fitted = RectBivariateSpline(x[i], t[j], u[i][:, j], kx=kx, ky=ky)

        @cache
        def derivative(axes: Axes) -> Any:
            _require_smooth(axes, kx, ky)
            return fitted.partial_derivative(axes.count(0), axes.count(1))

        return lambda z, axes: {axes: torch.from_numpy(derivative(axes)(*z.numpy().T, grid=False))}

    lines = [thinned(len(axis), MOST_LINES) for axis in (x, t)]
    i, j = (torch.cat([each[:-1:2], each[-1:]]) for each in lines)
    return spline(*lines), spline(i, j), torch.cartesian_prod(x[i], t[j])


def _require_smooth(axes: Axes, *degrees: int) -> None:
    """Past its degree a spline's derivative is zero, and any two splines would agree on that."""
    if any(axes.count(axis) >= degree for axis, degree in enumerate(degrees)):
        raise NotMeasured(f"A spline through the samples does not give {symbol(axes)}.")


def _scattered(samples: Samples, box: Tensor) -> tuple[Rule, Rule, Tensor]:
    """Radial splines through a sample of the points and through half of it, edges kept in both."""
    from scipy.interpolate import RBFInterpolator

    unit = (samples.points - box[0]) / (box[1] - box[0])
    # One point to a cell, in the cells' order: near twins would make the fit singular, and the
    # order of a file's rows must not matter.
    cells = (unit * 255).round().long() @ torch.tensor([256, 1])
    rank = unit.sum(1) + 4 * ((unit > 0) & (unit < 1)).all(1)
    least = rank.new_full((256**2,), torch.inf).scatter_reduce(0, cells, rank, "amin")
    (kept,) = (rank == least[cells]).nonzero(as_tuple=True)
    kept = kept[np.unique(cells[kept], return_index=True)[1]]
    kept = kept[torch.randperm(len(kept), generator=Streams(0).generator())]
    sides = torch.cat([unit[kept] == 0, unit[kept, :1] == 1], dim=1)
    # Some point is always outermost. It takes a line of them to stand for an edge.
    on_edge = sides[:, sides.sum(0) >= TENTHS].any(1)
    edge, inner = kept[on_edge][: MOST_CENTRES // 5], kept[~on_edge][:MOST_CENTRES]

    def spline(chosen: Tensor) -> Rule:
        fitted = RBFInterpolator(
            unit[chosen].numpy(), samples.values[chosen].numpy(), kernel="quintic"
        )

        def values(z: Tensor) -> Tensor:
            return torch.from_numpy(fitted(((z - box[0]) / (box[1] - box[0])).numpy()))[:, None]

        # The fit is smooth and costly to evaluate, so a few points choose its steps.
        differentiate, _ = differences(values, box, trials=32)

        def rule(points: Tensor, axes: Axes) -> dict[Axes, Tensor]:
            _require_smooth(axes, 5, 5)
            return differentiate(points, axes)

        return rule

    fine, rough = (spline(torch.cat([edge, inner[::step]])) for step in (1, 2))
    return fine, rough, samples.points[edge]


def start_of(samples: Samples, problem: Problem) -> AuditedField:
    """Just the samples at t = 0, of a file that is too small to interpolate."""
    start, box = samples.points[:, 1] == 0, domain(problem)
    x, order = samples.points[start, 0].sort()
    values = samples.values[start][order]

    def rule(points: Tensor, axes: Axes) -> dict[Axes, Tensor]:
        nearest = torch.searchsorted(x, points[:, 0].contiguous()).clamp(max=len(x) - 1)
        return {axes: values[nearest] * (torch.nan if axes else 1)}

    return AuditedField(problem, rule, box, x, x[:0], sampled=True)
