"""What every equation provides."""

from abc import ABC, abstractmethod
from copy import copy
from dataclasses import dataclass, fields, replace
from math import isfinite, tau
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from pinncheck.calculus import Jet
from pinncheck.errors import InputError


class NoReference(InputError):
    """The solution was asked of a problem that has none to give."""


@dataclass(frozen=True)
class Problem(ABC):
    """An equation in (x, t) for 0 ≤ t ≤ 1. Its numeric fields are its coefficients.

    While a loss is traced the coefficients are tensors, so one compiled graph serves them all.
    """

    name: ClassVar[str]
    x_range: ClassVar[tuple[float, float]] = (0.0, tau)
    periodic: ClassVar[bool] = True
    time_order: ClassVar[int] = 1

    def __init_subclass__(cls) -> None:
        cls.name = vars(cls).get("name", cls.__name__.lower())
        if "start" in vars(cls) and "time_order" not in vars(cls):
            cls.time_order = 2

    def __post_init__(self) -> None:
        for name, value in self.coefficients.items():
            if not isfinite(value):
                raise InputError(f"{self.name}: {name} must be finite, not {value}.")

    def __str__(self) -> str:
        settings = ",".join(f"{name}={value:g}" for name, value in self.coefficients.items())
        return f"{self.name}:{settings}" if settings else self.name

    @property
    def coefficients(self) -> dict[str, float]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        numeric = int, float, Tensor
        return {name: values[name] for name in values if isinstance(values[name], numeric)}

    def at(self, **coefficients: Any) -> Self:
        """The same equation with other coefficients."""
        return replace(self, **coefficients)

    def with_tensors(self, coefficients: dict[str, Tensor]) -> Self:
        """A copy whose coefficients can be traced or trained."""
        symbolic = copy(self)
        vars(symbolic).update(coefficients)
        return symbolic

    @abstractmethod
    def residual(self, u: Jet) -> Tensor:
        """The equation, written so that a solution gives zero."""

    @abstractmethod
    def initial(self, x: Tensor) -> Tensor:
        """u(x, 0)."""

    def exact(self, x: Tensor, t: Tensor) -> Tensor:
        """The reference solution. It scores a run; the loss never contains it."""
        raise NoReference(f"{self.name} has no reference solution. Define exact() or reference().")

    def reference(self, size: int) -> tuple[Tensor, Tensor]:
        """FP64 points `(..., 2)` and the solution there. A problem known as data overrides this."""
        grid = self.grid(size, size)
        return grid, self.exact(grid[..., 0], grid[..., 1])

    def start(self, u: Jet) -> dict[str, Tensor]:
        """Conditions at t = 0 besides the value."""
        return {}

    def boundary(self, left: Jet, right: Jet) -> dict[str, Tensor]:
        """Conditions at the two ends; by default, equal values."""
        return {"boundary": right.value - left.value}

    def grid(self, nx: int, nt: int, *, closed: bool = True) -> Tensor:
        """FP64 points `(nx, nt, 2)`. An open grid leaves out the right end of x."""
        x = torch.linspace(*self.x_range, nx + (not closed), dtype=torch.float64)[:nx]
        t = torch.linspace(0, 1, nt, dtype=torch.float64)
        return torch.stack(torch.meshgrid(x, t, indexing="ij"), dim=-1)
