"""A numerical solution of any problem, from its equation and conditions alone.

A small residual does not show that a field is right, nor a large one that it is wrong: errors may
grow, and residuals cancel. So a problem with no reference is solved here, by the method of lines:
finite differences in x, Radau IIA steps in t, and Newton's method on the user's own residual.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from math import inf, pi, sqrt
from typing import Any

import numpy as np
import torch
from scipy import sparse
from scipy.interpolate import RectBivariateSpline
from scipy.sparse.linalg import splu
from torch import Tensor

from pinncheck.analysis.partials import Axes, NotMeasured, fresh, stencil_weights
from pinncheck.auditing.samples import EXACT, WRONG, Values, domain, relative
from pinncheck.auditing.terms import Leaves, is_periodic, needed_by
from pinncheck.problems import Problem

FIRST_SIZE = 64, 16
"""Intervals in x and steps in t."""
MOST_WORK = 2**16
"""Intervals times steps. It keeps the search to a few seconds."""
MOST_DOUBT = WRONG / 5
"""A solution that is less sure than this would leave too many verdicts open."""
REACH = 4
"""A stencil's points on each side: of eighth order for u_x and u_xx, and sixth for u_xxxx."""
_STAGES = np.array([(4 - sqrt(6)) / 10, (4 + sqrt(6)) / 10, 1])
"""Radau IIA is of fifth order, damps stiff modes and lets a condition stand for an equation."""


@dataclass(frozen=True)
class Solution:
    at: Values
    doubt: float
    """The relative change from halving the steps in x, plus that from halving them in t."""


def solve(problem: Problem) -> Solution:
    """Halve the steps until the solution settles, or raise `NotMeasured`."""
    points = fresh(domain(problem), 4096)

    @cache
    def attempt(nx: int, nt: int) -> Values | None:
        return _Lines(problem, nx, nt).march()

    def change(old: Values | None, new: Values | None) -> float:
        return relative(old(points), new(points)) if old and new else inf

    (nx, nt), best = FIRST_SIZE, None
    while 2 * nx * nt <= MOST_WORK:
        found, in_x, in_t = attempt(nx, nt), attempt(2 * nx, nt), attempt(nx, 2 * nt)
        by_x, by_t = change(found, in_x), change(found, in_t)
        if found and in_x and in_t and by_x + by_t <= (best.doubt if best else MOST_DOUBT):
            best = Solution(_combined(found, in_x, in_t), by_x + by_t)
            if best.doubt <= EXACT:
                break
        nx, nt = nx * (1 + (by_x >= by_t)), nt * (1 + (by_t >= by_x))
    if not best:
        raise NotMeasured(f"Halving its steps still moves it by more than {MOST_DOUBT:.0%}.")
    return best


def _combined(found: Values, in_x: Values, in_t: Values) -> Values:
    """The errors from x and from t add, so both corrections apply."""
    return lambda points: in_x(points) + in_t(points) - found(points)


