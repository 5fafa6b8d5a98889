"""The trainings that the lesson runs, quotes or recommends.

Every study is judged on the direction of the effect. Only one at full size is also held against a
quoted figure.
"""

from statistics import fmean

import protocols
from protocols import both_scales, speeds

from pinncheck.judging.rules import (
    comes_near,
    ends_above,
    ends_below,
    fails,
    lowers,
    mostly,
    succeeds,
)
from pinncheck.testing import claim, judge, table, trained


def quoted(runs, arm, **where):
    """At full size, the comparison with the figure that the lesson quotes."""
    row = table("lesson_cited_errors", **where)[0]
    stated = f"{row.method} at β = {row.beta}: {row.relative_error}"
    return {stated: comes_near(float(row.relative_error), runs[arm])} if runs.full_size else {}


def relative_misses(records, name, truth):
    return [abs(record.estimates[name] / truth - 1) if record.rl2 < 1 else 1 for record in records]


@claim("lesson.failure.easy_speeds", "Lesson §3", "cited")
@trained(*speeds(10))
def test_plain_pinn_works_at_speed_10(runs):
    """A plain PINN still works at β = 10, with an error of 1.08e-2."""
    judge({"succeeds": succeeds(runs["10"]), **quoted(runs, "10", method="plain", beta="10")})


@claim("lesson.failure.hard_speeds", "Lesson §3", "cited")
@trained(*speeds(20, 30, 40))
def test_plain_pinn_fails_from_speed_20(runs):
    """It fails at β = 20, 30 and 40, with errors nearer to 100% than to 0."""
    judge({f"β = {beta}: error above ½": ends_above(0.5, runs[beta]) for beta in runs.study.arms})


@claim("lesson.failure.shape", "Lesson §2, §3(b)", "training")
@trained(*speeds(30))
def test_failed_run_fits_the_start_and_then_flattens(runs):
    """A failed run fits near t = 0, then loses the wave and flattens."""
    records = runs.records["30"]
    early, late = ([record.error_by_time[tenth] for record in records] for tenth in (0, -1))
    amplitudes = [record.amplitude_by_time[-1] for record in records]
    judge(
        {
            "early error is below late": lowers(late, early),
            "ends under half size": ends_below(0.5, amplitudes),
        }
    )


@claim("lesson.failure.width", "Lesson §3", "training")
@trained(*both_scales(protocols.widths))
def test_a_wider_network_is_not_the_cure(runs):
    """At β = 30 a network four times wider fails too."""
    judge({"width 50 fails": fails(runs["plain"]), "width 200 fails": fails(runs["wide"])})


@claim("lesson.failure.time_order", "Lesson §3(c)", "cited")
@trained(*speeds(20, 30, 40))
def test_plain_training_fits_late_times_no_slower_than_early_ones(runs):
    """Plain training often lowers the residual at late times at least as fast as at early ones."""

    def kept(record, half):
        first, last = (fmean(record.history[i]["residual_by_time"][half]) for i in (0, -1))
        return last / first

    records = [record for arm in runs.records.values() for record in arm]
    faster = [kept(record, slice(5, 10)) <= kept(record, slice(0, 5)) for record in records]
    judge({"the later half falls at least as far": mostly(faster, "it does")})


@claim("lesson.curriculum.errors", "Lesson §3, fix 1", "cited")
@trained(*protocols.CURRICULA)
def test_curriculum_beats_plain_training(runs):
    """Raising β in stages gives errors of 9.84e-3, 2.02e-2 and 5.33e-2 at β = 20, 30 and 40."""
    figure = quoted(runs, "curriculum", method="curriculum", beta=runs.study.variant[4:])
    judge({"lower error than plain": lowers(runs["plain"], runs["curriculum"]), **figure})


