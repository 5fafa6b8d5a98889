"""The benchmark's results, for the terminal."""

from typing import Any

NAMES = {
    "usual": "usual style",
    "deepxde": "DeepXDE",
    "jax_forward": "JAX (forward mode)",
    "jax_reverse": "JAX (reverse mode)",
}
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


def _time_of(result: dict[str, Any], side: str) -> str:
    return f"{NAMES.get(side, side)} {duration(result[f'{side}_seconds'])}"


def _memory(result: dict[str, Any]) -> str:
    peaks = result.get("peak_bytes", {}).items()
    return ", ".join(f"{NAMES.get(side, side)} {peak / 1e9:.2f}" for side, peak in peaks if peak)


def comparison(result: dict[str, Any]) -> str:
    lines = [
        f"{_time_of(result, 'ours')}, {_time_of(result, 'usual')}: "
        f"{_ratio(result, 'ratio')}; they agree to {result['gap']:.1g}"
    ]
    if others := [_time_of(result, peer) for peer in [*NAMES][1:] if f"{peer}_seconds" in result]:
        lines += [f"{', '.join(others)}; against the fastest peer {_ratio(result, 'peer_ratio')}"]
    if memory := _memory(result):
        lines += [f"peak memory in GB: {memory}"]
    if result["compiled"]:
        lines += [
            f"compiling {result['compile_seconds']:.1f} s; {result['product_share']:.0%} of the "
            f"{result['product_rate'] / 1e9:.0f} GFLOP/s of a large matrix product"
        ]
    return "\n".join([*lines, *result["notes"]])


def row_line(row: dict[str, Any]) -> str:
    """One line, which can be printed as soon as the row is measured."""
    if "error" in row:
        return f"{row['row']}: failed. {row['error']}"
    parts = [_time_of(row, "ours")]
    if "cached_seconds" in row:
        parts += [_time_of(row, "cached")]
    if "peer" in row:
        parts += [_time_of(row, row["peer"]), _ratio(row, "peer_ratio")]
    elif "ratio" in row:
        parts += [_ratio(row, "ratio")]
    if share := row.get("product_share"):
        parts += [f"{share:.0%} of the product rate"]
    if peak := row.get("peak_bytes", {}).get("ours"):
        parts += [f"{peak / 1e9:.2f} GB"]
    targets = [
        sign + (_TARGETS[name].format(value) if name in _TARGETS else f"{value / 1e9:g} GB")
        for sign, kind in (("≥ ", "at_least"), ("≤ ", "at_most"))
        for name, value in row["target"][kind].items()
    ]
    line = f"{row['row']}: {', '.join(parts)}"
    if row["met"] is None:
        return line
    return f"{line}. Target {', '.join(targets)}: {'met' if row['met'] else 'missed'}"


def mean_line(mean: dict[str, Any]) -> str:
    return "Geometric mean of {rows} step rows: {geometric_mean:.2f}×. Target ≥ {target}×".format(
        **mean
    )
