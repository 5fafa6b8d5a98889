"""The terms of a physics-informed loss, as a pure function of one parameter vector."""

from collections.abc import Callable, Iterator
from functools import partial
from math import prod

import torch
from torch import Tensor

from pinncheck.calculus import Field, Jet
from pinncheck.errors import InputError
from pinncheck.models import Model
from pinncheck.problems import Problem
from pinncheck.training.building import Cost, assemble, assemble_at_a_cost
from pinncheck.training.points import Points
from pinncheck.training.remedy import Remedy, Term
from pinncheck.training.spec import LossWeights, RunSpec, is_foreign
from pinncheck.usercode import place_of


def problem_terms(
    problem: Problem, jets: dict[str, Jet], points: Points, weights: LossWeights
) -> dict[str, Term]:
    """The residual, the conditions and any observations: Eq. 1 of the paper."""
    terms: dict[str, Term] = {}

    def add(on: str, named: dict[str, Tensor]) -> None:
        for name, values in named.items():
            if name in terms:
                raise InputError(f"{problem.name}: two terms are named {name!r}. Rename yours.")
            terms[name] = Term(on, values, getattr(weights, "residual" if on == "interior" else on))

    def match(name: str) -> None:
        # A window's first output is the one at the point itself.
        add(name, {name: jets[name].value[..., :1] - points[name][..., 2:3]})

    add("interior", {"residual": problem.residual(jets["interior"])})
    match("initial")
    if points["initial"].shape[-1] > 3:
        handed_on = points["initial"][..., 3:]
        add("initial", {"initial.velocity": jets["initial"].dt[..., :1] - handed_on})
    else:
        add("initial", problem.start(jets["initial"]))
    if "data" in points:
        match("data")
    if "boundary" in jets:
        ends = jets["boundary"]
        left, right = ends.select(lambda a: a[:, 0]), ends.select(lambda a: a[:, 1])
        add("boundary", problem.boundary(left, right))
    return terms


def padded(count: int) -> int:
    """A number of points that suits a row of activations.

    Whole vector registers keep every row aligned. Rows a multiple of 128 apart would compete for
    the same few places in the cache.
    """
    whole = count + -count % 16
    return whole if whole % 128 else whole + 16


def sample(field: Field, model: Model, points: Points) -> dict[str, Jet]:
    """The field on each point set, from one pass over them all: one copy of it to compile."""
    flat = torch.cat([where[..., :2].reshape(-1, 2) for where in points.values()])
    padding = flat[:1].expand(padded(len(flat)) - len(flat), 2)
    everywhere = Jet.of(field, model.windows(torch.cat([flat, padding])), model.convention)
    shapes = [where.shape[:-1] for where in (*points.values(), padding)]

    def part(index: int, values: Tensor) -> Tensor:
        return values.split([prod(shape) for shape in shapes])[index].unflatten(0, shapes[index])

    return {name: everywhere.select(partial(part, index)) for index, name in enumerate(points)}


def sample_apart(field: Field, model: Model, points: Points) -> dict[str, Jet]:
    """The same jets, each of which is computed only if a term that is used needs it."""
    windows = {name: model.windows(where[..., :2]) for name, where in points.items()}
    return {name: Jet.of(field, where, model.convention) for name, where in windows.items()}


Sampler = Callable[[Field, Model, Points], dict[str, Jet]]


