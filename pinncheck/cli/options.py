"""What the commands share."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, get_args

import typer

from pinncheck.errors import spelled

if TYPE_CHECKING:
    from pinncheck.runs.study import Scale
    from pinncheck.training import RunSpec

PROBLEM_HELP = "Such as convection:beta=50, reaction or wave, or your own FILE.py:NAME."
ProblemText = Annotated[str, typer.Argument(help=PROBLEM_HELP)]
ScaleName = Annotated[str, typer.Option(help="desk, or paper for the full protocol.")]
PrecisionName = Annotated[
    str | None, typer.Option(help="fp32 or fp64. By default fp32, but fp64 for the reference.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON value and nothing else.")]
TimeLimit = Annotated[
    float, typer.Option(metavar="SECONDS", show_default=False, help="Then save the runs and stop.")
]
OnSlurm = Annotated[bool, typer.Option("--slurm", help="Train as a Slurm job array, and wait.")]
Sbatch = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=VALUE", help="Such as partition=gpu or time=60. Implies --slurm."),
]


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


@contextmanager
def until_time_limit(as_json: bool, **unfinished: Any) -> Iterator[None]:
    """End the command cleanly if time runs out, with `unfinished` as its JSON."""
    from pinncheck.report.terminal.progress import OUT_OF_TIME, say
    from pinncheck.training.checkpoint import OutOfTime

    try:
        yield
    except OutOfTime:
        say(OUT_OF_TIME)
        if as_json:
            print_json({"unfinished": True, **unfinished})
        raise typer.Exit(0) from None


def spec_of(
    problem: str, recipe: str, scale: str, precision: str | None
) -> "tuple[RunSpec, Scale]":
    from pinncheck.problems import parse_problem
    from pinncheck.recipes import recipe_spec
    from pinncheck.runs.study import Scale
    from pinncheck.training.spec import Dtype

    size = spelled("scale", scale, get_args(Scale))
    spec = recipe_spec(recipe, parse_problem(problem), size)
    dtype = spelled("precision", precision or spec.precision, get_args(Dtype))
    return replace(spec, precision=dtype), size
