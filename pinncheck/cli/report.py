import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from pinncheck.cli.options import Json, print_json
from pinncheck.files import require_writable, write_atomically
from pinncheck.locations import cache

_HTML = typer.Option(metavar="FILE", help="Write the report, one offline page, to this file.")
Html = Annotated[Path | None, _HTML]


def report(html: Annotated[Path, _HTML], as_json: Json = False) -> None:
    """Write every verdict, the errata, the figures and your own runs as one page.

    Trains nothing. Exits 1 if a verdict is not the one in the ledger.
    """
    require_page(html)
    summary = write_report(html)
    if as_json:
        print_json(summary)
    else:
        print(*summary["findings"], sep="\n\n")
    if failed := {row["id"] for row in summary["claims"] if not row["expected"]}:
        print(f"Not as the ledger expects: {', '.join(sorted(failed))}", file=sys.stderr)
    raise typer.Exit(int(bool(failed)))


def require_page(path: Path) -> None:
    title = b"<title>pinncheck: which claims about PINNs are true</title>"
    require_writable(path, lambda file: title in file.read(2000), "a report")


def write_report(
    path: Path, judged: Sequence[dict[str, Any]] = (), *, has_fast_tier: bool = False
) -> dict[str, Any]:
    """Write the page and return its summary. Verdicts already `judged` take precedence."""
    from pinncheck import suite

    doing = "Judging" if has_fast_tier else "Running the fast checks, and judging"
    print(f"{doing} the finished trainings for the report", file=sys.stderr)
    entries, rows = suite.survey(fast=not has_fast_tier)
    print("Drawing the figures", file=sys.stderr)
    # matplotlib writes a list of fonts when it is first imported.
    os.environ.setdefault("MPLCONFIGDIR", str(cache() / "matplotlib"))
    from pinncheck.report.page import Results, page_of

    results = Results.gather(entries, [*rows, *judged])
    page = page_of(results)
    # JSON can hold half of a surrogate pair, which UTF-8 cannot.
    write_atomically(path, page.html.encode(errors="replace"))
    for note in results.passed_over:
        print(note, file=sys.stderr)
    print(f"Wrote {path}", file=sys.stderr)
    return {
        "html": str(path),
        "findings": page.findings,
        "claims": results.rows,
        "figures": page.figures,
        "own_runs": len(results.own_runs),
        "trials": len(results.trials),
        "passed_over": results.passed_over,
    }