class _Lines:
    """The problem on fixed nodes in x. A step's unknowns are u at its stages, `(3, nodes)`."""

    def __init__(self, problem: Problem, nx: int, nt: int) -> None:
        self.problem, self.nt, self.periodic = problem, nt, is_periodic(problem)
        needed = [(), *needed_by(problem)]
        self.x_order, self.t_order = (max(axes.count(k) for axes in needed) for k in (0, 1))
        (left, right), nodes = problem.x_range, np.arange(nx + 1)
        if self.periodic:
            # An odd count, so that two sizes never alias a short wave to the same long one.
            self.x = left + (right - left) * nodes / (nx + 1)
            near = nodes[:, None] + np.arange(-REACH, REACH + 1)
            offsets = (near - nodes[:, None]) * (right - left) / (nx + 1)
        else:
            # Chebyshev's nodes keep the one-sided stencils at the ends stable.
            self.x = left + (right - left) * (1 - np.cos(pi * nodes / nx)) / 2
            near = nodes.clip(REACH, nx - REACH)[:, None] + np.arange(-REACH, REACH + 1)
            offsets = self.x[near] - self.x[:, None]

        @cache
        def along_x(order: int) -> Any:
            weights = stencil_weights(torch.from_numpy(offsets), order).numpy()
            places = nodes.repeat(2 * REACH + 1), near.ravel() % (nx + 1)
            return sparse.csr_array((weights.ravel(), places)) if order else sparse.eye(nx + 1)

        @cache
        def operator(axes: Axes) -> Any:
            in_time = np.linalg.matrix_power(self.along_t, axes.count(1))
            return sparse.kron(in_time, along_x(axes.count(0)), format="csr")

        times = torch.from_numpy(np.r_[0, _STAGES] - _STAGES[:, None]) / nt
        self.along_t = stencil_weights(times, 1)[:, 1:].numpy()
        self.along_x, self.operator = along_x, operator
        self.factors: Any = None

    def march(self) -> Values | None:
        """The solution, or `None` if Newton's method fails at some step."""
        state = self._start()
        levels = [state[0][None]]
        for step in range(self.nt):
            if (u := self._step(state, step)) is None:
                return None
            state = [self._in_time(u, state, order)[-1] for order in range(len(state))]
            levels.append(u)
        x, u = self.x, np.concatenate(levels).T
        if self.periodic:
            x = x[0] + (x[1] - x[0]) * np.arange(-2 * REACH, len(x) + 2 * REACH)
            u = np.pad(u, [(2 * REACH, 2 * REACH), (0, 0)], "wrap")
        t = np.r_[0, (np.arange(self.nt)[:, None] + _STAGES).ravel()] / self.nt
        spline = RectBivariateSpline(x, t, u, kx=5, ky=3)
        return lambda points: torch.from_numpy(spline.ev(*points.numpy().T))

    def _start(self) -> list[Any]:
        """u at t = 0, and u_t too if the equation is of second order in time."""
        u = self.problem.initial(torch.from_numpy(self.x)).detach().double().numpy()
        if self.t_order < 2:
            return [u]
        at_rest = self._leaves(np.zeros(1), slice(None), lambda k: (0 * u if k else u)[None])
        misses = list(self.problem.start(at_rest.jet).values())
        pull = at_rest.pulls(misses[0]).get((1,)) if misses else None
        if self.t_order > 2 or pull is None:
            raise NotMeasured(
                f"The equation is of order {self.t_order} in time, and the solver needs an order "
                "of 1, or of 2 with u_t given by start()."
            )
        return [u, -(misses[0] / pull).detach().numpy()]

    def _in_time(self, u: Any, state: list[Any], order: int) -> Any:
        for lower in range(order):
            u = self.along_t @ (u - state[lower])
        return u

    def _leaves(self, t: Any, nodes: Any, in_time: Callable[[int], Any]) -> Leaves:
        """The jet at some nodes and times, as a flat list of points."""

        def rule(axes: Axes) -> Tensor:
            values = (self.along_x(axes.count(0)) @ in_time(axes.count(1)).T).T
            return torch.from_numpy(values[:, nodes].flatten())

        points = np.stack(np.meshgrid(self.x[nodes], t), -1).reshape(-1, 2)
        return Leaves(torch.from_numpy(points), rule)

    def _step(self, state: list[Any], step: int) -> Any:
        u, last = np.tile(state[0], (3, 1)), inf
        for _ in range(20):
            misses, jacobian = self._equations(u, state, (step + _STAGES) / self.nt)
            if not np.isfinite(misses).all():
                return None
            try:
                self.factors = self.factors or splu(jacobian().tocsc())
            except RuntimeError:
                return None
            move = self.factors.solve(misses).reshape(u.shape)
            u, size = u - move, np.abs(move).max()
            # Summed over the most steps that there can be, this is still under `EXACT`.
            if size <= 1e-7 * np.abs(u).max():
                return u
            # The factors serve from step to step, for as long as they converge quickly.
            self.factors, last = self.factors if size < last / 8 else None, size
        return None

    def _equations(self, u: Any, state: list[Any], t: Any) -> tuple[Any, Callable[[], Any]]:
        """What each row misses by, and its Jacobian. A condition takes the row nearest its end."""
        rows = np.arange(u.size).reshape(u.shape)
        in_time = cache(lambda order: self._in_time(u, state, order))
        places = [(self._leaves(t, k, in_time), rows[:, k].ravel()) for k in (np.s_[:], [0], [-1])]
        (inner, everywhere), (left, _), (right, _) = places
        terms = [(self.problem.residual(inner.jet), everywhere)]
        if not self.periodic:
            taken = [0, 0]
            for miss in self.problem.boundary(left.jet, right.jet).values():
                on_left, on_right = bool(left.pulls(miss)), bool(right.pulls(miss))
                end = int(on_right and (not on_left or taken[1] < taken[0]))
                terms.append((miss, rows[:, -1 - taken[1] if end else taken[0]]))
                taken[end] += 1
            if sum(taken) < self.x_order:
                raise NotMeasured(
                    f"An equation of order {self.x_order} in x needs as many boundary conditions, "
                    f"not {sum(taken)}."
                )
        misses, owner = np.empty(u.size), np.empty(u.size, dtype=int)
        for number, (miss, own) in enumerate(terms):
            misses[own], owner[own] = miss.detach().numpy(), number

        def jacobian() -> Any:
            return sum(
                sparse.csr_array((pull.numpy() * (owner[own] == number), (own, at)), (u.size,) * 2)
                @ self.operator(axes)
                for number, (miss, own) in enumerate(terms)
                for leaves, at in places
                for axes, pull in leaves.pulls(miss).items()
            )

        return misses, jacobian
