"""Remedies: frozen values that compose, as a tuple, in `RunSpec.remedies`."""

from pinncheck.remedies.alignment import Alignment
from pinncheck.remedies.balancing import GradientBalance, NTKBalance
from pinncheck.remedies.causal import Causal, PointwiseCausal
from pinncheck.remedies.inputs import (
    FourierFeatures,
    MovingFrame,
    Periodic,
    PeriodicInTime,
    Rescale,
)
from pinncheck.remedies.numerics import Precision, Tolerance
from pinncheck.remedies.sampling import Masks, Refine, Resample
from pinncheck.remedies.staging import Curriculum, Marching

__all__ = [
    "Alignment",
    "Causal",
    "Curriculum",
    "FourierFeatures",
    "GradientBalance",
    "Marching",
    "Masks",
    "MovingFrame",
    "NTKBalance",
    "Periodic",
    "PeriodicInTime",
    "PointwiseCausal",
    "Precision",
    "Refine",
    "Resample",
    "Rescale",
    "Tolerance",
]
