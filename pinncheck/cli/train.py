from dataclasses import replace
from math import inf
from pathlib import Path
from typing import Annotated

import typer

from pinncheck.cli.options import (
    Json,
    PrecisionName,
    ProblemText,
    ScaleName,
    TimeLimit,
    print_json,
    spec_of,
    until_time_limit,
)


def train(
    problem: ProblemText,
    recipe: Annotated[
        str, typer.Option(help="mlp, ssm-noalign, ssm-align, pinnsformer or reference.")
    ],
    scale: ScaleName = "desk",
    seed: Annotated[int, typer.Option(min=0)] = 0,
    precision: PrecisionName = None,
    max_evaluations: Annotated[
        int | None, typer.Option(min=1, help="Stop after this many evaluations of the loss.")
    ] = None,
    predictions: Annotated[
        Path | None,
        typer.Option(metavar="FILE.npz", help="Write x, t and u on the evaluation grid."),
    ] = None,
    time_limit: TimeLimit = inf,
    as_json: Json = False,
) -> None:
    """Train one run, or fetch it from the store. Exits 1 if it diverged."""
    from pinncheck.report.predictions import require_npz, write_predictions
    from pinncheck.report.terminal.progress import title, training_bar
    from pinncheck.runs import Store, machine_for
    from pinncheck.training import Stop

    spec, size = spec_of(problem, recipe, scale, precision)
    spec = replace(spec, seed=seed, max_evaluations=max_evaluations)
    if predictions:
        require_npz(predictions)
    store, machine = Store(time_limit=time_limit), machine_for(size)
    cached = store.record(spec, machine) is not None
    unknown = dict.fromkeys(
        ["rl2", "parameters", "evaluations", "train_seconds", "compile_seconds"]
    )
    with (
        until_time_limit(as_json, **unknown, stop="time-limit", cached=False),
        training_bar(spec, live=not cached) as bar,
    ):
        run = store.run(spec, machine, bar.update)
    if predictions:
        write_predictions(predictions, run.field, spec)
    record = run.record
    solver = None
    if recipe.strip().lower() == "reference":
        from pinncheck.analysis.solvers import classical

        solver = classical(spec.problem, spec.evaluation_grid)
    if as_json:
        print_json(record.to_json() | {"cached": cached, "classical": solver})
    else:
        speed = f"compiling {record.compile_seconds:.1f} s" if record.compiled else "uncompiled"
        print(f"{title(spec)}, {size} scale{' (from the store)' if cached else ''}")
        print(f"rL2 {record.rl2:.4g}, loss {record.loss:.3g}, {record.stop}")
        print(
            f"{record.parameters:,} parameters, {record.evaluations:,} evaluations, "
            f"training {record.train_seconds:.1f} s, {speed}"
        )
        if solver:
            print(f"A classical solver: rL2 {solver['rl2']:.2g} in {solver['seconds']:.2g} s")
    raise typer.Exit(1 if record.stop is Stop.DIVERGED else 0)
