"""Trials: a remedy against its control on the registry's failure cases, seed by seed."""

from pinncheck.trials.declared import design_of, read_design
from pinncheck.trials.design import Design
from pinncheck.trials.running import run_trial

__all__ = ["Design", "design_of", "read_design", "run_trial"]
