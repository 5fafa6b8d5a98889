import sys
from pathlib import Path
from typing import Annotated

import typer

from pinncheck.cli.options import PROBLEM_HELP, Json, print_json


def audit(
    source: Annotated[
        str,
        typer.Argument(
            metavar="FILE",
            help="Predictions (.npz, .npy, .mat, CSV, .dat), or a model as FILE.py:NAME.",
        ),
    ],
    problem: Annotated[str, typer.Option(help=PROBLEM_HELP)],
    layout: Annotated[
        str, typer.Option(help="A model's call: xt or tx for net(X); x,t or t,x; or pina.")
    ] = "xt",
    window: Annotated[
        tuple[int, float] | None,
        typer.Option(metavar="STEPS DT", help="The times that a sequence model takes at once."),
    ] = None,
    weights: Annotated[Path | None, typer.Option(help="A state dict for the model.")] = None,
    training_grid: Annotated[
        tuple[int, int] | None,
        typer.Option(metavar="NX NT", help="The points that the model was trained on."),
    ] = None,
    columns: Annotated[
        str | None,
        typer.Option(
            metavar="X,T,U", help="A file's names or numbers of x, t and u, or of u alone."
        ),
    ] = None,
    axes: Annotated[str | None, typer.Option(help="The order of a matrix: x,t or t,x.")] = None,
    picture: Annotated[
        Path | None, typer.Option(metavar="FILE.png", help="Draw the field and its error.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Say what is wrong with a trained model or its predictions. Exits 1 on a finding."""
    from pinncheck import auditing
    from pinncheck.report.audit_picture import draw_audit, require_drawable
    from pinncheck.report.terminal.audit import audit_text

    if picture:
        require_drawable(picture)
    result = auditing.audit(
        source,
        problem,
        layout=layout,
        window=window,
        weights=weights,
        training_grid=training_grid,
        columns=columns,
        axes=axes,
    )
    if picture:
        draw_audit(result, picture)
    if as_json:
        print_json(result.to_json())
    else:
        print(audit_text(result, colour=sys.stdout.isatty()), end="")
    raise typer.Exit(1 if result.findings else 0)
