"""The trainings behind the claims. Equal specs are one run, whichever claims ask for them.

Desk settings were chosen on seeds from 100 and frozen before seeds from 0 were trained.
docs/protocols.md says what the sources fix and what we had to choose.
"""

from dataclasses import fields, replace

from pinncheck.models import MLP, ModifiedMLP, OneMode, SequenceModel
from pinncheck.problems import Burgers, Convection, PeriodicBurgers, Reaction, Wave
from pinncheck.recipes import recipe_spec
from pinncheck.remedies import (
    Alignment,
    Causal,
    Curriculum,
    FourierFeatures,
    GradientBalance,
    Marching,
    NTKBalance,
    Periodic,
    PeriodicInTime,
    Refine,
    Resample,
    Rescale,
    Tolerance,
)
from pinncheck.runs import Study
from pinncheck.training import (
    LBFGS,
    Adam,
    CompactLBFGS,
    Grid,
    Inverse,
    LossWeights,
    RunSpec,
    Scatter,
)

SCALES = ("desk", "paper")
PRECISIONS = ("fp32", "fp64")
PROBLEMS = {"convection": Convection(50), "reaction": Reaction(5)}
RECIPES = {"mlp": "mlp", "ssm_noalign": "ssm-noalign", "ssm_align": "ssm-align"}
ALPHAS = {"desk": (0, 300, 3000), "paper": (0, 100, 300, 1000, 3000)}
TOLERANCES = ("1e-7", "1e-9", "1e-11")


def unless_cut_off(study):
    """A desk's calls end while a sequence model is still converging at β = 50."""
    arms = study.arms.values()
    cut_off = any(isinstance(s.model, SequenceModel) and s.problem == Convection(50) for s in arms)
    if study.scale == "desk" and cut_off:
        return replace(study, waiting="no desk protocol yet runs this model to the end at β = 50")
    return study


# The paper. An arm of Table 2 is named as in the table: "convection ssm_align fp32".


def table_2(pdes=PROBLEMS, models=RECIPES, precisions=PRECISIONS, variant=""):
    """A part of the paper's main design, at both scales."""

    def arms(scale):
        return {
            f"{pde} {model} {precision}": replace(
                recipe_spec(RECIPES[model], PROBLEMS[pde], scale), precision=precision
            )
            for pde in pdes
            for model in models
            for precision in precisions
        }

    return [unless_cut_off(Study(scale, arms(scale), variant=variant)) for scale in SCALES]


def alignment(scale, beta, precision, seeds=5):
    arms = {
        name: replace(recipe_spec(recipe, Convection(beta), scale), precision=precision)
        for name, recipe in (("unaligned", "ssm-noalign"), ("aligned", "ssm-align"))
    }
    return unless_cut_off(Study(scale, arms, seeds, f"beta{beta}-{precision}"))


ALIGNMENT = [
    alignment("desk", 20, "fp32", seeds=10),
    *(alignment(scale, 50, precision) for scale in SCALES for precision in PRECISIONS),
]


def independent(recipe, problem, scale, **changes):
    """The paper's independent study has no Adam phase."""
    spec = recipe_spec(recipe, problem, scale)
    return replace(spec, optimizers=spec.optimizers[-1:], **changes)


def alpha_sweep(scale):
    base = independent("ssm-align", Convection(50), scale)
    arms = {str(alpha): replace(base, remedies=(Alignment(alpha),)) for alpha in ALPHAS[scale]}
    return unless_cut_off(Study(scale, arms))


def on_torchs_optimizer(spec):
    """For claims about torch's L-BFGS itself."""
    (lbfgs,) = spec.optimizers
    settings = {field.name: getattr(lbfgs, field.name) for field in fields(LBFGS)}
    return replace(spec, optimizers=(LBFGS(**settings),))


def tolerance_sweep(scale):
    base = on_torchs_optimizer(independent("mlp", Convection(50), scale))
    arms = {
        f"{precision} {tolerance}": replace(
            base, precision=precision, remedies=(Tolerance(float(tolerance)),)
        )
        for precision in PRECISIONS
        for tolerance in TOLERANCES
    }
    return Study(scale, arms)


def wave_pairs(scale):
    arms = {p: independent("mlp", Wave(), scale, precision=p) for p in PRECISIONS}
    return Study(scale, arms, seeds=10)


def pinnsformer(pde):
    def study(scale, precision, seeds):
        spec = replace(recipe_spec("pinnsformer", PROBLEMS[pde], scale), precision=precision)
        return unless_cut_off(Study(scale, {"pinnsformer": spec}, seeds, precision))

    # The paper has three FP64 seeds.
    return study("desk", "fp32", 5), study("paper", "fp32", 5), study("paper", "fp64", 3)


def both_scales(study):
    return [study(scale) for scale in SCALES]


# The lesson. It quotes Krishnapriyan et al., whose network and points these are.


def plain(scale, beta, calls=75, **changes):
    """At full size: their one call of up to 100,000 iterations, which is run to its tolerances."""
    lbfgs = LBFGS(calls, history=50)
    if scale == "paper":
        lbfgs = CompactLBFGS(1, 100_000, history=50, tolerance_change=1e-7, tolerance_grad=1e-7)
    return replace(RunSpec(Convection(beta), MLP(50, 4), Scatter(), (lbfgs,)), **changes)


def speeds(*betas):
    return [Study(scale, {str(beta): plain(scale, beta) for beta in betas}) for scale in SCALES]


