"""Gradient-enhanced PINNs (Yu, Lu, Meng and Karniadakis)."""

from dataclasses import dataclass

from pinncheck import Remedy, Term


@dataclass(frozen=True)
class GradientPenalty(Remedy):
    """A residual that is zero everywhere has zero derivatives, so penalise those too."""

    weight: float = 0.01

    def terms(self, terms, jets, problem):
        residual = jets["interior"].map(problem.residual)
        return terms | {
            "residual.dx": Term("interior", residual.dx, self.weight),
            "residual.dt": Term("interior", residual.dt, self.weight),
        }
