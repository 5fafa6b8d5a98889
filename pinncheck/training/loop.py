"""The only training loop."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby
from math import ceil, inf
from time import perf_counter
from typing import Any

import torch
from torch import Tensor

from pinncheck.streams import Streams
from pinncheck.training.loss import Loss
from pinncheck.training.machine import Machine
from pinncheck.training.objective import BudgetSpent, Evaluation, Objective
from pinncheck.training.optimizers import Outcome
from pinncheck.training.points import Points, uniform_points
from pinncheck.training.record import RunRecord, Stop
from pinncheck.training.remedy import Stage, Step
from pinncheck.training.scoring import TIME_BINS, by_time, score
from pinncheck.training.spec import RunSpec, describe

Progress = Callable[[int, int, float], None]
"""Called after each step with the steps done, the steps planned and the loss."""

HISTORY_LENGTH = 20
HISTORY_GRID = 48
"""Coarse, to be cheap; and 47 is prime, so its times fall between a training grid's."""


@dataclass(frozen=True)
class Solution:
    """A trained field, from `(..., 2)` points to `(..., 1)`: a network for each stretch of time."""

    loss: Loss
    pieces: dict[float, Tensor]
    """Parameter vectors by the time from which each is used."""

    def __call__(self, points: Tensor) -> Tensor:
        (_, first), *later = sorted(self.pieces.items())
        values = self.loss.predictor(first)(points)
        for start, theta in later:
            inside = points[..., 1] > start
            values[inside] = self.loss.predictor(theta)(points[inside])
        return values


@dataclass(frozen=True)
class Run:
    record: RunRecord
    field: Solution


def plan(spec: RunSpec) -> list[Stage]:
    stages = [Stage(spec.problem)]
    for remedy in spec.remedies:
        stages = remedy.stages(stages)
    return stages


def stage_points(spec: RunSpec, stage: Stage, so_far: Solution | None = None) -> Points:
    """A stage's points. One that starts late takes its initial values from the field so far."""
    streams = Streams(spec.seed)
    points = spec.points.draw(stage.problem, stage.span, streams / "points")
    if so_far and stage.span[0] > 0:
        points["initial"][:, 2:] = so_far(points["initial"][:, :2])
    if inverse := spec.inverse:
        where = uniform_points(spec.problem, stage.span, inverse.observations, streams / "data")
        noise = (streams / "noise").normal(inverse.observations, scale=inverse.noise)
        points["data"] = torch.column_stack([where, spec.problem.exact(*where.T) + noise])
    return points


def train(spec: RunSpec, machine: Machine = Machine(), progress: Progress | None = None) -> Run:
    """Train and score one spec. Divergence is a result, not an exception."""
    spec = spec.resolved()
    with machine.configured():
        return _Training(spec, machine).run(progress)


class _Training:
    def __init__(self, spec: RunSpec, machine: Machine) -> None:
        self.spec, self.machine, self.stages = spec, machine, plan(spec)
        self.objective = Objective(Loss(spec, machine.device), compile=machine.compile)
        self.field = Solution(self.objective.loss, {})
        self.history: list[dict[str, Any]] = []
        self.rules: list[str] = []
        self.scoring_seconds = 0.0

    def run(self, progress: Progress | None) -> Run:
        theta, began = self.objective.theta, perf_counter()
        total = len(self.stages) * sum(optimizer.length for optimizer in self.spec.optimizers)
        # Denser early, where the loss moves fastest.
        noted = {ceil(total * (i / HISTORY_LENGTH) ** 2) for i in range(HISTORY_LENGTH)}
        stop, last_finite = Stop.FINISHED, theta.clone()
        try:
            for done, (evaluation, rule, stalled) in enumerate(self.steps(), start=1):
                if not evaluation.finite:
                    stop = Stop.DIVERGED
                    theta.copy_(last_finite)
                    break
                stop, last_finite = Stop.STALLED if stalled else Stop.FINISHED, evaluation.theta
                if rule:
                    self.rules.append(rule.value)
                if done in noted:
                    self.note(evaluation)
                if progress:
                    progress(done, total, float(evaluation.loss))
        except BudgetSpent:
            stop = Stop.BUDGET
        seconds = perf_counter() - began - self.objective.compile_seconds - self.scoring_seconds
        return Run(self.record(stop, seconds), self.field)

    def steps(self) -> Iterator[Outcome]:
        spec, objective = self.spec, self.objective
        adaptive = [remedy for remedy in spec.remedies if remedy.adapts]
        for number, stage in enumerate(self.stages):
            objective.pose(stage.problem, stage_points(spec, stage, self.field))
            # Earlier stretches keep the weights they ended with; this one follows the training.
            self.field.pieces.update({t: theta.clone() for t, theta in self.field.pieces.items()})
            self.field.pieces[stage.span[0]] = objective.theta
            states: list[dict[str, Any]] = [{} for _ in adaptive]
            index = 0
            for optimizer in spec.optimizers:
                outcomes = optimizer.run(objective)
                for _ in range(optimizer.length):
                    views = []
                    for remedy, state in zip(adaptive, states, strict=True):
                        streams = Streams(spec.seed) / type(remedy).__name__ / number / index
                        views.append((remedy, Step(index, stage, objective, streams, state)))
                    # All points move first, since weights belong to points.
                    for remedy, step in views:
                        if points := remedy.points(step):
                            objective.move(points)
                    for remedy, step in views:
                        if weights := remedy.weights(step):
                            objective.reweigh(type(remedy), weights)
                    outcome = next(outcomes)
                    stalled = outcome.stalled and not adaptive
                    yield outcome._replace(stalled=stalled)
                    index += 1
                    if stalled:
                        break

    def note(self, evaluation: Evaluation) -> None:
        began = perf_counter()
        squares = evaluation.residuals["residual"].square().mean(-1)
        profile = by_time(squares, self.objective.points["interior"][..., 1], TIME_BINS)
        entry = {
            "evaluations": self.objective.evaluations,
            "loss": _short(evaluation.loss),
            "rl2": _short(score(self.field, self.spec.problem, HISTORY_GRID).rl2),
            "residual_by_time": [_short(value) for value in profile],
        }
        self.history.append(entry)
        self.scoring_seconds += perf_counter() - began

    def record(self, stop: Stop, seconds: float) -> RunRecord:
        spec, objective = self.spec, self.objective
        evaluations, objective.budget = objective.evaluations, inf
        final = objective.evaluate()
        objective.evaluations = evaluations
        self.note(final)
        coefficients = objective.loss.coefficients(objective.theta, objective.constants)
        unknowns = [spec.inverse.unknown] if spec.inverse else []
        return RunRecord(
            spec=describe(spec),
            environment=self.machine.environment(),
            compiled=objective.compiled,
            stop=stop if final.finite else Stop.DIVERGED,
            **score(self.field, spec.problem, spec.evaluation_grid)._asdict(),
            loss=float(final.loss),
            terms={name: float(r.square().mean()) for name, r in final.residuals.items()},
            estimates={name: float(coefficients[name]) for name in unknowns},
            history=self.history,
            rules=[(rule, len(list(calls))) for rule, calls in groupby(self.rules)],
            parameters=objective.theta.numel(),
            evaluations=evaluations,
            train_seconds=seconds,
            compile_seconds=objective.compile_seconds,
        )


def _short(value: float | Tensor) -> float:
    """Four digits: enough for a plot, and a fraction of the size."""
    return float(f"{value:.4g}")
