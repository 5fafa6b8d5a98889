"""A field and its derivatives at a set of points."""

from collections.abc import Callable
from typing import Literal, Protocol

import torch
from torch import Tensor

Field = Callable[[Tensor], Tensor]
"""Maps points `(..., 2)`, ordered (x, t), to values `(..., 1)`."""

Derivative = Literal["true", "summed"]
"""What "the derivative" means when one output depends on several inputs of a window.

`true`: the change in each output when the whole window moves.
`summed`: the gradient of the sum of the window's outputs, as PINNMamba and PINNsFormer take it.
The two agree for a field that treats every point on its own.
"""

Direction = tuple[float | Tensor, float | Tensor]
X: Direction = (1.0, 0.0)
T: Direction = (0.0, 1.0)


def field_of(formula: Callable[[Tensor, Tensor], Tensor]) -> Field:
    """The field of a formula in x and t, such as `lambda x, t: torch.sin(x - t)`."""
    return lambda z: torch.zeros_like(z[..., :1]) + formula(z[..., :1], z[..., 1:])


class Source(Protocol):
    def __call__(self, *directions: Direction) -> Tensor: ...


class Jet:
    """What an equation may ask of a field: `u.value`, `u.dx`, `u.dtt`, `u.along(...)`.

    Each has the shape of the points without their last axis, and is computed on first use.
    """

    def __init__(self, points: Tensor, differentiate: Source, commutes: bool = False) -> None:
        """`commutes` promises that u_xt is u_tx, which summed derivatives are not."""
        self.points, self.commutes = points, commutes
        self._differentiate = differentiate

    @classmethod
    def of(cls, field: Field, points: Tensor, derivative: Derivative = "true") -> "Jet":
        """Sample `field` at `points`."""
        rule = {"true": _forward, "summed": _reverse}[derivative]
        known: dict[tuple[int, ...], tuple[tuple[Direction, ...], Tensor]] = {}

        def differentiate(*directions: Direction) -> Tensor:
            # Keeping the directions alive keeps their ids unique.
            key = tuple(map(id, directions))
            if key not in known:
                function: Field = lambda z: field(z)[..., 0]  # noqa: E731
                for direction in directions:
                    function = rule(function, direction)
                known[key] = directions, function(points)
            return known[key][1]

        return cls(points, differentiate, commutes=derivative == "true")

    def select(self, pick: Callable[[Tensor], Tensor]) -> "Jet":
        """The same field on the points that `pick` takes out of the leading axes."""
        return Jet(pick(self.points), lambda *d: pick(self._differentiate(*d)), self.commutes)

    def map(self, function: Callable[["Jet"], Tensor]) -> "Jet":
        """`function` of this field, point by point, as a field: `u.map(problem.residual).dx`."""

        def differentiate(*directions: Direction) -> Tensor:
            if not directions:
                return function(self)
            *others, last = directions

            def shifted(by: Tensor) -> Tensor:
                # To first order, which is all that a derivative at a shift of zero sees.
                moved = Jet(
                    self.points + by[..., None] * _tangent(last, self.points),
                    lambda *d: self._differentiate(*d) + by * self._differentiate(*d, last),
                )
                return moved.map(function)._differentiate(*others).sum()

            total, pull = _vjp(shifted, torch.zeros_like(self.x))
            return pull(torch.ones_like(total))

        return Jet(self.points, differentiate)

    def along(self, *, x: float | Tensor, t: float | Tensor) -> Tensor:
        """`x * u.dx + t * u.dt`, for the price of one derivative."""
        return self._differentiate((x, t))

    def along_both(self, first: Direction, second: Direction) -> Tensor:
        """The second derivative along two directions, each given as (x, t)."""
        return self._differentiate(first, second)

    @property
    def x(self) -> Tensor:
        return self.points[..., 0]

    @property
    def t(self) -> Tensor:
        return self.points[..., 1]

    @property
    def value(self) -> Tensor:
        return self._differentiate()

    @property
    def dx(self) -> Tensor:
        return self._differentiate(X)

    @property
    def dt(self) -> Tensor:
        return self._differentiate(T)

    @property
    def dxx(self) -> Tensor:
        return self._differentiate(X, X)

    @property
    def dtt(self) -> Tensor:
        return self._differentiate(T, T)


def _tangent(direction: Direction, points: Tensor) -> Tensor:
    ones = torch.ones_like(points[..., 0])
    return torch.stack([ones * component for component in direction], dim=-1)


def _vjp(function: Field, z: Tensor) -> tuple[Tensor, Field]:
    """`function(z)` and its pullback."""
    try:
        value, pull = torch.func.vjp(function, z)[:2]
        return value, lambda cotangent: pull(cotangent)[0]
    except RuntimeError:
        # torch.func refuses some ordinary code, such as an `autograd.Function` in the old style.
        z = z if z.requires_grad else z.detach().requires_grad_()
        with torch.enable_grad():
            value = function(z)
        return value, lambda cotangent: torch.autograd.grad(value, z, cotangent, create_graph=True)[
            0
        ]


def _forward(function: Field, direction: Direction) -> Field:
    # A pullback is linear, and its own pullback is the forward derivative. Once traced, that
    # leaves just the forward sweep, where `torch.func.jvp` adds a product with zeros per layer.
    def derivative(z: Tensor) -> Tensor:
        value, pull = _vjp(function, z)
        return _vjp(pull, torch.zeros_like(value))[1](_tangent(direction, z))

    return derivative


def _reverse(function: Field, direction: Direction) -> Field:
    gradient = torch.func.grad(lambda z: function(z).sum())
    return lambda z: (gradient(z) * _tangent(direction, z)).sum(-1)
