"""What a source leads us to expect of a measurement, and how much leeway it gets."""

from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from math import inf, nextafter
from typing import Any


def show(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


@dataclass(frozen=True)
class Expectation:
    text: str
    margin: Callable[[Any], float]
    """How far inside a value is. It is negative outside, and NaN for NaN."""

    def matches(self, value: Any) -> bool:
        return bool(self.margin(value) >= 0)


def between(low: float, high: float, text: str = "") -> Expectation:
    """From `low` to `high`, both included."""
    return Expectation(text or f"{low:.6g} to {high:.6g}", lambda v: min(v - low, high - v))


def printed(figure: str) -> Expectation:
    """A figure as the source prints it, good to half a unit of its last digit."""
    value = Decimal(figure)
    half = Decimal(5).scaleb(int(value.as_tuple().exponent) - 1)
    return between(float(value - half), float(value + half), figure)


def near(value: float, *, rel: float = 0.0, abs: float = 0.0) -> Expectation:
    """Within the larger of two tolerances. Say beside each use where they come from."""
    leeway = max(abs, rel * max(value, -value))
    return between(value - leeway, value + leeway, f"{value:.6g} ± {leeway:.2g}")


def identically(value: float) -> Expectation:
    """An identity in FP64: 1e-12 allows some thousands of roundings of 1.1e-16."""
    return Expectation(show(float(value)), near(value, rel=1e-12, abs=1e-12).margin)


def within_factor(factor: float, value: float) -> Expectation:
    """For a figure that the source gives as an order of magnitude."""
    return between(value / factor, value * factor, f"{value:.3g} within {factor:g}×")


def at_most(limit: float) -> Expectation:
    return Expectation(f"≤ {limit:.6g}", lambda value: limit - value)


def at_least(limit: float) -> Expectation:
    return Expectation(f"≥ {limit:.6g}", lambda value: value - limit)


def below(limit: float) -> Expectation:
    return Expectation(f"< {limit:.6g}", at_most(nextafter(limit, -inf)).margin)


def above(limit: float) -> Expectation:
    return Expectation(f"> {limit:.6g}", at_least(nextafter(limit, inf)).margin)


def exactly(expected: Any) -> Expectation:
    """For counts, names and sets."""
    return Expectation(show(expected), lambda value: 0 if value == expected else -1)
