"""Train what a design needs, and judge it."""

import json
from collections.abc import Callable
from dataclasses import asdict, replace
from itertools import takewhile
from typing import Any

from pinncheck.analysis.solvers import classical
from pinncheck.files import strict_json, write_atomically
from pinncheck.judging.comparison import Comparison, compare, scale_explains
from pinncheck.runs import Store, machine_for
from pinncheck.runs.archive import Archive
from pinncheck.runs.keys import digest, work_key
from pinncheck.runs.pool import Crash, Result, Wanted, train_all
from pinncheck.training import Machine, RunRecord, RunSpec
from pinncheck.trials import preflight
from pinncheck.trials.bearings import bearings
from pinncheck.trials.design import Case, Design
from pinncheck.trials.ranking import errors_of, rivals, seeded, summary

FORMAT = 1
WORTH_COMPILING = 300
"""With a smaller budget, a study of small networks ends before compiling would."""

Trainer = Callable[[list[Wanted]], list[Result]]


def run_trial(
    design: Design, store: Store | None = None, trainer: Trainer | None = None, rank: bool = False
) -> dict[str, Any]:
    """The result as JSON values, which is also kept beside the store. See docs/formats.md.

    Built-in remedies are ranked if the store or the committed records have their runs. The
    reference recipe is trained if they do not, and with `rank` all the others are too.
    """
    store = store or Store()
    return _Trial(design, store, trainer or (lambda runs: train_all(runs, store)), rank).result()


def confounds(control: list[Result], treatment: list[Result]) -> list[str]:
    """What differs between the places where the two runs of a seed were trained."""
    found = {}
    for first, second in zip(control, treatment, strict=True):
        if isinstance(first, RunRecord) and isinstance(second, RunRecord):
            for name, value in first.environment.items():
                if (other := second.environment.get(name)) != value:
                    found[name] = (
                        f"Confounded: a pair's runs differ in {name}, {value} and {other}."
                    )
    return list(found.values())


