"""A run's stages, their points, and the field that they add up to."""

from contextlib import suppress
from dataclasses import dataclass

import torch
from torch import Tensor

from pinncheck.calculus import Field, Jet
from pinncheck.errors import IncompatibleRemedy, InputError
from pinncheck.problems.base import NoReference
from pinncheck.streams import Streams
from pinncheck.training.loss import Loss
from pinncheck.training.points import Points, Span, uniform_points, with_initial_values
from pinncheck.training.remedy import Stage
from pinncheck.training.scoring import require_reference
from pinncheck.training.spec import RunSpec
from pinncheck.usercode import place_of


@dataclass(frozen=True)
class Solution:
    """A trained field, from `(..., 2)` points to `(..., 1)`: a network for each stretch of time."""

    loss: Loss
    pieces: dict[float, Tensor]
    """Parameter vectors by the time from which each is used."""

    def __call__(self, points: Tensor) -> Tensor:
        starts = sorted(self.pieces)
        if len(starts) == 1:
            return self.piece(starts[0])(points)
        number = torch.bucketize(points[..., 1].contiguous(), points.new_tensor(starts[1:]))
        values = torch.zeros_like(points[..., :1])
        for index, start in enumerate(starts):
            if (inside := number == index).any():
                values[inside] = self.piece(start)(points[inside])
        return values

    def piece(self, start: float) -> Field:
        return self.loss.predictor(self.pieces[start], start)


def plan(spec: RunSpec) -> list[Stage]:
    problem = spec.blind().problem
    stages = [Stage(problem)]
    for remedy in spec.remedies:
        stages = remedy.stages(stages)
        if not (stages and all(stage.problem.name == problem.name for stage in stages)):
            raise IncompatibleRemedy(
                f"{place_of(remedy.stages)}: return stages of the same equation. "
                "problem.at(beta=1) changes a coefficient."
            )
        for settings in (stage.problem._settings() for stage in stages):
            if changed := [name for name, v in settings.items() if v != problem._settings()[name]]:
                raise IncompatibleRemedy(
                    f"{type(remedy).__name__} changes {changed[0]} between stages, but only a "
                    "coefficient, a field that is declared as a float, can change."
                )
    return stages


def initial_rows(where: Tensor, stage: Stage, so_far: Solution | None) -> Tensor:
    """Points at a stage's start, with what the field must be there.

    A stage that starts late continues the one before: its value, and its velocity if need be.
    """
    if not (so_far and stage.span[0] > 0):
        return with_initial_values(where, stage.problem)
    u = Jet.of(so_far.piece(max(t for t in so_far.pieces if t < stage.span[0])), where)
    return torch.column_stack([where, u.value, *([u.dt] if stage.problem.time_order > 1 else [])])


def stage_points(spec: RunSpec, stage: Stage, so_far: Solution | None = None) -> Points:
    streams = Streams(spec.seed)
    points = spec.points.draw(stage.problem, stage.span, streams / "points")
    points["initial"] = initial_rows(points["initial"][:, :2], stage, so_far)
    if inverse := spec.inverse:
        where, values = _observed(spec, stage.span, inverse.observations, streams / "data")
        noise = (streams / "noise").normal(inverse.observations, scale=inverse.noise)
        points["data"] = torch.column_stack([where, values + noise])
    return points


def _observed(spec: RunSpec, span: Span, count: int, streams: Streams) -> tuple[Tensor, Tensor]:
    """The solution at random points, or a random choice of the data by which it is known."""
    with suppress(NoReference):
        where = uniform_points(spec.problem, span, count, streams)
        return where, spec.problem.exact(*where.T)
    points, values = require_reference(spec.problem, spec.evaluation_grid)
    within = (span[0] <= points[..., 1]) & (points[..., 1] <= span[1])
    if (known := int(within.sum())) < count:
        raise InputError(
            f"Inverse asks for {count} observations, but the reference of {spec.problem.name} has "
            f"{known} points. Ask for at most that many."
        )
    chosen = streams.uniform(known).argsort()[:count]
    return points[within][chosen], values[within][chosen]
