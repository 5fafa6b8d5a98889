"""An audit from start to end: measure, then probe."""

import os
import sys
from contextlib import redirect_stdout
from math import inf
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pinncheck import usercode
from pinncheck.analysis.estimate import estimate_from
from pinncheck.analysis.partials import Axes, Partials, autograd, differences
from pinncheck.auditing import equation, file_probes, model_probes, value_probes
from pinncheck.auditing.equation import Subject
from pinncheck.auditing.files import read_samples
from pinncheck.auditing.interpolation import interpolated, start_of
from pinncheck.auditing.models import Borrowed, borrowed, require_callable, with_weights
from pinncheck.auditing.result import Audit, Finding
from pinncheck.auditing.samples import (
    FAILED,
    WRONG,
    Samples,
    described,
    domain,
    extent,
    fresh,
    inside,
    rms,
)
from pinncheck.errors import InputError
from pinncheck.models.released import load_pinnmamba
from pinncheck.problems import PROBLEMS, Problem, parse_problem
from pinncheck.problems.base import NoReference

SIDE = 258
"""A model is scored on this many points a side. With 257 intervals, a prime, no inner point lies
on a usual training grid."""
_STATE_DICTS = (".pt", ".pth", ".ckpt")


def audit(
    field: Any,
    problem: Problem | str,
    *,
    layout: str = "xt",
    window: tuple[int, float] | None = None,
    weights: Path | str | None = None,
    training_grid: tuple[int, int] | None = None,
    columns: str | None = None,
    axes: str | None = None,
) -> Audit:
    """Measure a model or a file of predictions against a problem, and say what is wrong with it.

    `field` is a module, a callable, a file or `FILE.py:NAME`. A model maps `(N, 2)` points (x, t)
    to `(N, 1)`, unless `layout` or `window` declares another call. `columns` and `axes` are those
    of `read_samples`. docs/audit.md describes each option and finding.
    """
    problem = parse_problem(problem) if isinstance(problem, str) else problem
    if not isinstance(problem, Problem):
        raise InputError(f"The problem must be a Problem or its name, not {problem!r}.")
    if training_grid and min(training_grid) < 3:
        raise InputError(f"A training grid has at least 3 points a side, not {training_grid}.")
    model = _model(field)
    for_files = {"columns": columns, "axes": axes}
    for_models = {
        "layout": layout != "xt",
        "window": window,
        "weights": weights,
        "training-grid": training_grid,
    }
    for name, value in (for_models if model is None else for_files).items():
        if value:
            raise InputError(
                f"--{name} does not apply to a {'file' if model is None else 'model'}."
            )
    result = Audit(problem)
    # Users' prints stay off standard output, which may be JSON.
    with torch.inference_mode(False), torch.enable_grad(), redirect_stdout(sys.stderr):
        with usercode.blamed(f"Evaluating {problem.name}"):
            needed = equation.needed(problem)
        result.probe(equation.cut_terms, problem)
        if model is None:
            _audit_file(result, *read_samples(field, columns=columns, axes=axes, problem=problem))
        else:
            model = with_weights(model, weights) if weights else model
            with borrowed(model, layout, window) as own:
                _audit_model(result, own, needed, training_grid)
    return result


def assert_solves(
    field: Any, problem: Problem | str, *, rl2: float = WRONG, **options: Any
) -> Audit:
    """Fail a test if the audit has a finding, or if the relative error is above `rl2`."""
    __tracebackhide__ = True
    result = audit(field, problem, **options)
    faults = list(map(str, result.findings))
    if result.rl2 is not None and not result.rl2 <= rl2:
        faults.insert(0, f"The relative error is {result.rl2:.3g}, above {rl2:g}.")
    if result.rl2 is None and result.residual is None:
        faults += ["Neither its error nor its residual could be measured.", *result.notes]
    if faults:
        raise AssertionError("\n".join([f"The field does not solve {result.problem}.", *faults]))
    return result


def _model(field: Any) -> Any:
    """The model that `field` is or names; `None` for a file of predictions."""
    if isinstance(field, str) and usercode.names_a_file(field):
        found = usercode.load(field)
        return require_callable(
            usercode.made(found, found, field) if isinstance(found, type) else found
        )
    if not isinstance(field, str | os.PathLike):
        return require_callable(field)
    text = os.fspath(field)
    if Path(text).suffix.lower() not in _STATE_DICTS:
        return None
    try:
        network = load_pinnmamba(text).float()
    except InputError as error:
        raise InputError(
            f"{error}\nOther weights need their model: FILE.py:NAME --weights {text}"
        ) from None
    # Its first output depends on the window's first point alone.
    return lambda points: network(points[:, None])[:, 0]


