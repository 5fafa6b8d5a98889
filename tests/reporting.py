"""A user's store for the report to read, with a name that is markup in every language."""

from dataclasses import replace

from tiny import MLP_RUN, UNCOMPILED

from pinncheck.remedies import LossScale
from pinncheck.runs import Store
from pinncheck.trials import Design, run_trial

NAME = "_$\\x^$<b>&{{7}}\x01火</script><img src=x>`"


def fill_store():
    """One real trial under `NAME`, and two more runs. Returns the trial's result."""
    design = Design({NAME: [LossScale()]}, ["reaction"], seeds=2, budget=6)
    result = run_trial(design)
    for seed in (0, 1):
        Store().run(replace(MLP_RUN, seed=seed), UNCOMPILED)
    return result
