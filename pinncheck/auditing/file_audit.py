"""The audit of a file's predictions: their arrangement first, and then a spline through them."""

from math import inf

from torch import Tensor

from pinncheck.analysis.estimate import estimate_from
from pinncheck.auditing.assessment import conclude, judge, score
from pinncheck.auditing.interpolation import interpolated
from pinncheck.auditing.probes import of_files, of_values
from pinncheck.auditing.reference import reference_at
from pinncheck.auditing.result import Audit
from pinncheck.auditing.samples import (
    FAILED,
    WRONG,
    Samples,
    described,
    domain,
    extent,
    inside,
    rms,
)
from pinncheck.errors import InputError


def audit_file(result: Audit, points: Tensor, values: Tensor) -> None:
    problem, box = result.problem, domain(result.problem)
    given, exchanged = (bool(inside(extent(points).flip(flip), box).all()) for flip in ((), (1,)))

    def at(points: Tensor) -> Samples:
        return Samples(points, values, reference_at(problem, points))

    if not given:
        samples = at(points.flip(1)) if exchanged else None
        if not (samples and samples.within(FAILED)):
            raise InputError(
                f"{int((~inside(points, box)).sum()):,} points lie outside {problem}'s domain, "
                f"{described(box)}. The file spans {described(extent(points))}. Check the "
                "problem, any scaling, and --columns."
            )
        advice = "Name x and t the other way round, with --columns. The figures here assume that."
        result.probe(of_values.swapped_axes, inf, samples.error, "reference", advice)
    else:
        samples = at(points)
        if not samples.within(WRONG):
            result.probe(
                of_files.swapped_file, samples, problem, at(points.flip(1)) if exchanged else None
            )
    if samples.reference is None:
        result.notes.append(f"{problem.name} has no reference at these points.")
    score(result, samples)
    if not samples.values.isfinite().any():
        return
    result.probe(of_files.between_lines, samples)
    if not result.has("swapped-axes", "between-points"):
        result.probe(of_files.inconsistent_samples, samples)

    field = None
    with result.attempting("The residual"):
        field = interpolated(samples, problem)
        if not field.resolved:
            raise InputError(
                f"The samples resolve it only to about {rms(field.doubt):.2g}, "
                f"and show {rms(field.residual):.2g}."
            )
        result.residual = rms(field.residual)
    judge(result, samples, field)
    with result.attempting("The error estimate"):
        if not (field and samples.order is not None and inside(box, field.box).all()):
            raise InputError("It needs a model, or a grid that covers the whole domain.")
        result.estimate = estimate_from(field.rule, problem)
        result.notes.append("The error estimate is for a spline through the samples.")
    conclude(result, samples, field)
