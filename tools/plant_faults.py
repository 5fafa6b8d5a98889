"""Plant each fault of tests/faults.toml in a copy of the library, and show which test catches it.

Arguments, if any, select the faults whose names contain one of them.
"""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).parent.parent
COPIED = ("pinncheck", "claims", "tests", "fixtures", "docs", "examples")


def first_failure(tests: list[str], fault: dict[str, str] | None = None) -> str | None:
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
        done = subprocess.run(
            [sys.executable, "-m", "pytest", "-xq", "--tb=no", "-m", marks, *tests],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": folder},
            capture_output=True,
            text=True,
            check=False,
        )
    if done.returncode == 0:
        return None
    # A library that no longer imports proves nothing about the tests.
    if not (failed := re.search(r"^FAILED (.+?)(?: - |$)", done.stdout, re.MULTILINE)):
        sys.exit(f"pytest did not get as far as a failing test:\n{done.stdout}{done.stderr}")
    return failed[1]


def main() -> int:
    faults = tomllib.loads((ROOT / "tests" / "faults.toml").read_text("utf-8"))["fault"]
    faults = [f for f in faults if any(word in f["name"] for word in sys.argv[1:] or [""])]
    if not faults:
        sys.exit("No fault has such a name.")
    missed, catchers = 0, set()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        caught = pool.map(lambda fault: first_failure([fault["tests"]], fault), faults)
        for fault, test in zip(faults, caught, strict=True):
            print(f"{fault['name']}\n    {test or 'NOT CAUGHT'}", flush=True)
            missed += test is None
            catchers.add(test and test.partition("[")[0])
    if (tests := sorted(filter(None, catchers))) and (test := first_failure(tests)):
        sys.exit(f"{test} fails with no fault planted.")
    print(f"{len(faults) - missed} of {len(faults)} faults caught")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
