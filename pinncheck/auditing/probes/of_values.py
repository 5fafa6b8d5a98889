"""Faults that show in a field's values, whether it is a model or a file."""

from collections.abc import Iterator
from itertools import product

import torch
from torch import Tensor

from pinncheck.analysis.partials import Axes, Partials, fresh, rms, symbol
from pinncheck.auditing.field import AuditedField
from pinncheck.auditing.result import Finding
from pinncheck.auditing.samples import (
    CLOSE,
    EXACT,
    TENTHS,
    WRONG,
    Samples,
    Values,
    described,
    extent,
    relative,
    start_values,
)
from pinncheck.problems import Problem

GRID_GAIN = {"residual": 10, "error": 30}
"""How much better a field must be on a grid. A wave of the wrong speed comes back into phase at
even times, and there its error can be a tenth of the usual by chance."""
_ROUND = (10, 16, 20, 25, 32, 40, 50, 64, 100, 128, 200, 256)
_USUAL_INTERVALS = sorted({n - less for n in _ROUND for less in (0, 1)})
_GRIDS = sorted(
    {(n, n) for n in range(8, 513)} | set(product(_USUAL_INTERVALS, repeat=2)),
    key=lambda grid: (min(grid), grid[0] == grid[1], grid),
    reverse=True,
)
"""The training grids to look for, in intervals: all squares and the usual oblongs, finest first."""


def non_finite(
    points: Tensor, values: Tensor, name: str = "u", cause: str = ""
) -> Iterator[Finding]:
    if (bad := ~values.isfinite()).any():
        box = extent(points[bad])
        yield Finding(
            "non-finite",
            f"{name} is NaN or infinite at {int(bad.sum()):,} of {len(bad):,} points, all within "
            f"{described(box)}.{cause}",
            "Look for a diverged training, or a root, logarithm or division that fails there.",
            {"points": int(bad.sum())}
            | dict(zip(("x_from", "t_from", "x_to", "t_to"), box.flatten().tolist(), strict=True)),
        )


def non_finite_derivatives(at: Partials, needed: list[Axes]) -> Iterator[Finding]:
    for axes in needed[::-1]:
        if not at[axes].isfinite().all():
            yield from non_finite(at.points, at[axes], symbol(axes))
            return


def collapse(samples: Samples, problem: Problem) -> Iterator[Finding]:
    """The last tenths of the time are flat, and should not be what they are.

    Only the solution tells a collapse from a decay, so with no reference there is no such finding.
    """
    u, reference = samples.values, samples.reference
    if reference is None:
        return
    start = start_values(problem)
    mean = samples.by_time(u)
    spread = (samples.by_time(u**2) - mean**2).clamp(min=0).sqrt()
    # A field that keeps under a third of the start's variation has lost nine tenths of its energy.
    lost = spread < start.std() / 3
    error, size = (samples.by_time(a**2).sqrt() for a in (u - reference, reference))
    lost &= error > (size / 3).clamp(min=CLOSE * rms(start))
    known = mean.isfinite().nonzero()[:, 0]
    late = known[lost[known].flip(0).cumprod(0).flip(0).bool()]
    if len(late) >= 2:
        since, level, left = int(late[0]) / TENTHS, float(mean[late[-1]]), float(spread[late[-1]])
        yield Finding(
            "collapse",
            f"From t = {since:g} the field is nearly constant. It ends at {level:.3g} ± "
            f"{left:.2g}, where the start varies by ± {start.std():.2g}.",
            "A constant has a small residual, so the loss cannot tell. Train early times first: "
            "causal weights, time marching or a curriculum.",
            {"since": since, "level": level, "spread": left},
        )


def swapped_axes(given: float, exchanged: float, what: str, advice: str) -> Iterator[Finding]:
    """`given` and `exchanged` are relative misses of `what`."""
    if exchanged < min(CLOSE, given / 4) and not given <= WRONG:
        yield Finding(
            "swapped-axes",
            f"It misses the {what} by {given:.3g}, but by {exchanged:.3g} with x and t exchanged.",
            advice,
            {"given": given, "exchanged": exchanged},
        )