class Loss:
    """A spec's network and terms. All trained numbers lie in one vector, `theta`."""

    def __init__(self, spec: RunSpec, device: torch.device | str = "cpu") -> None:
        self.spec = spec.blind()
        self.foreign = is_foreign(spec)
        """Whether users' code takes part, which is checked where ours is tested."""
        methods = {"interior": "residual", "initial": "start", "boundary": "boundary"}
        self.places = {on: place_of(getattr(spec.problem, name)) for on, name in methods.items()}
        """Where a user's problem states the terms on each point set."""
        built = assemble_at_a_cost(self.spec) if self.foreign else (assemble(self.spec), Cost())
        self.network, self.building = built[0].to(device, spec.dtype), built[1]
        theirs = list(filter(is_foreign, spec.remedies))
        self.foreign_network = is_foreign(spec.model) or any(
            remedy.has("embedding", "network") for remedy in theirs
        )
        self.foreign_terms = (
            self.foreign_network or is_foreign(spec.problem) or any(r.has("terms") for r in theirs)
        )
        """Whether users' code runs in each evaluation, and not only between them."""
        every = dict(self.network.named_parameters())
        trained = {name: weight for name, weight in every.items() if weight.requires_grad}
        if not trained:
            raise InputError("The network has no parameters to train.")
        self.shapes = {name: weight.shape for name, weight in trained.items()}
        frozen = {name: weight.detach() for name, weight in every.items() if name not in trained}
        self.buffers = dict(self.network.named_buffers()) | frozen
        weights = torch.cat([weight.detach().flatten() for weight in trained.values()])
        self.start = torch.cat([weights, weights.new_zeros(1)]) if spec.inverse else weights

    def constants(self, problem: Problem, start: float = 0.0) -> list[Tensor]:
        """What varies between runs without being trained, and so must not be compiled in.

        A layer learns when its stretch of time starts through a buffer named `stage_start`.
        """
        known = problem.coefficients
        if inverse := self.spec.inverse:
            known[inverse.unknown] = inverse.guess
        buffers = [
            torch.full_like(buffer, start) if name.endswith("stage_start") else buffer
            for name, buffer in self.buffers.items()
        ]
        return [*map(self.start.new_tensor, known.values()), *buffers]

    def coefficients(self, theta: Tensor, constants: list[Tensor]) -> dict[str, Tensor]:
        values = dict(zip(self.spec.problem.coefficients, constants, strict=False))
        if inverse := self.spec.inverse:
            values[inverse.unknown] = values[inverse.unknown] * theta[-1].exp()
        return values

    def split(self, theta: Tensor) -> list[Tensor]:
        """Views of `theta` in the shapes of the network's parameters, then of any unknown."""
        shapes = [*self.shapes.values(), *([torch.Size([1])] if self.spec.inverse else [])]
        pieces = theta.split([shape.numel() for shape in shapes])
        return [piece.view(shape) for piece, shape in zip(pieces, shapes, strict=True)]

    def field(self, theta: Tensor, constants: list[Tensor]) -> Field:
        """The network at `theta`, as a map of windows."""
        state = dict(zip(self.shapes, self.split(theta), strict=False))
        state |= zip(self.buffers, constants[len(self.spec.problem.coefficients) :], strict=True)
        return lambda windows: torch.func.functional_call(self.network, state, windows)

    def drafts(
        self, theta: Tensor, constants: list[Tensor], points: Points, sampler: Sampler = sample
    ) -> Iterator[tuple[Remedy | None, dict[str, Term]]]:
        """The problem's terms, and then the terms as each remedy leaves them."""
        spec = self.spec
        problem = spec.problem.with_tensors(self.coefficients(theta, constants))
        jets = sampler(self.field(theta, constants), spec.model, points)
        terms = problem_terms(problem, jets, points, spec.weights)
        yield None, terms
        for remedy in spec.remedies:
            terms = remedy.terms(dict(terms), jets, problem)
            if not (isinstance(terms, dict) and terms):
                raise InputError(f"{place_of(remedy.terms)}: return the terms, as a dict by name.")
            yield remedy, terms

    def terms(
        self, theta: Tensor, constants: list[Tensor], points: Points, sampler: Sampler = sample
    ) -> dict[str, Term]:
        return list(self.drafts(theta, constants, points, sampler))[-1][1]

    def predictor(self, theta: Tensor, start: float = 0.0) -> Field:
        """The prediction at `theta`: `(..., 2)` to `(..., 1)`, in the points' dtype and device."""
        field = self.field(theta.detach().clone(), self.constants(self.spec.problem, start))

        def predict(points: Tensor) -> Tensor:
            batches = points.to(theta).reshape(-1, points.shape[-1]).split(4096)
            values = [field(self.spec.model.seen_by_first(batch))[:, 0] for batch in batches]
            return torch.cat(values).to(points).view(*points.shape[:-1], 1)

        return predict
