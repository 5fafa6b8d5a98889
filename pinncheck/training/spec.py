"""Everything that determines a run."""

from dataclasses import dataclass, fields, is_dataclass
from typing import TYPE_CHECKING, Any, Literal

import torch

from pinncheck.errors import IncompatibleRemedy, InputError, require_at_least, require_choice
from pinncheck.models import Model
from pinncheck.problems import Problem
from pinncheck.training.points import Grid, Scatter

if TYPE_CHECKING:
    from pinncheck.training.optimizers import Optimizer
    from pinncheck.training.remedy import Remedy

Dtype = Literal["fp32", "fp64"]
DTYPES = {"fp32": torch.float32, "fp64": torch.float64}


@dataclass(frozen=True)
class LossWeights:
    """The weight of each mean square. `boundary.left` counts as `boundary`, and so on."""

    residual: float = 1.0
    boundary: float = 1.0
    initial: float = 1.0
    data: float = 1.0

    def __post_init__(self) -> None:
        require_at_least(0, self, "residual", "boundary", "initial", "data")


@dataclass(frozen=True)
class Inverse:
    """Train the coefficient `unknown` too, from `guess`, given noisy values at random points.

    The estimate keeps the sign of the guess: what is trained is the logarithm of their ratio.
    """

    unknown: str
    guess: float
    observations: int = 100
    noise: float = 0.05

    def __post_init__(self) -> None:
        require_at_least(1, self, "observations")
        require_at_least(0, self, "noise")
        if not self.guess:
            raise InputError("Inverse: the guess sets the estimate's sign, so it cannot be 0.")


@dataclass(frozen=True)
class RunSpec:
    """One training. Specs that differ only in remedies or precision start alike."""

    problem: Problem
    model: Model
    points: Grid | Scatter
    optimizers: tuple["Optimizer", ...]
    weights: LossWeights = LossWeights()
    remedies: tuple["Remedy", ...] = ()
    precision: Dtype = "fp32"
    seed: int = 0
    inverse: Inverse | None = None
    max_evaluations: int | None = None
    evaluation_grid: int = 501

    def __post_init__(self) -> None:
        require_choice("precision", self.precision, DTYPES)
        require_at_least(0, self, "seed")
        require_at_least(2, self, "evaluation_grid")
        if not self.optimizers:
            raise InputError("RunSpec: give at least one optimizer.")
        if self.max_evaluations is not None:
            require_at_least(1, self, "max_evaluations")
        if self.inverse:
            require_choice("coefficient", self.inverse.unknown, self.problem.coefficients)

    @property
    def dtype(self) -> torch.dtype:
        return DTYPES[self.precision]

    def has(self, *kinds: type["Remedy"]) -> bool:
        return any(isinstance(remedy, kinds) for remedy in self.remedies)

    def resolved(self) -> "RunSpec":
        """The spec once every remedy has configured it. Conflicts raise here."""
        kinds = [type(remedy).__name__ for remedy in self.remedies]
        if repeated := next((kind for kind in kinds if kinds.count(kind) > 1), None):
            raise IncompatibleRemedy(f"{repeated} is in the recipe twice. Keep one.")
        spec = self
        for remedy in self.remedies:
            spec = remedy.configure(spec)
        for remedy in spec.remedies:
            remedy.check(spec)
        return spec


def describe(value: Any) -> Any:
    """Settings as plain JSON values. Equal settings give equal descriptions: 50.0 is 50."""
    if is_dataclass(value):
        settings = {field.name: describe(getattr(value, field.name)) for field in fields(value)}
        return {"type": type(value).__name__, **settings}
    if isinstance(value, tuple | list):
        return [describe(item) for item in value]
    if isinstance(value, float):
        return int(value) if value.is_integer() else float(value)
    if value is None or isinstance(value, str | int):
        return value
    raise InputError(
        f"A run's settings are numbers, text, tuples and dataclasses, not {type(value).__name__}."
    )
