"""What goes against a source: the ledger says which claims, and fixtures/errata.toml how."""

import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

from pinncheck.locations import bundled

Entry = dict[str, Any]
"""A claim, as `pinncheck.suite.registry` gives it."""

INTRODUCTIONS = {
    "refuted": "Each has a pinned counterexample, or disagrees with the source's own numbers. "
    "A corrected statement is tested beside it.",
    "qualified": "These are false as worded, and true under a narrower reading that is tested. "
    "We read a source as its authors would wish, so a slip of wording is no refutation.",
}


@dataclass(frozen=True)
class Erratum:
    id: str
    source: str
    kind: str
    says: str
    found: str
    remark: str
    """The rest of the claim's docstring, which is often what can be said for the source."""


@cache
def wording() -> dict[str, Any]:
    return tomllib.loads((bundled("fixtures") / "errata.toml").read_text("utf-8"))


def statements(entry: Entry, *, corrected: bool = False) -> list[tuple[str, str]]:
    """The first paragraph of each of a claim's docstrings, and the rest."""
    texts = (t["statement"] or "" for t in entry["tests"].values() if t["corrected"] == corrected)
    parts = (text.partition("\n\n") for text in texts)
    return [(" ".join(first.split()), " ".join(rest.split())) for first, _, rest in parts]


def errata(entries: Iterable[Entry], verdict: str) -> list[Erratum]:
    """The claims that the ledger has as `refuted`, or as `qualified`; the paper's first."""
    chosen = (entry for entry in entries if entry["verdicts"].get("fast") == verdict)
    return [_erratum(entry) for entry in sorted(chosen, key=by_source)]


def _erratum(entry: Entry) -> Erratum:
    (statement, remark), id = statements(entry)[0], entry["id"]
    says, _, narrower = statement.partition(" Narrower: ")
    corrected = " ".join(first for first, _ in statements(entry, corrected=True))
    found = wording()["found"].get(id, corrected or narrower)
    says = wording()["says"].get(id, says)
    return Erratum(id, entry["source"], entry["kind"], says, found, remark)


def desk_limit(id: str, study: str) -> str:
    """Why our recorded desk study of a claim may say more about our settings than the source."""
    names, limits = {id, f"{id}[{study}]"}, wording()["desk_limits"]
    return " ".join(each["limit"] for each in limits if names & set(each["claims"]))


SOURCES = {"paper": "The paper", "lesson": "The lesson", "ours": "Our own claims"}


def source_of(id: str) -> str:
    return id.partition(".")[0]


def by_source(entry: Entry) -> tuple[int, str]:
    return list(SOURCES).index(source_of(entry["id"])), entry["id"]
