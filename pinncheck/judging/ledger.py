"""The list of expected verdicts. No command writes it."""

import tomllib
from pathlib import Path

from pinncheck.errors import InputError, require_choice
from pinncheck.judging.verdicts import Verdict

FORMAT = 1


def read_ledger(path: Path) -> dict[str, Verdict]:
    """Verdicts by claim id, or for a training by `id[study]`."""
    try:
        content = tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the ledger {path}: {error}") from None
    if content.get("format") != FORMAT or not isinstance(content.get("verdicts"), dict):
        raise InputError(f"The ledger {path} needs `format = {FORMAT}` and a [verdicts] table.")
    valid = [verdict for verdict in Verdict if verdict not in (Verdict.ERROR, Verdict.NOT_RUN)]
    for key, verdict in content["verdicts"].items():
        require_choice(f"verdict of {key} in the ledger,", verdict, valid)
    return {key: Verdict(verdict) for key, verdict in content["verdicts"].items()}
