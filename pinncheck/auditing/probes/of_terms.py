"""Faults in how a field meets its equation and conditions, and for which coefficients it would."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from pinncheck.analysis.partials import Partials, rms
from pinncheck.auditing.field import AuditedField
from pinncheck.auditing.result import Finding
from pinncheck.auditing.samples import WRONG
from pinncheck.auditing.terms import dry_run, size_of_terms
from pinncheck.problems import Problem


def cut_terms(problem: Problem) -> Iterator[Finding]:
    terms = [item for place in dry_run(problem).values() for item in place.items()]
    if cut := [name for name, term in terms if not term.requires_grad]:
        yield Finding(
            "derivative-mismatch",
            f"Autograd gives {problem.name}'s {' and '.join(cut)} a gradient of 0 for every "
            "field, so no training can reduce it.",
            "Build the term from u alone, with no detach() and no new tensor around it.",
            dict.fromkeys(cut, 0.0),
        )


def mismatches(field: AuditedField, measured: dict[str, float], slopes: bool) -> Iterator[Finding]:
    """Also fills `measured`. Without `slopes`, a condition on a derivative is not judged."""
    rough = field.rough and field.rough.conditions()
    missed: dict[str, dict[str, float]] = {"initial": {}, "boundary": {}}
    for name, (miss, scale, order) in field.conditions().items():
        size, doubt = rms(miss), rms(miss - rough[name][0]) if rough else 0.0
        if order and not slopes:
            continue
        if doubt <= max(size / 4, WRONG * scale / 4):
            measured[name] = size
            if size - doubt > WRONG * scale:
                place = "initial" if name in dry_run(field.problem)["initial"] else "boundary"
                missed[place][name] = size
    advice = {
        "initial": "Raise its weight or build it into the model, and check the inputs' scaling.",
        "boundary": "Raise its weight or build it into the model. A periodic condition pairs the "
        "ends at equal times, and an equation of second order needs equal slopes too.",
    }
    for place, sizes in missed.items():
        if sizes:
            listed = ", ".join(f"{name} by {size:.4g}" for name, size in sizes.items())
            message = f"The field misses {listed} (root mean square)."
            yield Finding(f"{place}-mismatch", message, advice[place], sizes)


def wrong_coefficient(field: AuditedField, whose: str = "field") -> Iterator[Finding]:
    """Fit each coefficient alone, and then all, to the residual by least squares."""
    from scipy.optimize import least_squares

    problem, stated = field.problem, field.problem.coefficients
    sound = field.residual.isfinite() & (field.doubt <= field.doubt.nanquantile(0.75))
    before = rms(field.residual[sound])
    if not before > 4 * rms(field.doubt[sound]):
        return
    at = Partials(lambda z, axes: {axes: field.interior[axes][sound]}, field.interior.points[sound])

    def having(names: list[str], values: Tensor) -> Problem:
        return problem.with_tensors(dict(zip(names, values, strict=True)))

    def misfit(values: Any, names: list[str]) -> Any:
        return (having(names, torch.tensor(values)).residual(at.jet) / before).numpy()

    for names in [[name] for name in stated] + [list(stated)] * (len(stated) > 1):
        # At 0 a coefficient that enters squared has no slope to follow.
        start = [stated[name] or 1.0 for name in names]
        found = least_squares(misfit, start, x_scale="jac", max_nfev=50, args=(names,))
        fitted = having(names, torch.tensor(found.x))
        evidence, left = dict(zip(names, found.x.tolist(), strict=True)), fitted.residual(at.jet)
        after = rms(left)
        # A thousandth is above FP32's error in a fit, and at β = 50 already costs 0.03 in rL2.
        differs = any(
            abs(v - stated[k]) > 1e-3 * abs(stated[k]) + 1e-9 for k, v in evidence.items()
        )
        solves = after <= WRONG * size_of_terms(fitted, at) + 1e-6 * before
        # A trained field's residual is noise, of which a coefficient explains little. At a front it
        # may explain much, but only there, so the median must fall too.
        explains = (
            after < before / 4 and left.abs().median() <= field.residual[sound].abs().median() / 2
        )
        if differs and solves and explains:
            theirs, ours = (
                ", ".join(f"{k} = {d[k]:.4g}" for k in names) for d in (evidence, stated)
            )
            yield Finding(
                "wrong-coefficient",
                f"The {whose} solves the equation for {theirs}, not {ours}: the residual falls "
                f"from {before:.3g} to {after:.3g}.",
                "Training and reference use different problems, and the error measures only "
                "that. Check the coefficient of each, and any scaling of x or t.",
                evidence,
            )
            return
