"""Remedies that change the arithmetic or the stopping test, and nothing else."""

from dataclasses import dataclass, replace

from pinncheck.errors import IncompatibleRemedy
from pinncheck.training import LBFGS, Remedy, RunSpec
from pinncheck.training.spec import Dtype


def _absorbed(remedy: Remedy, spec: RunSpec) -> RunSpec:
    """The spec without a remedy that has done all its work, so that equal runs share a record."""
    return replace(spec, remedies=tuple(other for other in spec.remedies if other is not remedy))


@dataclass(frozen=True)
class Precision(Remedy):
    """Train in this precision, from the same weights and points."""

    precision: Dtype = "fp64"

    def configure(self, spec: RunSpec) -> RunSpec:
        return replace(_absorbed(self, spec), precision=self.precision)


@dataclass(frozen=True)
class Tolerance(Remedy):
    """Set L-BFGS's `tolerance_change`."""

    change: float

    def configure(self, spec: RunSpec) -> RunSpec:
        if not any(isinstance(optimizer, LBFGS) for optimizer in spec.optimizers):
            raise IncompatibleRemedy("Tolerance is a setting of L-BFGS, which this run lacks.")
        optimizers = tuple(
            replace(each, tolerance_change=self.change) if isinstance(each, LBFGS) else each
            for each in spec.optimizers
        )
        return replace(_absorbed(self, spec), optimizers=optimizers)


@dataclass(frozen=True)
class LossScale(Remedy):
    """Multiply the whole loss, which moves no minimum, but takes it clear of absolute thresholds.

    A power of two changes no rounding.
    """

    factor: float = 2.0**20

    def configure(self, spec: RunSpec) -> RunSpec:
        return replace(_absorbed(self, spec), loss_scale=self.factor * spec.loss_scale)
