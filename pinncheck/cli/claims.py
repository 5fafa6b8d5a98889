import sys
from typing import Annotated, get_args

import typer

from pinncheck.cli.options import Json, print_json
from pinncheck.errors import InputError, require_choice


def claims(
    text: Annotated[
        str, typer.Argument(help="An id, to show that claim in full, or part of one, to filter.")
    ] = "",
    kind: Annotated[str, typer.Option(help="Only this kind.")] = "",
    verdict: Annotated[str, typer.Option(help="Only claims with this verdict at some scale.")] = "",
    mark: Annotated[str, typer.Option("--mark", "-m", help="Only this tier.")] = "",
    as_json: Json = False,
) -> None:
    """List the claims with their sources, kinds and expected verdicts."""
    from pinncheck import suite
    from pinncheck.judging.registry import Kind
    from pinncheck.judging.verdicts import Verdict
    from pinncheck.report.terminal.claims import claim_in_full, registry_table

    text, kind, verdict, mark = (value.strip().lower() for value in (text, kind, verdict, mark))
    tiers = ("fast", "desk", "gpu")
    for what, value, valid in (
        ("kind", kind, get_args(Kind)),
        ("verdict", verdict, list(Verdict)),
        ("mark", mark, tiers),
    ):
        if value:
            require_choice(what, value, valid)
    entries = suite.registry()
    exact = [entry for entry in entries if entry["id"] == text]
    if not (named := exact or [entry for entry in entries if text in entry["id"]]):
        raise InputError(f"No claim's id contains {text!r}. `pinncheck claims` lists them all.")
    shown = [
        entry
        for entry in named
        if kind in ("", entry["kind"])
        and verdict in ("", *entry["verdicts"].values())
        and mark in ("", *entry["marks"])
    ]
    if as_json:
        print_json(shown)
    elif exact and shown:
        print(claim_in_full(shown[0], colour=sys.stdout.isatty()), end="")
    else:
        print(registry_table(shown, colour=sys.stdout.isatty()), end="")
