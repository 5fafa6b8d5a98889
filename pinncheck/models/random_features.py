"""A PINN with no optimizer to blame: fixed features, and output weights by least squares."""

from dataclasses import dataclass

import torch
from torch import Tensor

from pinncheck.calculus import Field, Jet
from pinncheck.errors import InputError, require_at_least
from pinncheck.problems import Convection
from pinncheck.streams import Streams


@dataclass(frozen=True)
class RandomFeatures:
    """tanh features of (cos x, sin x, t) with standard normal weights, t's times `time_scale`.

    Time is measured from the start of a window, which holds `points` × `points` residuals.
    """

    count: int = 200
    time_scale: float = 4.0
    points: int = 32

    def __post_init__(self) -> None:
        require_at_least(2, self, "count", "points")

    def solve(self, problem: Convection, *, windows: int = 1, seed: int = 0) -> Field:
        """Minimise the PINN loss exactly on each window, starting from the last one's end."""
        if not isinstance(problem, Convection) or windows < 1:
            raise InputError("Least squares needs convection, which is linear, and windows ≥ 1.")
        cos, sin, time, bias = (Streams(seed) / "features").normal(4, self.count)

        def feature(z: Tensor) -> Tensor:
            x, t = z.unbind(-1)
            return torch.tanh(cos * x.cos() + sin * x.sin() + self.time_scale * time * t + bias)

        # Each feature gets its own copy of the points, so that each has its own derivative.
        grid = problem.grid(self.points, self.points, closed=False)
        grid[..., 1] /= windows
        copies = grid[..., None, :].expand(-1, -1, self.count, -1)
        jet = Jet.of(lambda z: feature(z)[..., None], copies)
        residual, start, end = (
            problem.residual(jet).flatten(0, 1),
            jet.value[:, 0],
            jet.value[:, -1],
        )
        system = torch.cat([residual / len(residual) ** 0.5, start / len(start) ** 0.5])
        # Every window has the same system. Only the values to start from differ.
        from_start = torch.linalg.pinv(system, rtol=1e-13)[:, len(residual) :] / len(start) ** 0.5
        values, solved = problem.initial(grid[:, 0, 0]), []
        for _ in range(windows):
            solved.append(from_start @ values)
            values = end @ solved[-1]
        weights = torch.stack(solved)

        def field(points: Tensor) -> Tensor:
            x, t = points.unbind(-1)
            window = (t * windows).long().clamp(0, windows - 1)
            local = torch.stack([x, t - window.to(t) / windows], dim=-1)
            return (feature(local[..., None, :]) * weights[window]).sum(-1, keepdim=True)

        return field
