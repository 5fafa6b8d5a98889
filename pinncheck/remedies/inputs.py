"""Remedies that change what the network is shown in place of (x, t)."""

from dataclasses import dataclass, replace
from math import tau
from typing import ClassVar

import torch
from torch import Tensor, nn

from pinncheck.errors import IncompatibleRemedy, InputError, require_at_least
from pinncheck.problems import Problem
from pinncheck.streams import Streams
from pinncheck.training import Remedy, RunSpec


class Projection(nn.Module):
    """z ↦ z·matrix, with a matrix that is not trained."""

    matrix: Tensor

    def __init__(self, matrix: Tensor) -> None:
        super().__init__()
        self.register_buffer("matrix", matrix)

    def forward(self, z: Tensor) -> Tensor:
        return z @ self.matrix


class Sinusoids(Projection):
    def forward(self, z: Tensor) -> Tensor:
        phase = super().forward(z)
        return torch.cat([phase.cos(), phase.sin()], dim=-1)


class Circle(nn.Module):
    """Replaces the first or the last input by its cosine and sine."""

    def __init__(self, period: float, *, first: bool, trained: bool) -> None:
        super().__init__()
        self.first = first
        frequency = torch.tensor([tau / period], dtype=torch.float64)
        self.frequency = (
            nn.Parameter(frequency.float().double()) if trained else nn.Buffer(frequency)
        )

    def forward(self, z: Tensor) -> Tensor:
        phase = self.frequency * (z[..., :1] if self.first else z[..., -1:])
        circle = [phase.cos(), phase.sin()]
        return torch.cat([*circle, z[..., 1:]] if self.first else [z[..., :-1], *circle], dim=-1)


class Centred(nn.Module):
    """Maps the stage's times, and x if it is still there, onto [−1, 1]."""

    stage_start: Tensor

    def __init__(self, x_range: tuple[float, float] | None, duration: float) -> None:
        super().__init__()
        self.x_range, self.duration = x_range, duration
        self.register_buffer("stage_start", torch.zeros(1, dtype=torch.float64))

    def forward(self, z: Tensor) -> Tensor:
        x, t = z[..., :-1], 2 * (z[..., -1:] - self.stage_start) / self.duration - 1
        left, right = self.x_range or (-1, 1)
        return torch.cat([(2 * x - left - right) / (right - left), t], dim=-1)


@dataclass(frozen=True)
class InputRemedy(Remedy):
    position: ClassVar[int]
    """Each of these maps makes sense only on what those of lower position produce."""

    def check(self, spec: RunSpec) -> None:
        earlier = spec.remedies[: spec.remedies.index(self)]
        for other in earlier:
            if isinstance(other, InputRemedy) and other.position > self.position:
                raise IncompatibleRemedy(
                    f"Put {type(self).__name__} before {type(other).__name__} in the recipe."
                )


@dataclass(frozen=True)
class MovingFrame(InputRemedy):
    """Show (x − βt, t), in which convection's solution stands still. Combine it with `Periodic`."""

    position = 0

    def check(self, spec: RunSpec) -> None:
        super().check(spec)
        if "beta" not in spec.problem.coefficients or spec.inverse:
            raise IncompatibleRemedy("The moving frame needs convection at a known speed.")

    def embedding(self, problem: Problem, inputs: int, streams: Streams) -> nn.Module:
        shear = [[1, 0], [-problem.coefficients["beta"], 1]]
        return Projection(torch.tensor(shear, dtype=torch.float64))


@dataclass(frozen=True)
class Rescale(InputRemedy):
    """Multiply x and t by these factors, as a change of units does."""

    position = 1
    x: float = 1.0
    t: float = 1.0

    def check(self, spec: RunSpec) -> None:
        super().check(spec)
        if self.x != 1 and spec.has(Periodic):
            raise IncompatibleRemedy("Rescaling x would change the period that Periodic imposes.")

    def embedding(self, problem: Problem, inputs: int, streams: Streams) -> nn.Module:
        return Projection(torch.tensor([self.x, self.t], dtype=torch.float64).diag())


@dataclass(frozen=True)
class Periodic(InputRemedy):
    """Show the cosine and sine of x. The field is then periodic, and boundary terms that ask no
    more than that go."""

    position = 2

    def configure(self, spec: RunSpec) -> RunSpec:
        if not spec.problem.periodic:
            raise IncompatibleRemedy(f"{spec.problem.name} is not periodic in x. Remove Periodic.")
        if not spec.problem.is_met_by_periodicity():
            return spec
        return replace(spec, points=replace(spec.points, boundary=0))

    def embedding(self, problem: Problem, inputs: int, streams: Streams) -> nn.Module:
        left, right = problem.x_range
        return Circle(right - left, first=True, trained=False)


@dataclass(frozen=True)
class PeriodicInTime(InputRemedy):
    """Show the cosine and sine of t, with a frequency that is trained from this first `period`."""

    position = 2
    period: float = 1.0

    def __post_init__(self) -> None:
        if not self.period > 0:
            raise InputError(f"PeriodicInTime: period must be positive, not {self.period}.")

    def embedding(self, problem: Problem, inputs: int, streams: Streams) -> nn.Module:
        return Circle(self.period, first=False, trained=True)


@dataclass(frozen=True)
class UnitInputs(InputRemedy):
    """Show x, and the time within a stage of this `duration`, as numbers from −1 to 1."""

    position = 3
    duration: float = 1.0

    def __post_init__(self) -> None:
        require_at_least(1e-6, self, "duration")

    def check(self, spec: RunSpec) -> None:
        super().check(spec)
        if spec.has(PeriodicInTime, Rescale):
            raise IncompatibleRemedy("UnitInputs needs t itself, in its own units.")

    def embedding(self, problem: Problem, inputs: int, streams: Streams) -> nn.Module:
        return Centred(problem.x_range if inputs == 2 else None, self.duration)


@dataclass(frozen=True)
class FourierFeatures(InputRemedy):
    """Show cos Bz and sin Bz for `count` random frequencies B of standard deviation `scale`."""

    position = 4
    scale: float = 1.0
    count: int = 128

    def __post_init__(self) -> None:
        require_at_least(0, self, "scale")
        require_at_least(1, self, "count")

    def embedding(self, problem: Problem, inputs: int, streams: Streams) -> nn.Module:
        return Sinusoids(streams.normal(inputs, self.count, scale=self.scale))
