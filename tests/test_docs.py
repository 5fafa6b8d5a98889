import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parent.parent / "docs"


def examples(page):
    return "\n".join(
        re.findall(r"```python\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)
    )


@pytest.mark.compiles
def test_library_examples_run():
    names = {}
    exec(examples("library.md"), names)
    assert names["found"].error <= names["found"].bound


def test_example_claim_holds(pytester):
    pytester.makepyfile(examples("adding-a-claim.md"))
    pytester.runpytest_inprocess("-m", "fast").assert_outcomes(passed=2)
