"""The sources' published numbers."""

import csv
from types import SimpleNamespace

from pinncheck.locations import bundled


def table(name: str, **where: str) -> list[SimpleNamespace]:
    """The matching rows of a published table, as text, so that a figure keeps its digits."""
    with (bundled("fixtures") / "tables" / f"{name}.csv").open(
        encoding="utf-8", newline=""
    ) as file:
        found = [row for row in csv.DictReader(file) if all(row[k] == v for k, v in where.items())]
    if not found:
        # A loop over no rows would check nothing, and pass.
        raise LookupError(f"{name} has no row with {where}.")
    return [SimpleNamespace(**row) for row in found]
