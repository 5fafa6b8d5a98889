"""What every remedy must satisfy, each shown by a few steps of training."""

import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from pinncheck.errors import InputError
from pinncheck.runs.fingerprints import brief
from pinncheck.runs.keys import work_key
from pinncheck.training import Machine, Run, RunSpec, train
from pinncheck.training.checkpoint import Checkpoint
from pinncheck.training.guard import NOT_SAVED
from pinncheck.training.spec import isolated
from pinncheck.usercode import explain, is_local

UNCOMPILED = Machine(compile=False)


class _Killed(BaseException):
    pass


def trained_in_pieces(spec: RunSpec, machine: Machine, kills: Sequence[int]) -> Run:
    """Train, starting afresh from the last checkpoint once each of these steps is done."""
    left = sorted(kills)

    def kill(done: int, *_: float) -> None:
        if left and done >= left[0]:
            del left[0]
            raise _Killed

    with TemporaryDirectory() as folder:
        while True:
            # A killed process loses its Python state.
            with suppress(_Killed), isolated(spec):
                return train(spec, machine, kill, Checkpoint(Path(folder, "run"), interval=0))


def same_weights(first: Run, second: Run) -> bool:
    one, other = (torch.stack(list(run.field.pieces.values())) for run in (first, second))
    return torch.allclose(one, other, rtol=0, atol=0, equal_nan=True)


def is_repeatable(spec: RunSpec) -> None:
    """Two runs from one seed end at the same weights."""
    if not same_weights(train(brief(spec), UNCOMPILED), train(brief(spec), UNCOMPILED)):
        raise AssertionError(
            "Two runs from one seed differ. Draw random numbers from step.streams, and keep "
            "nothing between steps outside step.state."
        )


def resumes_exactly(spec: RunSpec) -> None:
    """A run that is killed and resumed ends where an unbroken one does."""
    with isolated(spec):
        unbroken = train(brief(spec), UNCOMPILED)
    with warnings.catch_warnings(record=True, action="always") as caught:
        resumed = trained_in_pieces(brief(spec), UNCOMPILED, kills=(3, 5))
    if not same_weights(unbroken, resumed) or NOT_SAVED in (str(w.message) for w in caught):
        raise AssertionError(
            "A run cannot be resumed to where an unbroken one ends. Keep all that changes in "
            "step.state."
        )


class _NoNarrowing(TorchFunctionMode):
    def __torch_function__(
        self, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        result = function(*args, **kwargs or {})
        narrow = isinstance(result, torch.Tensor) and result.is_floating_point()
        narrow = narrow and result.dtype != torch.float64
        wide = any(isinstance(a, torch.Tensor) and a.dtype == torch.float64 for a in args)
        if narrow and wide and is_local(sys._getframe(1).f_code.co_filename):
            raise InputError(f"This rounds an FP64 run's numbers to {result.dtype}.")
        return result


def keeps_precision(spec: RunSpec) -> None:
    """It runs in either precision, and none of its own lines rounds an FP64 run's numbers."""
    try:
        train(replace(brief(spec), precision="fp32"), UNCOMPILED)
        with _NoNarrowing():
            train(replace(brief(spec), precision="fp64"), UNCOMPILED)
    except (InputError, RuntimeError) as error:
        raise AssertionError(explain(error)) from error


def can_be_stored(spec: RunSpec) -> None:
    """The store can tell when its code or settings change, even once it has trained."""
    train(brief(spec), UNCOMPILED)
    try:
        work_key(spec)
    except InputError as error:
        raise AssertionError(str(error)) from error


CHECKS: tuple[Callable[[RunSpec], None], ...] = (
    is_repeatable,
    resumes_exactly,
    keeps_precision,
    can_be_stored,
)
