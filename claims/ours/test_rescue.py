"""Take a failed run and continue it from the same weights. What cures which failure?"""

from dataclasses import replace

from protocols import SCALES

from pinncheck.judging.rules import recovers
from pinncheck.models import MLP
from pinncheck.problems import Convection, Reaction
from pinncheck.recipes import recipe_spec
from pinncheck.remedies import Redraw, Resample
from pinncheck.runs import Study
from pinncheck.testing import claim, judge, trained
from pinncheck.training import CompactLBFGS, LevenbergMarquardt, RunSpec, Scatter


def failed(scale, kind):
    """`collapse`: reaction's field falls to zero. `plateau`: the wave flattens at late times.
    `spurious`: the unaligned SSM has a small loss and a wrong field."""
    desk = scale == "desk"
    if kind == "spurious":
        return recipe_spec("ssm-noalign", Convection(20 if desk else 50), scale)
    problem = Reaction(5) if kind == "collapse" else Convection(30 if desk else 50)
    model, points = (MLP(16, 3), Scatter(800, 100, 50)) if desk else (MLP(64, 3), Scatter(10_000))
    # The paper's tolerance, at which its runs stall.
    lbfgs = CompactLBFGS(150 if desk else 1000, history=50, tolerance_change=1e-7)
    return RunSpec(problem, model, points, (lbfgs,))


def rescues(scale, kind):
    """Each gets the same number of further evaluations as simply going on does."""
    first = failed(scale, kind)
    budget = 30_000 if scale == "paper" else 1500 if kind == "spurious" else 3000
    was = first.optimizers[-1]
    lbfgs = CompactLBFGS(budget, 20, was.history, was.tolerance_change, was.tolerance_grad)
    going_on = replace(first, after=first, optimizers=(lbfgs,), max_evaluations=budget)
    count = 800 if scale == "desk" else 10_000
    scattered = replace(going_on, points=Scatter(count, 100, 50), remedies=())
    arms = {
        "fp64": replace(going_on, precision="fp64"),
        "tolerance": replace(
            going_on, optimizers=(replace(lbfgs, tolerance_change=0, tolerance_grad=0),)
        ),
        "fresh-points": replace(scattered, remedies=(Resample(5),)),
    }
    reference = {"optimizers": (LevenbergMarquardt(),), "remedies": (Redraw(),)}
    if kind != "spurious":
        arms["reference"] = replace(scattered, precision="fp64", **reference)
    else:
        # Only a sequence model can be aligned.
        aligned = recipe_spec("ssm-align", first.problem, scale)
        arms["alignment"] = replace(going_on, remedies=aligned.remedies)
    if kind == "spurious" and scale == "desk":
        # A step costs the square of the residuals' count, and the SSM has seven for each point.
        # At full size its Jacobian is past the limit.
        few = {"points": Scatter(100, 30, 15), "max_evaluations": 600}
        arms["reference"] = replace(scattered, precision="fp64", **reference, **few)
    # At full size the reference's steps need a GPU, and all the studies share its control.
    return [
        Study(scale, {"going on": going_on, "rescued": arm}, variant=f"{kind}-{name}", on_gpu=True)
        for name, arm in arms.items()
    ]


KINDS = ("collapse", "plateau", "spurious")


@claim("ours.rescue.cures", "Ours, on Paper §4.5", "training")
@trained(*(study for scale in SCALES for kind in KINDS for study in rescues(scale, kind)))
def test_this_rescue_cures_this_failure(runs):
    """Continuing the failure that names the study, with the change that names it, cures it."""
    judge({"more successes than going on": recovers(runs["going on"], runs["rescued"])})
