"""The store's contents, for the terminal."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pinncheck.report.terminal.tables import narrow, render, table_of

SHORT_KEY = 10
WITHDRAWN = (
    "A withdrawn run is a compiled SSM or PINNsFormer run of version 0.3.0 or before. It may have "
    "minimised another loss than it states, so it is never judged. Train it again."
)


def megabytes(size: int) -> str:
    return f"{size / 1e6:,.2f} MB"


def counted(names: Sequence[str]) -> str:
    finished = sum(name.endswith(".npz") for name in names)
    return f"{finished} finished runs and {len(names) - finished} checkpoints"


def store_table(rows: Sequence[dict[str, Any]], folder: Path, *, colour: bool) -> str:
    if not rows:
        return f"No runs in {folder}\n"
    headers = "key", "state", "run", "seed", "rL2", "size", "written"
    brief = narrow()
    shown = 5 if brief else len(headers)
    table = table_of(*headers[:shown], whole=["key"])
    starts = Counter(row["key"][:SHORT_KEY] for row in rows)
    for row in rows:
        state = [
            row["state"],
            *(flag for flag in ("adopted", "outdated", "withdrawn") if row[flag]),
        ]
        run = [row["problem"], row["model"], *row["remedies"], row["precision"]]
        error = "diverged" if row["rl2"] is None else f"{row['rl2']:.3g}"
        start = row["key"][:SHORT_KEY]
        cells = (
            start if brief and starts[start] == 1 else row["key"],
            ", ".join(state),
            " ".join(filter(None, run)),
            "" if row["seed"] is None else str(row["seed"]),
            error if row["state"] == "finished" else "",
            megabytes(row["bytes"]),
            row["modified"][:10],
        )
        table.add_row(*cells[:shown])
    states = ", ".join(f"{n} {state}" for state, n in Counter(r["state"] for r in rows).items())
    total = megabytes(sum(row["bytes"] for row in rows))
    footer = f"\n{states}; {total} in {folder}"
    if any(row["withdrawn"] for row in rows):
        footer += f"\n{WITHDRAWN}"
    return render(table, footer, colour=colour)


def run_in_full(shown: dict[str, Any]) -> str:
    """A line for each value but the history, which is long."""
    values = {name: value for name, value in shown.items() if name != "history"}
    width = max(map(len, values))
    return "".join(
        f"{name:{width}}  {value if isinstance(value, str) else json.dumps(value)}\n"
        for name, value in values.items()
    )
