"""The steps that the audits of a model and of a file share."""

from collections.abc import Iterator
from contextlib import suppress
from math import inf

from pinncheck.analysis.estimate import NEGLIGIBLE, Estimate
from pinncheck.analysis.partials import NotMeasured, rms
from pinncheck.auditing.field import AuditedField
from pinncheck.auditing.interpolation import interpolated, start_of
from pinncheck.auditing.probes import of_files, of_terms, of_values
from pinncheck.auditing.result import Audit, Finding
from pinncheck.auditing.samples import WRONG, Samples
from pinncheck.auditing.terms import dry_run

UNBALANCED = 0.25
"""The share of the equation's terms that may fail to cancel. Trained networks with an error under
`WRONG` leave up to 0.05, and a field that ignores one of two terms leaves 1."""


def worst(result: Audit, measures: list[Samples]) -> Samples:
    """The first way to measure the error, unless another shows a fault that it missed."""
    chosen = first = measures[0]
    for other in measures[1:]:
        if chosen.values.isfinite().all() and not other.values.isfinite().all():
            return other
        if chosen.error is not None and other.error is not None:
            surely = other.error - 2 * other.doubt
            # Two fair samples of one error differ by far less than half of it.
            if surely > 1.5 * chosen.error + NEGLIGIBLE or surely >= WRONG > chosen.error:
                chosen = other
    if chosen is not first:
        result.notes.append(f"The error is {_told(first)}, but {_told(chosen)}.")
    return chosen


def _told(samples: Samples) -> str:
    where = "weighed by area" if samples.by_area else f"on {len(samples.points):,} points"
    return f"{samples.error:.3g} {where} against {samples.against}"


def score(result: Audit, samples: Samples, cause: str = "") -> None:
    result.samples = samples
    result.probe(of_values.non_finite, samples.points, samples.values, "u", cause)
    if (reference := samples.reference) is not None:
        result.rl2 = inf if result.has("non-finite") else samples.error
        error, size = (samples.by_time(a**2) for a in (samples.values - reference, reference))
        result.error_by_time = (error / size).sqrt().tolist()


def judge(result: Audit, samples: Samples, field: AuditedField | None) -> None:
    """The probes that a model and a file share."""
    problem, sampled = result.problem, not field or field.sampled
    # Near the reference, a file's odd slopes are those of a layer between its samples.
    slopes = bool(field) and not (sampled and samples.within(WRONG))
    result.probe(
        of_terms.mismatches, field or start_of(samples, problem), result.conditions, slopes
    )
    for place, where in (("initial", "at t = 0"), ("boundary", "at both ends of x")):
        if names := [name for name in dry_run(problem)[place] if name not in result.conditions]:
            needs = f"samples {where}, and accurate" if sampled else "accurate"
            result.notes.append(
                f"The mismatch in {', '.join(names)} is left out. It needs {needs} values of any "
                "derivative in it."
            )
    # A wave whose inputs are mixed up is a wave of another speed, which is beside the point.
    mixed_up = not sampled and result.has("swapped-axes")
    # Few times can make a right wave look slower, so a file must also be off the reference.
    if field and not mixed_up and not (sampled and samples.within(WRONG / 5)):
        result.probe(of_terms.wrong_coefficient, field)
        if sampled and result.residual is None and not result.has("wrong-coefficient"):
            result.probe(of_files.coefficient_early_on, samples, problem)
    result.probe(of_values.collapse, samples, problem)


def keep_estimate(result: Audit, samples: Samples, estimate: Estimate) -> None:
    """A bound that the measured error breaks has missed something, and is not shown."""
    if samples.error is not None and samples.reference is not None:
        least = samples.error - 2 * samples.doubt
        if least > estimate.rl2 or least * rms(samples.reference) > estimate.overall:
            raise NotMeasured("It came out below the measured error, so it missed something.")
    result.estimate = estimate


def conclude(result: Audit, samples: Samples, field: AuditedField | None) -> None:
    """A field passes because it was measured to be right, never for want of a named fault."""
    if not result.findings:
        result.probe(verdict, result, samples, field)


def verdict(result: Audit, samples: Samples, field: AuditedField | None) -> Iterator[Finding]:
    error, doubt = samples.error, samples.doubt
    supply = "Give the problem an exact() or a reference() that has these points."
    if field and _unbalanced(field, samples):
        residual, part = rms(field.residual), field.relative_residual
        message = f"The residual is {residual:.4g}, {part:.0%} of the equation's terms."
        advice = "Train on more points, redrawn as it goes, and give the residual more weight."
        evidence = {"residual": residual, "relative_residual": part}
        yield Finding("unsolved", message, advice, evidence | ({"rl2": error} if error else {}))
    elif error is not None and not error - doubt < WRONG:
        advice = "No single fault explains it. Train for longer, with more points or in FP64."
        yield Finding("unsolved", f"The relative error is {error:.3g}.", advice, {"rl2": error})
    elif error is not None:
        if error + doubt >= WRONG:
            message = f"The relative error is {error:.3g} ± {doubt:.1g}, on both sides of {WRONG}."
            yield Finding("unchecked", message, supply, {"rl2": error})
    elif field and not field.sampled and _to_round_off(field):
        result.notes.append("It meets the equation and its conditions to round-off.")
    else:
        message = "Its error could not be measured, and a residual alone does not bound it."
        yield Finding("unchecked", message, supply)


def _to_round_off(field: AuditedField) -> bool:
    with suppress(NotMeasured):
        return field.solves_to_round_off()
    return False


def _unbalanced(field: AuditedField, samples: Samples) -> bool:
    with suppress(NotMeasured):
        if not field.leaves_over(UNBALANCED):
            return False
        if not field.sampled:
            return True
        # On too few samples, a spline through the solution itself fails the equation as well.
        if samples.reference is not None:
            control = interpolated(Samples(samples.points, samples.reference), field.problem)
            return control.relative_residual < field.relative_residual / 2
    return False
