"""The audit of a file's predictions: their arrangement first, and then a spline through them."""

from dataclasses import replace

from pinncheck.analysis.estimate import estimate_from
from pinncheck.analysis.partials import NotMeasured, rms
from pinncheck.auditing.assessment import conclude, judge, keep_estimate, score, worst
from pinncheck.auditing.interpolation import interpolated
from pinncheck.auditing.probes import of_coverage, of_files
from pinncheck.auditing.reading.file import Reading
from pinncheck.auditing.reference import Reference, compared
from pinncheck.auditing.rereading import best_reading
from pinncheck.auditing.result import Audit
from pinncheck.auditing.samples import Samples, domain, inside


def audit_file(result: Audit, reading: Reading, references: list[Reference]) -> None:
    result.read = reading.read
    usual, *others = compared(*best_reading(result, reading, references), references)
    samples = worst(result, [usual, *others, *(replace(s, by_area=True) for s in [usual, *others])])
    score(result, samples)
    if samples.values.isfinite().any():
        result.probe(of_files.between_lines, samples)
        if not result.has("between-points"):
            result.probe(of_files.inconsistent_samples, samples)
        # Values in the wrong places miss every condition, which is beside the point.
        if not result.has("inconsistent-samples"):
            _audit_spline(result, samples)
    result.probe(of_coverage.incomplete, samples.points, result.problem)


def _audit_spline(result: Audit, samples: Samples) -> None:
    problem, field = result.problem, None
    with result.attempting("The residual"):
        field = interpolated(samples, problem)
        if not field.resolved:
            raise NotMeasured(
                f"The samples resolve it only to about {rms(field.doubt):.2g}, "
                f"and show {rms(field.residual):.2g}."
            )
        result.residual = rms(field.residual)
    judge(result, samples, field)
    with result.attempting("The error estimate"):
        if not (field and samples.order is not None and inside(domain(problem), field.box).all()):
            raise NotMeasured("It needs a model, or a grid that reaches every edge of the domain.")
        keep_estimate(result, samples, estimate_from(field.rule, problem))
        result.notes.append("The error estimate is for a spline through the samples.")
    conclude(result, samples, field)
