"""Derivatives of a field that we did not write: by plain autograd, or by finite differences.

`Jet.of` needs a field that `torch.func` can transform, and keeps every point's graph. Here any
callable will do, and memory is bounded by one batch.
"""

from collections.abc import Callable
from functools import partial
from itertools import product
from math import factorial, prod

import torch
from torch import Tensor

from pinncheck.calculus import Field, Jet
from pinncheck.calculus.jet import Direction

Axes = tuple[int, ...]
"""A partial derivative: `()` is the value, `(1,)` is u_t and `(0, 0)` is u_xx."""
Rule = Callable[[Tensor, Axes], dict[Axes, Tensor]]
"""Gives the derivative asked for at `(N, 2)` points, and any that it finds on the way."""

BATCH = 2048


class Partials:
    """A field's derivatives at FP64 points `(..., 2)`, each computed on first use."""

    def __init__(self, rule: Rule, points: Tensor) -> None:
        self.rule, self.points = rule, points
        self.known: dict[Axes, Tensor] = {}

    def __getitem__(self, axes: Axes) -> Tensor:
        if axes not in self.known:
            parts = [self.rule(batch, axes) for batch in self.points.reshape(-1, 2).split(BATCH)]
            for key in parts[0]:
                self.known[key] = torch.cat([p[key] for p in parts]).view(self.points.shape[:-1])
        return self.known[axes]

    @property
    def jet(self) -> Jet:
        return jet_from(self.points, self.__getitem__)


def jet_from(points: Tensor, partials: Callable[[Axes], Tensor]) -> Jet:
    """The jet that has these partial derivatives."""

    def differentiate(*directions: Direction) -> Tensor:
        total = torch.zeros_like(points[..., 0])
        for axes in product((0, 1), repeat=len(directions)):
            weight = prod(direction[axis] for direction, axis in zip(directions, axes, strict=True))
            if isinstance(weight, Tensor) or weight:
                total = total + weight * partials(tuple(sorted(axes)))
        return total

    return Jet(points, differentiate)


def symbol(axes: Axes) -> str:
    return "u_" + "".join("xt"[axis] for axis in axes) if axes else "u"


def epsilon(values: Tensor) -> float:
    """The precision that FP64 values were computed in, as far as their last bits tell."""
    narrow = bool((values.float() == values)[values.isfinite()].all())
    return torch.finfo(torch.float32 if narrow else torch.float64).eps


def autograd(field: Field) -> Rule:
    """Derivatives as a training would take them. A cut graph gives zeros."""

    def rule(points: Tensor, axes: Axes) -> dict[Axes, Tensor]:
        with torch.set_grad_enabled(bool(axes)):
            z = points.clone().requires_grad_(bool(axes))
            found: dict[Axes, Tensor] = {(): field(z)[:, 0]}
            for order in range(len(axes)):
                total, slopes = found[axes[:order]].sum(), torch.zeros_like(z)
                if total.requires_grad:
                    (slopes,) = torch.autograd.grad(
                        total, z, create_graph=order + 1 < len(axes), materialize_grads=True
                    )
                found |= {tuple(sorted((*axes[:order], a))): slopes[:, a] for a in (0, 1)}
        return {key: value.detach() for key, value in found.items()}

    return rule


def differences(field: Field, box: Tensor) -> Rule:
    """Five-point differences that stay inside `box`, whose rows are its lower and upper corner."""

    @torch.no_grad()
    def values(points: Tensor) -> Tensor:
        return field(points)[:, 0]

    # A step of ε^¼ balances a second difference's round-off, ε/h², against the truncation on a
    # feature as narrow as Burgers' front. FP32's ε^¼ would be wider than that front.
    sample = values(box[0] + (box[1] - box[0]) * torch.linspace(0.13, 0.91, 7).double()[:, None])
    steps = (box[1] - box[0]) * (2.0**-9 if epsilon(sample) > 1e-10 else 2.0**-13)

    def along(function: Callable[[Tensor], Tensor], axis: int, order: int, z: Tensor) -> Tensor:
        h, (low, high) = steps[axis], box[:, axis]
        centre = z[:, axis].clamp(low + 2 * h, high - 2 * h)
        offsets = ((centre - z[:, axis]) / h)[:, None] + torch.arange(-2, 3)
        stencil = z[:, None].repeat(1, 5, 1)
        stencil[..., axis] = (z[:, axis, None] + h * offsets).clamp(low, high)
        samples = function(stencil.view(-1, 2)).view(-1, 5)
        taylor = torch.linalg.solve(torch.linalg.vander(offsets), samples - samples[:, 2:3])
        return taylor[:, order] * factorial(order) / h**order

    def rule(points: Tensor, axes: Axes) -> dict[Axes, Tensor]:
        function: Callable[[Tensor], Tensor] = values
        for axis in set(axes):
            function = partial(along, function, axis, axes.count(axis))
        return {axes: function(points)}

    return rule