def _audit_model(
    result: Audit, model: Borrowed, needed: list[Axes], training_grid: tuple[int, int] | None
) -> None:
    problem, box = result.problem, domain(result.problem)
    dtypes = model.start(fresh(box, 7))
    result.probe(model_probes.mixed_precision, dtypes, model.main_dtype())
    result.probe(model_probes.stochastic, model, problem)
    result.probe(model_probes.batch_coupling, model, problem, result.has("stochastic"))
    erratic = result.has("stochastic", "batch-coupling")
    if erratic and model.use_eval_mode():
        result.notes.append("The model is in training mode. All other figures are for eval mode.")
        again = Audit(problem)
        again.probe(model_probes.stochastic, model, problem)
        again.probe(model_probes.batch_coupling, model, problem, again.has("stochastic"))
        erratic = bool(again.findings)

    points, reference = _reference(result)
    with usercode.blamed("Calling the model"):
        samples = Samples(points, Partials(autograd(model), points)[()], reference)
    broken = [name for name, weight in model.parameters().items() if not weight.isfinite().all()]
    _score(result, samples, f" So is the parameter {broken[0]}." if broken else "")
    if not samples.values.isfinite().any():
        return

    subject, traced = Subject.everywhere(problem, autograd(model)), False
    with result.attempting("Autograd"):
        for axes in needed:
            subject.interior[axes]
        traced = model.gives_tensors
    if traced and not erratic:
        result.probe(model_probes.derivative_mismatch, model, problem, needed)
        result.probe(model_probes.zero_curvature, subject.interior, needed, samples)
    if traced and not result.has("non-finite"):
        result.probe(value_probes.non_finite_derivatives, subject.interior, needed)
    if not traced or result.has("derivative-mismatch"):
        result.notes.append("Derivatives are by finite differences.")
        subject = Subject.everywhere(problem, differences(model, box))

    with result.attempting("The residual"):
        result.residual = rms(subject.residual)
    result.probe(value_probes.swapped_inputs, subject, samples)
    _judge(result, samples, subject)
    result.probe(value_probes.between_points, subject, samples, training_grid)
    with result.attempting("The error estimate"):
        if erratic:
            raise InputError("The model is no fixed function of x and t.")
        result.estimate = estimate_from(subject.rule, problem)
    _conclude(result, samples, subject)


def _audit_file(result: Audit, points: Tensor, values: Tensor) -> None:
    problem, box = result.problem, domain(result.problem)
    given, exchanged = (bool(inside(extent(points).flip(flip), box).all()) for flip in ((), (1,)))

    def at(points: Tensor) -> Samples:
        return Samples(points, values, _reference_at(problem, points))

    if not given:
        samples = at(points.flip(1)) if exchanged else None
        if not (samples and samples.within(FAILED)):
            raise InputError(
                f"{int((~inside(points, box)).sum()):,} points lie outside {problem}'s domain, "
                f"{described(box)}. The file spans {described(extent(points))}. Check the "
                "problem, any scaling, and --columns."
            )
        advice = "Name x and t the other way round, with --columns. The figures here assume that."
        result.probe(value_probes.swapped_axes, inf, samples.error, "reference", advice)
    else:
        samples = at(points)
        if not samples.within(WRONG):
            result.probe(
                file_probes.swapped_file,
                samples,
                problem,
                at(points.flip(1)) if exchanged else None,
            )
    if samples.reference is None:
        result.notes.append(f"{problem.name} has no reference at these points.")
    _score(result, samples)
    if not samples.values.isfinite().any():
        return
    result.probe(file_probes.between_lines, samples)
    if not result.has("swapped-axes", "between-points"):
        result.probe(file_probes.inconsistent_samples, samples)

    subject = None
    with result.attempting("The residual"):
        subject = interpolated(samples, problem)
        if not subject.resolved:
            raise InputError(
                f"The samples resolve it only to about {rms(subject.doubt):.2g}, "
                f"and show {rms(subject.residual):.2g}."
            )
        result.residual = rms(subject.residual)
    _judge(result, samples, subject)
    with result.attempting("The error estimate"):
        if not (subject and samples.order is not None and inside(box, subject.box).all()):
            raise InputError("It needs a model, or a grid that covers the whole domain.")
        result.estimate = estimate_from(subject.rule, problem)
        result.notes.append("The error estimate is for a spline through the samples.")
    _conclude(result, samples, subject)


