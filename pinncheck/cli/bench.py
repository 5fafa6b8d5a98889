import sys
from functools import partial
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
        bool, typer.Option("--table", help="Measure every target, which takes about an hour.")
    ] = False,
    parts: Annotated[
        list[str] | None,
        typer.Option("--row", metavar="NAME", help="Only the table's rows whose names have this."),
    ] = None,
    smoke: Annotated[
        bool, typer.Option("--smoke", help="Run each row on a tiny input, and judge nothing.")
    ] = False,
    device: Annotated[
        str | None, typer.Option(help="cpu or cuda. By default cpu, unless the scale is paper.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Time a loss and gradient beside the usual autograd.grad style, DeepXDE and JAX."""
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
    from pinncheck.bench.table import chosen, mean_of_steps, rows
    from pinncheck.files import strict_json
    from pinncheck.report.terminal.bench import mean_line, row_line
    from pinncheck.report.terminal.progress import say
    from pinncheck.training import Machine

    machine, results = Machine(device), []
    wanted = chosen(rows(machine, smoke), parts)
    # With --json, standard output holds nothing else.
    show = partial(print, file=sys.stderr if as_json else sys.stdout, flush=True)
    say(", ".join(f"{name} {value}" for name, value in machine.environment().items()))
    for name, row in wanted.items():
        results.append({"row": name, **row.result(judged=not smoke)})
        show(row_line(results[-1]))
    if (mean := mean_of_steps(results)) and not smoke:
        show(mean_line(mean))
    for note in dict.fromkeys(note for row in results for note in row.get("notes", ())):
        show(note)
    if as_json:
        whole = {"environment": machine.environment(), "rows": results, "steps": mean}
        print_json(strict_json(whole))
    if any("error" in row for row in results):
        raise typer.Exit(1)
