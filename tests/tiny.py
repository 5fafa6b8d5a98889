"""Runs that take milliseconds."""

from dataclasses import replace

from pinncheck.models import MLP, SSM
from pinncheck.problems import Convection
from pinncheck.remedies import Alignment
from pinncheck.training import LBFGS, Grid, LossWeights, Machine, RunSpec, train

UNCOMPILED = Machine(compile=False)
MLP_RUN = RunSpec(
    Convection(2), MLP(8, 2), Grid(7, 5), (LBFGS(2, 4),), precision="fp64", evaluation_grid=21
)
SSM_RUN = replace(
    MLP_RUN,
    model=SSM(steps=3, dt=0.25, width=4, states=2, rank=2, head=8),
    weights=LossWeights(residual=2, boundary=10, initial=3),
    remedies=(Alignment(7),),
)


def trained(spec=MLP_RUN, **changes):
    return train(replace(spec, **changes), UNCOMPILED)
