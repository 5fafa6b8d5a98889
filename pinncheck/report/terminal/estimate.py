"""What some full-size runs will cost, claim by claim."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from pinncheck.report.terminal.tables import render, table_of
from pinncheck.runs.cost import CORE_RATE, GPU_RATE, LEAST_SECONDS, work_of
from pinncheck.runs.keys import work_key
from pinncheck.runs.schedule import Planned

METHOD = (
    f"Estimated, not measured: 12 FLOP for each weight and point, at {GPU_RATE / 1e12:g} TFLOP/s "
    f"on a GPU or {CORE_RATE / 1e9:g} GFLOP/s on a core, and at least {LEAST_SECONDS * 1e3:g} ms "
    "an evaluation. Every run is taken to use all its steps, though many stop far sooner. "
    "Compiling is left out."
)


def estimate_table(runs: Sequence[Planned]) -> str:
    hours: dict[tuple[str, bool], float] = {}
    by_claim = defaultdict(list)
    for claim, spec, gpu in runs:
        # Seeds cost alike, and sizing a network takes building it.
        if (key := (work_key(replace(spec, seed=0)), gpu)) not in hours:
            hours[key] = work_of(spec).seconds(gpu=gpu) / 3600
        by_claim[claim].append((hours[key], gpu))
    by_claim["all"] = [cost for costs in by_claim.values() for cost in costs]
    table = table_of("claim", "runs", "GPU hours", "core hours", whole=["claim"])
    for claim, costs in by_claim.items():
        totals = (sum(h for h, gpu in costs if gpu == wanted) for wanted in (True, False))
        table.add_row(claim, str(len(costs)), *(f"{t:.2f}" if t else "" for t in totals))
    return render(table, f"\n{METHOD}", colour=False)
