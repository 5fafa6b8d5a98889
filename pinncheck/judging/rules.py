"""The rules by which trainings are judged. Each was fixed before any judged seed ran.

Between present and absent a rule leaves room, so that weak evidence is `inconclusive`.
"""

from collections import Counter
from collections.abc import Sequence
from statistics import median

import numpy as np
from scipy import stats

from pinncheck.judging.evidence import Finding
from pinncheck.judging.statistics import (
    THRESHOLD,
    log_ratios,
    mcnemar,
    succeeded,
    successes,
    wilcoxon,
)
from pinncheck.judging.verdicts import Verdict

LEVEL = 0.05
Errors = Sequence[float]


def _finding(measured: str, *, present: bool, absent: bool) -> Finding:
    if present:
        return Finding(Verdict.REPRODUCED, measured)
    return Finding(Verdict.NOT_REPRODUCED if absent else Verdict.INCONCLUSIVE, measured)


def recovers(control: Errors, treatment: Errors) -> Finding:
    """The treatment succeeds on at least 2 in 5 more seeds, and has the lower median error.

    That is the smaller of the two gains that the paper reports for alignment. The effect is
    absent if it gains no seed. Five pairs cannot make McNemar's p smaller than 0.0625.
    """
    before, after, seeds = successes(control), successes(treatment), len(control)
    p = mcnemar(succeeded(control), succeeded(treatment))
    return _finding(
        f"{before}/{seeds} → {after}/{seeds}, median {median(control):.3g} → "
        f"{median(treatment):.3g}, McNemar p = {p:.3g}",
        present=5 * (after - before) >= 2 * seeds and median(treatment) < median(control),
        absent=after <= before,
    )


def gains_nothing(control: Errors, treatment: Errors) -> Finding:
    """The opposite of `recovers`, with the same room between the two."""
    verdict, measured = recovers(control, treatment)
    return _finding(
        measured, present=verdict is Verdict.NOT_REPRODUCED, absent=verdict is Verdict.REPRODUCED
    )


def lowers(control: Errors, treatment: Errors) -> Finding:
    """The treatment's values are lower, by a one-sided Wilcoxon test at 5%.

    With five seeds that takes all five. The effect is absent if the median pair gains nothing.
    """
    ratios, p = log_ratios(control, treatment), wilcoxon(control, treatment, "less")
    return _finding(
        f"median {median(control):.3g} → {median(treatment):.3g}, "
        f"lower in {(ratios < 0).sum()}/{len(ratios)}, p = {p:.3g}",
        present=p <= LEVEL,
        absent=bool(np.median(ratios) >= 0),
    )


def no_significant_difference(control: Errors, treatment: Errors) -> Finding:
    """A two-sided Wilcoxon test does not tell the arms apart at 5%. It does not show them equal."""
    p = wilcoxon(control, treatment)
    return _finding(f"p = {p:.3g}", present=p > LEVEL, absent=True)


def mostly(outcomes: Sequence[bool], what: str) -> Finding:
    """It happens in at least 4 of 5 runs. It is absent if it happens in at most 1 of 5."""
    count, runs = sum(outcomes), len(outcomes)
    return _finding(
        f"{what} in {count}/{runs}", present=5 * count >= 4 * runs, absent=5 * count <= runs
    )


def ends_below(limit: float, errors: Errors) -> Finding:
    return mostly(succeeded(errors, limit), f"median {median(errors):.3g}, below {limit:.3g}")


def ends_above(limit: float, errors: Errors) -> Finding:
    outcomes = [not success for success in succeeded(errors, limit)]
    return mostly(outcomes, f"median {median(errors):.3g}, at least {limit:.3g}")


def succeeds(errors: Errors) -> Finding:
    return ends_below(THRESHOLD, errors)


def fails(errors: Errors) -> Finding:
    return ends_above(THRESHOLD, errors)


def is_commonest(name: str, classes: Sequence[str]) -> Finding:
    """The class is larger than every other. A tie is inconclusive."""
    counts = Counter(classes)
    rival = max((count for other, count in counts.items() if other != name), default=0)
    shown = ", ".join(f"{count} {other}" for other, count in counts.most_common())
    return _finding(shown, present=counts[name] > rival, absent=counts[name] < rival)


def comes_near(stated: float, errors: Errors) -> Finding:
    """The median error is within 3× of the source's one run. Beyond 10× it is another result."""
    ratio = max(median(errors) / stated, stated / median(errors))
    return _finding(f"median {median(errors):.3g}", present=ratio <= 3, absent=ratio > 10)


def keeps_successes(*arms: Errors) -> Finding:
    """The arms' success counts are at most one seed apart. Three or more apart is a change."""
    counts = [successes(errors) for errors in arms]
    spread = max(counts) - min(counts)
    return _finding(f"successes {counts}", present=spread <= 1, absent=spread >= 3)


def matches_rate(errors: Errors, stated: int, seeds: int) -> Finding:
    """Our success rate is within 2 in 5 of the source's. It differs if Fisher's test says so."""
    count, runs = successes(errors), len(errors)
    p = stats.fisher_exact(np.array([[count, runs - count], [stated, seeds - stated]])).pvalue
    return _finding(
        f"{count}/{runs}, Fisher p = {p:.3g}",
        present=p > LEVEL and 5 * abs(count * seeds - stated * runs) <= 2 * runs * seeds,
        absent=bool(p <= LEVEL),
    )


def matches_errors(errors: Errors, stated: Errors) -> Finding:
    """Our median error is within 3× of the source's, the spread of its own successful seeds.

    Further apart than that, the two differ if a Mann–Whitney test says so at 5%.
    """
    p = stats.mannwhitneyu(errors, stated).pvalue
    return _finding(
        f"median {median(errors):.3g}, Mann–Whitney p = {p:.3g}",
        present=1 / 3 <= median(errors) / median(stated) <= 3,
        absent=bool(p <= LEVEL),
    )


def reaches(target: float, errors: Errors) -> Finding:
    """The median error is at most the target, and no seed fails. There is no room between."""
    met = median(errors) <= target and successes(errors) == len(errors)
    measured = f"median {median(errors):.2g}, worst {max(errors):.2g}"
    return _finding(measured, present=met, absent=True)
