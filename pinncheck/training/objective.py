"""What an optimizer minimises: a loss on the current points, under the current weights."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil, inf, isfinite
from time import perf_counter

import torch
from torch import Tensor

from pinncheck.calculus.compiler import build_kernel
from pinncheck.problems import Problem
from pinncheck.training.loss import Loss
from pinncheck.training.points import Points
from pinncheck.training.remedy import Term

CHUNK = {"cpu": 2_600, "cuda": 150_000}
"""The most network evaluations in one chunk: what a CPU's cache, or a share of a GPU, holds."""


class BudgetSpent(Exception):
    """The run has used its `max_evaluations`."""


@dataclass(frozen=True)
class Evaluation:
    """The loss and its gradient at `theta`."""

    theta: Tensor
    loss: Tensor
    gradient: Tensor
    chunks: Sequence[Sequence[Tensor]] = ()
    rows: Sequence[tuple[str, int]] = ()

    @cached_property
    def finite(self) -> bool:
        return isfinite(self.loss + self.gradient.abs().max() + self.theta.abs().max())

    @cached_property
    def residuals(self) -> dict[str, Tensor]:
        """Each term's values, with the rows of its point set."""
        by_term = zip(self.rows, zip(*self.chunks, strict=True), strict=True)
        return {name: torch.cat(pieces)[:rows] for (name, rows), pieces in by_term}


class Objective:
    """Evaluates a loss in equal chunks, each with its share of every point set.

    One compiled graph serves all the chunks, and memory does not grow with their number.
    """

    def __init__(self, loss: Loss, *, compile: bool = True) -> None:
        self.loss = loss
        self.theta = loss.start.clone()
        self.budget = loss.spec.max_evaluations or inf
        self.evaluations = 0
        self.version = 0
        """Counts the changes of points or weights."""
        self.compiled = compile
        self.compile_seconds = 0.0
        self._shapes: dict[str, torch.Size] = {}
        self._latest: Evaluation | None = None

    def pose(self, problem: Problem, points: Points) -> None:
        """Start on a problem, with no remedy's weights."""
        self.constants = self.loss.constants(problem)
        self.points: Points = {}
        self._factors: dict[object, dict[str, Tensor]] = {}
        self.move(points)

    def move(self, points: Points) -> None:
        """Replace the named point sets."""
        self.points |= {name: where.to(self.theta) for name, where in points.items()}
        count = _chunk_count(self.points, self.loss, CHUNK[self.theta.device.type])
        # Padding repeats a real row, where the field is as finite as anywhere, with weight zero.
        columns = [_split(where, count, where[:1]) for where in self.points.values()]
        self._chunks = list(zip(*columns, strict=True))
        shapes = {name: where.shape for name, where in self.points.items()}
        if shapes != self._shapes:
            self._shapes = shapes
            self._prepare()
        self._refresh()

    def reweigh(self, owner: object, factors: dict[str, Tensor]) -> None:
        """Replace `owner`'s factors. Those of different owners multiply."""
        self._factors[owner] = {name: f.detach().to(self.theta) for name, f in factors.items()}
        self._refresh()

    def evaluate(self) -> Evaluation:
        """The loss at `self.theta`. Asking again at the same point is free."""
        if self._latest is None or not torch.equal(self._latest.theta, self.theta):
            self._latest = self._run(self._weights)
        return self._latest

    def gradient_of(self, names: Iterable[str]) -> Tensor:
        """The gradient of the sum of these terms' mean squares, with no weights."""
        chosen = set(names)
        factors = {name: float(name in chosen) for name in self.layout}
        return self._run(self._spread(factors)).gradient

    def terms(self, theta: Tensor, points: Points | None = None) -> dict[str, Term]:
        """The terms, uncompiled and differentiable in `theta`, with any point sets replaced."""
        self.spend()
        others = {name: where.to(theta) for name, where in (points or {}).items()}
        return self.loss.terms(theta, self.constants, self.points | others)

    def spend(self) -> None:
        if self.evaluations >= self.budget:
            raise BudgetSpent
        self.evaluations += 1

    def _prepare(self) -> None:
        began = perf_counter()
        names, constants = list(self.points), len(self.constants)

        def terms(theta: Tensor, *data: Tensor) -> dict[str, Term]:
            points = dict(zip(names, data[constants:], strict=True))
            return self.loss.terms(theta, list(data[:constants]), points)

        inputs = [self.theta, *self.constants, *self._chunks[0]]
        self.layout = terms(*inputs)
        self._rows = [(name, len(self.points[term.on])) for name, term in self.layout.items()]
        self._kernel = build_kernel(
            lambda *tensors: [term.values for term in terms(*tensors).values()],
            inputs,
            [self.theta.new_ones(term.values.shape) for term in self.layout.values()],
            compile=self.compiled,
        )
        self.compiled = self._kernel.compiled
        self.compile_seconds += perf_counter() - began

    def _refresh(self) -> None:
        factors: dict[str, Tensor | float] = {name: t.weight for name, t in self.layout.items()}
        for owned in self._factors.values():
            for name, factor in owned.items():
                factors[name] = factors[name] * factor
        self._weights = self._spread(factors)
        self._latest = None
        self.version += 1

    def _spread(
        self, factors: "dict[str, Tensor | float] | dict[str, float]"
    ) -> list[tuple[Tensor, ...]]:
        """Each chunk's weight on each squared residual, with the 1/N of the mean."""
        columns = []
        for name, rows in self._rows:
            shape = torch.Size([rows, *self.layout[name].values.shape[1:]])
            weights = self.theta.new_full(shape, 1 / shape.numel()).mul_(factors[name])
            columns.append(_split(weights, len(self._chunks), self.theta.new_zeros(1)))
        return list(zip(*columns, strict=True))

    def _run(self, weights: list[tuple[Tensor, ...]]) -> Evaluation:
        self.spend()
        results = (
            self._kernel.run(self.theta, *self.constants, *points, *chunk_weights)
            for points, chunk_weights in zip(self._chunks, weights, strict=True)
        )
        loss, gradient, *first = next(results)
        chunks = [first]
        for more_loss, more_gradient, *residuals in results:
            loss += more_loss
            gradient += more_gradient
            chunks.append(residuals)
        return Evaluation(self.theta.clone(), loss, gradient, chunks, self._rows)


def _chunk_count(points: Points, loss: Loss, limit: int) -> int:
    """The number of chunks that wastes least on padding and on calls."""
    steps = loss.spec.model.windows(loss.start.new_zeros(2)).shape[0]
    sets = [(len(where), where[0, ..., 0].numel() * steps) for where in points.values()]

    def size(count: int) -> int:
        return sum(ceil(rows / count) * per_row for rows, per_row in sets)

    most = max(rows for rows, _ in sets)
    limit = max(limit, size(len(points["interior"])))
    fewest = next(count for count in range(1, most + 1) if size(count) <= limit)
    call = limit // 10
    return min(range(fewest, 2 * fewest + 1), key=lambda count: count * (size(count) + call))


def _split(rows: Tensor, count: int, filler: Tensor) -> list[Tensor]:
    """`count` equal, separately allocated pieces: compiled code assumes aligned memory."""
    if count == 1:
        return [rows.contiguous()]
    padded = torch.cat([rows, filler.expand(-len(rows) % count, *rows.shape[1:])])
    return [piece.clone() for piece in padded.chunk(count)]
