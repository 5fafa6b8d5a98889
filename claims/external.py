"""Third-party files, which are not ours to ship."""

import os
from pathlib import Path

import pytest

from pinncheck.models.released import load_pinnmamba
from pinncheck.training.scoring import score

CHECKPOINTS = {
    "convection": "convection_PINNMamba_7_0.01.pt",
    "reaction": "1d_reaction_PINNMamba_7_0.01.pt",
    "wave": "1dwave_PINNMamba_7_0.01.pt",
}


def external_file(name):
    if not (folder := os.environ.get("PINNCHECK_DATA")):
        pytest.skip(f"set PINNCHECK_DATA to a folder that holds {name}")
    return Path(folder, name)


def released_error(problem, **options):
    """The error of PINNMamba's released weights, in their own FP32, on its 101 × 101 grid."""
    network = load_pinnmamba(external_file(CHECKPOINTS[problem.name]), **options).float()
    return score(lambda points: network(points[:, None].float())[:, 0], problem, 101).rl2
