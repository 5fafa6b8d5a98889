"""The paper's Table 2, by cell."""

from pinncheck.judging.statistics import THRESHOLD
from pinncheck.testing import table

PDES = ("convection", "reaction")
MODELS = ("mlp", "ssm_noalign", "ssm_align")
PRECISIONS = ("fp32", "fp64")


def errors(pde, model, precision):
    """One cell's relative errors, in seed order."""
    return [
        float(run.rl2) for run in table("paper_table2", pde=pde, model=model, precision=precision)
    ]


def solved(pde, model, precision, threshold=THRESHOLD):
    """The seeds on which a cell succeeds."""
    return {seed for seed, rl2 in enumerate(errors(pde, model, precision)) if rl2 < threshold}


def counts(pde, model):
    """A model's successes in FP32 and in FP64."""
    return [len(solved(pde, model, precision)) for precision in PRECISIONS]
