"""Equations with their reference solutions."""

from dataclasses import replace

from pinncheck import usercode
from pinncheck.errors import InputError, choose, spelled
from pinncheck.problems.allen_cahn import AllenCahn
from pinncheck.problems.base import Problem
from pinncheck.problems.burgers import Burgers, PeriodicBurgers
from pinncheck.problems.convection import Convection
from pinncheck.problems.reaction import Reaction
from pinncheck.problems.wave import Wave

__all__ = [
    "AllenCahn",
    "Burgers",
    "Convection",
    "PeriodicBurgers",
    "Problem",
    "Reaction",
    "Wave",
    "parse_problem",
]

PROBLEMS: dict[str, Problem] = {
    p.name: p for p in (Convection(), Reaction(), Wave(), Burgers(), PeriodicBurgers(), AllenCahn())
}


def parse_problem(text: str) -> Problem:
    """The problem that text such as `convection:beta=50`, `wave` or `FILE.py:NAME` names."""
    if usercode.names_a_file(text):
        return usercode.instance(text, Problem)  # type: ignore[type-abstract]
    name, _, settings = text.partition(":")
    problem = choose("problem", name, PROBLEMS)
    given: dict[str, float] = {}
    for setting in filter(str.strip, settings.split(",")):
        key, _, value = setting.partition("=")
        key = spelled(f"{problem.name} setting", key, problem.coefficients)
        if key in given:
            raise InputError(f"{text!r} sets {key} twice.")
        try:
            given[key] = float(value)
        except ValueError:
            raise InputError(
                f"{key} needs a number, as in {str(problem)!r}, not {value!r}."
            ) from None
    return replace(problem, **given)
