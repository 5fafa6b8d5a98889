"""A trial's result, for the terminal."""

from typing import Any

from rich.console import RenderableType
from rich.text import Text

from pinncheck.report.terminal.tables import render, table_of, verdict_text
from pinncheck.report.trial import Case, label, method, number, rate, ratio, remarks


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
