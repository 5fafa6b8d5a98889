from math import comb, inf

import numpy as np
import pytest

from pinncheck.judging.comparison import Effect, compare, holm, scale_explains
from pinncheck.judging.rules import comes_near, succeeds

FAILING = np.linspace(0.6, 0.9, 10)


def judged(control, treatment, **options):
    return compare([(list(control), list(treatment))], **options)[0]


@pytest.mark.parametrize(
    ("control", "treatment", "verdict"),
    [
        (FAILING, FAILING / 50, "recovers"),
        (FAILING, FAILING / 2, "improves"),
        (FAILING / 50, FAILING / 500, "improves"),
        (FAILING, FAILING * 2, "harms"),
        (FAILING, [inf] * 10, "harms"),
        (FAILING, FAILING, "no-effect"),
        (FAILING, FAILING[::-1], "inconclusive"),
        (FAILING[:5], FAILING[:5] / 50, "inconclusive"),
        ([inf] * 10, [inf] * 10, "inconclusive"),
        # Both arms collapse, and one is a hair lower on every seed.
        (0.990091 + FAILING / 1e4, 0.989975 + FAILING / 1e4, "inconclusive"),
        # The zero field scores 1, which is no gain on a wrong wave.
        (FAILING + 1, [0.999] * 10, "inconclusive"),
        # One lucky seed is no headline.
        ([0.6] * 10, [0.001, *[0.61] * 9], "inconclusive"),
    ],
)
def test_verdict(control, treatment, verdict):
    assert judged(control, treatment).verdict == verdict


def test_threshold_separates_recovering_from_improving():
    assert judged(FAILING, FAILING / 10, threshold=0.1).verdict is Effect.RECOVERS
    assert judged(FAILING, FAILING / 10, threshold=0.01).verdict is Effect.IMPROVES


def test_more_cases_need_more_evidence():
    case = list(FAILING[:6]), list(FAILING[:6] / np.arange(40, 46))
    assert compare([case])[0].verdict is Effect.RECOVERS
    first, *_ = compare([case] * 3)
    assert (first.verdict, first.p, first.seeds_needed) == ("inconclusive", 3 * 2 / 2**6, 7)


def test_holm_multiplies_by_how_many_are_left():
    assert holm([0.04, 0.01, 0.03]) == pytest.approx([0.06, 0.03, 0.06])


def test_seeds_needed_grow_as_the_seeds_disagree():
    steady, uneven, absent = (
        judged([0.5] * 5, 0.5 * np.array(ratios)).seeds_needed
        for ratios in ([0.1, 0.2, 0.3, 0.4, 0.5], [0.1, 0.2, 0.3, 1.9, 1.5], [0.9, 1, 1, 1.1, 1.2])
    )
    assert steady == 6 < uneven
    assert absent is None


def test_interval_on_the_median_ratio_has_its_stated_coverage():
    # Whether it covers depends only on how many ratios fall below the true median of 1.
    found = [judged(np.ones(10), [0.5] * below + [2] * (10 - below)) for below in range(11)]
    covers = [low <= 1 <= high for low, high in (each.ratio_interval for each in found)]
    chance = sum(comb(10, below) * covered for below, covered in enumerate(covers)) / 2**10
    assert 0.95 <= chance == pytest.approx(found[0].ratio_confidence)


def equally_good(generator, seeds):
    """Errors as training gives them: successes, collapses and divergence, linked by the seed."""
    luck = generator.random(seeds)
    arms = []
    for _ in range(2):
        solved = (luck + generator.random(seeds)) / 2 < 0.45
        errors = np.where(solved, 0.02, 0.8) * generator.lognormal(0, 0.7, seeds)
        arms.append(np.where(generator.random(seeds) < 0.03, inf, errors).tolist())
    return tuple(arms)


@pytest.mark.parametrize(("seeds", "cases"), [(10, 3), (20, 1)])
def test_equally_good_arms_win_at_most_one_study_in_twenty(seeds, cases, monkeypatch):
    monkeypatch.setattr("pinncheck.judging.comparison.seeds_needed", lambda *_: None)
    generator = np.random.default_rng(0)
    studies = [compare([equally_good(generator, seeds) for _ in range(cases)]) for _ in range(300)]
    rate = np.mean([any(case.verdict.wins for case in study) for study in studies])
    assert 0 < rate <= 0.05


def test_loss_scale_explains_only_a_gain_that_it_matches():
    noise = np.resize([0.9, 1.1], 10)
    assert scale_explains(FAILING, FAILING / 20, FAILING / 20 * noise)
    assert not scale_explains(FAILING, FAILING / 20, FAILING * noise)
    assert not scale_explains(FAILING, FAILING / 200, FAILING / 20)
    assert not scale_explains(FAILING, FAILING * 2, FAILING / 20)


def test_one_seed_near_a_claimed_error_reproduces_nothing():
    errors = [0.13, 0.6, 0.6, 0.6, 0.6]
    assert comes_near(0.027, errors).verdict == succeeds(errors).verdict == "not-reproduced"
    assert "0/5" in succeeds(errors).measured
