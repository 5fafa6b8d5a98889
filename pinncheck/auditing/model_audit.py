"""The audit of a model: its behaviour as a program first, and then its field."""

from pinncheck import usercode
from pinncheck.analysis.estimate import estimate_from
from pinncheck.analysis.partials import Axes, Partials, autograd, differences
from pinncheck.auditing.adapter import Adapter
from pinncheck.auditing.assessment import conclude, judge, score
from pinncheck.auditing.field import AuditedField
from pinncheck.auditing.probes import of_models, of_values
from pinncheck.auditing.reference import reference_grid
from pinncheck.auditing.result import Audit
from pinncheck.auditing.samples import Samples, domain, fresh, rms
from pinncheck.errors import InputError


def audit_model(
    result: Audit, model: Adapter, needed: list[Axes], training_grid: tuple[int, int] | None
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

    points, reference = reference_grid(result)
    with usercode.blamed("Calling the model"):
        samples = Samples(points, Partials(autograd(model), points)[()], reference)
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
        result.notes.append("Derivatives are by finite differences.")
        field = AuditedField.everywhere(problem, differences(model, box))

    with result.attempting("The residual"):
        result.residual = rms(field.residual)
    result.probe(of_values.swapped_inputs, field, samples)
    judge(result, samples, field)
    result.probe(of_values.between_points, field, samples, training_grid)
    with result.attempting("The error estimate"):
        if erratic:
            raise InputError("The model is no fixed function of x and t.")
        result.estimate = estimate_from(field.rule, problem)
    conclude(result, samples, field)
