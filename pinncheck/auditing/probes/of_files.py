"""Faults in how a file pairs its values with its coordinates."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from pinncheck.analysis.partials import rms
from pinncheck.auditing.interpolation import MOST_CENTRES, interpolated
from pinncheck.auditing.probes.of_terms import wrong_coefficient
from pinncheck.auditing.probes.of_values import GRID_GAIN, between_points_finding
from pinncheck.auditing.result import Finding
from pinncheck.auditing.samples import CLOSE, EXACT, WRONG, Samples, extent, relative, thinned
from pinncheck.problems import Problem

_ADVICE = (
    "Build coordinates and values from one mesh, and flatten, reshape and sort them alike: "
    "meshgrid's default order is the transpose of indexing='ij'."
)


def _jumpiness(u: Tensor) -> float:
    """The mean second difference of a matrix along both axes."""
    return sum(float(u.diff(n=2, dim=axis).abs().nanmean().nan_to_num()) for axis in (0, 1))


def inconsistent_samples(samples: Samples) -> Iterator[Finding]:
    # Rows of the truth among those of a prediction can bring a wrong field's error under the line.
    for check in [_repeated] if samples.within(WRONG) else [_rearranged, _repeated, _unrelated]:
        for message, evidence in check(samples):
            yield Finding("inconsistent-samples", message, _ADVICE, evidence)
            return


Evidence = Iterator[tuple[str, dict[str, float]]]


def _rearranged(samples: Samples) -> Evidence:
    """A grid that another order of the same values makes right, or far smoother."""
    if (order := samples.order) is None:
        return
    u, (nx, nt) = samples.values[order], order.shape
    others = {
        "read with x varying fastest": u.reshape(nt, nx).T,
        "read with t varying fastest": u.T.reshape(nx, nt),
        "reversed in t": u.flip(1),
        "reversed in x": u.flip(0),
    }
    given = _jumpiness(u)
    for how, other in others.items():
        if samples.reference is not None and samples.error:
            error = relative(other, samples.reference[order])
            if error < min(CLOSE, samples.error / 4):
                message = (
                    f"The error is {samples.error:.3g}, but {error:.3g} with the values {how}."
                )
                yield message, {"given": samples.error, "rearranged": error}
        # The floor is the round-off of a plane in FP32.
        if (smoother := _jumpiness(other)) < given / 4 and given > 1e-5 * rms(u):
            message = f"Neighbouring values jump by {given:.3g}, but by {smoother:.3g} when {how}."
            yield message, {"given": given, "rearranged": smoother}


def _neighbours(samples: Samples) -> tuple[Tensor, Tensor, Tensor]:
    """Some samples, the five nearest to each with itself, and the distances to those."""
    from scipy.spatial import KDTree

    box = extent(samples.points)
    pool = torch.from_numpy(np.random.default_rng(0).permutation(len(samples.points))[:100_000])
    unit = ((samples.points[pool] - box[0]) / (box[1] - box[0]).clamp(min=1e-300)).numpy()
    asked = thinned(len(pool), 5000)
    distances, nearest = KDTree(unit).query(unit[asked], k=list(range(1, min(5, len(pool)) + 1)))
    return pool[asked, None], pool[nearest], torch.from_numpy(distances)


def _repeated(samples: Samples) -> Evidence:
    own, near, distances = _neighbours(samples)
    gaps = (samples.values[own] - samples.values[near])[distances == 0].abs().nan_to_num(0, 0)
    if (gap := float(gaps.max())) > WRONG * rms(samples.values):
        yield f"One point appears twice, with values that differ by {gap:.3g}.", {"gap": gap}


def _unrelated(samples: Samples) -> Evidence:
    """Values that tell little about their neighbours', where the reference's tell much."""
    own, near, distances = _neighbours(samples)

    def spread(u: Tensor) -> float:
        return rms(u - u.nanmean())

    def roughness(u: Tensor) -> float:
        """The share of neighbours that differ by over half a standard deviation."""
        return float(((u[own] - u[near])[distances > 0].abs() > spread(u) / 2).double().mean())

    # Normal values in random order give 0.72, and half that if only one axis is shuffled. With no
    # reference to compare with, a few points could be as rough just by being far apart.
    if samples.reference is not None:
        limit = max(0.25, 1.5 * roughness(samples.reference))
    else:
        limit = 0.45 if len(samples.values) >= 1000 else 1.0
    given = roughness(samples.values)
    if given > limit and spread(samples.values) > WRONG * rms(samples.values):
        message = f"{given:.0%} of neighbouring values differ by over half the spread of them all."
        yield message, {"rough_share": given}


def between_lines(samples: Samples) -> Iterator[Finding]:
    """A grid whose error vanishes on a coarser grid within it."""
    if samples.reference is None or samples.order is None or samples.within(EXACT):
        return
    error = (samples.values - samples.reference)[samples.order]
    off, (nx, nt) = rms(error), error.shape
    # Two waves agree at a few evenly spaced times by chance, so a grid has at least 8 intervals.
    strides = [[s for s in range(1, 65) if (n - 1) % s == 0 and n > 8 * s] for n in (nx, nt)]
    for i, j in sorted(((i, j) for i in strides[0] for j in strides[1]), key=sum)[1:]:
        coarse = error[::i, ::j]
        if (on := rms(coarse[:: len(coarse) // 256 + 1])) < off / GRID_GAIN["error"]:
            yield between_points_finding(
                "error", "a grid of {} × {}".format(*coarse.shape), on, off
            )
            return


def coefficient_early_on(samples: Samples, problem: Problem) -> Iterator[Finding]:
    """A spline has room for only so many points. On a quarter of the time it resolves more."""
    start, end = extent(samples.points)[:, 1]
    early = samples.points[:, 1] <= start + (end - start) / 4
    if samples.order is None and len(samples.values) > MOST_CENTRES:
        part = Samples(samples.points[early], samples.values[early])
        yield from wrong_coefficient(interpolated(part, problem))
