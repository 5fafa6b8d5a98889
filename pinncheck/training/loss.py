"""The terms of a physics-informed loss, as a pure function of one parameter vector."""

from collections.abc import Callable
from functools import partial
from math import prod

import torch
from torch import Tensor, nn

from pinncheck.calculus import Field, Jet
from pinncheck.models import Model
from pinncheck.problems import Problem
from pinncheck.streams import Streams
from pinncheck.training.points import Points
from pinncheck.training.remedy import Term
from pinncheck.training.spec import LossWeights, RunSpec


def problem_terms(
    problem: Problem, jets: dict[str, Jet], points: Points, weights: LossWeights
) -> dict[str, Term]:
    """The residual, the conditions and any observations: Eq. 1 of the paper."""
    found = {"interior": {"residual": problem.residual(jets["interior"])}}
    for name in ("initial", "data"):
        if name in points:
            # A window's first output is the one at the point itself.
            found[name] = {name: jets[name].value[..., :1] - points[name][..., 2:]}
    found["initial"] |= problem.start(jets["initial"])
    if "boundary" in jets:
        ends = jets["boundary"]
        left, right = ends.select(lambda a: a[:, 0]), ends.select(lambda a: a[:, 1])
        found["boundary"] = problem.boundary(left, right)
    return {
        name: Term(on, values, getattr(weights, name.partition(".")[0]))
        for on, named in found.items()
        for name, values in named.items()
    }


def sample(field: Field, model: Model, points: Points) -> dict[str, Jet]:
    """The field on each point set, from one pass over them all: one copy of it to compile."""
    flat = torch.cat([where[..., :2].reshape(-1, 2) for where in points.values()])
    # Whole vector registers keep every row of the activations aligned.
    padding = flat[:1].expand(-len(flat) % 16, 2)
    everywhere = Jet.of(field, model.windows(torch.cat([flat, padding])), model.convention)
    shapes = [where.shape[:-1] for where in (*points.values(), padding)]

    def part(index: int, values: Tensor) -> Tensor:
        return values.split([prod(shape) for shape in shapes])[index].unflatten(0, shapes[index])

    return {name: everywhere.select(partial(part, index)) for index, name in enumerate(points)}


class Loss:
    """A spec's network and terms. All trained numbers lie in one vector, `theta`."""

    def __init__(self, spec: RunSpec, device: torch.device | str = "cpu") -> None:
        self.spec = spec
        self.network = _assemble(spec).to(device, spec.dtype)
        self.shapes = {name: weight.shape for name, weight in self.network.named_parameters()}
        self.buffers = dict(self.network.named_buffers())
        weights = nn.utils.parameters_to_vector(self.network.parameters()).detach()
        self.start = torch.cat([weights, weights.new_zeros(1)]) if spec.inverse else weights

    def constants(self, problem: Problem) -> list[Tensor]:
        """What varies between runs without being trained, and so must not be compiled in."""
        known = problem.coefficients
        if inverse := self.spec.inverse:
            known[inverse.unknown] = inverse.guess
        return [*map(self.start.new_tensor, known.values()), *self.buffers.values()]

    def coefficients(self, theta: Tensor, constants: list[Tensor]) -> dict[str, Tensor]:
        values = dict(zip(self.spec.problem.coefficients, constants, strict=False))
        if inverse := self.spec.inverse:
            values[inverse.unknown] = values[inverse.unknown] * theta[-1].exp()
        return values

    def field(self, theta: Tensor, constants: list[Tensor]) -> Field:
        """The network at `theta`, as a map of windows."""
        sizes = [shape.numel() for shape in self.shapes.values()]
        pieces = zip(self.shapes.items(), theta[: sum(sizes)].split(sizes), strict=True)
        state = {name: piece.view(shape) for (name, shape), piece in pieces}
        state |= zip(self.buffers, constants[len(self.spec.problem.coefficients) :], strict=True)
        return lambda windows: torch.func.functional_call(self.network, state, windows)

    def terms(self, theta: Tensor, constants: list[Tensor], points: Points) -> dict[str, Term]:
        spec = self.spec
        problem = spec.problem.with_tensors(self.coefficients(theta, constants))
        jets = sample(self.field(theta, constants), spec.model, points)
        terms = problem_terms(problem, jets, points, spec.weights)
        for remedy in spec.remedies:
            terms = remedy.terms(terms, jets)
        return terms

    def predictor(self, theta: Tensor) -> Callable[[Tensor], Tensor]:
        """The prediction at `theta`: `(..., 2)` to `(..., 1)`, in the points' dtype and device."""
        field = self.field(theta.detach().clone(), self.constants(self.spec.problem))

        def predict(points: Tensor) -> Tensor:
            batches = points.to(theta).reshape(-1, points.shape[-1]).split(4096)
            values = [field(self.spec.model.seen_by_first(batch))[:, 0] for batch in batches]
            return torch.cat(values).to(points).view(*points.shape[:-1], 1)

        return predict


def _assemble(spec: RunSpec) -> nn.Module:
    streams, inputs, layers = Streams(spec.seed), 2, []
    for remedy in spec.remedies:
        layer = remedy.embedding(spec.problem, inputs, streams / type(remedy).__name__)
        if layer is not None:
            layers.append(layer)
            inputs = layer(torch.zeros(1, inputs, dtype=torch.float64)).shape[-1]
    return nn.Sequential(*layers, spec.model.build(streams / "model", inputs))
