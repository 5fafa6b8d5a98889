"""torch's Adam and L-BFGS, stepped one call at a time and asked why they stopped."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import torch
from torch import Tensor

from pinncheck.errors import require_at_least
from pinncheck.training.objective import BudgetSpent, Evaluation


class Rule(StrEnum):
    """What ended one L-BFGS call. The last three are the tests against `tolerance_change`."""

    ITERATIONS = "iterations"
    EVALUATIONS = "evaluations"
    SMALL_GRADIENT = "small-gradient"
    SMALL_SLOPE = "small-slope"
    SMALL_STEP = "small-step"
    SMALL_CHANGE = "small-change"


class Outcome(NamedTuple):
    """The latest evaluation of a step. `stalled` means that repeating it would change nothing."""

    evaluation: Evaluation
    rule: Rule | None = None
    stalled: bool = False
    converged: bool = False


Memory = dict[str, Any]


class Minimand(Protocol):
    """What an optimizer needs. It moves `theta` in place."""

    theta: Tensor
    version: int

    def evaluate(self) -> Evaluation: ...


@dataclass(frozen=True)
class Optimizer(ABC):
    first_order: ClassVar[bool] = False
    """Whether it follows any gradient that it is given, with no search along it."""

    @property
    @abstractmethod
    def length(self) -> int:
        """How many steps the loop takes."""

    @abstractmethod
    def run(self, objective: Any, memory: Memory | None = None) -> Iterator[Outcome | None]:
        """Take one step each time the iterator advances, or part of one and yield None.

        Whenever it yields, `memory` holds all that a new `run` needs to continue from there.
        """


@dataclass(frozen=True)
class Adam(Optimizer):
    """Full-batch Adam, whose rate falls smoothly by `decay` every `decay_steps`."""

    first_order = True
    steps: int
    rate: float = 1e-3
    decay: float = 1.0
    decay_steps: int = 1000

    def __post_init__(self) -> None:
        require_at_least(1, self, "steps", "decay_steps")
        require_at_least(0, self, "rate", "decay")

    @property
    def length(self) -> int:
        return self.steps

    def run(
        self,
        objective: Minimand,
        memory: Memory | None = None,
        bend: Callable[[Tensor], Tensor] = lambda gradient: gradient,
        other: torch.optim.Optimizer | None = None,
    ) -> Iterator[Outcome]:
        """`bend` changes each gradient. `other` steps in Adam's place, on views of `theta`."""
        state = {} if memory is None else memory
        if other and "other" in state:
            other.load_state_dict(state["other"])
        for step in range(state.get("steps", 0), self.steps):
            evaluation = objective.evaluate()
            if other:
                _step_views(other, objective, bend)
                state["other"] = other.state_dict()
            else:
                rate = self.rate * self.decay ** (step / self.decay_steps)
                _step_adam(state, objective.theta, bend(evaluation.gradient), rate)
            state["steps"] = step + 1
            yield Outcome(evaluation)


def _step_adam(state: Memory, theta: Tensor, gradient: Tensor, rate: float) -> None:
    """The kernel of `torch.optim.Adam(fused=True)`, whose wrapper costs ten times as much."""
    if "moments" not in state:
        state["moments"] = [torch.zeros_like(theta), torch.zeros_like(theta)]
        state["count"] = torch.zeros((), device=theta.device, dtype=torch.float32)
    (first, second), count = state["moments"], state["count"].add_(1)
    defaults: Memory = {"beta1": 0.9, "beta2": 0.999, "weight_decay": 0.0, "eps": 1e-8}
    tensors: Any = [theta], [gradient.contiguous()], [first], [second], [], [count]
    torch._fused_adam_(*tensors, lr=rate, amsgrad=False, maximize=False, **defaults)


def _step_views(
    optimizer: torch.optim.Optimizer, objective: Minimand, bend: Callable[[Tensor], Tensor]
) -> None:
    with Search(objective) as search:

        def closure() -> Any:
            evaluation = search.evaluate()
            gradient = bend(evaluation.gradient)
            for view in (view for group in optimizer.param_groups for view in group["params"]):
                start = view.storage_offset() - objective.theta.storage_offset()
                view.grad = gradient[start : start + view.numel()].view_as(view).clone()
            return evaluation.loss

        optimizer.step(closure)


