"""A field under audit, and the sizes of its residual and its conditions."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from math import sqrt

import torch
from torch import Tensor

from pinncheck.analysis.partials import (
    Axes,
    Partials,
    Rule,
    differences,
    epsilon,
    fresh,
    rms,
)
from pinncheck.analysis.quadrature import Panels
from pinncheck.auditing.samples import EXACT, WRONG, domain, share, start_values
from pinncheck.auditing.terms import Leaves, size_of_terms
from pinncheck.calculus import Field, Jet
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
    """The same from half the samples, or steps twice as long. Where the two disagree, neither can
    be trusted."""
    sampled: bool = False
    """Whether it is an interpolant, which may differ from the true field between the samples."""

    @classmethod
    def everywhere(cls, problem: Problem, rule: Rule) -> "AuditedField":
        box = domain(problem)
        x, t = fresh(box, 256).T
        return cls(problem, rule, box, x, t)

    @classmethod
    def by_differences(cls, problem: Problem, field: Field) -> "AuditedField":
        fine, rough = (
            cls.everywhere(problem, rule) for rule in differences(field, domain(problem))
        )
        return replace(fine, rough=rough)

    @cached_property
    def interior(self) -> Partials:
        return Partials(self.rule, fresh(self.box, FRESH_POINTS))

    @cached_property
    def residual(self) -> Tensor:
        return self.problem.residual(self.interior.jet)

    @cached_property
    def doubt(self) -> Tensor:
        """How far interpolation or differences may have moved each residual."""
        return ((self.rough or self).residual - self.residual).abs()

    @property
    def resolved(self) -> bool:
        """A residual that is in doubt by half says little about the field."""
        return not rms(self.doubt) > rms(self.residual) / 2

    @cached_property
    def relative_residual(self) -> float:
        return share(rms(self.residual), size_of_terms(self.problem, self.interior))

    def leaves_over(self, part: float) -> bool:
        """Whether more than `part` of the equation's terms surely fails to cancel."""
        # Near a steady state every term is tiny, so the residual must also be able to move u.
        matters = rms(self.residual) > WRONG * rms(self.interior[()])
        return matters and self.resolved and self.relative_residual > part

    def solves_to_round_off(self) -> bool:
        """Then it is as right as its precision allows, and no reference is needed to say so."""
        # Half of FP64's digits allow for cancellation in a formula. FP32 has too few to give half.
        allowed = max(sqrt(torch.finfo(torch.float64).eps), 10 * epsilon(self.interior[()]))
        misses = [share(rms(miss), scale) for miss, scale, _ in self.conditions().values()]
        finite = bool(self.residual.isfinite().all())
        small = all(miss <= allowed for miss in [self.relative_residual, *misses])
        return finite and small and any(map(self._continuous, (16, 128, 1024)))

    def _continuous(self, panels: int) -> bool:
        """Whether u_t accounts for how u changes. A jump between two solutions has no residual."""
        times = Panels.even(0, 1, panels)
        lines = torch.cartesian_prod(times.points, self.start[:16]).view(-1, 16, 2).flip(-1)
        at = Partials(self.rule, lines)
        return float(times.jumps(at[()], at[(1,)]).max()) <= EXACT * rms(at[()])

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
                leaves = [Leaves.of(Partials(self.rule, points)) for points in sides]
                for name, miss in conditions(*(each.jet for each in leaves)).items():
                    pulls = {k: v for each in leaves for k, v in each.pulls(miss).items()}
                    scale = max((rms(v) * size(k) for k, v in pulls.items()), default=usual)
                    found[name] = miss.detach(), scale, max(map(len, pulls), default=0)
        return found
