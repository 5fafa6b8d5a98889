"""How well a field meets its equation and conditions, and for which coefficients it would."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from pinncheck.analysis.partials import Axes, Partials, Rule, jet_from
from pinncheck.auditing.result import Finding
from pinncheck.auditing.samples import WRONG, domain, fresh, rms, share, start_values
from pinncheck.calculus import Jet
from pinncheck.errors import InputError
from pinncheck.problems import Problem

FRESH_POINTS = 2048


@dataclass(frozen=True)
class Subject:
    """A field as the probes see it: a model, or an interpolant of a file."""

    problem: Problem
    rule: Rule
    box: Tensor
    """Where it is known."""
    start: Tensor
    """The x at which it is known at t = 0."""
    ends: Tensor
    """The t at which it is known at both ends."""
    rough: "Subject | None" = None
    """An interpolant of half the samples. Where the two disagree, neither can be trusted."""

    @classmethod
    def everywhere(cls, problem: Problem, rule: Rule) -> "Subject":
        box = domain(problem)
        x, t = fresh(box, 256).T
        return cls(problem, rule, box, x, t)

    @cached_property
    def interior(self) -> Partials:
        return Partials(self.rule, fresh(self.box, FRESH_POINTS))

    @cached_property
    def residual(self) -> Tensor:
        return self.problem.residual(self.interior.jet)

    @cached_property
    def doubt(self) -> Tensor:
        """How far interpolation may have moved each residual."""
        return ((self.rough or self).residual - self.residual).abs()

    @property
    def resolved(self) -> bool:
        """A residual that halving the samples changes by half says little about the field."""
        return not rms(self.doubt) > rms(self.residual) / 2

    @cached_property
    def relative_residual(self) -> float:
        return share(rms(self.residual), _size_of_terms(self.problem, self.interior))

    def conditions(self) -> dict[str, tuple[Tensor, float, int]]:
        """Each condition's mismatch, the size to compare it with, and its order of derivative."""
        problem, (left, right) = self.problem, self.problem.x_range
        usual = rms(start_values(problem)) or rms(self.interior[()])
        spans = (right - left, 1.0)

        def size(axes: Axes) -> float:
            least = usual / torch.tensor([spans[axis] for axis in axes]).prod().item()
            return max(least, rms(self.interior[axes])) if axes else least

        def at_start(u: Jet) -> dict[str, Tensor]:
            return {"initial": u.value - problem.initial(u.x)} | problem.start(u)

        found = {}
        places: list[tuple[Callable[..., dict[str, Tensor]], list[Tensor]]] = [
            (at_start, [torch.stack([self.start, 0 * self.start], dim=-1)]),
            (
                problem.boundary,
                [torch.stack([x + 0 * self.ends, self.ends], -1) for x in (left, right)],
            ),
        ]
        for conditions, sides in places:
            if len(sides[0]):
                leaves = [_Leaves(Partials(self.rule, points)) for points in sides]
                for name, miss in conditions(*(each.jet for each in leaves)).items():
                    pulls = {k: v for each in leaves for k, v in each.pulls(miss).items()}
                    scale = max((rms(v) * size(k) for k, v in pulls.items()), default=usual)
                    found[name] = miss.detach(), scale, max(map(len, pulls), default=0)
        return found


class _Leaves:
    """A jet whose derivatives are inputs, to see how a term depends on each."""

    def __init__(self, partials: Partials) -> None:
        self.partials = partials
        self.used: dict[Axes, Tensor] = {}
        self.jet = jet_from(partials.points, self._leaf)

    def _leaf(self, axes: Axes) -> Tensor:
        return self.used.setdefault(axes, self.partials[axes].clone().requires_grad_())

    def pulls(self, term: Tensor) -> dict[Axes, Tensor]:
        if not (term.requires_grad and self.used):
            return {}
        leaves = list(self.used.values())
        found = torch.autograd.grad(term.sum(), leaves, retain_graph=True, allow_unused=True)
        return {k: pull for k, pull in zip(self.used, found, strict=True) if pull is not None}


def _size_of_terms(problem: Problem, at: Partials) -> float:
    """The residual's size if nothing in it cancelled."""
    leaves = _Leaves(at)
    pulls = leaves.pulls(problem.residual(leaves.jet))
    return sum(rms(pull * at[axes]) for axes, pull in pulls.items())


def _dry_run(problem: Problem) -> tuple[_Leaves, dict[str, Tensor]]:
    points = fresh(domain(problem), 5)
    leaves = _Leaves(Partials(lambda z, axes: {axes: z[:, 0]}, points))
    other = _Leaves(leaves.partials).jet
    terms = {
        "residual": problem.residual(leaves.jet),
        "initial": other.value - problem.initial(other.x),
    }
    return leaves, terms | problem.start(other) | problem.boundary(other, other)


def needed(problem: Problem) -> list[Axes]:
    """The derivatives in the equation, highest first. A term of the wrong shape is refused."""
    leaves, terms = _dry_run(problem)
    for name, term in terms.items():
        if term.shape != (5,):
            raise InputError(
                f"At 5 points, {problem.name}'s term {name!r} has shape {tuple(term.shape)}, not "
                "(5,). Mixing (N,) with (N, 1) broadcasts to (N, N)."
            )
    return sorted(filter(None, leaves.used), key=len, reverse=True)


def cut_terms(problem: Problem) -> Iterator[Finding]:
    if cut := [name for name, term in _dry_run(problem)[1].items() if not term.requires_grad]:
        yield Finding(
            "derivative-mismatch",
            f"Autograd gives {problem.name}'s {' and '.join(cut)} a gradient of 0 for every "
            "field, so no training can reduce it.",
            "Build the term from u alone, with no detach() and no new tensor around it.",
            dict.fromkeys(cut, 0.0),
        )


def mismatches(subject: Subject, measured: dict[str, float], slopes: bool) -> Iterator[Finding]:
    """Also fills `measured`. Without `slopes`, a condition on a derivative is not judged."""
    rough = subject.rough and subject.rough.conditions()
    missed: dict[str, dict[str, float]] = {"initial": {}, "boundary": {}}
    for name, (miss, scale, order) in subject.conditions().items():
        size, doubt = rms(miss), rms(miss - rough[name][0]) if rough else 0.0
        if order and not slopes:
            continue
        if doubt <= max(size / 4, WRONG * scale / 4):
            measured[name] = size
            if size - doubt > WRONG * scale:
                place = "initial" if name in _starting(subject.problem) else "boundary"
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


def _starting(problem: Problem) -> set[str]:
    return {"initial", *problem.start(_dry_run(problem)[0].jet)}


def wrong_coefficient(subject: Subject, whose: str = "field") -> Iterator[Finding]:
    """Fit each coefficient alone, and then all, to the residual by least squares."""
    from scipy.optimize import least_squares

    problem, stated = subject.problem, subject.problem.coefficients
    sound = subject.residual.isfinite() & (subject.doubt <= subject.doubt.nanquantile(0.75))
    before = rms(subject.residual[sound])
    if not before > 4 * rms(subject.doubt[sound]):
        return
    at = Partials(
        lambda z, axes: {axes: subject.interior[axes][sound]}, subject.interior.points[sound]
    )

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
        solves = after <= WRONG * _size_of_terms(fitted, at) + 1e-6 * before
        # A trained field's residual is noise, of which a coefficient explains little. At a front it
        # may explain much, but only there, so the median must fall too.
        explains = (
            after < before / 4 and left.abs().median() <= subject.residual[sound].abs().median() / 2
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
