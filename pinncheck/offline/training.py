"""The training step, as a program of its own: each run that ends becomes a record in a folder."""

import os
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from time import time

from pinncheck.offline.steps import UNFINISHED_STATUS
from pinncheck.offline.studies import full_size_runs
from pinncheck.report.terminal.estimate import estimate_table
from pinncheck.report.terminal.progress import OUT_OF_TIME, outcome, say, title
from pinncheck.runs import Store
from pinncheck.runs.archive import Archive
from pinncheck.runs.pool import Crash, Result, cores, cores_beside, train_meanwhile
from pinncheck.runs.schedule import Planned, machine_of
from pinncheck.runs.workers import Worker
from pinncheck.training import Machine, RunSpec
from pinncheck.training.checkpoint import OutOfTime


def without_records(runs: Sequence[Planned], *archives: Archive) -> list[Planned]:
    """A full-size fingerprint takes seconds while the GPU waits, so all cores fill their cache."""
    filed = [(archive, run.spec) for archive in archives for run in runs]
    cells = {a.path(spec).parent.name: (a, spec) for a, spec in filed if a.path(spec).exists()}

    def check(archive: Archive, spec: RunSpec) -> None:
        with closing(Worker()) as worker:
            worker(archive.record, spec)

    if min(len(cells), cores()) > 1:
        with ThreadPoolExecutor(cores()) as threads:
            list(threads.map(check, *zip(*cells.values(), strict=True)))
    return [run for run in runs if not any(archive.record(run.spec) for archive in archives)]


def train_missing(
    runs: Sequence[Planned], archive: Archive, store: Store, workers: int, rehearsal: bool
) -> int:
    """Train the runs that neither `archive` nor our fixtures have. Returns an exit status."""
    missing = without_records(runs, archive, Archive())
    say(f"{len(missing)} of {len(runs)} runs have no record yet.")
    if not missing:
        return 0
    say(estimate_table(missing))
    results, lock = list[Result](), threading.Lock()

    def keep(spec: RunSpec, result: Result) -> None:
        # A record's fingerprint is a short training, and those take turns within a process.
        with lock:
            if not isinstance(result, Crash):
                archive.add(spec, result)
            results.append(result)
            say(f"[{len(results)}/{len(missing)}] {title(spec)}: {outcome(result)}")

    try:
        with ExitStack() as pools:
            for gpu, count in (True, workers), (False, cores_beside(workers)):
                machine = Machine(compile=False) if rehearsal else machine_of(gpu)
                wanted = [(run.spec, machine) for run in missing if run.gpu == gpu]
                pools.enter_context(train_meanwhile(wanted, store, count, keep))
    except OutOfTime:
        say(OUT_OF_TIME)
    if crashes := sum(isinstance(result, Crash) for result in results):
        say(f"{crashes} runs crashed, and have no record.")
        return 1
    return UNFINISHED_STATUS if len(results) < len(missing) else 0


def _end_with_caller() -> None:
    """The caller holds our standard input, which closes however it ends."""
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_end_with_caller, daemon=True).start()
    folder, ends, count, keywords, mode = sys.argv[1:]
    runs = full_size_runs(keywords, rehearsal=mode == "rehearsal")
    store = Store(time_limit=max(0, float(ends) - time()))
    sys.exit(train_missing(runs, Archive(Path(folder)), store, int(count), mode == "rehearsal"))
