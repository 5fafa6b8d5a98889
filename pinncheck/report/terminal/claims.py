"""Verdicts and the registry, for the terminal."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from rich.console import RenderableType
from rich.padding import Padding
from rich.syntax import Syntax
from rich.text import Text

from pinncheck.report.terminal.tables import CAVEATS, narrow, render, table_of, verdict_text

ROUNDING = (
    "FAILED: not the ledger's verdict. Another processor's rounding alone can move a desk verdict "
    "to or from inconclusive."
)


def _moved_on_a_fresh_desk(row: dict[str, Any]) -> bool:
    fresh = row["scale"] == "desk" and not row["recorded"]
    return fresh and not row["expected"] and row["verdict"] != "error"


def verdict_table(rows: Sequence[dict[str, Any]], *, colour: bool) -> str:
    table = table_of("claim", "verdict", "scale", "stated", "measured", whole=["claim", "verdict"])
    lines: list[RenderableType] = []
    for row in rows:
        verdict = verdict_text(row["verdict"], "" if row["expected"] else " (FAILED)")
        scale = (row["study"] or row["scale"]) + (" recorded" if row["recorded"] else "")
        lines.append(Text.assemble((row["id"], "bold"), "  ", verdict, "  ", scale))
        # A study's findings are few and each matters. Other claims show the deciding check.
        for index, shown in enumerate(row["checks"] if row["study"] and row["checks"] else [row]):
            stated = f"{shown['label']}: {shown['stated']}" if shown["label"] else shown["stated"]
            heading = ("", "", "") if index else (row["id"], verdict, scale)
            table.add_row(*heading, stated, shown["measured"])
            said = f"stated {stated}; measured " * bool(stated) + shown["measured"]
            lines.append(Padding(said, (0, 0, 0, 4)))
    counts = Counter(row["verdict"] for row in rows).most_common()
    present = {row["scale"] for row in rows} | {"recorded" for row in rows if row["recorded"]}
    caveats = [text for name, text in CAVEATS.items() if name in present]
    if any(_moved_on_a_fresh_desk(row) for row in rows):
        caveats.append(ROUNDING)
    tally = ", ".join(f"{n} {name}" for name, n in counts)
    return render(*(lines if narrow() else [table]), "", tally, *caveats, colour=colour)


def _verdicts(entry: dict[str, Any]) -> Text:
    return Text(", ").join(
        verdict_text(verdict, "" if study == "fast" else f" ({study})")
        for study, verdict in entry["verdicts"].items()
    )


def registry_table(entries: Sequence[dict[str, Any]], *, colour: bool) -> str:
    table = table_of("claim", "source", "kind", "verdict in the ledger", whole=["claim"])
    for entry in entries:
        table.add_row(entry["id"], entry["source"], entry["kind"], _verdicts(entry))
    return render(
        table, "", f"{len(entries)} claims", CAVEATS["table"], CAVEATS["desk"], colour=colour
    )


def claim_in_full(entry: dict[str, Any], *, colour: bool) -> str:
    parts: list[RenderableType] = [
        Text(entry["id"], style="bold"),
        f"{entry['source']}, {entry['kind']}",
        _verdicts(entry),
        *([CAVEATS["table"]] if entry["kind"] == "table" else []),
    ]
    for test in entry["tests"].values():
        parts += ["", Syntax(test["code"].rstrip(), "python", theme="ansi_dark", word_wrap=True)]
    tiers = " or ".join(entry["marks"])
    return render(
        *parts, "", f"Run it: pinncheck verify -m '{tiers}' -k {entry['id']}", colour=colour
    )
