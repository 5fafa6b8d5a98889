from dataclasses import replace
from math import inf, nan

import published
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tiny import trained

from pinncheck.errors import InputError
from pinncheck.judging import rules, statistics
from pinncheck.judging.ledger import read_ledger
from pinncheck.judging.signatures import classify, signatures
from pinncheck.testing import (
    above,
    at_least,
    at_most,
    below,
    between,
    exactly,
    identically,
    near,
    printed,
    table,
    within_factor,
)
from pinncheck.training import Stop

YES, NO, UNSURE = "reproduced", "not-reproduced", "inconclusive"
FAILING, SOLVING = [1.0, 1.1, 1.2, 1.3, 1.4], [0.010, 0.011, 0.012, 0.013, 0.014]


@pytest.mark.parametrize(
    ("expectation", "inside", "outside"),
    [
        (printed("0.811"), [0.8106, 0.8114], [0.8104, 0.812]),
        (printed("2e-23"), [2.4e-23], [2.6e-23, 0]),
        (printed("0.100"), [0.1004], [0.101]),
        (printed("-0.0064"), [-0.00644], [0.0064]),
        (near(-10, rel=0.1), [-9, -11], [-8.9, 10]),
        (near(0, abs=1), [-1, 1], [1.1]),
        (identically(450), [450 + 1e-11], [450 + 1e-8]),
        (identically(0), [1e-13], [1e-11, -1e-11]),
        (within_factor(10, 1), [0.1, 10], [0.09, 11]),
        (between(1, 2), [1, 2], [0, 3]),
        (below(1), [0.99], [1]),
        (above(1), [1.01], [1]),
        (at_most(1), [1], [1.01]),
        (at_least(1), [1], [0.99]),
        (exactly([0, 1]), [[0, 1]], [[1, 0]]),
    ],
    ids=lambda value: getattr(value, "text", ""),
)
def test_each_expectation_accepts_and_rejects(expectation, inside, outside):
    assert all(map(expectation.matches, inside))
    assert not any(map(expectation.matches, [*outside, nan]))


def test_an_empty_selection_of_a_table_is_an_error():
    with pytest.raises(LookupError):
        table("paper_table2", pde="heat")


def test_success_is_strict_and_a_diverged_seed_stays_in_the_denominator():
    errors = [0.01, 0.05, inf, nan]
    assert statistics.succeeded(errors) == [True, False, False, False]
    assert statistics.threshold_sweep(errors, [0.05, 0.06]) == {0.05: 0.25, 0.06: 0.5}


def test_interval_on_two_of_five():
    assert statistics.success_interval(2, 5) == pytest.approx((0.0527, 0.8534), abs=1e-4)


def test_five_pairs_give_these_smallest_p_values():
    assert statistics.mcnemar([False] * 5, [True] * 5) == 1 / 16
    assert statistics.wilcoxon(FAILING, SOLVING) == 1 / 16
    assert statistics.wilcoxon(FAILING, SOLVING, "less") == 1 / 32
    assert statistics.wilcoxon(SOLVING, FAILING, "less") == 1


def test_wilcoxon_ranks_ratios_and_not_differences():
    # The one loss is the largest difference, but the smallest ratio.
    assert statistics.wilcoxon([100, 1, 1, 1, 1], [150, 0.1, 0.2, 0.3, 0.4], "less") == 2 / 32


@given(st.lists(st.floats(0, inf) | st.just(nan), min_size=1, max_size=6))
def test_identical_arms_never_differ(errors):
    outcomes = statistics.succeeded(errors)
    assert statistics.wilcoxon(errors, errors) == statistics.mcnemar(outcomes, outcomes) == 1
    assert rules.lowers(errors, errors).verdict == rules.recovers(errors, errors).verdict == NO


def test_unpaired_arms_are_refused():
    with pytest.raises(InputError, match="5 and 4"):
        statistics.wilcoxon(FAILING, SOLVING[:4])


