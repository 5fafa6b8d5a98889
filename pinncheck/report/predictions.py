"""A trained field as a file."""

import io
from pathlib import Path
from typing import BinaryIO
from zipfile import ZipFile

import numpy as np
import torch

from pinncheck.calculus import Field
from pinncheck.errors import InputError
from pinncheck.files import require_writable, write_atomically
from pinncheck.training import RunSpec

_MARK = b"Predictions written by pinncheck"


def require_npz(path: Path) -> None:
    if path.suffix.lower() != ".npz":
        raise InputError(f"Predictions are written as .npz, but the file is named {path.name!r}.")
    require_writable(path, _is_marked, "a file of predictions")


def _is_marked(file: BinaryIO) -> bool:
    """Anyone's file may have an x, a t and a u."""
    return file.read().endswith(_MARK)


@torch.no_grad()
def write_predictions(path: Path, field: Field, spec: RunSpec) -> None:
    """Vectors `x` and `t`, and the matrix `u[x, t]`, on the evaluation grid."""
    grid = spec.problem.grid(spec.evaluation_grid, spec.evaluation_grid)
    u = field(grid.view(-1, 2)).view(grid.shape[:2])
    buffer = io.BytesIO()
    np.savez(buffer, x=grid[:, 0, 0].numpy(), t=grid[0, :, 1].numpy(), u=u.numpy())
    with ZipFile(buffer, "a") as archive:
        archive.comment = _MARK
    write_atomically(path, buffer.getvalue())
