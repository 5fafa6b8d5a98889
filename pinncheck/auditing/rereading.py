"""Other ways to read a file. If one fits far better, that is the fault, and all else follows it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from math import inf, isnan

import torch
from torch import Tensor

from pinncheck.auditing.reading.file import Reading
from pinncheck.auditing.reference import Reference, compared
from pinncheck.auditing.result import Audit, Finding
from pinncheck.auditing.samples import (
    CLOSE,
    EXACT,
    WRONG,
    Samples,
    described,
    domain,
    extent,
    inside,
    relative,
    thinned,
)
from pinncheck.errors import InputError
from pinncheck.problems import Problem


@dataclass(frozen=True)
class _Way:
    """`x`, `t` and `u` broadcast to one shape."""

    x: Tensor
    t: Tensor
    u: Tensor
    name: str = ""
    how: str = ""
    advice: str = ""

    def samples(self, most: int | None = None) -> tuple[Tensor, Tensor]:
        arrays = torch.broadcast_tensors(self.x, self.t, self.u)
        if most:
            sides = (thinned(side, round(most ** (1 / self.u.ndim))) for side in self.u.shape)
            picks = torch.meshgrid(*sides, indexing="ij")
            arrays = [each[picks] for each in arrays]
        return torch.stack(arrays[:2], dim=-1).view(-1, 2), arrays[2].flatten()


def best_reading(
    result: Audit, reading: Reading, references: list[Reference]
) -> tuple[Tensor, Tensor]:
    """The file's points and values: as read, or with a finding as they fit far better."""
    problem, box = result.problem, domain(result.problem)
    samples = Samples(reading.points, reading.values)
    if (order := samples.order) is None:
        given = _Way(reading.points[:, 0], reading.points[:, 1], reading.values)
    else:
        given = _Way(samples.axes[0][:, None], samples.axes[1][None], reading.values[order])
    misses = _misses(given, problem, references)
    ways = [] if max(misses.values(), default=inf) < EXACT else list(_ways(given, reading, box))
    others = [_misses(way, problem, references) for way in ways]
    for what in ("reference", "initial condition"):
        miss = misses.get(what, inf if not _fits(given, box) else 0)
        found = [other.get(what, inf) for other in others]
        # Half the miss is three quarters of its square. A field that passes needs more evidence.
        enough = min(CLOSE, miss / (2 if miss >= WRONG else 4))
        if miss > EXACT and min(found, default=inf) < enough:
            # The simplest way, unless another halves its miss.
            way, left = next(
                (way, left)
                for way, left in zip(ways, found, strict=True)
                if left <= min(enough, 2 * min(found))
            )
            as_read = f"misses the {what} by {miss:.3g}" if miss < inf else "leaves the domain"
            result.findings.append(
                Finding(
                    way.name,
                    f"As read it {as_read}, but {way.how} it misses the {what} by {left:.3g}. "
                    "The figures here assume that.",
                    way.advice,
                    {"given": miss, "exchanged" if way.name == "swapped-axes" else "other": left},
                )
            )
            return way.samples()
    if not _fits(given, box):
        raise InputError(
            f"{int((~inside(reading.points, box)).sum()):,} points lie outside {problem}'s domain, "
            f"{described(box)}. The file spans {described(extent(reading.points))}. Check the "
            "problem, any scaling, and --columns."
        )
    return reading.points, reading.values


def _fits(way: _Way, box: Tensor) -> bool:
    corners = torch.stack([torch.stack(tuple(each.aminmax())) for each in (way.x, way.t)], dim=1)
    return bool(inside(corners, box).all())


def _misses(way: _Way, problem: Problem, references: list[Reference]) -> dict[str, float]:
    """The start tells even when the rest of the field is wrong in some other way too."""
    if not _fits(way, domain(problem)):
        return {}
    points, values = way.samples(most=1600)
    start = points[:, 1] == 0
    found = {"reference": compared(points, values, references)[0].error}
    if start.sum() > 2:
        found["initial condition"] = relative(values[start], problem.initial(points[start, 0]))
    return {what: miss for what, miss in found.items() if miss is not None and not isnan(miss)}


def _ways(given: _Way, reading: Reading, box: Tensor) -> Iterator[_Way]:
    x, t, u, axes = given.x, given.t, given.u, reading.read["axes"]
    swapped = "swapped-axes", "with x and t exchanged"
    turn = f"It was read as u[{axes}]. Give --axes {axes[::-1]}." if axes else None
    if u.ndim == 2 and len(x) == t.shape[1]:
        yield _Way(x, t, u.T, *swapped, turn or "Flatten the values as the coordinates were.")
    if not any(reading.assumed):
        yield _Way(t, x, u, *swapped, "Name x and t the other way round, with --columns.")
        return
    for name, matrix in [("wrong-grid", u), ("swapped-axes", u.T)][: 1 + all(reading.assumed)]:
        # A first line may be the labels of the other axis.
        for rows, columns in product((0, 1), repeat=2) if all(reading.assumed) else [(0, 0)]:
            body = matrix[rows:, columns:]
            xs, ts = (
                _spacings("xt"[k], box[:, k], body.shape[k]) if reading.assumed[k] else {"": own}
                for k, own in enumerate((x[:, 0], t[0]))
            )
            xs = {"x from its first line": matrix[rows:, 0]} if columns else xs
            ts = {"t from its first line": matrix[0, columns:]} if rows else ts
            for (in_x, new_x), (in_t, new_t) in product(xs.items(), ts.items()):
                said = ["x and t exchanged" if name == "swapped-axes" else "", in_x, in_t]
                advice = "Save x and t with the matrix, as numpy.savez(file, x=x, t=t, u=u) does."
                if how := " and ".join(filter(None, said)):
                    advice = advice if in_x or in_t else turn or advice
                    yield _Way(new_x[:, None], new_t[None], body, name, f"with {how}", advice)


def _spacings(axis: str, ends: Tensor, count: int) -> dict[str, Tensor]:
    """The even grids that people use, by how they differ from the one that was assumed."""
    low, high = ends.tolist()
    lines = torch.linspace(low, high, count + 1, dtype=torch.float64)
    return {
        "": torch.linspace(low, high, count, dtype=torch.float64),
        f"{axis} stopping one step short of {high:.4g}": lines[:-1],
        f"{axis} at the centres of cells": (lines[:-1] + lines[1:]) / 2,
        f"{axis} starting one step after {low:.4g}": lines[1:],
    }
