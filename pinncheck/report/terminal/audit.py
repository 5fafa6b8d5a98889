"""An audit, for the terminal."""

from math import isfinite

from rich.console import RenderableType
from rich.padding import Padding
from rich.text import Text

from pinncheck.auditing import Audit
from pinncheck.report.terminal.tables import render, table_of


def audit_text(audit: Audit, *, colour: bool) -> str:
    figures = table_of(str(audit.problem), "")
    for label, text in audit.basis().items():
        figures.add_row(label, text)
    if audit.rl2 is not None and audit.error_by_time:
        tenths = (f"{error:.2g}" if isfinite(error) else "–" for error in audit.error_by_time)
        figures.add_row("relative error (rL2)", f"{audit.rl2:.4g}")
        figures.add_row("  by tenth of the time", " ".join(tenths))
    if audit.residual is not None:
        figures.add_row("residual on fresh points (RMS)", f"{audit.residual:.3g}")
    for name, mismatch in audit.conditions.items():
        figures.add_row(f"mismatch in {name} (RMS)", f"{mismatch:.3g}")
    if estimate := audit.estimate:
        relative = f", rL2 ≤ {estimate.rl2:.3g}" if isfinite(estimate.rl2) else ""
        caveat = "an estimate, not a proof" + ("" if estimate.settled else "; not settled")
        figures.add_row(
            "error without the reference", f"RMS ≤ {estimate.overall:.3g}{relative} ({caveat})"
        )
    parts: list[RenderableType] = [figures, ""]
    for finding in audit.findings:
        told = Text(f"{finding.message}\nTry: {finding.advice}")
        parts += [Text(finding.name, style="bold red"), Padding(told, (0, 0, 0, 2))]
    if not audit.findings:
        parts.append(Text("No finding.", style="green"))
    return render(*parts, *(Text(note, style="dim") for note in audit.notes), colour=colour)
