"""The rows of docs/speed.md: what each measures, and its target."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

from pinncheck.bench.measuring import cold_study, command, compare, growth
from pinncheck.errors import InputError
from pinncheck.problems import Convection, Problem, Reaction, Wave
from pinncheck.recipes import recipe_spec
from pinncheck.training import Adam, CompactLBFGS, Grid, Machine, RunSpec
from pinncheck.training.optimizers.base import Optimizer
from pinncheck.training.spec import Dtype
from pinncheck.trials.arms import control_spec

GB = 10**9


@dataclass(frozen=True)
class Row:
    measure: Callable[[], dict[str, Any]]
    at_least: dict[str, float]
    at_most: dict[str, float]

    def result(self, judged: bool) -> dict[str, Any]:
        found = self.measure()
        values = found | {"ours_bytes": found.get("peak_bytes", {}).get("ours")}
        met = [(values[name] or 0) >= least for name, least in self.at_least.items()]
        met += [0 < (values[name] or 0) <= most for name, most in self.at_most.items()]
        target = {"at_least": self.at_least, "at_most": self.at_most}
        return found | {"target": target, "met": all(met) if judged else None}


def rows(machine: Machine, smoke: bool = False) -> dict[str, Row]:
    """With `smoke` the work is cut to a trifle, which tries the benchmark and measures nothing."""

    def sized(full: int, trifle: int = 1) -> int:
        return trifle if smoke else full

    def paper(recipe: str, problem: Problem, precision: Dtype = "fp32") -> RunSpec:
        spec = replace(recipe_spec(recipe, problem, "paper"), precision=precision)
        return replace(spec, points=Grid(sized(101, 2), 101))

    def against(spec: RunSpec, rounds: int, work: str = "evaluation") -> Any:
        return partial(compare, spec, machine, sized(rounds), work)

    def faster(times: float) -> dict[str, float]:
        return {"peer_ratio": 3 if machine.device == "cuda" else times}

    def iterating(optimizer: Optimizer) -> Row:
        return Row(against(replace(small, optimizers=(optimizer,)), 3, "iteration"), faster(3), {})

    on_cpu = machine.device == "cpu"
    share, memory = ({"product_share": 0.7}, {"ours_bytes": 2.0 * GB}) if on_cpu else ({}, {})
    table = {}
    for problem in Convection(), Reaction(), Wave():
        for precision, rounds, times in ("fp32", 3, 2.5), ("fp64", 2, 2):
            measure = against(paper("mlp", problem, cast(Dtype, precision)), rounds)
            table[f"mlp-{problem.name}-{precision}"] = Row(measure, faster(times) | share, {})
    study = control_spec(Convection(20), "plain", "desk", sized(3000, 50))
    small = replace(study, max_evaluations=None)
    tenfold = partial(growth, paper("mlp", Convection()), machine, sized(3))
    return table | {
        "ssm": Row(against(paper("ssm-align", Convection()), 2), faster(5), memory),
        "pinnsformer": Row(against(paper("pinnsformer", Convection()), 2), faster(3), memory),
        "small-adam": iterating(Adam(sized(300, 20))),
        "small-lbfgs": iterating(CompactLBFGS(sized(15), tolerance_change=0, tolerance_grad=0)),
        "cold-study": Row(partial(cold_study, study, machine), faster(3), {}),
        "tenfold": Row(tenfold, {}, {"ratio": 11}),
        "help": Row(partial(command, ["--help"], sized(5)), {}, {"ours_seconds": 0.5}),
        "claims": Row(partial(command, ["claims"], sized(3)), {}, {"ours_seconds": 3}),
    }


def chosen(table: dict[str, Row], parts: Sequence[str]) -> dict[str, Row]:
    """The rows whose names contain any of these, or all of them."""
    parts = [part.strip().lower() for part in parts] or [""]
    for part in parts:
        if not any(part in name for name in table):
            raise InputError(f"No row's name contains {part!r}. The rows: {', '.join(table)}.")
    return {name: row for name, row in table.items() if any(part in name for part in parts)}
