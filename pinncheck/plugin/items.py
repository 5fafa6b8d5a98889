"""What a collected test says about itself."""

from typing import TYPE_CHECKING

import pytest

from pinncheck.judging.registry import Claim

if TYPE_CHECKING:
    from pinncheck.runs import Study

FROM_STORE = pytest.StashKey[bool]()
"""Set on a test whose study came from the store, although `--from-records` was given."""


def claim_of(item: pytest.Item) -> Claim | None:
    mark = item.get_closest_marker("claim")
    return mark.args[0] if mark and mark.args and isinstance(mark.args[0], Claim) else None


def study_of(item: pytest.Item) -> "Study | None":
    value = item.callspec.params.get("runs") if hasattr(item, "callspec") else None
    # Asked by name, because importing the class would import torch.
    return value if type(value).__module__ == "pinncheck.runs.study" else None


def tier_of(item: pytest.Item) -> str:
    study = study_of(item)
    return {"desk": "desk", "paper": "gpu"}[study.scale] if study else "fast"


def ledger_key(item: pytest.Item, claim: Claim) -> str:
    study = study_of(item)
    return f"{claim.id}[{study.name}]" if study else claim.id
