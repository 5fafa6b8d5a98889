"""Sharing trainings: the local store, committed records, and seed-paired studies."""

from pinncheck.runs.store import Store
from pinncheck.runs.study import Study, machine_for

__all__ = ["Store", "Study", "machine_for"]