class Search:
    """Evaluates a line search's points, and leaves `theta` at the best if the budget runs out."""

    def __init__(self, objective: Minimand, loss: float | None = None) -> None:
        self.objective, self.best, self.lowest = objective, objective.theta.clone(), loss

    def evaluate(self) -> Evaluation:
        evaluation = self.objective.evaluate()
        loss = float(evaluation.loss)
        if self.lowest is None or loss < self.lowest:
            self.best, self.lowest = evaluation.theta, loss
        return evaluation

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is BudgetSpent:
            self.objective.theta.copy_(self.best)


@dataclass(frozen=True)
class LBFGS(Optimizer):
    """Repeated calls of `torch.optim.LBFGS.step` with the strong-Wolfe search; torch's defaults."""

    calls: int
    iterations: int = 20
    history: int = 100
    tolerance_change: float = 1e-9
    tolerance_grad: float = 1e-7

    def __post_init__(self) -> None:
        require_at_least(1, self, "calls", "history")
        # With one iteration a call, torch leaves the line search no trials to backtrack with.
        require_at_least(2, self, "iterations")
        require_at_least(0, self, "tolerance_change", "tolerance_grad")

    @property
    def length(self) -> int:
        return self.calls

    def run(self, objective: Minimand, memory: Memory | None = None) -> Iterator[Outcome | None]:
        lbfgs = torch.optim.LBFGS(
            [objective.theta],
            max_iter=self.iterations,
            history_size=self.history,
            tolerance_change=self.tolerance_change,
            tolerance_grad=self.tolerance_grad,
            line_search_fn="strong_wolfe",
        )
        state = lbfgs.state[objective.theta] = {} if memory is None else memory
        for call in range(state.get("calls", 0), self.calls):
            if "prev_flat_grad" in state and state["version"] != objective.version:
                # The loss changed, so the last step's change of gradient is not curvature.
                # Making it zero has torch drop that one pair and keep the rest of its history.
                state["prev_flat_grad"] = objective.evaluate().gradient.clone()
            state["version"], state["calls"] = objective.version, call + 1
            yield _call(lbfgs, objective)


def _call(lbfgs: torch.optim.LBFGS, objective: Minimand) -> Outcome:
    theta = objective.theta
    state = lbfgs.state[theta]
    before, counts = _memory(theta, state), (state.get("n_iter", 0), state.get("func_evals", 0))
    with Search(objective) as search:

        def closure() -> Tensor:
            evaluation = search.evaluate()
            theta.grad = evaluation.gradient
            return evaluation.loss

        lbfgs.step(closure)
        # The next call starts by evaluating this point, so it costs nothing extra.
        end = objective.evaluate()
    rule = _rule(lbfgs, end, state["n_iter"] - counts[0], state["func_evals"] - counts[1])
    stalled = all(map(torch.equal, before, _memory(theta, state)))
    return Outcome(end, rule, stalled)


def _memory(theta: Tensor, state: dict[str, Any]) -> list[Tensor]:
    """All that the next call depends on. The history changes only through its newest pair."""
    newest = (state.get("old_dirs") or [0])[-1]
    values = [theta, newest, *(state.get(name, 0) for name in ("d", "t", "prev_flat_grad"))]
    values.append(len(state.get("old_dirs", ())))
    return [torch.as_tensor(value).to(theta.device, torch.float64, copy=True) for value in values]


def _rule(lbfgs: torch.optim.LBFGS, end: Evaluation, iterations: int, evaluations: int) -> Rule:
    """torch does not say which test ended a call, so repeat its tests in its order."""
    (group,) = lbfgs.param_groups
    state = lbfgs.state[group["params"][0]]
    if iterations == 0:
        return Rule.SMALL_GRADIENT
    if state["prev_flat_grad"].dot(state["d"]) > -group["tolerance_change"]:
        return Rule.SMALL_SLOPE
    if iterations == group["max_iter"]:
        return Rule.ITERATIONS
    if evaluations >= group["max_eval"]:
        return Rule.EVALUATIONS
    if end.gradient.abs().max() <= group["tolerance_grad"]:
        return Rule.SMALL_GRADIENT
    if (state["d"] * state["t"]).abs().max() <= group["tolerance_change"]:
        return Rule.SMALL_STEP
    return Rule.SMALL_CHANGE
