import sys
from typing import Annotated

import typer

from pinncheck.cli.options import Json, PrecisionName, ProblemText, ScaleName, print_json, spec_of
from pinncheck.errors import InputError

PROBLEM, RECIPE = "convection:beta=50", "ssm-align"


def bench(
    problem: ProblemText = PROBLEM,
    recipe: Annotated[
        str, typer.Option(help="mlp, ssm-noalign, ssm-align or pinnsformer.")
    ] = RECIPE,
    scale: ScaleName = "desk",
    precision: PrecisionName = None,
    table: Annotated[
        bool, typer.Option("--table", help="Measure every target, which takes minutes.")
    ] = False,
    parts: Annotated[
        list[str] | None,
        typer.Option("--row", metavar="NAME", help="Only the table's rows whose names have this."),
    ] = None,
    smoke: Annotated[
        bool, typer.Option("--smoke", help="Try the table on trifling work, and judge nothing.")
    ] = False,
    device: Annotated[
        str | None, typer.Option(help="cpu or cuda. By default cpu, unless the scale is paper.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Time a loss and gradient beside the usual autograd.grad style, and DeepXDE."""
    from pinncheck.bench import compare
    from pinncheck.report.terminal.bench import comparison
    from pinncheck.report.terminal.progress import say, title
    from pinncheck.runs import machine_for
    from pinncheck.training import Machine

    if table or parts or smoke:
        if (problem, recipe, scale, precision) != (PROBLEM, RECIPE, "desk", None):
            raise InputError("The table fixes each row's problem and settings. Choose with --row.")
        return _table(parts or [], smoke, device or "cpu", as_json)
    spec, size = spec_of(problem, recipe, scale, precision)
    machine = Machine(device) if device else machine_for(size)
    say(f"Compiling and timing {title(spec)}")
    result = compare(spec, machine)
    return print_json(result) if as_json else print(comparison(result))


def _table(parts: list[str], smoke: bool, device: str, as_json: bool) -> None:
    from pinncheck.bench.table import chosen, rows
    from pinncheck.files import strict_json
    from pinncheck.report.terminal.bench import bench_table
    from pinncheck.report.terminal.progress import say
    from pinncheck.training import Machine

    machine, results = Machine(device), []
    wanted = chosen(rows(machine, smoke), parts)
    for number, (name, row) in enumerate(wanted.items(), start=1):
        say(f"[{number}/{len(wanted)}] {name}")
        results.append({"row": name, **row.result(judged=not smoke)})
    if as_json:
        print_json(strict_json({"environment": machine.environment(), "rows": results}))
    else:
        print(bench_table(results, colour=sys.stdout.isatty()), end="")
