"""A remedy's verdict on a case, from the errors of seed pairs."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from math import ceil, log, log2
from statistics import median

import numpy as np
from scipy import stats

from pinncheck.judging.rules import LEVEL, Errors
from pinncheck.judging.statistics import (
    THRESHOLD,
    log_ratios,
    mcnemar,
    succeeded,
    successes,
    wilcoxon,
)

MARGIN = log(1.25)
"""A smaller change of the median error is no result, however steady: 0.9901 → 0.9900 is none."""
POWER = 0.8
MOST_SEEDS = 200


class Effect(StrEnum):
    RECOVERS = "recovers"
    IMPROVES = "improves"
    INCONCLUSIVE = "inconclusive"
    HARMS = "harms"
    NO_EFFECT = "no-effect"

    @property
    def wins(self) -> bool:
        return self in (Effect.RECOVERS, Effect.IMPROVES)


@dataclass(frozen=True)
class Comparison:
    verdict: Effect
    ratio: float
    """The median over the seeds of the treatment's error over the control's."""
    ratio_interval: tuple[float, float]
    ratio_confidence: float
    """At least 0.95, unless there are too few seeds for any interval to have that."""
    p: float
    """Two-sided Wilcoxon on log errors. This and McNemar's p on success have Holm's correction."""
    mcnemar_p: float
    seeds_needed: int | None
    """If inconclusive: the seeds in all that would probably settle it, unless none would."""


def holm(ps: Sequence[float]) -> list[float]:
    """Adjusted p-values: the chance of any false finding among them is at most the level used."""
    order = np.argsort(ps)
    adjusted = np.maximum.accumulate(np.take(ps, order) * np.arange(len(ps), 0, -1)).clip(max=1)
    return adjusted[np.argsort(order)].tolist()


def compare(
    cases: Sequence[tuple[Errors, Errors]], threshold: float = THRESHOLD
) -> list[Comparison]:
    """Judge each `(control, treatment)`, correcting for how many there are."""
    ps = holm([wilcoxon(*case) for case in cases])
    flips = holm([mcnemar(*(succeeded(arm, threshold) for arm in case)) for case in cases])
    found = []
    for (control, treatment), p, flip in zip(cases, ps, flips, strict=True):
        verdict = _verdict(control, treatment, p, threshold)
        ratios = log_ratios(control, treatment)
        low, high, confidence = _median_interval(ratios)
        with np.errstate(over="ignore"):
            ratio, low, high = np.exp([np.median(ratios), low, high]).tolist()
        open_ = verdict is Effect.INCONCLUSIVE
        needed = seeds_needed(control, treatment, len(cases)) if open_ else None
        found.append(Comparison(verdict, ratio, (low, high), confidence, p, flip, needed))
    return found


def _direction(control: Errors, treatment: Errors) -> int:
    """−1 if the median seed gains by the margin, 1 if it loses by it, and otherwise 0."""
    # The zero field scores 1, so a fall from 1.4 to 1 is a collapse and no gain.
    capped = (np.fmin(errors, 1).tolist() for errors in (control, treatment))
    if median(log_ratios(*capped)) <= -MARGIN:
        return -1
    return int(median(log_ratios(control, treatment)) >= MARGIN)


def _verdict(control: Errors, treatment: Errors, p: float, threshold: float) -> Effect:
    if list(control) == list(treatment) and np.isfinite(control).any():
        return Effect.NO_EFFECT
    direction = _direction(control, treatment)
    lower = wilcoxon(control, treatment, "less") < 0.5
    if p > LEVEL or direction != (-1 if lower else 1):
        return Effect.INCONCLUSIVE
    if direction > 0:
        return Effect.HARMS
    gained = successes(treatment, threshold) - successes(control, threshold)
    return Effect.RECOVERS if 5 * gained >= 2 * len(control) else Effect.IMPROVES


def _median_interval(values: np.ndarray) -> tuple[float, float, float]:
    """Two order statistics, and the chance that they enclose the median of any distribution."""
    ordered, count = np.sort(values), len(values)
    left_out = max(int(stats.binom.ppf(LEVEL / 2, count, 0.5)) - 1, 0)
    confidence = 1 - 2 * float(stats.binom.cdf(left_out, count, 0.5))
    return ordered[left_out], ordered[-1 - left_out], confidence


def seeds_needed(control: Errors, treatment: Errors, cases: int) -> int | None:
    """The fewest seeds with which 4 in 5 studies that redraw these pairs reach a verdict."""
    if not _direction(control, treatment):
        return None
    ratios, generator = log_ratios(control, treatment), np.random.default_rng(0)
    # With n pairs that all agree, the two-sided p is 2/2ⁿ.
    count = max(len(ratios) + 1, ceil(log2(2 * cases / LEVEL)))
    while count <= MOST_SEEDS:
        draws = generator.choice(ratios, (500, count))
        ranks = stats.rankdata(np.abs(draws), axis=1)
        z = (ranks * np.sign(draws)).sum(1) / np.sqrt((ranks**2).sum(1))
        agreed = np.abs(np.sign(draws).sum(1)) == count
        if (agreed | (2 * stats.norm.sf(np.abs(z)) * cases <= LEVEL)).mean() >= POWER:
            return count
        count = ceil(1.1 * count)
    return None


def scale_explains(control: Errors, treatment: Errors, rescaled: Errors) -> bool:
    """Whether a larger loss alone gives half the gain, and the remedy is not shown to give more."""
    gain, by_scale = (-float(median(log_ratios(control, arm))) for arm in (treatment, rescaled))
    return gain > 0 and by_scale >= gain / 2 and wilcoxon(rescaled, treatment, "less") > LEVEL
