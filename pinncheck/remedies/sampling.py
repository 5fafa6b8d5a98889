"""Remedies that move the interior points, or weigh them one by one."""

from dataclasses import dataclass

import torch
from torch import Tensor

from pinncheck.errors import IncompatibleRemedy, InputError, require_at_least
from pinncheck.training import Remedy, RunSpec, Scatter, Step
from pinncheck.training.points import Points, uniform_points


@dataclass(frozen=True)
class Resample(Remedy):
    """Draw new interior points every `every` steps."""

    every: int = 1

    def __post_init__(self) -> None:
        require_at_least(1, self, "every")

    def check(self, spec: RunSpec) -> None:
        _require_scatter(self, spec)

    def points(self, step: Step) -> Points | None:
        if step.index == 0 or step.index % self.every:
            return None
        return {"interior": _draw(step, len(step.objective.points["interior"]))}


@dataclass(frozen=True)
class Refine(Remedy):
    """Residual-based refinement: every `every` steps, take on the `count` worst of `candidates`.

    They replace the oldest points in the first half of the set, and the other half stays uniform.
    So the cost of a step never grows, and the comparison with a plain run stays fair.
    """

    every: int = 10
    count: int = 20
    candidates: int = 5000

    def __post_init__(self) -> None:
        require_at_least(1, self, "every", "count")
        require_at_least(self.count, self, "candidates")

    def check(self, spec: RunSpec) -> None:
        if _require_scatter(self, spec).interior < 2 * self.count:
            raise InputError("Refine: count can be at most half of the interior points.")
        if spec.has(Resample):
            raise IncompatibleRemedy("Resample would throw away what Refine adds. Keep one.")

    def points(self, step: Step) -> Points | None:
        if step.index == 0 or step.index % self.every:
            return None
        objective = step.objective
        candidates = _draw(step, self.candidates).to(objective.theta)
        residual = objective.terms(objective.theta, {"interior": candidates})["residual"].values
        worst = candidates[residual.square().mean(-1).topk(self.count).indices]
        refined, uniform = objective.points["interior"].chunk(2)
        return {"interior": torch.cat([refined[self.count :], worst, uniform])}


@dataclass(frozen=True)
class Masks(Remedy):
    """Self-adaptive masks: the residual loss is the mean of s·r², and s climbs its gradient r²."""

    rate: float = 0.01
    every: int = 1

    def __post_init__(self) -> None:
        require_at_least(0, self, "rate")
        require_at_least(1, self, "every")

    def check(self, spec: RunSpec) -> None:
        if spec.has(Resample, Refine):
            raise IncompatibleRemedy("A mask belongs to its point, so the points cannot move.")

    def weights(self, step: Step) -> dict[str, Tensor] | None:
        if step.index % self.every:
            return None
        squares = step.objective.evaluate().residuals["residual"].square()
        step.state["masks"] = step.state.get("masks", 1) + self.rate * squares
        return {"residual": step.state["masks"]}


def _draw(step: Step, count: int) -> Tensor:
    return uniform_points(step.stage.problem, step.stage.span, count, step.streams)


def _require_scatter(remedy: Remedy, spec: RunSpec) -> Scatter:
    if not isinstance(spec.points, Scatter):
        raise IncompatibleRemedy(
            f"{type(remedy).__name__} moves points, and a Grid's cannot move. Use Scatter."
        )
    return spec.points
