"""The command line. Commands import what they need, so that `--help` answers at once."""

import json
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_args

import typer

from pinncheck.errors import InputError, choose, require_choice

if TYPE_CHECKING:
    from pinncheck.runs.study import Scale
    from pinncheck.training import RunSpec

app = typer.Typer(
    help="Which claims about physics-informed neural networks are true.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
ProblemText = Annotated[str, typer.Argument(help="Such as convection:beta=50, reaction or wave.")]
ScaleName = Annotated[str, typer.Option(help="desk, or paper for the full protocol.")]
PrecisionName = Annotated[str, typer.Option(help="fp32 or fp64.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON value and nothing else.")]


def main() -> None:
    try:
        app()
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)


def _print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def _spec(problem: str, recipe: str, scale: str, precision: str) -> "tuple[RunSpec, Scale]":
    from pinncheck.problems import parse_problem
    from pinncheck.recipes import recipe_spec
    from pinncheck.runs.study import Scale
    from pinncheck.training.spec import Dtype

    size = choose("scale", scale, {name: name for name in get_args(Scale)})
    dtype = choose("precision", precision, {name: name for name in get_args(Dtype)})
    return replace(recipe_spec(recipe, parse_problem(problem), size), precision=dtype), size


@app.command()
def verify(
    marks: Annotated[
        str, typer.Option("-m", help="Tiers: fast, desk, gpu, or an expression.")
    ] = "fast",
    keywords: Annotated[str, typer.Option("-k", help="Only claims whose id matches.")] = "",
    workers: Annotated[int, typer.Option("-n", min=0, help="Worker processes.")] = 0,
    from_records: Annotated[
        bool, typer.Option("--from-records", help="Judge the committed records; train nothing.")
    ] = False,
    require_gpu: Annotated[
        bool, typer.Option("--require-gpu", help="Fail, not skip, gpu claims without CUDA.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Test the claims. Exits 1 if a verdict is not the one in the ledger."""
    from pinncheck import suite
    from pinncheck.report.terminal import verdict_table

    options = (
        [f"-n={workers}"] + ["--from-records"] * from_records + ["--require-gpu"] * require_gpu
    )
    passed, rows = suite.verify(marks, keywords, options)
    if as_json:
        _print_json({"claims": rows})
    else:
        print(verdict_table(rows, colour=sys.stdout.isatty()), end="")
    raise typer.Exit(0 if passed else 1)


@app.command()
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
    from pinncheck.report.terminal import claim_in_full, registry_table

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
        _print_json(shown)
    elif exact and shown:
        print(claim_in_full(shown[0], colour=sys.stdout.isatty()), end="")
    else:
        print(registry_table(shown, colour=sys.stdout.isatty()), end="")


@app.command()
def train(
    problem: ProblemText,
    recipe: Annotated[str, typer.Option(help="mlp, ssm-noalign, ssm-align or pinnsformer.")],
    scale: ScaleName = "desk",
    seed: Annotated[int, typer.Option(min=0)] = 0,
    precision: PrecisionName = "fp32",
    max_evaluations: Annotated[
        int | None, typer.Option(min=1, help="Stop after this many evaluations of the loss.")
    ] = None,
    predictions: Annotated[
        Path | None,
        typer.Option(metavar="FILE.npz", help="Write x, t and u on the evaluation grid."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Train one run, or fetch it from the store. Exits 1 if it diverged."""
    from pinncheck.report.predictions import require_writable, write_predictions
    from pinncheck.report.progress import title, training_bar
    from pinncheck.runs import Store, machine_for
    from pinncheck.training import Stop

    spec, size = _spec(problem, recipe, scale, precision)
    spec = replace(spec, seed=seed, max_evaluations=max_evaluations)
    if predictions:
        require_writable(predictions)
    store, machine = Store(), machine_for(size)
    cached = store.record(spec, machine) is not None
    with training_bar(spec, live=not cached) as bar:
        run = store.run(spec, machine, bar.update)
    if predictions:
        write_predictions(predictions, run.field, spec)
    record = run.record
    if as_json:
        _print_json(record.to_json() | {"cached": cached})
    else:
        speed = f"compiling {record.compile_seconds:.1f} s" if record.compiled else "uncompiled"
        print(f"{title(spec)}, {size} scale{' (from the store)' if cached else ''}")
        print(f"rL2 {record.rl2:.4g}, loss {record.loss:.3g}, {record.stop}")
        print(
            f"{record.parameters:,} parameters, {record.evaluations:,} evaluations, "
            f"training {record.train_seconds:.1f} s, {speed}"
        )
    raise typer.Exit(1 if record.stop is Stop.DIVERGED else 0)


@app.command()
def bench(
    problem: ProblemText = "convection:beta=50",
    recipe: Annotated[str, typer.Option(help="mlp, ssm-noalign or ssm-align.")] = "ssm-align",
    scale: ScaleName = "desk",
    precision: PrecisionName = "fp32",
    as_json: Json = False,
) -> None:
    """Time one loss and gradient beside the usual style: nested autograd.grad, then backward."""
    from pinncheck.bench import compare
    from pinncheck.report.progress import say, title
    from pinncheck.runs import machine_for

    spec, size = _spec(problem, recipe, scale, precision)
    say(f"Compiling and timing {title(spec)}")
    result = compare(spec, machine_for(size))
    if as_json:
        _print_json(result)
    else:
        low, high = result["ratio_range"]
        print(
            f"ours {1e3 * result['ours_seconds']:.3g} ms, usual style "
            f"{1e3 * result['usual_seconds']:.3g} ms: {result['ratio']:.1f}× "
            f"({low:.1f} to {high:.1f}); they agree to {result['gap']:.1g}"
        )
