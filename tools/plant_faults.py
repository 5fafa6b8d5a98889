"""Plant each fault of tests/faults.toml in a copy of the library, and show which test catches it.

Arguments, if any, select the faults whose names contain one of them.
"""

import os
import re
import shutil
import sys
import tomllib
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir, redirect_stdout
from io import StringIO
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

ROOT = Path(__file__).parent.parent
COPIED = ("pinncheck", "claims", "tests", "fixtures", "docs", "examples")
PRELOADED = ["matplotlib.figure", "pandas", "pytest", "scipy.stats", "torch", "torch._dynamo"]
"""Importing these takes longer than most tests, so each test's process is forked with them."""


def first_failure(tests: list[str], fault: dict[str, str] | None = None) -> str | None:
    """Needs a process of its own, which has not imported pinncheck."""
    with TemporaryDirectory() as folder:
        for name in COPIED:
            shutil.copytree(
                ROOT / name, Path(folder, name), ignore=shutil.ignore_patterns("records")
            )
        for name in ("conftest.py", "pyproject.toml"):
            shutil.copy(ROOT / name, folder)
        if fault:
            path = Path(folder, "pinncheck", fault["file"])
            source = path.read_text("utf-8")
            if source.count(fault["right"]) != 1:
                sys.exit(f"{fault['name']}: {fault['file']} must hold {fault['right']!r} once.")
            path.write_text(source.replace(fault["right"], fault["wrong"]), "utf-8")
        # Compiling is slow, so only a fault that names its one test gets any.
        marks = "" if all("::" in test for test in tests) else "not compiles"
        os.environ["PYTHONPATH"] = folder
        sys.path.insert(0, folder)
        with chdir(folder), redirect_stdout(StringIO()) as output:
            status = pytest.main(["-xq", "--tb=no", "-m", marks, *tests])
    if status == pytest.ExitCode.OK:
        return None
    # A library that no longer imports proves nothing about the tests.
    if not (failed := re.search(r"^FAILED (.+?)(?: - |$)", output.getvalue(), re.MULTILINE)):
        sys.exit(f"pytest did not get as far as a failing test:\n{output.getvalue()}")
    return failed[1]


def main() -> int:
    faults = tomllib.loads((ROOT / "tests" / "faults.toml").read_text("utf-8"))["fault"]
    faults = [f for f in faults if any(word in f["name"] for word in sys.argv[1:] or [""])]
    if not faults:
        sys.exit("No fault has such a name.")
    missed, catchers = 0, set()
    context = get_context("forkserver")
    context.set_forkserver_preload(PRELOADED)
    with ProcessPoolExecutor(mp_context=context, max_tasks_per_child=1) as pool:
        caught = pool.map(first_failure, [[fault["tests"]] for fault in faults], faults)
        for fault, test in zip(faults, caught, strict=True):
            print(f"{fault['name']}\n    {test or 'NOT CAUGHT'}", flush=True)
            missed += test is None
            catchers.add(test and test.partition("[")[0])
        tests = sorted(filter(None, catchers))
        halves = [half for half in (tests[::2], tests[1::2]) if half]
        if test := next(filter(None, pool.map(first_failure, halves)), None):
            sys.exit(f"{test} fails with no fault planted.")
    print(f"{len(faults) - missed} of {len(faults)} faults caught")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
