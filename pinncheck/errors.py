"""Errors that mean "the request is wrong". They are raised before any training."""

from collections.abc import Collection, Mapping
from math import isfinite
from typing import TypeVar

T = TypeVar("T")
Name = TypeVar("Name", bound=str)


class InputError(ValueError):
    """Bad input. The command line prints the message and exits with status 2."""


class IncompatibleRemedy(InputError):
    """A remedy cannot work with the model, the problem or another remedy."""


def require_choice(what: str, name: str, choices: Collection[str]) -> None:
    """Refuse a name that is not among the choices, and list them."""
    if name not in choices:
        raise InputError(f"Unknown {what} {name!r}. Valid choices: {', '.join(choices)}.")


def spelled(what: str, name: str, choices: Collection[Name]) -> Name:
    """The choice that a person typed, whatever its letter case."""
    by_case = {choice.lower(): choice for choice in choices}
    if name.strip().lower() not in by_case:
        require_choice(what, name, choices)
    return by_case[name.strip().lower()]


def choose(what: str, name: str, choices: Mapping[str, T]) -> T:
    return choices[spelled(what, name, choices)]


def require_at_least(minimum: float, settings: object, *names: str) -> None:
    """Refuse settings that are below `minimum`, infinite or NaN."""
    for name in names:
        value = getattr(settings, name)
        if not (isfinite(value) and value >= minimum):
            raise InputError(
                f"{type(settings).__name__}: {name} must be a finite number "
                f"of at least {minimum}, not {value}."
            )