def widths(scale):
    return Study(scale, {"plain": plain(scale, 30), "wide": plain(scale, 30, model=MLP(200, 4))})


def curriculum(scale, beta):
    """β rises in steps of 2. At desk scale the plain arm gets all the stages' calls at once."""
    stages = tuple(range(1, beta, 2))
    arms = {
        "plain": plain(scale, beta, 25 * (len(stages) + 1)),
        "curriculum": plain(scale, beta, 25, remedies=(Curriculum(stages),)),
    }
    return Study(scale, arms, variant=f"beta{beta}")


CURRICULA = [
    *(curriculum("desk", beta) for beta in (20, 30)),
    *(curriculum("paper", beta) for beta in (20, 30, 40)),
]


def marching(scale):
    """A window has a fifth of the points. At desk scale the plain arm gets more work in all."""
    windows = plain(scale, 30, points=Scatter(200, 50, 20), remedies=(Marching(10),))
    return Study(scale, {"plain": plain(scale, 30, 400), "marching": windows})


def one_mode(rate):
    """The lesson's own run, at its own size. It omits the rate, so we try two."""
    # Four points in x give exactly half the sum over A and B, hence the factors of 2.
    base = RunSpec(
        Convection(10),
        OneMode(),
        Grid(4, 32, boundary=0, closed=False),
        (Adam(20_000, rate),),
        LossWeights(residual=2, initial=2),
    )
    arms = {"plain": base, "causal": replace(base, remedies=(Causal(2 * 0.1, chunks=32),))}
    return Study("desk", arms, seeds=10, variant=f"rate{rate}")


def guide(scale):
    """The tuned recipe behind 6.88e-4. At desk scale it is far smaller, and β is 20."""
    if scale == "desk":
        inputs = Periodic(), PeriodicInTime(1.0), FourierFeatures(1.0, 16)
        remedies = *inputs, NTKBalance(100), Causal(1.0, 16, every=10), Resample(10)
        size = ModifiedMLP(32, 2), Scatter(512, 64), (Adam(4000, 3e-3, 0.9, 200),)
        return RunSpec(Convection(20), *size, remedies=remedies)
    inputs = Periodic(), PeriodicInTime(2 / 3), FourierFeatures(1.0, 128)
    remedies = *inputs, NTKBalance(1000), Causal(1.0, 32), Resample(1)
    size = ModifiedMLP(), Scatter(8192, 128), (Adam(200_000, 1e-3, 0.9, 2000),)
    return RunSpec(Convection(80), *size, remedies=remedies)


def without(spec, *kinds):
    return replace(spec, remedies=tuple(r for r in spec.remedies if not isinstance(r, kinds)))


def guide_alone(scale):
    return Study(scale, {"tuned": guide(scale)})


def guide_as_listed(scale):
    """Only what the lesson lists: a plain MLP, no period in time, balancing by gradient norms."""
    tuned = guide(scale)
    (balance,) = (remedy for remedy in tuned.remedies if isinstance(remedy, NTKBalance))
    listed = (*without(tuned, PeriodicInTime, NTKBalance).remedies, GradientBalance(balance.every))
    model = MLP(tuned.model.width, tuned.model.depth)
    return Study(scale, {"tuned": tuned, "listed": replace(tuned, model=model, remedies=listed)})


def guide_ablation(scale):
    tuned = guide(scale)
    arms = {
        "time period": without(tuned, PeriodicInTime),
        "fourier features": without(tuned, FourierFeatures),
        "factorisation": replace(tuned, model=replace(tuned.model, factorised=False)),
        "balancing": without(tuned, NTKBalance),
        "causal weights": without(tuned, Causal),
    }
    return Study(scale, {"nothing": tuned, **arms})


# The lesson gives no settings for these, so there is no full size to run.


def burgers_front(points):
    base = RunSpec(
        Burgers(), MLP(20, 4), Scatter(points), (LBFGS(150, history=50),), evaluation_grid=301
    )
    arms = {
        "fixed": base,
        "resampled": replace(base, remedies=(Resample(5),)),
        "refined": replace(base, remedies=(Refine(5, 25, 4000),)),
    }
    return Study("desk", arms, variant=f"points{points}")


def inverse(problem, calls, *settings):
    base = RunSpec(
        problem,
        MLP(20, 2),
        Scatter(500),
        (LBFGS(calls, history=50),),
        LossWeights(data=10),
        (Periodic(),),
        evaluation_grid=101,
    )
    arms = {
        f"from {each.guess:g}, noise {each.noise:g}": replace(base, inverse=each)
        for each in settings
    }
    return Study("desk", arms)


INVERSE_SPEED = inverse(Convection(5), 15, Inverse("beta", 1), Inverse("beta", 8, noise=0.02))
INVERSE_VISCOSITY = inverse(
    PeriodicBurgers(0.1), 40, Inverse("nu", 0.5, 200, 0.01), Inverse("nu", 0.02, 200, 0.005)
)


def mistakes(beta):
    sound = plain("desk", beta, remedies=(Periodic(),))
    arms = {
        "sound": sound,
        "unbalanced terms": replace(sound, weights=LossWeights(initial=1e-3)),
        "soft periodicity": plain("desk", beta),
        "time in milliseconds": replace(sound, remedies=(Rescale(t=1000), Periodic())),
    }
    return Study("desk", arms, variant=f"beta{beta}")
