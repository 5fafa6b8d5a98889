"""What really stops L-BFGS? Precision, tolerances, loss scale and curvature, one at a time."""

from dataclasses import replace

from protocols import PRECISIONS, SCALES

from pinncheck.judging.rules import is_commonest, lowers
from pinncheck.models import MLP
from pinncheck.problems import Convection, Reaction
from pinncheck.remedies import LossScale
from pinncheck.runs import Study
from pinncheck.testing import claim, judge, trained
from pinncheck.training import LBFGS, CompactLBFGS, Grid, RunSpec, Scatter


def arms(scale, problem):
    """torch's optimizer at its defaults. Its curvature threshold is fixed, so ours varies that."""
    size, calls = (MLP(16, 2), Scatter(200, 32, 32)), 300
    if scale == "paper":
        size, calls = (MLP(), Grid()), 1000
    default = RunSpec(problem, *size, (LBFGS(calls, history=30),), evaluation_grid=101)
    untested = {"calls": calls, "history": 30, "tolerance_change": 0, "tolerance_grad": 0}
    changes = {
        "default": {},
        "no tolerances": {"optimizers": (LBFGS(**untested),)},
        "loss scale": {"remedies": (LossScale(),)},
        "threshold": {"optimizers": (CompactLBFGS(**untested),)},
        "no threshold": {"optimizers": (CompactLBFGS(**untested, curvature=0),)},
    }
    return {
        f"{precision} {name}": replace(default, precision=precision, **change)
        for precision in PRECISIONS
        for name, change in changes.items()
    }


def pairs(**compared):
    """A study for each scale and each named pair of arms, with both problems in it."""
    return [
        Study(
            scale,
            {
                f"{problem.name} {side}": arms(scale, problem)[arm]
                for problem in (Convection(3), Reaction(3))
                for side, arm in zip(("before", "after"), pair, strict=True)
            },
            variant=name.replace("_", "-"),
        )
        for scale in SCALES
        for name, pair in compared.items()
    ]


def losses(runs, *arms):
    """Unweighted, so that a loss scale does not show."""
    return [sum(record.terms.values()) for arm in arms for record in runs.records[arm]]


@claim("ours.lbfgs.stop_rule", "Ours, on Paper §3.2", "training")
@trained(*pairs(defaults=("fp32 default", "fp64 default")))
def test_the_slope_test_ends_most_runs_in_either_precision(runs):
    """At torch's defaults the undocumented slope test ends most runs, not the loss-change test."""
    findings = {}
    for precision, side in zip(PRECISIONS, ("before", "after"), strict=True):
        records = runs.records[f"convection {side}"] + runs.records[f"reaction {side}"]
        last = [record.rules[-1][0] for record in records]
        findings[f"{precision}: the last rule"] = is_commonest("small-slope", last)
    judge(findings)


@claim("ours.lbfgs.factors", "Ours, on Paper §3.2", "training")
@trained(
    *pairs(
        precision=("fp32 default", "fp64 default"),
        tolerances_fp32=("fp32 default", "fp32 no tolerances"),
        tolerances_fp64=("fp64 default", "fp64 no tolerances"),
        scale_fp32=("fp32 default", "fp32 loss scale"),
        scale_fp64=("fp64 default", "fp64 loss scale"),
        curvature_fp32=("fp32 threshold", "fp32 no threshold"),
        curvature_fp64=("fp64 threshold", "fp64 no threshold"),
    )
)
def test_this_factor_alone_lets_lbfgs_reach_a_lower_loss(runs):
    """Changing the one factor that names the study lets L-BFGS reach a lower loss."""
    before, after = (
        losses(runs, f"convection {side}", f"reaction {side}") for side in ("before", "after")
    )
    judge({"a lower loss": lowers(before, after)})