def _reference(result: Audit) -> tuple[Tensor, Tensor | None]:
    problem = result.problem
    try:
        with usercode.blamed(f"The reference of {problem.name}"), torch.no_grad():
            points, values = problem.reference(SIDE)
    except NoReference:
        result.notes.append(f"{problem.name} has no reference, so the true error is unknown.")
        return problem.grid(SIDE, SIDE).view(-1, 2), None
    return points.reshape(-1, 2), values.flatten()


@torch.no_grad()
def _reference_at(problem: Problem, points: Tensor) -> Tensor | None:
    """The solution at a file's points: by formula, or from data that has those very points."""
    from scipy.spatial import KDTree

    box = domain(problem)
    with usercode.blamed(f"The reference of {problem.name}"):
        try:
            parts = points.split(2**16)
            return torch.cat([problem.exact(*part.clamp(*box).unbind(-1)) for part in parts])
        except NoReference:
            pass
        try:
            known, values = problem.reference(SIDE)
        except NoReference:
            return None
    # Interpolating would add an error of its own. The distance allows for FP32 coordinates.
    tree = KDTree(known.reshape(-1, 2).numpy())
    distances, nearest = tree.query(points.numpy(), distance_upper_bound=1e-5)
    return values.flatten()[nearest] if np.isfinite(distances).all() else None


def _score(result: Audit, samples: Samples, cause: str = "") -> None:
    result.samples = samples
    result.probe(value_probes.non_finite, samples.points, samples.values, "u", cause)
    if (reference := samples.reference) is not None:
        if not reference.isfinite().all():
            raise InputError(f"The reference of {result.problem.name} is not finite everywhere.")
        result.rl2 = inf if result.has("non-finite") else samples.error
        error, size = (samples.by_time(a**2) for a in (samples.values - reference, reference))
        result.error_by_time = (error / size).sqrt().tolist()


def _judge(result: Audit, samples: Samples, subject: Subject | None) -> None:
    """The probes that a model and a file share."""
    problem = result.problem
    # Near the reference, a file's odd slopes are those of a layer between its samples.
    slopes = not (subject and subject.rough and samples.within(WRONG))
    result.probe(
        equation.mismatches,
        subject or start_of(samples, problem),
        result.conditions,
        slopes and bool(subject),
    )
    # A wave whose axes are mixed up is a wave of another speed, which is beside the point.
    mixed_up = result.has("swapped-axes", "inconsistent-samples")
    # Few times can make a right wave look slower, so a file must also be off the reference.
    if subject and not mixed_up and not (subject.rough and samples.within(WRONG / 5)):
        result.probe(equation.wrong_coefficient, subject)
        if subject.rough and not (result.has("wrong-coefficient") or subject.resolved):
            result.probe(file_probes.coefficient_early_on, samples, problem)

    def unsolved() -> bool:
        return result.has("initial-mismatch") or _unbalanced(subject)

    result.probe(value_probes.collapse, samples, problem, unsolved)


def _unbalanced(subject: Subject | None) -> bool:
    """Whether the equation's terms surely fail to cancel: a quarter of their size is left."""
    return bool(subject and subject.resolved and subject.relative_residual > 0.25)


def _conclude(result: Audit, samples: Samples, subject: Subject | None) -> None:
    """A wrong field must never pass for want of a name for its fault."""
    if samples.reference is not None and not samples.within(WRONG) and not result.findings:
        # Our own references are tested, but a user's may be for another coefficient.
        with result.attempting("The check of the reference"):
            if type(result.problem) not in map(type, PROBLEMS.values()):
                theirs = interpolated(Samples(samples.points, samples.reference), result.problem)
                result.probe(equation.wrong_coefficient, theirs, "reference")
    with result.attempting("The verdict on the field as a whole"):
        if result.findings:
            return
        if samples.error is not None and samples.error > FAILED:
            message = f"The relative error is {samples.error:.3g}."
            evidence = {"rl2": samples.error}
        elif samples.error is None and subject and _unbalanced(subject):
            message = f"The residual is {subject.relative_residual:.0%} of the equation's terms."
            evidence = {"relative_residual": subject.relative_residual}
        else:
            return
        advice = "No single fault explains it. Train for longer, with more points or in FP64."
        result.findings.append(Finding("unsolved", message, advice, evidence))
