"""Does training find fields with a tiny loss on its points and an error of order one?"""

from dataclasses import replace

from protocols import both_scales

from pinncheck.judging.rules import mostly, succeeds
from pinncheck.models import MLP
from pinncheck.problems import Convection
from pinncheck.remedies import Periodic, Resample, UnitInputs
from pinncheck.runs import Study
from pinncheck.testing import claim, judge, trained
from pinncheck.training import LevenbergMarquardt, LossWeights, RunSpec, Scatter


def points(scale):
    """An optimizer strong enough to reach any minimum, on points that stay or are redrawn."""
    beta, width, count = (30, 16, 400) if scale == "desk" else (50, 48, 2500)
    fixed = RunSpec(
        Convection(beta),
        MLP(width, 3),
        Scatter(count),
        (LevenbergMarquardt(400, patience=400),),
        LossWeights(residual=beta**-2),
        (Periodic(), UnitInputs()),
        "fp64",
    )
    redrawn = replace(fixed, remedies=(*fixed.remedies, Resample()))
    return Study(scale, {"fixed": fixed, "redrawn": redrawn})


def spurious(record):
    """A loss far below that of the paper's successes, about 1e-4, with an error above ½."""
    return sum(record.terms.values()) < 1e-6 and record.rl2 > 0.5


@claim("ours.spurious.found", "Ours, on Paper Proposition 2", "training")
@trained(*both_scales(points))
def test_training_on_fixed_points_finds_spurious_solutions(runs):
    """On fixed points, training itself finds a wrong field with a tiny loss."""
    judge({"loss < 1e-6, rL2 > ½": mostly([*map(spurious, runs.records["fixed"])], "spurious")})


@claim("ours.spurious.redrawn", "Ours, on Paper Proposition 2", "training")
@trained(*both_scales(points))
def test_redrawing_the_points_removes_them(runs):
    """With the points redrawn at each step no run is spurious, and the runs succeed."""
    honest = [not spurious(record) for record in runs.records["redrawn"]]
    judge({"not spurious": mostly(honest, "it is not"), "succeeds": succeeds(runs["redrawn"])})