def swapped_inputs(field: AuditedField, samples: Samples) -> Iterator[Finding]:
    def miss(points: Tensor, expected: Tensor, what: str) -> Iterator[Finding]:
        given, exchanged = (
            relative(Partials(field.rule, z)[()], expected) for z in (points, points.flip(-1))
        )
        advice = "Pass the inputs in the other order, or declare it: --layout tx or --layout t,x."
        return swapped_axes(given, exchanged, what, advice)

    # The start tells even when the rest of the field is wrong in some other way too.
    start = torch.stack([field.start, 0 * field.start], dim=-1)
    found = list(miss(start, field.problem.initial(field.start), "initial condition"))
    if not found and samples.reference is not None and not samples.within(WRONG):
        step = len(samples.values) // 1024 | 1
        found = list(miss(samples.points[::step], samples.reference[::step], "reference"))
    yield from found


def between_points_finding(what: str, where: str, on: float, off: float) -> Finding:
    return Finding(
        "between-points",
        f"The {what} is {on:.3g} on {where}, but {off:.3g} between its points.",
        "If that is the training grid or part of it, the loss sees nothing else. Redraw the points "
        "during training, or use more.",
        {"on_grid": on, "between": off},
    )


def between_points(
    field: AuditedField,
    samples: Samples,
    solution: Values | None,
    training_grid: tuple[int, int] | None,
) -> Iterator[Finding]:
    """Look for a uniform grid on which the error or the residual all but vanishes."""
    problem, box = field.problem, field.box

    def error(points: Tensor) -> Tensor:
        assert solution
        expected = solution(points.reshape(-1, 2)).view(points.shape[:-1])
        return Partials(field.rule, points)[()] - expected

    def residual(points: Tensor) -> Tensor:
        return problem.residual(Partials(field.rule, points).jet)

    def nodes(grids: Tensor, count: int, shift: float = 0.0) -> Tensor:
        """Inner nodes `(grids, count, 2)`. With a shift of ½ they are the centres of cells."""
        picks = fresh(box.new_tensor([[0, 0], [1, 1]]), count)
        index = 1 + (picks * (grids[:, None] - 1)).floor()
        return box[0] + (box[1] - box[0]) * (index - shift) / grids[:, None]

    measures = {}
    # Any field that is fitted to points does a little better on them. That is a fault only if the
    # field is wrong, or if the values themselves are right there and nowhere else.
    if solution and not samples.within(EXACT):
        measures["error"] = error
    if field.relative_residual > WRONG if samples.error is None else not samples.within(WRONG):
        measures["residual"] = residual
    for what, measure in measures.items():
        off = rms(measure(field.interior.points))
        if training_grid:
            grids = torch.tensor([training_grid]) - 1
        else:
            # A sieve: a few nodes of every grid, and then more of those that did best.
            grids = torch.tensor(_GRIDS)
            worst = measure(nodes(grids, 3)).abs().amax(1).nan_to_num(torch.inf, torch.inf)
            grids = grids[worst <= max(off / 1000, float(worst.kthvalue(50).values))]
            worst = measure(nodes(grids, 24)).abs().amax(1).nan_to_num(torch.inf, torch.inf)
            # A divisor of the training grid does as well, so the finest of the best go first.
            grids = grids[worst <= max(off / 1000, 3 * float(worst.min()))][:4]
        for grid in grids:
            on, centres = (measure(nodes(grid[None], 512, shift)).abs() for shift in (0, 0.5))
            # Some grid always misses a thin front, so one that we guessed must do better all over.
            if rms(on) < off / GRID_GAIN[what] and (
                training_grid or on.median() < centres.median() / 5
            ):
                where = "a grid of {} × {}".format(*(grid + 1).tolist())
                yield between_points_finding(what, where, rms(on), off)
                return
