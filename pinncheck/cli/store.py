import sys
from pathlib import Path
from time import time
from typing import Annotated

import typer

from pinncheck.cli.options import Json, print_json
from pinncheck.errors import InputError

store = typer.Typer(help="List, prune, export and merge stored runs.", no_args_is_help=True)
Keys = Annotated[
    list[str] | None, typer.Argument(metavar="[KEY]...", help="Keys, or their first characters.")
]
DAY = 24 * 3600


@store.command("list")
def list_runs(keys: Keys = None, as_json: Json = False) -> None:
    """List the runs, finished or not, the oldest first."""
    from pinncheck.report.terminal.store import store_table
    from pinncheck.runs import Store
    from pinncheck.runs.inventory import entries

    rows = [entry.summary() for entry in entries(Store(), keys or ())]
    if as_json:
        print_json(rows)
    else:
        print(store_table(rows, Store().folder, colour=sys.stdout.isatty()), end="")


@store.command()
def show(
    key: Annotated[str, typer.Argument(help="A key, or its first characters.")],
    as_json: Json = False,
) -> None:
    """Show one run: its settings, environment, results and files."""
    from pinncheck.report.terminal.store import run_in_full
    from pinncheck.runs import Store
    from pinncheck.runs.inventory import entries

    entry, *others = entries(Store(), [key])
    if others:
        some = ", ".join(each.key for each in (entry, *others[:2]))
        raise InputError(f"{1 + len(others)} keys start with {key!r}, such as {some}.")
    shown = entry.summary() | entry.about | {"files": list(map(str, entry.sizes))}
    if as_json:
        print_json(shown)
    else:
        print(run_in_full(shown), end="")


@store.command()
def prune(
    keys: Keys = None,
    outdated: Annotated[
        bool, typer.Option("--outdated", help="Runs made by other numerical code.")
    ] = False,
    unfinished: Annotated[bool, typer.Option("--unfinished", help="Checkpoints.")] = False,
    older_than: Annotated[
        float | None, typer.Option(min=0, metavar="DAYS", help="Runs last written before then.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Remove them, and not only say so.")] = False,
    as_json: Json = False,
) -> None:
    """Remove partial and damaged files, and the runs that meet all the conditions given."""
    from pinncheck.report.terminal.store import megabytes
    from pinncheck.runs import Store, inventory

    runs, sizes = Store(), {}
    asked = bool(keys) or outdated or unfinished or older_than is not None
    if (found := inventory.entries(runs, keys or ())) and yes:
        runs.require_writable()
    for entry in found:
        meets = (
            (entry.outdated or not outdated)
            and (entry.state == "unfinished" or not unfinished)
            and (older_than is None or entry.modified < time() - older_than * DAY)
        )
        for file in inventory.prune(runs, entry, whole=asked and meets, really=yes):
            sizes[str(file)] = entry.sizes[file]
    if as_json:
        print_json({"removed": yes, "files": list(sizes), "bytes": sum(sizes.values())})
        return
    amount = f"{len(sizes)} files, {megabytes(sum(sizes.values()))}"
    said = f"Removed {amount}." if yes else f"Would remove {amount}. Add --yes to remove them."
    print(*sizes, said if sizes else "Nothing to remove.", sep="\n")


@store.command()
def export(
    file: Annotated[Path, typer.Argument(metavar="FILE.zip")],
    keys: Keys = None,
    as_json: Json = False,
) -> None:
    """Write the runs and checkpoints, or the chosen ones, to one file."""
    from pinncheck.report.terminal.store import counted
    from pinncheck.runs import Store, transfer
    from pinncheck.runs.inventory import entries

    names = transfer.export(entries(Store(), keys or ()), file)
    if as_json:
        print_json({"file": str(file), "exported": names})
    else:
        print(f"Wrote {counted(names)} to {file}.")


@store.command()
def merge(
    files: Annotated[list[Path], typer.Argument(metavar="FILE.zip...")], as_json: Json = False
) -> None:
    """Add exported runs, which then count here whatever machine trained them."""
    from pinncheck.report.terminal.store import counted
    from pinncheck.runs import Store, transfer

    result = transfer.merge(Store(), files)
    if as_json:
        print_json(result)
        return
    print(f"Added {counted(result['added'])}; {len(result['kept'])} were here already.")
    if outdated := result["outdated"]:
        print(
            f"{len(outdated)} were made by other numerical code, so no study here will use them. "
            "Use the same version of pinncheck on both machines."
        )
