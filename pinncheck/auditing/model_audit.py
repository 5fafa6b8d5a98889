"""The audit of a model: its behaviour as a program first, and then its field."""

from torch import Tensor

from pinncheck import usercode
from pinncheck.analysis.estimate import estimate_from
from pinncheck.analysis.partials import Axes, Partials, autograd, fresh, rms
from pinncheck.auditing.adapter import Adapter
from pinncheck.auditing.assessment import conclude, judge, keep_estimate, score, worst
from pinncheck.auditing.field import AuditedField
from pinncheck.auditing.probes import of_coverage, of_models, of_values
from pinncheck.auditing.reference import SIDE, Reference, compared
from pinncheck.auditing.result import Audit
from pinncheck.auditing.samples import Samples, domain
from pinncheck.errors import InputError

OFF_GRID = 2**14
"""No two of these points share an x or a t, so they cross strips 60 times thinner than a grid's
cells."""


def audit_model(
    result: Audit,
    model: Adapter,
    references: list[Reference],
    needed: list[Axes],
    training_grid: tuple[int, int] | None,
) -> None:
    problem, box = result.problem, domain(result.problem)
    dtypes = model.start(fresh(box, 7))
    result.probe(of_models.mixed_precision, dtypes, model.main_dtype())
    result.probe(of_models.stochastic, model, problem)
    result.probe(of_models.batch_coupling, model, problem, result.has("stochastic"))
    erratic = result.has("stochastic", "batch-coupling")
    if erratic and model.use_eval_mode():
        result.notes.append("The model is in training mode. All other figures are for eval mode.")
        again = Audit(problem)
        again.probe(of_models.stochastic, model, problem)
        again.probe(of_models.batch_coupling, model, problem, again.has("stochastic"))
        erratic = bool(again.findings)

    solution = next((each.at for each in references if each.data is None), None)
    samples = _scored(result, model, references)
    broken = [name for name, weight in model.parameters().items() if not weight.isfinite().all()]
    score(result, samples, f" So is the parameter {broken[0]}." if broken else "")
    if not samples.values.isfinite().any():
        return

    field, traced = AuditedField.everywhere(problem, autograd(model)), False
    with result.attempting("Autograd"):
        for axes in needed:
            field.interior[axes]
        traced = model.gives_tensors
    if traced and not erratic:
        result.probe(of_models.derivative_mismatch, model, problem, needed)
        result.probe(of_models.zero_curvature, field.interior, needed, samples)
    if traced and not result.has("non-finite"):
        result.probe(of_values.non_finite_derivatives, field.interior, needed)
    if not traced or result.has("derivative-mismatch"):
        field = AuditedField.by_differences(problem, model)

    with result.attempting("The residual"):
        result.residual = rms(field.residual)
        if field.rough:
            result.notes.append(
                "Derivatives are by finite differences. They give the residual to about "
                f"{rms(field.doubt):.1g}."
            )
    result.probe(of_values.swapped_inputs, field, samples)
    judge(result, samples, field)
    result.probe(of_values.between_points, field, samples, solution, training_grid)
    with result.attempting("The error estimate"):
        if erratic:
            raise InputError("The model is no fixed function of x and t.")
        keep_estimate(result, samples, estimate_from(field.rule, problem))
    conclude(result, samples, field)
    if references and not solution:
        result.probe(of_coverage.incomplete, samples.points, problem, "reference")


def _scored(result: Audit, model: Adapter, references: list[Reference]) -> Samples:
    """The model on a grid or at a reference's own points, unless it is worse off them."""

    def at(points: Tensor) -> list[Samples]:
        with usercode.blamed("Calling the model"):
            values = Partials(autograd(model), points)[()]
        return compared(points, values, references)

    data = references[0].data if references else None
    usual = data.points if data else result.problem.grid(SIDE, SIDE).view(-1, 2)
    return worst(result, [at(usual)[0], *at(fresh(domain(result.problem), OFF_GRID))])
