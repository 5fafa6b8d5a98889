"""Planting them all takes minutes, and is `tox -e faults`. This keeps the list from going stale."""

import tomllib
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_each_fault_still_has_its_place_and_its_test():
    for fault in tomllib.loads((ROOT / "tests" / "faults.toml").read_text("utf-8"))["fault"]:
        source = (ROOT / "pinncheck" / fault["file"]).read_text("utf-8")
        assert source.count(fault["right"]) == 1, fault["name"]
        file, _, test = fault["tests"].partition("::")
        tests = (ROOT / file).read_text("utf-8")
        assert f"def {test.partition('[')[0] or 'test_'}" in tests, fault["name"]
