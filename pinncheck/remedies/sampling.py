"""Remedies that move the interior points, or weigh them one by one."""

from dataclasses import dataclass

import torch
from torch import Tensor

from pinncheck.errors import IncompatibleRemedy, InputError, require_at_least
from pinncheck.training import Remedy, RunSpec, Scatter, Step
from pinncheck.training.points import Points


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
        return {"interior": step.draw(len(step.points["interior"]))}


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
        candidates = step.draw(self.candidates)
        residual = step.residuals({"interior": candidates})["residual"]
        worst = candidates[residual.square().mean(-1).topk(self.count).indices]
        refined, uniform = step.points["interior"].chunk(2)
        return {"interior": torch.cat([refined[self.count :], worst, uniform])}


@dataclass(frozen=True)
class Redraw(Remedy):
    """Draw every point set anew every `every` steps, more densely where a fit goes wrong.

    That is near the edges, as at Chebyshev's nodes, and where the residual or the slope is large.
    """

    every: int = 5
    candidates: int = 3
    """How many new points are looked at for each one that is kept."""

    def __post_init__(self) -> None:
        require_at_least(1, self, "every")
        require_at_least(2, self, "candidates")

    def check(self, spec: RunSpec) -> None:
        _require_scatter(self, spec)
        if spec.has(Resample, Refine):
            raise IncompatibleRemedy("Redraw would throw away the other remedy's points. Keep one.")

    def points(self, step: Step) -> Points | None:
        if step.index % self.every:
            return None
        old = step.points
        low, high = old["interior"].new_tensor([step.problem.x_range, step.span]).T

        def drawn(name: str, count: int) -> Tensor:
            # One in fifty lies on an edge, where a layer could otherwise hide by growing thin.
            turns = (step.streams / name).uniform(count, 2, low=-0.01, high=1.01).clamp(0, 1)
            return low + (high - low) * (1 - torch.cos(torch.pi * turns.to(low))) / 2

        count = len(old["interior"])
        # Neighbours of the old points, at all distances, let the set close in on a thin feature.
        reach = (high - low) * 10 ** (step.streams / "reach").uniform(count, 1, low=-4, high=-1).to(
            low
        )
        near = old["interior"] + reach * (step.streams / "near").normal(count, 2).to(low)
        pool = torch.cat([drawn("interior", (self.candidates - 1) * count), near.clamp(low, high)])
        u = step.field(pool)
        sizes = (a.abs().nan_to_num(0, 0, 0) for a in (step.problem.residual(u), u.dx))
        odds = 1 + sum(size / size.mean().clamp(min=1e-30) for size in sizes)
        # An exponential race draws without replacement, in proportion to the odds.
        times = -(step.streams / "race").uniform(len(pool)).to(low).log() / odds
        new = {"interior": pool[times.topk(count, largest=False).indices]}
        x = new["interior"][torch.arange(len(old["initial"])) * count // len(old["initial"]), 0]
        new["initial"] = torch.stack([x, low[1].expand_as(x)], dim=-1)
        if "boundary" in old:
            new["boundary"] = old["boundary"]
            new["boundary"][..., 1] = drawn("boundary", len(old["boundary"]))[:, 1:]
        return new


@dataclass(frozen=True)
class Masks(Remedy):
    """Self-adaptive masks: the residual loss is the mean of s·r², and s climbs its gradient r²."""

    rate: float = 0.01
    every: int = 1

    def __post_init__(self) -> None:
        require_at_least(0, self, "rate")
        require_at_least(1, self, "every")

    def check(self, spec: RunSpec) -> None:
        if spec.has(Resample, Refine, Redraw):
            raise IncompatibleRemedy("A mask belongs to its point, so the points cannot move.")

    def weights(self, step: Step) -> dict[str, Tensor] | None:
        if step.index % self.every:
            return None
        squares = step.residuals()["residual"].square()
        step.state["masks"] = step.state.get("masks", 1) + self.rate * squares
        return {"residual": step.state["masks"]}


def _require_scatter(remedy: Remedy, spec: RunSpec) -> Scatter:
    if not isinstance(spec.points, Scatter):
        raise IncompatibleRemedy(
            f"{type(remedy).__name__} moves points, and a Grid's cannot move. Use Scatter."
        )
    return spec.points
