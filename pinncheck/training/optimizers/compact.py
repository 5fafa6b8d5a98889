"""L-BFGS whose direction is four matrix products, where torch's is a loop over the history."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.optim.lbfgs import _strong_wolfe

from pinncheck.errors import require_at_least
from pinncheck.training.optimizers.base import Memory, Minimand, Outcome, Rule, Search
from pinncheck.training.optimizers.lbfgs import LBFGS


@dataclass(frozen=True)
class CompactLBFGS(LBFGS):
    """Takes torch's steps, up to rounding, with torch's line search and stopping tests.

    A pair is kept if y·s is above `curvature`, which torch fixes at 1e-10. On CUDA an iteration
    waits for the device about a dozen times, where torch's waits twice for each pair.
    """

    curvature: float = 1e-10

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(0, self, "curvature")

    def run(self, objective: Minimand, memory: Memory | None = None) -> Iterator[Outcome | None]:
        state = {} if memory is None else memory
        state.setdefault("calls", 0)
        while state["calls"] < self.calls:
            with Search(objective, state.get("call", {}).get("loss")) as search:
                rule = self._iterate(objective, search, state)
                end = objective.evaluate() if rule else None
            if end:
                state["calls"] += 1
                yield Outcome(end, rule, stalled=not state.pop("call")["changed"])
            else:
                yield None

    def _iterate(self, objective: Minimand, search: Search, state: Memory) -> Rule | None:
        """One iteration, and the rule if it ends the call. The tests come in torch's order."""
        theta = objective.theta
        if "call" not in state:
            start = search.evaluate()
            call = {"loss": float(start.loss), "gradient": start.gradient, "changed": False}
            state["call"] = call | {"iterations": 0, "evaluations": 1}
            if state.setdefault("version", objective.version) != objective.version:
                # The loss changed, so the last step's change of gradient is not curvature.
                state["version"], state["gradient"] = objective.version, start.gradient
            if start.gradient.abs().max() <= self.tolerance_grad:
                return Rule.SMALL_GRADIENT
        call = state["call"]
        loss, gradient, first = call["loss"], call["gradient"], "step" not in state
        if not first:
            y, s = gradient - state["gradient"], state["step"]
            if (ys := y.dot(s)) > self.curvature:
                _remember(state, s, y, ys, self.history)
                call["changed"] = True
        d = _direction(state, gradient)
        t = min(1.0, 1.0 / gradient.abs().sum()) if first else 1.0
        call["iterations"] += 1
        call["changed"] |= first
        state["gradient"], slope = gradient, gradient.dot(d)
        if slope > -self.tolerance_change:
            state["step"] = d * t
            return Rule.SMALL_SLOPE

        def along(origin: Tensor, t: Any, d: Tensor) -> tuple[float, Tensor]:
            torch.add(origin, d, alpha=t, out=theta)
            evaluation = search.evaluate()
            return float(evaluation.loss), evaluation.gradient

        origin, most = theta.clone(), self.iterations * 5 // 4
        call["loss"], call["gradient"], t, used = _strong_wolfe(
            along, origin, t, d, loss, gradient, slope, max_ls=most - call["evaluations"]
        )
        torch.add(origin, d, alpha=t, out=theta)
        state["step"] = d * t
        call["evaluations"] += used
        call["changed"] = call["changed"] or not torch.equal(theta, origin)
        if call["iterations"] == self.iterations:
            return Rule.ITERATIONS
        if call["evaluations"] >= most:
            return Rule.EVALUATIONS
        if call["gradient"].abs().max() <= self.tolerance_grad:
            return Rule.SMALL_GRADIENT
        if state["step"].abs().max() <= self.tolerance_change:
            return Rule.SMALL_STEP
        return Rule.SMALL_CHANGE if abs(call["loss"] - loss) < self.tolerance_change else None


def _remember(state: Memory, s: Tensor, y: Tensor, ys: Tensor, history: int) -> None:
    """Put a pair in the oldest one's row of S and Y, and update R⁻¹.

    R is the triangle of the products s_i·y_j in which pair i is no newer than pair j. Striking out
    the oldest pair's row and column of R⁻¹ leaves the inverse of what remains of R, and a new pair
    adds one column, so nothing is ever solved or moved.
    """
    if "S" not in state:
        rows = {name: s.new_zeros(history, len(s)) for name in "SY"}
        state.update(rows, inverse=s.new_zeros(history, history), D=s.new_zeros(history), pairs=0)
    row, inverse = state["pairs"] % history, state["inverse"]
    state["pairs"] += 1
    state["S"][row], state["Y"][row], state["D"][row] = s, y, ys
    inverse[row] = 0
    used = min(state["pairs"], history)
    inverse[:, row] = inverse[:, :used] @ (state["S"][:used] @ y) / -ys
    inverse[row, row] = 1 / ys
    state["scale"] = ys / y.dot(y)


def _direction(state: Memory, gradient: Tensor) -> Tensor:
    """−Hg. Each loop of the two-loop recursion is a triangular system in R."""
    if "S" not in state:
        return -gradient
    used = min(state["pairs"], len(state["S"]))
    S, Y, inverse = state["S"][:used], state["Y"][:used], state["inverse"][:used, :used]
    alpha = inverse @ (S @ gradient)
    r = torch.addmv(gradient, Y.T, alpha, beta=-1) * state["scale"]
    return torch.addmv(r, S.T, torch.addcmul(Y @ r, state["D"][:used], alpha) @ inverse, alpha=-1)
