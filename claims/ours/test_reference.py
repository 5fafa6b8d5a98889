"""The reference recipe: how accurate it is, and what it leaves of the case for other remedies."""

from dataclasses import replace

from protocols import SCALES, unless_cut_off

from pinncheck.judging.rules import lowers, reaches, succeeds
from pinncheck.problems import AllenCahn, Burgers, Convection, Reaction, Wave, parse_problem
from pinncheck.recipes import recipe_spec
from pinncheck.runs import Study
from pinncheck.testing import claim, judge, trained
from pinncheck.trials.arms import BUDGETS, FAILURE_CASES, control_spec
from pinncheck.trials.ranking import rivals

# Set before the recipe existed, each below the best published error that we know of.
TARGETS = {
    "beta50": (5e-7, [Convection(50)], 10),
    "beta80": (1e-5, [Convection(80)], 10),
    "reaction": (5e-7, [Reaction(5)], 10),
    "wave": (2e-6, [Wave()], 10),
    "burgers": (2e-8, [Burgers()], 5),
    "allen-cahn": (4e-7, [AllenCahn()], 5),
    # Coefficients on which nothing was piloted. About as well means within three times the target.
    "near-beta50": (3 * 5e-7, [Convection(41), Convection(-58)], 3),
    "near-beta80": (3 * 1e-5, [Convection(93)], 3),
    "near-reaction": (3 * 5e-7, [Reaction(4), Reaction(6.5)], 3),
    "near-wave": (3 * 2e-6, [Wave(1.6), Wave(2.4)], 3),
}


def accuracy(scale, name):
    _, problems, seeds = TARGETS[name]
    arms = {str(problem): recipe_spec("reference", problem, scale) for problem in problems}
    return Study(scale, arms, seeds, name)


@claim("ours.reference.accuracy", "Ours", "training")
@trained(*(accuracy(scale, name) for scale in SCALES for name in TARGETS))
def test_reference_recipe_reaches_its_target(runs):
    """With one set of settings, the reference recipe beats the best published error."""
    target, *_ = TARGETS[runs.study.variant]
    judge({f"{arm}: {target:.2g}": reaches(target, runs[arm]) for arm in runs.study.arms})


def ranking(scale, text):
    """What `pinncheck remedy` ranks against. The costly state-space model has 5 seeds.

    It costs most on the wave, where a desk leaves it out.
    """
    control = control_spec(parse_problem(text), "plain", scale, BUDGETS[scale])
    arms, name = {"control": control, **rivals(control, scale)}, control.problem.name
    aligned = {"reference": arms["reference"], "alignment": arms.pop("alignment")}
    studies = Study(scale, arms, 10, name), Study(scale, aligned, 5, f"{name}-ssm")
    return studies[:1] if (scale, name) == ("desk", "wave") else studies


@claim("ours.reference.ranks_first", "Ours", "training")
@trained(*(s for scale in SCALES for text in FAILURE_CASES[scale] for s in ranking(scale, text)))
def test_reference_recipe_beats_every_built_in_remedy(runs):
    """On the same budget of evaluations, it has a lower error than every other built-in remedy."""
    others = [arm for arm in runs.study.arms if arm != "reference"]
    judge({f"lower than {arm}": lowers(runs[arm], runs["reference"]) for arm in others})


def without_either(scale, problem):
    """The budget is the least that the aligned SSM takes unless it stalls: 20 for each call."""
    ssm = recipe_spec("ssm-align", problem, scale)
    budget = sum(getattr(each, "iterations", 1) * each.length for each in ssm.optimizers)
    best = replace(
        recipe_spec("reference", problem, scale), precision="fp32", max_evaluations=budget
    )
    wide = replace(recipe_spec("mlp", problem, scale), precision="fp64")
    arms = {"fp32 mlp": best, "the aligned SSM": ssm, "the FP64 MLP": wide}
    return unless_cut_off(Study(scale, arms, variant=problem.name))


@claim("ours.remedies.neither_needed", "Ours, on Paper Table 2", "training")
@trained(*(without_either(scale, p) for scale in SCALES for p in (Convection(50), Reaction(5))))
def test_neither_fp64_nor_the_ssm_is_needed(runs):
    """On the same budget an FP32 MLP, under the reference recipe, beats both of the remedies."""
    best = runs["fp32 mlp"]
    findings = {f"lower than {arm}": lowers(runs[arm], best) for arm in list(runs.study.arms)[1:]}
    judge({"succeeds": succeeds(best), **findings})
