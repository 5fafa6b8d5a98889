"""Refusing a problem's attributes that look like settings and would be ignored."""

import inspect
import re
from difflib import get_close_matches
from functools import cache
from types import CodeType

from pinncheck.errors import InputError

_RANGE = "range|span|interval|domain|bounds?|lim|limits"
_END = "min|max|start|end|final|stop|left|right|lo|hi|low|high|0|1|f"
_TIME = f"(t|time)({_RANGE}|{_END}|horizon)?|(final|end|max|total)(t|time)|duration|horizon"
_MEANT = {
    "x_range": f"(x|space|spatial)({_RANGE}|{_END})|domain|bounds|geom|geometry|length",
    "periodic": "(is)?periodic(x|bc|boundary)?",
    "time_order": "(t|time)?order(t|intime)?",
    "boundary": "bcs?|boundar(y|ies)(conditions?|values?)?|dirichlet|neumann",
    "start": "initial(velocity|speed|derivative|dt)|v0",
    "exact": "(exact|true|analytic|analytical)?(solution|sol)|exact|analytic(al)?",
}
"""What each name is mistaken for, in lower case and without underscores."""


def refuse_lookalikes(problem: object) -> None:
    """A name is the problem's own business if its methods use it, or if the real one is stated."""
    kind: type = type(problem)
    for name in _suspects(kind):
        value, spelling = getattr(problem, name, None), name.replace("_", "").lower()
        if name == "t_range" or re.fullmatch(_TIME, spelling):
            if not _is_unit_time(value):
                raise InputError(
                    f"{kind.__name__}.{name} would be ignored: time always runs from 0 to 1. For "
                    "an end time T, solve in t/T, so that u.dt becomes u.dt / T."
                )
        elif (meant := _meant(name, spelling)) and not _states(kind, meant):
            # A `period` is a length, and no slip for `periodic`.
            if meant == "periodic" and not isinstance(value, bool):
                continue
            raise InputError(f"{kind.__name__}.{name} would be ignored. Is {meant!r} meant?")


def _is_unit_time(value: object) -> bool:
    ends = value if isinstance(value, tuple | list) else [value]
    return all(isinstance(end, int | float) and end in (0, 1) for end in ends)


def _meant(name: str, spelling: str) -> str | None:
    known = (real for real, pattern in _MEANT.items() if re.fullmatch(pattern, spelling))
    return next(iter([*known, *get_close_matches(name, [*_MEANT, "reference"], cutoff=0.8)]), None)


def _states(kind: type, name: str) -> bool:
    if name == "exact" and _states(kind, "reference"):
        return True
    return any(name in vars(each) for each in _theirs(kind))


def _theirs(kind: type) -> list[type]:
    return [each for each in kind.__mro__ if not each.__module__.startswith("pinncheck.")]


@cache
def _suspects(kind: type) -> list[str]:
    names, used = set[str](), set[str]()
    for each in _theirs(kind):
        names.update(vars(each), inspect.get_annotations(each))
        for name, value in vars(each).items():
            function = getattr(value, "fget", None) or getattr(value, "func", value)
            code = getattr(inspect.unwrap(function), "__code__", None)
            # A dataclass writes methods that name every field.
            if code and (name == "__post_init__" or not name.startswith("__")):
                used |= _names_in(code)
    unused = names - (used - {"t_range"})
    ours = {n for each in kind.__mro__ if each not in _theirs(kind) for n in vars(each)}
    return sorted(name for name in unused - ours if not name.startswith("_"))


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(each) for each in code.co_consts if isinstance(each, CodeType))
    return set(code.co_names).union(*inner)
