"""The benchmark's results, for the terminal."""

from collections.abc import Sequence
from typing import Any

from pinncheck.report.terminal.tables import render, table_of

NAMES = {"usual": "usual style", "deepxde": "DeepXDE"}
_TARGETS = {
    "peer_ratio": "{:g}×",
    "ratio": "{:g}×",
    "product_share": "{:.0%}",
    "ours_seconds": "{:g} s",
}


def duration(seconds: float) -> str:
    return f"{1e3 * seconds:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def _ratio(result: dict[str, Any], name: str) -> str:
    return "{:.1f}× ({:.1f} to {:.1f})".format(result[name], *result[f"{name}_range"])


def _memory(result: dict[str, Any]) -> str:
    peaks = result.get("peak_bytes", {}).items()
    return ", ".join(f"{NAMES.get(side, side)} {peak / 1e9:.2f}" for side, peak in peaks if peak)


def comparison(result: dict[str, Any]) -> str:
    ours, usual = (duration(result[f"{side}_seconds"]) for side in ("ours", "usual"))
    lines = [
        f"ours {ours}, usual style {usual}: "
        f"{_ratio(result, 'ratio')}; they agree to {result['gap']:.1g}"
    ]
    if "deepxde_seconds" in result:
        lines += [
            f"DeepXDE {duration(result['deepxde_seconds'])}; "
            f"against the fastest peer {_ratio(result, 'peer_ratio')}"
        ]
    if memory := _memory(result):
        lines += [f"peak memory in GB: {memory}"]
    if result["compiled"]:
        lines += [
            f"compiling {result['compile_seconds']:.1f} s; {result['product_share']:.0%} of the "
            f"{result['product_rate'] / 1e9:.0f} GFLOP/s of a large matrix product"
        ]
    return "\n".join([*lines, *result["notes"]])


def bench_table(rows: Sequence[dict[str, Any]], *, colour: bool) -> str:
    table = table_of(
        "row", "ours", "fastest peer", "ratio", "share", "compiling", "peak GB", "target", "met"
    )
    for row in rows:
        peer, share = row.get("peer"), row.get("product_share")
        targets = [
            sign + (_TARGETS[name].format(value) if name in _TARGETS else f"{value / 1e9:g} GB")
            for sign, kind in (("≥ ", "at_least"), ("≤ ", "at_most"))
            for name, value in row["target"][kind].items()
        ]
        table.add_row(
            row["row"],
            duration(row["ours_seconds"]),
            f"{NAMES[peer]} {duration(row[f'{peer}_seconds'])}" if peer else "",
            _ratio(row, "peer_ratio" if peer else "ratio") if "ratio" in row else "",
            f"{share:.0%}" if share else "",
            f"{row['compile_seconds']:.0f} s" if "compile_seconds" in row else "",
            _memory(row),
            ", ".join(targets),
            {True: "yes", False: "no", None: ""}[row["met"]],
        )
    notes = dict.fromkeys(note for row in rows for note in row.get("notes", ()))
    return render(table, *notes, colour=colour)
