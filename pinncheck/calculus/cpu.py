"""Record the calls of compiled work once, and replay them: a CUDA graph for a CPU.

Allocating and describing its tensors anew would take as long as a small network's arithmetic.
"""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pinncheck.calculus import internals
from pinncheck.calculus.products import product_steps
from pinncheck.calculus.replay import Captured, Work


class _Recording:
    def __init__(self) -> None:
        self.steps: list[Callable[[], object]] = []
        self.tensors: list[Tensor] = []
        """Those that a step knows only by their address."""

    def add_operation(
        self, operation: Any, args: Sequence[Any], kwargs: dict[str, Any], result: Any
    ) -> None:
        product = operation is torch.ops.aten.mm.out
        if product and result.dtype in (torch.float32, torch.float64) and result.numel():
            self.steps += product_steps(args[0], args[1], result)
        elif not operation.is_view:
            self.steps.append(partial(_repeat, partial(operation, *args, **kwargs), result))

    # A run that diverges is a result, and NumPy would warn of it.
    @np.errstate(all="ignore")
    def replay(self) -> None:
        for step in self.steps:
            step()


_recording: ContextVar[_Recording] = ContextVar("recording")


def capture(work: Work) -> Captured:
    recording = _Recording()
    token = _recording.set(recording)
    try:
        with internals.watching_operations(recording.add_operation):
            return recording.replay, work()
    finally:
        _recording.reset(token)


def _repeat(operation: Callable[[], Any], result: Any) -> None:
    """For what is neither a loop nor a product, such as a sort."""
    for old, new in zip(*map(internals.tensors_in, (result, operation())), strict=True):
        old.copy_(new)


class Loops:
    """A graph's loops, built as one file. Apart, each would spend seconds on torch's headers."""

    def __init__(self) -> None:
        self._sources: list[str] = []
        self._cases: list[str] = []

    def add(self, argument_types: list[str], source: str) -> Callable[..., None]:
        """Take Inductor's C++ for one loop, and return a function of tensors that runs it."""
        number = len(self._sources)
        arguments = ", ".join(f"({kind}) p[{i}]" for i, kind in enumerate(argument_types, start=1))
        self._sources.append(source.replace(" kernel(", f" loop{number}(", 1))
        self._cases.append(f"case {number}: return loop{number}({arguments});")
        return partial(self._run, number)

    @cached_property
    def _kernel(self) -> Callable[..., None]:
        """Takes one tensor: the number of a loop, and then the addresses of its arguments."""
        entry = "void kernel(int64_t* p) { switch (p[0]) {"
        source = "\n".join([*self._sources, entry, *self._cases, "}}"])
        return internals.build_library(["int64_t*"], source)

    def _run(self, number: int, *tensors: Tensor) -> None:
        addresses = torch.tensor([number, *(each.data_ptr() for each in tensors)], device="cpu")
        self._kernel(addresses)
        if recording := _recording.get(None):
            recording.steps.append(partial(self._kernel, addresses))
            recording.tensors += tensors
