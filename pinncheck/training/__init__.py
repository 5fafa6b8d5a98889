"""A run's spec, its loss and optimizers, the training loop, and the record it leaves."""

from pinncheck.training.loop import Run, Solution, train
from pinncheck.training.machine import Machine
from pinncheck.training.optimizers import LBFGS, Adam, Rule
from pinncheck.training.points import Grid, Scatter
from pinncheck.training.record import RunRecord, Stop
from pinncheck.training.remedy import Remedy, Stage, Step, Term
from pinncheck.training.spec import Inverse, LossWeights, RunSpec

__all__ = [
    "LBFGS",
    "Adam",
    "Grid",
    "Inverse",
    "LossWeights",
    "Machine",
    "Remedy",
    "Rule",
    "Run",
    "RunRecord",
    "RunSpec",
    "Scatter",
    "Solution",
    "Stage",
    "Step",
    "Stop",
    "Term",
    "train",
]