@pytest.mark.parametrize(
    ("finding", "verdict"),
    [
        (lambda: rules.recovers(FAILING, SOLVING[:2] + FAILING[:3]), YES),
        (lambda: rules.recovers(FAILING, SOLVING[:1] + FAILING[:4]), UNSURE),
        (lambda: rules.recovers(FAILING, [0.06] * 5), NO),
        (lambda: rules.lowers(FAILING, SOLVING), YES),
        (lambda: rules.lowers(FAILING, [*SOLVING[:4], inf]), UNSURE),
        (lambda: rules.lowers(SOLVING, FAILING), NO),
        (lambda: rules.succeeds([*SOLVING[:4], inf]), YES),
        (lambda: rules.succeeds([*SOLVING[:3], inf, inf]), UNSURE),
        (lambda: rules.succeeds([0.01, *FAILING[:4]]), NO),
        (lambda: rules.fails([inf] * 5), YES),
        (lambda: rules.no_significant_difference(FAILING, SOLVING), YES),
        (lambda: rules.no_significant_difference(FAILING * 2, SOLVING * 2), NO),
        (lambda: rules.fails(SOLVING), NO),
        (lambda: rules.keeps_successes(FAILING, [0.01, *FAILING[:4]]), YES),
        (lambda: rules.keeps_successes(FAILING, SOLVING), NO),
        (lambda: rules.matches_rate(FAILING, 2, 5), YES),
        (lambda: rules.matches_rate(FAILING, 3, 5), UNSURE),
        (lambda: rules.matches_rate(FAILING, 5, 5), NO),
        (lambda: rules.matches_errors(FAILING, [0.9] * 5), YES),
        (lambda: rules.matches_errors(FAILING, SOLVING), NO),
        # A best seed near the source's figure is not a reproduction.
        (lambda: rules.comes_near(0.027, [0.03, 0.6, 0.6, 0.6, 0.6]), NO),
        (lambda: rules.comes_near(0.027, SOLVING), YES),
        (lambda: rules.is_commonest("a", ["a", "a", "b"]), YES),
        (lambda: rules.is_commonest("a", ["a", "b"]), UNSURE),
        (lambda: rules.is_commonest("a", ["b"]), NO),
    ],
)
def test_rules(finding, verdict):
    assert finding().verdict == verdict


@pytest.mark.parametrize("precision", published.PRECISIONS)
def test_the_papers_own_errors_meet_the_rule_for_recovery(precision):
    arms = (
        published.errors("convection", model, precision) for model in ("ssm_noalign", "ssm_align")
    )
    assert rules.recovers(*arms).verdict == YES


def history(*points):
    return [
        {"evaluations": 50 * i, "loss": loss, "rl2": rl2} for i, (loss, rl2) in enumerate(points)
    ]


@pytest.mark.parametrize(
    ("change", "fired", "name"),
    [
        ({}, set(), "unresolved"),
        ({"rl2": 0.01}, set(), "success"),
        ({"stop": Stop.DIVERGED}, set(), "unresolved"),
        ({"stop": Stop.STALLED}, {"S1"}, "stall"),
        ({"rules": [("iterations", 4), ("small-slope", 6)]}, {"S1"}, "stall"),
        ({"amplitude_by_time": [1, 0.1]}, {"S2"}, "constraint"),
        ({"error_by_time": [0.1, 1]}, {"S3a"}, "trajectory"),
        ({"loss": 0.49}, {"S3b"}, "trajectory"),
        ({"history": history((1, 0.5), (0.5, 1), (0.1, 1))}, {"S3c"}, "trajectory"),
        ({"stop": Stop.STALLED, "loss": 0.49}, {"S1", "S3b"}, "mixed"),
    ],
)
def test_signatures(change, fired, name):
    featureless = {
        "rl2": 1.0,
        "loss": 0.1,
        "evaluations": 100,
        "rules": [("iterations", 10)],
        "terms": {"residual": 0.01, "initial": 0.09},
        "error_by_time": [1, 1],
        "amplitude_by_time": [1, 1],
        "history": history((1, 1), (0.5, 1), (0.1, 1)),
    }
    record = replace(trained().record, **featureless | change)
    assert (signatures(record), classify(record)) == (fired, name)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('format = 1\n[verdicts]\n"a.b" = "true"', "a.b.*'true'.*holds"),
        ("format = 2\n[verdicts]", "format = 1"),
        ("format = ", "Cannot read"),
    ],
)
def test_a_bad_ledger_is_explained(tmp_path, text, message):
    (tmp_path / "ledger.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        read_ledger(tmp_path / "ledger.toml")
