"""Our loss and gradient against the usual PINN code, on the same work in one process."""

from collections.abc import Callable
from statistics import median
from time import perf_counter
from typing import Any

from pinncheck.analysis.kernels import objective_of
from pinncheck.bench.usual import UsualStyle
from pinncheck.errors import require_choice
from pinncheck.training import Machine, RunSpec

AGREEMENT = {"fp32": 1e-3, "fp64": 1e-10}
"""The largest relative gap between the two gradients: some thousands of roundings in FP32."""


def compare(spec: RunSpec, machine: Machine = Machine(), rounds: int = 15) -> dict[str, Any]:
    """Check that both give the same loss and gradient, then time them in turn."""
    spec = spec.resolved()
    require_choice("problem to time", spec.problem.name, ("convection", "reaction", "wave"))
    require_choice("model to time", type(spec.model).__name__, ("MLP", "SSM"))
    with machine.configured():
        ours = objective_of(spec, machine)
        usual = UsualStyle(spec, ours.loss.network, ours.points)
        (loss, gradient), evaluation = usual.evaluate(), ours.evaluate()
        gap = max(
            float((evaluation.loss / loss - 1).abs()),
            float((evaluation.gradient - gradient).norm() / gradient.norm()),
        )
        if not gap <= AGREEMENT[spec.precision]:
            raise AssertionError(f"The two differ by {gap:.2g}, so they are not the same work.")

        def afresh() -> float:
            # An objective remembers its last point.
            ours.theta[-1] += 1e-6
            return float(ours.evaluate().loss)

        pairs = [
            (_seconds(afresh), _seconds(lambda: float(usual.evaluate()[0]))) for _ in range(rounds)
        ]
    ratios = [theirs / mine for mine, theirs in pairs]
    return {
        "ours_seconds": median(mine for mine, _ in pairs),
        "usual_seconds": median(theirs for _, theirs in pairs),
        "ratio": median(ratios),
        "ratio_range": [min(ratios), max(ratios)],
        "gap": gap,
        "compiled": ours.compiled,
        "compile_seconds": ours.compile_seconds,
    }


def _seconds(work: Callable[[], float]) -> float:
    """The second of two calls, so that neither side pays for the other having filled the cache."""
    work()
    began = perf_counter()
    work()
    return perf_counter() - began
