"""A trial's result for the terminal."""

from typing import Any

from rich.console import RenderableType
from rich.text import Text

from pinncheck.report.terminal import CAVEATS, render, table_of, verdict_text

Case = dict[str, Any]


def number(value: float | None) -> str:
    """JSON has null where a run failed and its error is infinite."""
    return "∞" if value is None or value > 1e100 else f"{value:.3g}"


def label(case: Case) -> str:
    factors = [f"{name}={level}" for name, level in case["factors"].items()]
    return ", ".join([case["problem"], *factors])


def rate(arm: dict[str, Any]) -> str:
    low, high = arm["success_interval"]
    return f"{arm['successes']}/{arm['seeds']} ({low:.2f}–{high:.2f})"


def ratio(case: Case) -> str:
    return "{} ({}–{})".format(*map(number, (case["ratio"], *case["ratio_interval"])))


def remarks(case: Case) -> list[str]:
    """What a reader must know beside the verdict."""
    found = []
    if case["verdict"] == "no-effect":
        found.append("The remedy had no effect: every run is identical to its control.")
    if case["verdict"] == "inconclusive" and case["seeds_needed"]:
        found.append(f"About {case['seeds_needed']} seeds would settle it, if this trend holds.")
    elif case["verdict"] == "inconclusive":
        found.append("The effect is too small or uneven for 200 seeds to settle it.")
    if not case["control"]["successes"] + case["treatment"]["successes"]:
        found.append("Both arms fail on every seed.")
    for name in ("control", "treatment"):
        arm = case[name]
        ends = [f"{arm['collapsed']} collapsed"] * bool(arm["collapsed"])
        ends += [
            f"{count} stalled on L-BFGS's {rule} test" for rule, count in arm["stalls"].items()
        ]
        found += [f"Of the {name}'s runs, {', '.join(ends)}."] * bool(ends)
    if rescaled := case["rescaled"]:
        found.append(
            f"Only multiplying the loss gives a median of {number(rescaled['median'])}, which "
            f"{'explains' if rescaled['explains_gain'] else 'does not explain'} the gain."
        )
    for pair in case["pairs"]:
        found += [f"Seed {pair['seed']}, {arm}: {why}" for arm, why in pair["failures"].items()]
    return found + case["notes"]


def _case(case: Case) -> list[RenderableType]:
    seeds = table_of("seed", "control", "treatment")
    for pair in case["pairs"]:
        seeds.add_row(str(pair["seed"]), number(pair["control"]), number(pair["treatment"]))
    ranking = table_of("rank", "arm", "median rL2", "successes", "evaluations", "seconds", "")
    for place, row in enumerate(case["ranking"], start=1):
        cells = [row["name"], number(row["median"]), f"{row['successes']}/{row['seeds']}"]
        cells += [str(row["evaluations"]), number(row["seconds"]), "recorded" * row["recorded"]]
        ranking.add_row(str(place), *cells, style="bold" if row["role"] == "treatment" else None)
    if solver := case["classical"]:
        ranking.add_row(
            "", "classical solver", number(solver["rl2"]), "", "", number(solver["seconds"])
        )
    lines = remarks(case)
    if case["unranked"]:
        lines.append(
            f"Not ranked, for want of runs (--rank trains them): {', '.join(case['unranked'])}."
        )
    lines += [f"{c['stance'].capitalize()} {c['id']}: {c['because']}." for c in case["claims"]]
    heading = Text.assemble(
        (f"{case['arm']} on {label(case)}: ", "bold"), verdict_text(case["verdict"])
    )
    return [heading, seeds, "", ranking, "", *lines, ""]


def trial_table(result: dict[str, Any], *, colour: bool) -> str:
    cases = result["cases"]
    summary = table_of("arm", "case", "control", "treatment", "error ratio", "rank", "p", "verdict")
    for case in cases:
        rank = f"{case['rank']}/{len(case['ranking'])}"
        cells = [
            rate(case["control"]),
            rate(case["treatment"]),
            ratio(case),
            rank,
            f"{case['p']:.2g}",
        ]
        summary.add_row(case["arm"], label(case), *cells, verdict_text(case["verdict"]))
    return render(
        *(part for case in cases for part in _case(case)),
        summary,
        "",
        *method(result),
        colour=colour,
    )


def method(result: dict[str, Any]) -> list[str]:
    cases, declared = result["cases"], result["declared"]
    return [
        f"Seed pairs: {result['seeds']}, at {result['scale']} scale, with {result['budget']} "
        f"evaluations a run. A run succeeds below a relative error of {result['threshold']}.",
        f"Successes have 95% intervals, and the median ratio a {cases[0]['ratio_confidence']:.0%} "
        f"one. p is Wilcoxon's, two-sided, with Holm's correction for {len(cases)} "
        f"case{'s' * (len(cases) > 1)}.",
        *([CAVEATS["desk"]] if result["scale"] == "desk" else []),
        *([f"Declared in {declared['file']}, SHA-256 {declared['sha256']}."] if declared else []),
    ]
