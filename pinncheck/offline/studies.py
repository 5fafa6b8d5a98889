"""The full-size runs of our claims, in the order in which pytest collects them."""

import io
import os
from contextlib import redirect_stdout

import pytest

from pinncheck.errors import InputError
from pinncheck.locations import bundled
from pinncheck.plugin.training import planned_runs
from pinncheck.runs.fingerprints import miniature
from pinncheck.runs.schedule import Planned


class _Collector:
    items: list[pytest.Item]

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self.items = list(session.items)


def full_size_runs(keywords: str = "", *, rehearsal: bool = False) -> list[Planned]:
    """A rehearsal trains their miniatures, which are other specs and so are never judged."""
    claims, collector = bundled("claims"), _Collector()
    arguments = [str(claims), "--collect-only", "-qq", "-m=gpu", f"-k={keywords}", "--assert=plain"]
    arguments += [f"--config-file={os.devnull}", f"--rootdir={claims}", f"--confcutdir={claims}"]
    with redirect_stdout(io.StringIO()) as printed:
        status = pytest.main([*arguments, "-p", "no:cacheprovider"], plugins=[collector])
    if status == pytest.ExitCode.NO_TESTS_COLLECTED:
        raise InputError(
            f"No full-size study matches -k {keywords!r}. `pinncheck claims -m gpu` lists the ids."
        )
    if status != pytest.ExitCode.OK:
        raise InputError(f"pytest could not collect the claims.\n{printed.getvalue()}".strip())
    runs = planned_runs(collector.items, "paper")
    return [run._replace(spec=miniature(run.spec)) for run in runs] if rehearsal else runs