@claim("lesson.marching.errors", "Lesson §3, fix 2", "cited")
@trained(*both_scales(protocols.marching))
def test_marching_beats_plain_training(runs):
    """At β = 30, windows of 0.1 cut the error from 0.738 to 0.105."""
    figure = quoted(runs, "marching", method="time_marching_dt_0.1")
    judge({"lower error than plain": lowers(runs["plain"], runs["marching"]), **figure})


@claim("lesson.causal.one_mode_run", "Lesson §3, figure", "training")
@trained(protocols.one_mode(1e-3), protocols.one_mode(3e-3))
def test_causal_weights_beat_plain_on_one_mode(runs):
    """At β = 10, after 20,000 Adam steps, causal weights beat plain: 0.045 against 0.068 RMS."""
    judge({"lower error than plain": lowers(runs["plain"], runs["causal"])})


@claim("lesson.guide.error", "Lesson §3", "cited")
@trained(*both_scales(protocols.guide_alone))
def test_tuned_pinn_solves_fast_convection(runs):
    """The Expert's Guide's tuned PINN solves fast convection: 6.88e-4 at β = 80."""
    judge({"succeeds": succeeds(runs["tuned"]), **quoted(runs, "tuned", method="tuned")})


@claim("lesson.guide.recipe", "Lesson §3", "cited")
@trained(*both_scales(protocols.guide_as_listed))
def test_listed_tricks_are_enough(runs):
    """The tricks that the lesson lists, with causal weights, solve what the tuned recipe does."""
    figure = quoted(runs, "listed", method="tuned")
    judge(
        {
            "tuned succeeds": succeeds(runs["tuned"]),
            "listed succeeds": succeeds(runs["listed"]),
            **figure,
        }
    )


@claim("lesson.guide.ablation", "Lesson §3", "cited")
@trained(*both_scales(protocols.guide_ablation))
def test_removing_any_ingredient_hurts(runs):
    """Each part of the recipe matters."""
    parts = [arm for arm in runs.study.arms if arm != "nothing"]
    judge({f"{part} lowers the error": lowers(runs[part], runs["nothing"]) for part in parts})


@claim("lesson.burgers.adaptive", "Lesson §3, §7", "cited")
@trained(protocols.burgers_front(500), protocols.burgers_front(1000))
def test_moving_the_points_helps_on_a_front(runs):
    """On a steep front, resampling or adding points at large residuals beats fixed points."""
    judge(
        {
            f"{arm} lowers the error": lowers(runs["fixed"], runs[arm])
            for arm in ("resampled", "refined")
        }
    )


@claim("lesson.inverse.speed", "Lesson §3", "training")
@trained(protocols.INVERSE_SPEED)
def test_pinn_recovers_the_speed_from_noisy_data(runs):
    """A PINN recovers β from sparse, noisy data. The lesson gives no figure; we ask for 5%."""
    misses = {arm: relative_misses(records, "beta", 5) for arm, records in runs.records.items()}
    judge({f"{arm}: relative miss": ends_below(0.05, miss) for arm, miss in misses.items()})


@claim("lesson.inverse.viscosity", "Lesson §8, question 6", "training")
@trained(protocols.INVERSE_VISCOSITY)
def test_pinn_recovers_the_viscosity_from_noisy_data(runs):
    """A PINN recovers Burgers' ν from sparse, noisy data. Again we ask for 5%."""
    misses = {arm: relative_misses(records, "nu", 0.1) for arm, records in runs.records.items()}
    judge({f"{arm}: relative miss": ends_below(0.05, miss) for arm, miss in misses.items()})


@claim("lesson.mistake.scaling", "Lesson §7", "training")
@trained(protocols.mistakes(5), protocols.mistakes(10))
def test_common_mistakes_raise_the_error(runs):
    """Unbalanced terms, soft periodicity and inputs on very different scales each hurt."""
    made = [arm for arm in runs.study.arms if arm != "sound"]
    judge({f"avoiding {arm} lowers the error": lowers(runs[arm], runs["sound"]) for arm in made})
