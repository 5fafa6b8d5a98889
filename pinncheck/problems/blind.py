"""A problem as training sees it."""

from typing import Any

from torch import Tensor

from pinncheck.calculus import Jet
from pinncheck.problems.base import NoReference, Problem


class Blind(Problem):
    """The equation, its domain and its conditions, with no way to its solution.

    It delegates rather than inherits, since a problem may state its conditions through `exact`.
    """

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __init__(self, problem: Problem, periodic: bool | None = None) -> None:
        def ask(method: str, *arguments: Any, **keywords: Any) -> Any:
            return getattr(problem, method)(*arguments, **keywords)

        # Other kinds of setting could hold the solution.
        plain = {n: v for n, v in problem._settings().items() if isinstance(v, int | float | str)}
        facts = {fact: getattr(problem, fact) for fact in ("name", "x_range", "time_order")}
        facts["periodic"] = problem.periodic if periodic is None else periodic
        vars(self).update(plain | facts | problem.coefficients)
        self._ask, self._coefficients, self._plain = ask, problem.coefficients, plain

    def __repr__(self) -> str:
        return f"Blind({self})"

    @property
    def coefficients(self) -> dict[str, float]:
        return dict(self._coefficients)

    def _settings(self) -> dict[str, Any]:
        return self._plain

    def at(self, **coefficients: float) -> "Blind":
        return Blind(self._ask("at", **coefficients))

    def with_tensors(self, coefficients: dict[str, Tensor]) -> "Blind":
        return Blind(self._ask("with_tensors", coefficients), self.periodic)

    def residual(self, u: Jet) -> Tensor:
        return self._ask("residual", u)

    def initial(self, x: Tensor) -> Tensor:
        return self._ask("initial", x)

    def start(self, u: Jet) -> dict[str, Tensor]:
        return self._ask("start", u)

    def boundary(self, left: Jet, right: Jet) -> dict[str, Tensor]:
        return self._ask("boundary", left, right)

    def exact(self, x: Tensor, t: Tensor) -> Tensor:
        raise NoReference("A remedy may use the equation and its conditions, but not its solution.")
