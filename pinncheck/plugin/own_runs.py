"""`--prefer-store`: judge what this machine has trained, and committed records for the rest."""

import os
from contextlib import suppress
from typing import TYPE_CHECKING

from pinncheck.locations import cache

if TYPE_CHECKING:
    from pinncheck.runs import Study
    from pinncheck.runs.archive import Archive
    from pinncheck.testing import Runs


def stored_whole(study: "Study") -> "Runs | None":
    """None unless the store has every run, so that no pair mixes two machines."""
    from pinncheck.runs import Store, machine_for
    from pinncheck.testing import Runs

    store, machine = Store(), machine_for(study.scale)
    runs = Runs(study, {arm: [] for arm in study.arms})
    for arm, records in runs.records.items():
        for spec in study.specs(arm):
            if not (record := store.record(spec, machine)):
                return None
            records.append(record)
    return runs


def remembering_archive() -> "Archive":
    """The committed records, with their fingerprints kept in the cache if that can be written."""
    from pinncheck.runs.archive import Archive

    folder = cache() / "fingerprints"
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return Archive(remembered_in=folder if os.access(folder, os.W_OK) else None)
