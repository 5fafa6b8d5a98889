"""The steps that the audits of a model and of a file share."""

from math import inf

from pinncheck.auditing.field import AuditedField
from pinncheck.auditing.interpolation import interpolated, start_of
from pinncheck.auditing.probes import of_files, of_terms, of_values
from pinncheck.auditing.result import Audit, Finding
from pinncheck.auditing.samples import FAILED, WRONG, Samples
from pinncheck.errors import InputError
from pinncheck.problems import PROBLEMS


def score(result: Audit, samples: Samples, cause: str = "") -> None:
    result.samples = samples
    result.probe(of_values.non_finite, samples.points, samples.values, "u", cause)
    if (reference := samples.reference) is not None:
        if not reference.isfinite().all():
            raise InputError(f"The reference of {result.problem.name} is not finite everywhere.")
        result.rl2 = inf if result.has("non-finite") else samples.error
        error, size = (samples.by_time(a**2) for a in (samples.values - reference, reference))
        result.error_by_time = (error / size).sqrt().tolist()


def judge(result: Audit, samples: Samples, field: AuditedField | None) -> None:
    """The probes that a model and a file share."""
    problem = result.problem
    # Near the reference, a file's odd slopes are those of a layer between its samples.
    slopes = not (field and field.rough and samples.within(WRONG))
    result.probe(
        of_terms.mismatches,
        field or start_of(samples, problem),
        result.conditions,
        slopes and bool(field),
    )
    # A wave whose axes are mixed up is a wave of another speed, which is beside the point.
    mixed_up = result.has("swapped-axes", "inconsistent-samples")
    # Few times can make a right wave look slower, so a file must also be off the reference.
    if field and not mixed_up and not (field.rough and samples.within(WRONG / 5)):
        result.probe(of_terms.wrong_coefficient, field)
        if field.rough and not (result.has("wrong-coefficient") or field.resolved):
            result.probe(of_files.coefficient_early_on, samples, problem)

    def unsolved() -> bool:
        return result.has("initial-mismatch") or _unbalanced(field)

    result.probe(of_values.collapse, samples, problem, unsolved)


def _unbalanced(field: AuditedField | None) -> bool:
    """Whether the equation's terms surely fail to cancel: a quarter of their size is left."""
    return bool(field and field.resolved and field.relative_residual > 0.25)


def conclude(result: Audit, samples: Samples, field: AuditedField | None) -> None:
    """A wrong field must never pass for want of a name for its fault."""
    if samples.reference is not None and not samples.within(WRONG) and not result.findings:
        # Our own references are tested, but a user's may be for another coefficient.
        with result.attempting("The check of the reference"):
            if type(result.problem) not in map(type, PROBLEMS.values()):
                theirs = interpolated(Samples(samples.points, samples.reference), result.problem)
                result.probe(of_terms.wrong_coefficient, theirs, "reference")
    with result.attempting("The verdict on the field as a whole"):
        if result.findings:
            return
        if samples.error is not None and samples.error > FAILED:
            message = f"The relative error is {samples.error:.3g}."
            evidence = {"rl2": samples.error}
        elif samples.error is None and field and _unbalanced(field):
            message = f"The residual is {field.relative_residual:.0%} of the equation's terms."
            evidence = {"relative_residual": field.relative_residual}
        else:
            return
        advice = "No single fault explains it. Train for longer, with more points or in FP64."
        result.findings.append(Finding("unsolved", message, advice, evidence))