class _Trial:
    def __init__(self, design: Design, store: Store, trainer: Trainer, rank: bool) -> None:
        self.design, self.store, self.trainer, self.rank = design, store, trainer, rank
        self.archive = Archive()
        self.results: dict[str, Result] = {}

    def result(self) -> dict[str, Any]:
        design, cases = self.design, self.design.cases()
        machines, notes = zip(*map(self.prepared, cases), strict=True)
        arms = [(c.control, c.treatment) for c in cases]
        self.train([(spec, m) for pair, m in zip(arms, machines, strict=True) for spec in pair])
        pairs = [
            tuple(errors_of(self.of(spec, machine)) for spec in pair)
            for pair, machine in zip(arms, machines, strict=True)
        ]
        compared = compare([(first, second) for first, second in pairs], design.threshold)
        judged = list(zip(cases, machines, compared, strict=True))
        self.train([run for each in judged for run in self.wanted_rivals(*each)])
        result = strict_json(
            {
                "format": FORMAT,
                **{k: getattr(design, k) for k in ("scale", "seeds", "budget", "threshold")},
                "declared": design.declared,
                "cases": [self.case(*each, own) for each, own in zip(judged, notes, strict=True)],
            }
        )
        # By what was compared and not by its code, so that an edit replaces the old result.
        name = digest([design.budget, [(c.arm, c.factors, str(c.control.problem)) for c in cases]])
        folder = self.store.folder.parent / "trials"
        folder.mkdir(exist_ok=True)
        write_atomically(folder / f"{design.scale}-{name[:16]}.json", json.dumps(result).encode())
        return result

    def prepared(self, case: Case) -> tuple[Machine, list[str]]:
        machine, specs = self.machine(), (case.control, case.treatment)
        notes = [note for spec in specs for note in preflight.rehearse(spec, machine)]
        if machine.compile and not all(preflight.compiles(spec, machine) for spec in specs):
            machine = replace(machine, compile=False)
            notes.append("The loss cannot be traced, so both arms ran uncompiled.")
        return machine, [*dict.fromkeys(notes), *preflight.differences(*specs)]

    def machine(self) -> Machine:
        budget = self.design.budget or 0
        return replace(machine_for(self.design.scale), compile=budget > WORTH_COMPILING)

    def train(self, arms: list[Wanted]) -> None:
        # Seed by seed, so that a study cut short has whole pairs.
        runs = [(replace(s, seed=seed), m) for seed in range(self.design.seeds) for s, m in arms]
        new = [run for run in runs if self.store.path(*run).stem not in self.results]
        for run, result in zip(new, self.trainer(new), strict=True):
            self.results[self.store.path(*run).stem] = result

    def of(self, spec: RunSpec, machine: Machine) -> list[Result]:
        """An arm's runs that this trial or the store has, from seed 0 to the first that is not."""
        found = []
        for each in seeded(spec, self.design.seeds):
            result = self.results.get(self.store.path(each, machine).stem)
            if not (result := result or self.store.record(each, machine)):
                break
            found.append(result)
        return found

    def recorded(self, spec: RunSpec) -> list[Result]:
        records = map(self.archive.record, seeded(spec, self.design.seeds))
        return list(takewhile(bool, records))  # type: ignore[arg-type]

    def wanted_rivals(self, case: Case, machine: Machine, compared: Comparison) -> list[Wanted]:
        others, wanted = rivals(case.control, self.design.scale), []
        for name, spec in others.items():
            if (self.rank or name == "reference") and not self.recorded(spec):
                wanted.append((spec, self.machine()))
        if compared.ratio < 1:
            wanted.append((others["loss-scale"], machine))
        return wanted

    def case(
        self, case: Case, machine: Machine, compared: Comparison, notes: list[str]
    ) -> dict[str, Any]:
        control, treatment = self.of(case.control, machine), self.of(case.treatment, machine)
        before, after, threshold = errors_of(control), errors_of(treatment), self.design.threshold
        others = rivals(case.control, self.design.scale)

        def row(results: list[Result], spec: RunSpec) -> dict[str, Any]:
            return summary(results, spec, case.control, threshold)

        rescaled = None
        if compared.ratio < 1:
            results = self.of(others["loss-scale"], machine)
            explains = scale_explains(before, after, errors_of(results))
            rescaled = row(results, others["loss-scale"]) | {"explains_gain": explains}
        arms = {"control": row(control, case.control), "treatment": row(treatment, case.treatment)}
        ranking = [
            {"name": "control", "role": "control", "recorded": False, **arms["control"]},
            {"name": case.arm, "role": "treatment", "recorded": False, **arms["treatment"]},
        ]
        unranked = []
        for name, spec in others.items():
            if work_key(spec) == work_key(case.treatment):
                continue
            fresh = self.of(spec, self.machine())
            results = max(fresh, self.recorded(spec), key=len)
            if results:
                origin = {"name": name, "role": "built-in", "recorded": results is not fresh}
                ranking.append(origin | row(results, spec))
            else:
                unranked.append(name)
        ranking.sort(key=lambda each: each["median"])
        return {
            "problem": str(case.control.problem),
            "arm": case.arm,
            "factors": case.factors,
            **asdict(compared),
            "pairs": [
                _pair(seed, *runs) for seed, runs in enumerate(zip(control, treatment, strict=True))
            ],
            **arms,
            "rescaled": rescaled,
            "rank": 1 + sum(each["median"] < arms["treatment"]["median"] for each in ranking),
            "ranking": ranking,
            "unranked": unranked,
            "classical": classical(case.control.problem, case.control.evaluation_grid),
            "claims": bearings(case, before, compared.verdict),
            "notes": notes + confounds(control, treatment),
            "keys": {"control": work_key(case.control), "treatment": work_key(case.treatment)},
        }


def _pair(seed: int, control: Result, treatment: Result) -> dict[str, Any]:
    results = {"control": control, "treatment": treatment}
    failures = {
        arm: result.reason if isinstance(result, Crash) else "diverged"
        for arm, result in results.items()
        if isinstance(result, Crash) or result.stop == "diverged"
    }
    errors = dict(zip(results, errors_of([control, treatment]), strict=True))
    return {"seed": seed, **errors, "failures": failures}
