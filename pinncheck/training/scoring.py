"""Errors against the reference solution."""

from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor

from pinncheck.calculus import Field
from pinncheck.errors import InputError
from pinncheck.problems import Problem
from pinncheck.training.spec import is_foreign
from pinncheck.usercode import blamed, place_of
from pinncheck.usercode.memo import remembered

if TYPE_CHECKING:
    from pinncheck.training.objective import Evaluation

TIME_BINS = 10
HISTORY_GRID = 48
"""Coarse, to be cheap; and 47 is prime, so its times fall between a training grid's."""


class Score(NamedTuple):
    """The relative ℓ2 error, overall and in each tenth of the time, and the size of the field."""

    rl2: float
    error_by_time: list[float]
    amplitude_by_time: list[float]
    """The field's root mean square over the reference's."""


def relative_error(values: Tensor, reference: Tensor) -> float:
    return float((values - reference).norm() / reference.norm())


def by_time(squares: Tensor, t: Tensor, bins: int, span: tuple[float, float] = (0, 1)) -> Tensor:
    """The mean of `squares` in each of `bins` equal stretches of time; 0 where one is empty."""
    index = time_bin(t, bins, span).flatten()
    sums = squares.new_zeros(bins).index_put_((index,), squares.flatten(), accumulate=True)
    return sums / torch.bincount(index, minlength=bins).clamp(min=1)


def time_bin(t: Tensor, bins: int, span: tuple[float, float] = (0, 1)) -> Tensor:
    # The nudge puts a grid time that lies on an edge in the same bin in both precisions.
    position = (t.double() - span[0]) / (span[1] - span[0]) + 1e-6
    return (position * bins).long().clamp(0, bins - 1)


def require_reference(problem: Problem, size: int) -> tuple[Tensor, Tensor]:
    """A problem's reference points and values, refused if they could not score a run."""
    if is_foreign(problem):
        # A user's may depend on files and globals, which can change between two jobs.
        key = "reference", id(problem), size
        return remembered(key, lambda: (problem, _reference.__wrapped__(problem, size)))[1]
    return _reference(problem, size)


@lru_cache(maxsize=8)
def _reference(problem: Problem, size: int) -> tuple[Tensor, Tensor]:
    with blamed(f"The reference of {problem.name}"):
        points, values = (torch.as_tensor(a).double() for a in problem.reference(size))
    place = place_of(problem.reference) or place_of(problem.exact) or problem.name
    if points.shape != (*values.shape, 2):
        raise InputError(
            f"{place}: the reference has shape {tuple(values.shape)} on points "
            f"{tuple(points.shape)}, where it needs one value for each (x, t)."
        )
    if not (values.isfinite().all() and values.any()):
        raise InputError(f"{place}: the reference must be finite, and not zero everywhere.")
    (left, right), slack = problem.x_range, 1e-6
    low, high = points.new_tensor([[left, 0], [right, 1]])
    if ((points - (low + high) / 2).abs() > (high - low) * (0.5 + slack)).any():
        raise InputError(f"{place}: the reference has points outside {problem.x_range} × (0, 1).")
    return points.contiguous(), values


@torch.no_grad()
def score(field: Field, problem: Problem, size: int = 501) -> Score:
    """Score a field from `(N, 2)` to `(N, 1)` on a `size` × `size` grid, in FP64."""
    grid, reference = require_reference(problem, size)
    values = field(grid.view(-1, 2)).view_as(reference)
    error, amplitude, scale = (
        by_time(a**2, grid[..., 1], min(TIME_BINS, size)).sqrt()
        for a in (values - reference, values, reference)
    )
    return Score(
        relative_error(values, reference), (error / scale).tolist(), (amplitude / scale).tolist()
    )


def history_entry(field: Field, problem: Problem, at: "Evaluation", t: Tensor) -> dict[str, Any]:
    """How a run stands, where `t` is the times of its interior points."""
    # A remedy may have dropped or reshaped the residual.
    residual = at.residuals.get("residual", t.new_zeros(0))
    fits = residual.shape[:-1] == t.shape
    profile = by_time(residual.square().mean(-1), t, TIME_BINS) if fits else ()
    return {
        "loss": _short(at.loss),
        "rl2": _short(score(field, problem, HISTORY_GRID).rl2),
        "residual_by_time": [_short(value) for value in profile],
    }


def _short(value: float | Tensor) -> float:
    """Four digits: enough for a plot, and a fraction of the size."""
    return float(f"{value:.4g}")
