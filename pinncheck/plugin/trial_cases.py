"""The test that `pytest --remedy` runs on each case."""

from typing import Any

import pytest

from pinncheck.report.trial import ratio, remarks


def test_remedy_helps(case: dict[str, Any]) -> None:
    """A win passes and harm fails. Anything else is an expected failure: no help was shown."""
    found = " ".join([f"{case['verdict']}, error ratio {ratio(case)}.", *remarks(case)])
    if case["verdict"] == "harms":
        pytest.fail(found, pytrace=False)
    if case["verdict"] not in ("recovers", "improves"):
        pytest.xfail(found)
