"""The paper's experiments, trained again.

Every study is judged on the direction of the paper's effects. Only one at full size is also held
against the paper's figures, and then as a distribution, never seed by seed.
"""

from statistics import median

import protocols
import published
from protocols import PRECISIONS, TOLERANCES, both_scales, table_2

from pinncheck.judging.rules import (
    ends_above,
    fails,
    is_commonest,
    keeps_successes,
    lowers,
    matches_errors,
    matches_rate,
    no_significant_difference,
    recovers,
    succeeds,
)
from pinncheck.judging.signatures import classify
from pinncheck.testing import claim, judge, table, trained


@claim("paper.convection.aligned", "Paper Table 3", "table")
@trained(*protocols.ALIGNMENT)
def test_alignment_recovers_hard_convection(runs):
    """Alignment recovers convection seeds on which the same SSM fails without it."""
    judge(
        {"0/5 → 2/5 in FP32, 3/5 in FP64, at β = 50": recovers(runs["unaligned"], runs["aligned"])}
    )


@claim("paper.table2.rerun", "Paper Table 2", "training")
@trained(*table_2(["convection"], variant="convection"), *table_2(["reaction"], variant="reaction"))
def test_retraining_gives_table_2(runs):
    """Retraining gives Table 2: which arms fail, which succeed, and what FP64 does for the MLP."""
    pde, findings = runs.study.variant, {}
    for arm in runs.study.arms:
        stated = published.errors(*arm.split())
        count = len(published.solved(*arm.split()))
        if runs.full_size:
            findings[f"{arm}: {count}/5"] = matches_rate(runs[arm], count, 5)
            findings[f"{arm}: median {median(stated)}"] = matches_errors(runs[arm], stated)
        elif count not in (2, 3):
            findings[f"{arm}: {count}/5"] = (succeeds if count > 3 else fails)(runs[arm])
    findings["FP64 lowers the MLP's error"] = lowers(*(runs[f"{pde} mlp {p}"] for p in PRECISIONS))
    judge(findings)


@claim("paper.stopping.typical_loss", "Paper A.1", "training")
@trained(*table_2(models=["mlp"], precisions=["fp32"]))
def test_losses_are_of_order_1_to_100_where_lbfgs_stops(runs):
    """Losses are typically of order 1 to 100 where the FP32 stopping test matters: at the end."""
    losses = [record.loss for records in runs.records.values() for record in records]
    # Of order 1 means nearer to 1 than to 0.1, on a log scale.
    judge({"final loss of order 1 or more": ends_above(10**-0.5, losses)})


@claim("paper.pinnsformer.convection", "Paper Table 4", "training")
@trained(*protocols.pinnsformer("convection"))
def test_pinnsformer_fails_on_convection(runs):
    """PINNsFormer fails on every convection seed, with rL2 > 0.97."""
    size = {"rL2 > 0.97": ends_above(0.97, runs["pinnsformer"])} if runs.full_size else {}
    judge({"no success": fails(runs["pinnsformer"]), **size})


@claim("paper.pinnsformer.reaction", "Paper §4.2", "training")
@trained(*protocols.pinnsformer("reaction"))
def test_pinnsformer_solves_reaction(runs):
    """PINNsFormer solves reaction, as PINNMamba does in `paper.table2.rerun`."""
    judge({"every seed succeeds": succeeds(runs["pinnsformer"])})


@claim("paper.alpha.successes", "Paper §4.2", "training")
@trained(*both_scales(protocols.alpha_sweep))
def test_success_sets_in_above_a_threshold_of_alpha(runs):
    """On convection, α = 0, 100, 300, 1000 and 3000 give 0, 0, 0, 2 and 3 successes of 5."""
    findings = {f"α = {a} fails": fails(runs[a]) for a in runs.study.arms if int(a) <= 300}
    findings["α = 3000 recovers seeds"] = recovers(runs["0"], runs["3000"])
    for row in table("paper_alpha_sweep") if runs.full_size else ():
        stated = int(row.successes), int(row.seeds)
        findings[f"α = {row.alpha}: {row.successes}/5"] = matches_rate(runs[row.alpha], *stated)
    judge(findings)


@claim("paper.tolerance.rerun", "Paper Table 5", "training")
@trained(*both_scales(protocols.tolerance_sweep))
def test_tighter_tolerance_lowers_error_and_costs_more_but_solves_no_more(runs):
    """A tighter τ lowers the MLP's error and costs more, and leaves the successes at 1/5."""
    findings = {"successes unchanged": keeps_successes(*(runs[arm] for arm in runs.study.arms))}
    for precision in PRECISIONS:
        loose, middle, _ = (f"{precision} {tolerance}" for tolerance in TOLERANCES)
        cost = {
            arm: [record.evaluations for record in runs.records[arm]] for arm in (loose, middle)
        }
        findings[f"{precision}: 1e-9 has the lower error"] = lowers(runs[loose], runs[middle])
        findings[f"{precision}: 1e-7 takes fewer evaluations"] = lowers(cost[middle], cost[loose])
    for arm in runs.study.arms if runs.full_size else ():
        findings[f"{arm}: 1/5"] = matches_rate(runs[arm], 1, 5)
    judge(findings)


@claim("paper.wave.medians", "Paper §4.4", "training")
@trained(*both_scales(protocols.wave_pairs))
def test_fp64_lowers_the_error_on_wave(runs):
    """FP64 lowers the wave MLP's median error over ten seeds, from 0.125 to 0.045.

    The paper's own test of this gives p = 0.375, so its data would be inconclusive here too.
    """
    findings = {"FP64 lowers the error": lowers(runs["fp32"], runs["fp64"])}
    for row in table("paper_wave_precision") if runs.full_size else ():
        stated = int(row.successes), int(row.seeds)
        findings[f"{row.precision}: {row.successes}/10"] = matches_rate(
            runs[row.precision], *stated
        )
    judge(findings)


@claim("paper.wave.wilcoxon", "Paper §4.4", "table")
@trained(*both_scales(protocols.wave_pairs))
def test_fp64s_gain_on_wave_is_not_significant(runs):
    """Over ten pairs, the Wilcoxon test on log errors does not tell the precisions apart."""
    judge({"p = 0.375, not significant": no_significant_difference(runs["fp32"], runs["fp64"])})


@claim("paper.signatures.trajectory", "Paper §4.5", "training")
@trained(*table_2())
def test_trajectory_signatures_dominate_the_failures(runs):
    """Trajectory signatures are the largest class of failure.

    The paper gives no rules. We try ours, `pinncheck.judging.signatures`, at three strictnesses.
    """
    records = [record for arm in runs.records.values() for record in arm]
    findings = {}
    for strictness in (0.5, 1, 2):
        classes = [classify(record, strictness) for record in records]
        failures = [name for name in classes if name != "success"]
        findings[f"largest class, strictness {strictness}"] = is_commonest("trajectory", failures)
    judge(findings)
