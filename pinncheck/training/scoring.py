"""Errors against the reference solution."""

from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from pinncheck.calculus import Field
from pinncheck.problems import Problem

TIME_BINS = 10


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


@lru_cache(maxsize=8)
def _reference(problem: Problem, size: int) -> tuple[Tensor, Tensor]:
    grid = problem.grid(size, size)
    return grid, problem.exact(grid[..., 0], grid[..., 1])


@torch.no_grad()
def score(field: Field, problem: Problem, size: int = 501) -> Score:
    """Score a field from `(N, 2)` to `(N, 1)` on a `size` × `size` grid, in FP64."""
    grid, reference = _reference(problem, size)
    values = field(grid.view(-1, 2)).view_as(reference)
    error, amplitude, scale = (
        by_time(a**2, grid[..., 1], min(TIME_BINS, size)).sqrt()
        for a in (values - reference, values, reference)
    )
    return Score(
        relative_error(values, reference), (error / scale).tolist(), (amplitude / scale).tolist()
    )
