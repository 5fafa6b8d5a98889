"""Each side of a comparison, in a process of its own so that its peak memory is its own."""

import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, redirect_stdout
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from math import inf
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import torch

from pinncheck.analysis.kernels import objective_of
from pinncheck.bench.peer import Peer
from pinncheck.bench.usual import UsualStyle
from pinncheck.bench.xde import DeepXDE
from pinncheck.calculus.compiler import compile_function
from pinncheck.models import MLP
from pinncheck.runs import Store
from pinncheck.runs.workers import Worker
from pinncheck.training import Machine, RunSpec, train
from pinncheck.training.loss import Loss
from pinncheck.training.scoring import score
from pinncheck.training.stages import plan, stage_points

PEERS: dict[str, Callable[..., Peer]] = {"usual": UsualStyle, "deepxde": DeepXDE}
NO_DEEPXDE = 'DeepXDE is not installed, so it is left out. In a clone: pip install ".[bench]"'


def peers_for(spec: RunSpec) -> tuple[list[str], list[str]]:
    """The peers that have this model, and a note if one of them is not installed."""
    if not isinstance(spec.model, MLP):
        return ["usual"], []
    return (list(PEERS), []) if find_spec("deepxde") else (["usual"], [NO_DEEPXDE])


class Ours:
    def __init__(self, spec: RunSpec, machine: Machine) -> None:
        self.spec, self.machine = spec, machine

    def first(self) -> tuple[float, np.ndarray]:
        """The loss and gradient at the initial weights."""
        self.objective = objective_of(self.spec, self.machine)
        evaluation = self.objective.evaluate()
        return float(evaluation.loss), evaluation.gradient.cpu().numpy()

    def evaluation(self) -> float:
        def afresh() -> float:
            # An objective remembers its last point.
            self.objective.latest = None
            return float(self.objective.evaluate().loss)

        return seconds(afresh)

    def iteration(self) -> float:
        """The seconds of a whole training, for each evaluation that it made."""
        record = train(replace(self.spec, evaluation_grid=11), self.machine).record
        return record.train_seconds / record.evaluations

    def study(self, seeds: int, folder: str) -> dict[str, Any]:
        # Inductor keeps headers in the temporary folder, whatever its cache is.
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = tempfile.tempdir = folder
        store = Store(Path(folder, "runs"))
        runs = [store.run(replace(self.spec, seed=n), self.machine).record for n in range(seeds)]
        return {
            "rl2": [run.rl2 for run in runs],
            "evaluations": sum(run.evaluations for run in runs),
            "compile_seconds": sum(run.compile_seconds for run in runs),
        }

    def facts(self) -> dict[str, Any]:
        names = "compiled", "compile_seconds", "product_flops"
        return {name: getattr(self.objective, name) for name in names}

    def product_rate(self) -> float:
        """Operations a second in a large square product: torch's, or ours if that is faster."""
        size = 7680 if self.machine.device == "cuda" else 960
        a, b = torch.rand(2, size, size, dtype=self.spec.dtype, device=self.machine.device)

        def plain(a: torch.Tensor, b: torch.Tensor) -> list[torch.Tensor]:
            return [a @ b]

        def timed(product: Any) -> float:
            return seconds(lambda: float(product(a, b)[0][0, 0]))

        return 2 * size**3 / min(map(timed, [plain, compile_function(plain, [a, b]).run] * 3))


class Theirs:
    """The same questions, put to a peer."""

    def __init__(self, name: str, spec: RunSpec, machine: Machine) -> None:
        self.make, self.spec, self.device = PEERS[name], spec, machine.device

    def peer(self, seed: int) -> Peer:
        spec = replace(self.spec, seed=seed)
        with torch.device("cpu"):
            network, points = Loss(spec, self.device).network, stage_points(spec, plan(spec)[0])
        return self.make(
            spec, network, {name: at.to(self.device, spec.dtype) for name, at in points.items()}
        )

    def first(self) -> tuple[float, np.ndarray]:
        self.made = self.peer(self.spec.seed)
        loss, gradient = self.made.evaluate()
        return float(loss), gradient.cpu().numpy()

    def evaluation(self) -> float:
        return seconds(lambda: float(self.made.closure()))

    def iteration(self) -> float:
        peer, began = self.peer(self.spec.seed), perf_counter()
        peer.train(self.spec.optimizers)
        if self.device == "cuda":
            torch.cuda.synchronize()
        return (perf_counter() - began) / peer.evaluations

    def study(self, seeds: int, folder: str) -> dict[str, Any]:
        spec, errors, evaluations = self.spec, [], 0
        for peer in map(self.peer, range(seeds)):
            peer.train(spec.optimizers, spec.max_evaluations or inf)

            def field(points: torch.Tensor, peer: Peer = peer) -> torch.Tensor:
                batches = points.to(self.device, spec.dtype).split(4096)
                return torch.cat([peer.predict(batch) for batch in batches]).to(points)

            with torch.device("cpu"):
                errors.append(score(field, spec.problem, spec.evaluation_grid).rl2)
            evaluations += peer.evaluations
        return {"rl2": errors, "evaluations": evaluations}


def seconds(work: Callable[[], float]) -> float:
    """Quick work is timed on a second call, so that nobody pays for a cache that another filled."""
    for _ in range(2):
        began = perf_counter()
        work()
        if (taken := perf_counter() - began) > 0.2:
            break
    return taken


def peak_bytes(machine: Machine) -> int | None:
    """The most memory that this process has held on the device; on a CPU, as Linux counts it."""
    if machine.device == "cuda":
        return torch.cuda.max_memory_reserved()
    # `getrusage` would count the parent's memory too.
    status = Path("/proc/self/status")
    found = re.search(r"VmHWM:\s*(\d+)", status.read_text()) if status.exists() else None
    return 1024 * int(found[1]) if found else None


_side: dict[str, Any] = {}


def _answer(name: str, spec: RunSpec, machine: Machine, question: str, *arguments: Any) -> Any:
    if question == "peak_bytes":
        return peak_bytes(machine)
    made = Ours(spec, machine) if name == "ours" else Theirs(name, spec, machine)
    with machine.configured(), redirect_stdout(sys.stderr):
        return getattr(_side.setdefault(name, made), question)(*arguments)


@contextmanager
def side(name: str, spec: RunSpec, machine: Machine) -> Iterator[Callable[..., Any]]:
    """A way to call the methods of `Ours` or `Theirs`, or `peak_bytes`, in a new process."""
    with closing(Worker()) as call:
        yield partial(call, _answer, name, spec, machine)
