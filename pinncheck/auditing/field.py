"""A field under audit, and the sizes of its residual and its conditions."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from pinncheck.analysis.partials import Axes, Partials, Rule, jet_from
from pinncheck.auditing.samples import domain, fresh, rms, share, start_values
from pinncheck.calculus import Jet
from pinncheck.errors import InputError
from pinncheck.problems import Problem

FRESH_POINTS = 2048


@dataclass(frozen=True)
class AuditedField:
    """A field as the probes see it: a model, or an interpolant of a file."""

    problem: Problem
    rule: Rule
    box: Tensor
    """Where it is known."""
    start: Tensor
    """The x at which it is known at t = 0."""
    ends: Tensor
    """The t at which it is known at both ends."""
    rough: "AuditedField | None" = None
    """An interpolant of half the samples. Where the two disagree, neither can be trusted."""

    @classmethod
    def everywhere(cls, problem: Problem, rule: Rule) -> "AuditedField":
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
        return share(rms(self.residual), size_of_terms(self.problem, self.interior))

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


def size_of_terms(problem: Problem, at: Partials) -> float:
    """The residual's size if nothing in it cancelled."""
    leaves = _Leaves(at)
    pulls = leaves.pulls(problem.residual(leaves.jet))
    return sum(rms(pull * at[axes]) for axes, pull in pulls.items())


def dry_run(problem: Problem) -> tuple[_Leaves, dict[str, Tensor]]:
    points = fresh(domain(problem), 5)
    leaves = _Leaves(Partials(lambda z, axes: {axes: z[:, 0]}, points))
    other = _Leaves(leaves.partials).jet
    terms = {
        "residual": problem.residual(leaves.jet),
        "initial": other.value - problem.initial(other.x),
    }
    return leaves, terms | problem.start(other) | problem.boundary(other, other)


def needed_by(problem: Problem) -> list[Axes]:
    """The derivatives in the equation, highest first. A term of the wrong shape is refused."""
    leaves, terms = dry_run(problem)
    for name, term in terms.items():
        if term.shape != (5,):
            raise InputError(
                f"At 5 points, {problem.name}'s term {name!r} has shape {tuple(term.shape)}, not "
                "(5,). Mixing (N,) with (N, 1) broadcasts to (N, N)."
            )
    return sorted(filter(None, leaves.used), key=len, reverse=True)
