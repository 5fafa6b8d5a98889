"""What the commands share."""

import json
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


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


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
