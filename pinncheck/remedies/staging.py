"""Remedies that split one hard training into a sequence of easier ones."""

from dataclasses import dataclass, replace

from pinncheck.errors import IncompatibleRemedy, require_at_least, require_choice
from pinncheck.remedies.inputs import MovingFrame
from pinncheck.training import Remedy, RunSpec, Stage


@dataclass(frozen=True)
class Curriculum(Remedy):
    """Train at each of `values` of a coefficient in turn, and last at the problem's own."""

    values: tuple[float, ...]
    coefficient: str = "beta"

    def check(self, spec: RunSpec) -> None:
        require_choice("coefficient", self.coefficient, spec.problem.coefficients)
        if spec.inverse or spec.has(MovingFrame):
            raise IncompatibleRemedy(
                "A curriculum changes the coefficient, which an inverse problem and the moving "
                "frame both need to stay fixed."
            )

    def stages(self, stages: list[Stage]) -> list[Stage]:
        return [
            replace(stage, problem=stage.problem.at(**change))
            for stage in stages
            for change in [*({self.coefficient: value} for value in self.values), {}]
        ]


@dataclass(frozen=True)
class Marching(Remedy):
    """Train on `windows` stretches of time in turn, each starting where the last one ended."""

    windows: int = 10

    def __post_init__(self) -> None:
        require_at_least(1, self, "windows")

    def check(self, spec: RunSpec) -> None:
        if spec.inverse:
            raise IncompatibleRemedy("Marching would estimate the coefficient anew in each window.")

    def stages(self, stages: list[Stage]) -> list[Stage]:
        # Time is the outer loop: a window must be finished before the next can start from it.
        return [
            replace(stage, span=(i / self.windows, (i + 1) / self.windows))
            for i in range(self.windows)
            for stage in stages
        ]
