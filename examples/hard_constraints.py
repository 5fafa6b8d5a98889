"""Conditions met by construction (Lagaris, Likas and Fotiadis)."""

from dataclasses import dataclass, replace

from torch import nn

from pinncheck import Remedy
from pinncheck.remedies import Periodic


class Constrained(nn.Module):
    def __init__(self, free, problem):
        super().__init__()
        self.free, self.problem = free, problem

    def forward(self, points):
        problem, (x, t) = self.problem, points.split(1, dim=-1)
        # t² has no slope at the start either, which suits a wave that starts at rest.
        gate = t**problem.time_order
        if not problem.periodic:
            left, right = problem.x_range
            gate = gate * 4 * (x - left) * (right - x) / (right - left) ** 2
        return problem.initial(x) + gate * self.free(points)


@dataclass(frozen=True)
class HardConstraints(Remedy):
    """u = u₀(x) + gate(x, t) · network, for ends that are periodic or stay where they start."""

    def configure(self, spec):
        extra = [Periodic()] if spec.problem.periodic else []
        return replace(spec, remedies=(*extra, *spec.remedies))

    def network(self, network, problem, streams):
        return Constrained(network, problem)

    def terms(self, terms, jets, problem):
        return {name: term for name, term in terms.items() if term.on == "interior"}
