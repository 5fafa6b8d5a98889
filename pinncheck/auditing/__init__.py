"""Auditing anyone's trained model or file of predictions."""

from pinncheck.auditing.reading.file import read_samples
from pinncheck.auditing.result import Audit, Finding
from pinncheck.auditing.run import assert_solves, audit

__all__ = ["Audit", "Finding", "assert_solves", "audit", "read_samples"]
