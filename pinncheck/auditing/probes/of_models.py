"""Faults of a model as a program, whatever the equation."""

from collections.abc import Iterator
from math import sqrt

import torch
from torch import Tensor

from pinncheck.analysis.partials import Axes, Partials, autograd, epsilon, fresh, rms, symbol
from pinncheck.auditing.adapter import Adapter, reseed
from pinncheck.auditing.result import Finding
from pinncheck.auditing.samples import EXACT, Samples, domain, share, start_values
from pinncheck.problems import Problem


def _epsilon(model: Adapter, values: Tensor) -> float:
    dtypes = {model.dtype, *(weight.dtype for weight in model.parameters().values())}
    return max(epsilon(values), *(torch.finfo(dtype).eps for dtype in dtypes))


def _largest(gaps: Tensor) -> float:
    return float(gaps.abs().nan_to_num(0, 0, 0).max())


def mixed_precision(dtypes: dict[str, torch.dtype], main: torch.dtype) -> Iterator[Finding]:
    if odd := [f"{name} is {dtype}" for name, dtype in dtypes.items() if dtype != main]:
        more = f", and {len(odd) - 8} more differ" if len(odd) > 8 else ""
        yield Finding(
            "mixed-precision",
            f"Most weights are {main}, but {', '.join(odd[:8])}{more}.",
            f"Call model.to({main}) after every parameter is made.",
            {"parameters": len(odd)},
        )


def stochastic(model: Adapter, problem: Problem) -> Iterator[Finding]:
    points = fresh(domain(problem), 256)
    first, second = model(points), model(points)
    # Sums on a GPU have no fixed order, which costs a few units in the last place.
    if (gap := _largest(first - second)) > 100 * epsilon(first) * rms(first):
        yield Finding(
            "stochastic",
            f"Two calls on the same points differ by up to {gap:.3g}.",
            "Call model.eval(), and train without dropout or noise, which the residual sees.",
            {"gap": gap},
        )


def batch_coupling(model: Adapter, problem: Problem, random: bool) -> Iterator[Finding]:
    def kept(points: Tensor) -> Tensor:
        # With one seed and one shape, dropout drops the same units.
        reseed()
        return model(points)[::4][:64]

    box = domain(problem)
    points = fresh(box, 256)
    crowded = points.clone()
    others = torch.arange(256) % 4 > 0
    crowded[others] = box[0] + (points[others] - box[0]) / 4
    usual = kept(points)
    batches = [crowded] if random else [crowded, torch.cat([points, crowded])]
    gap = max(_largest(kept(batch) - usual) for batch in batches)
    # A batch of another size may take another kernel, so half the digits are allowed for. So is
    # the noise of a generator of the model's own, which cannot be reseeded.
    round_off = sqrt(_epsilon(model, usual)) * max(rms(usual), rms(start_values(problem)))
    if gap > round_off + 3 * _largest(kept(points) - usual):
        yield Finding(
            "batch-coupling",
            f"A point's value moves by up to {gap:.3g} when the other points of its batch change.",
            "Remove batch normalisation, scaling by the batch's own range and attention across "
            "points: with them autograd's derivatives are not the field's.",
            {"gap": gap},
        )


def derivative_mismatch(model: Adapter, problem: Problem, needed: list[Axes]) -> Iterator[Finding]:
    """Each derivative against central differences of the one below it, at the best step."""
    box = domain(problem)
    spans, rule = box[1] - box[0], autograd(model)
    steps = 2.0 ** -torch.arange(7, 29, 2, dtype=torch.float64)[:, None]
    points = fresh(box + spans * box.new_tensor([[0.01], [-0.01]]), 48)
    at = Partials(rule, points)
    eps, gaps = _epsilon(model, at[()]), {}
    for axes in sorted({each[:k] for each in needed for k in range(1, len(each) + 1)}):
        lower, axis = axes[:-1], axes[-1]
        shifts = (steps * spans * (torch.arange(2) == axis))[:, None]
        # The step is what is left of it once the points are rounded as the model rounds them.
        ends = torch.stack([points - shifts, points + shifts])
        ends = (ends.float() if eps > 1e-10 else ends).to(model.dtype).double()
        h = ends.diff(dim=0)[0, ..., axis]
        slopes = Partials(rule, ends)[lower].diff(dim=0)[0] / h
        noise = eps * rms(at[lower]) / h
        best = ((slopes - at[axes]).abs() + noise).nan_to_num(torch.inf, torch.inf).amin(0)
        # The solution's size counts too, so that a field near zero is not judged on round-off.
        size = rms(at[axes]) + max(rms(at[lower]), rms(start_values(problem))) / float(spans[axis])
        # A kink that lies within every step spoils a point or two, but not a tenth of them.
        gap = share(float(best[at[axes].isfinite()].quantile(0.9)), size)
        # The best step leaves an error near ε^⅔; ten times √ε is well clear of it.
        if gap > max(1e-3, 10 * sqrt(eps)):
            gaps[symbol(axes)] = rms(best)
    if gaps:
        listed = ", ".join(f"{gap:.3g} in {name}" for name, gap in gaps.items())
        yield Finding(
            "derivative-mismatch",
            f"Autograd differs from finite differences by {listed}, so a training saw another "
            "residual than the field has.",
            "Look for detach(), no_grad(), a tensor rebuilt from numbers or a custom backward "
            "between the inputs and the output.",
            gaps,
        )


def zero_curvature(at: Partials, needed: list[Axes], samples: Samples) -> Iterator[Finding]:
    def flat(axes: Axes) -> bool:
        slope = at[axes[:-1]]
        # A solution may be a straight line, but then it is right and its slope never changes.
        suspect = samples.error is not None or rms(slope - slope.nanmean()) > 1e-3 * rms(slope)
        return rms(at[axes]) == 0 and rms(slope) > 0 and suspect and not samples.within(EXACT)

    if names := [symbol(axes) for axes in needed if len(axes) > 1 and flat(axes)]:
        yield Finding(
            "zero-curvature",
            f"{' and '.join(names)} by autograd: exactly 0 at all {len(at.points)} points, so that "
            "part of the equation is never seen.",
            "Replace ReLU, or any piecewise linear activation, with a smooth one such as tanh.",
            dict.fromkeys(names, 0.0),
        )
