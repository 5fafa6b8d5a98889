"""What every equation provides."""

import re
from abc import ABCMeta, abstractmethod
from copy import copy
from dataclasses import dataclass, fields, replace
from enum import Enum
from math import isfinite, tau
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from pinncheck.calculus import Jet
from pinncheck.errors import InputError
from pinncheck.problems.lookalikes import refuse_lookalikes
from pinncheck.streams import Streams
from pinncheck.usercode import blamed


class NoReference(InputError):
    """The solution was asked of a problem that has none to give."""


class _Checked(ABCMeta):
    """Not `__post_init__`, which a user's class may replace."""

    def __call__(cls, *arguments: Any, **keywords: Any) -> Any:
        refuse_lookalikes(problem := super().__call__(*arguments, **keywords))
        return problem


class _FromConditions:
    def __get__(self, problem: "Problem | None", kind: type) -> bool:
        return problem is None or problem.is_met_by_periodicity()


def _is_coefficient(value: object, declared: object) -> bool:
    """`k: float = 1` is one. The declaration may be text, or a union such as `int | None`."""
    words = set(re.findall(r"\w+", str(declared)))
    if isinstance(value, bool) or (words & {"int", "bool", "Literal"} and "float" not in words):
        return False
    return isinstance(value, int | float | Tensor) and not isinstance(value, Enum)


@dataclass(frozen=True)
class Problem(metaclass=_Checked):
    """An equation in (x, t) for 0 ≤ t ≤ 1. Its `float` fields are its coefficients.

    While a loss is traced the coefficients are tensors, so one compiled graph serves them all.
    Other fields, `int` and `bool` too, are settings and stay as they are.
    """

    name: ClassVar[str]
    x_range: ClassVar[tuple[float, float]] = (0.0, tau)
    periodic: ClassVar[bool] = True
    """Whether the solution is periodic in x. If this is not stated, `boundary` decides it."""
    time_order: ClassVar[int] = 1

    def __init_subclass__(cls) -> None:
        cls.name = vars(cls).get("name", cls.__name__.lower())
        if "start" in vars(cls) and "time_order" not in vars(cls):
            cls.time_order = 2
        if "periodic" not in vars(cls) and cls.boundary is not Problem.boundary and cls.periodic:
            cls.periodic = _FromConditions()  # type: ignore[assignment]

    def __post_init__(self) -> None:
        for name, value in self.coefficients.items():
            if not isfinite(value):
                raise InputError(f"{self.name}: {name} must be finite, not {value}.")

    def __str__(self) -> str:
        shown = [f"{name}={value:g}" for name, value in self.coefficients.items()]
        shown += [f"{n}={v}" for n, v in self._settings().items() if isinstance(v, int | str)]
        settings = ",".join(shown)
        return f"{self.name}:{settings}" if settings else self.name

    @property
    def coefficients(self) -> dict[str, float]:
        return {
            field.name: value
            for field in fields(self)
            if _is_coefficient(value := getattr(self, field.name), declared=field.type)
        }

    def _settings(self) -> dict[str, Any]:
        """All else that this instance holds, what it has worked out from coefficients too."""
        coefficients = self.coefficients
        return {name: value for name, value in vars(self).items() if name not in coefficients}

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

    def is_met_by_periodicity(self) -> bool:
        """Whether every periodic field meets the conditions at the two ends."""

        def derivative(*directions: object) -> Tensor:
            return (Streams(0) / directions).normal(5, 1)

        ends = self.grid(2, 5)[:, :, None]
        with blamed(f"The boundary conditions of {self.name}"):
            terms = self.boundary(*(Jet(end, derivative, commutes=True) for end in ends))
            # A factor such as cos x is periodic only to its rounding.
            return all(term.abs().max() < 1e-9 for term in terms.values())

    def grid(self, nx: int, nt: int, *, closed: bool = True) -> Tensor:
        """FP64 points `(nx, nt, 2)`. An open grid leaves out the right end of x."""
        x = torch.linspace(*self.x_range, nx + (not closed), dtype=torch.float64)[:nx]
        t = torch.linspace(0, 1, nt, dtype=torch.float64)
        return torch.stack(torch.meshgrid(x, t, indexing="ij"), dim=-1)
