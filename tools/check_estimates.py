"""Compare the error estimate with the true error on the trained runs in the run store.

An argument, if any, is the most runs to take of each spec, whatever their seeds.
Exits 1 if the estimate is below the true error at any time of any run.
"""

import json
import sys
from collections import Counter
from collections.abc import Iterator
from math import isfinite
from typing import Any

import torch

from pinncheck import models, problems, remedies, training
from pinncheck.analysis.estimate import estimate_error, true_error
from pinncheck.report.terminal.progress import title
from pinncheck.runs import Store
from pinncheck.runs.stored import read_run
from pinncheck.training import RunSpec, Solution
from pinncheck.training.loss import Loss

KINDS = {k: v for part in (models, problems, remedies, training) for k, v in vars(part).items()}


def rebuilt(described: Any) -> Any:
    """Undo `describe`."""
    if isinstance(described, dict):
        settings = {key: rebuilt(value) for key, value in described.items() if key != "type"}
        return KINDS[described["type"]](**settings)
    return tuple(map(rebuilt, described)) if isinstance(described, list) else described


def stored_runs(most: int) -> Iterator[tuple[RunSpec, float, Solution]]:
    """Each run's spec, error and field. Diverged runs and users' own classes are left out."""
    taken: Counter[str] = Counter()
    for path in sorted(Store().folder.glob("*.npz")):
        if not (run := read_run(path)) or not isfinite(run.record.rl2):
            continue
        if taken[cell := json.dumps(run.record.spec | {"seed": 0})] < most:
            try:
                spec = rebuilt(run.record.spec)
            except (KeyError, TypeError) as error:
                print(f"{path.name} is left out: {error!r}", file=sys.stderr)
                continue
            taken[cell] += 1
            pieces = zip(run.starts.tolist(), torch.tensor(run.weights), strict=True)
            yield spec, run.record.rl2, Solution(Loss(spec), dict(pieces))


def main(most: int) -> int:
    lowest = []
    print("rL2\testimate/error: overall\tlowest\tsettled\trun")
    for spec, rl2, field in stored_runs(most):
        found = estimate_error(field, spec.problem)
        # Every fifth node visits each place in a panel of six, at a fifth of the cost.
        bound, error = found.bound[::5], true_error(field, spec.problem, found.times[::5])
        lowest.append(float((bound / error).min()))
        overall = bound.norm() / error.norm()
        print(f"{rl2:.2e}\t{overall:.2f}\t{lowest[-1]:.2f}\t{found.settled}\t{title(spec)}")
    below = sum(ratio < 1 for ratio in lowest)
    print(f"{len(lowest)} runs; the estimate is below the true error on {below}")
    return int(below > 0 or not lowest)


if __name__ == "__main__":
    torch.set_num_threads(1)
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else sys.maxsize))
