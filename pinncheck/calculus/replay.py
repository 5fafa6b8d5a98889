"""Run compiled work on fixed memory, so that each call allocates and dispatches next to nothing."""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from torch import Tensor

Function = Callable[..., Sequence[Tensor]]
Work = Callable[[], Sequence[Tensor]]
Captured = tuple[Callable[[], None], Sequence[Tensor]]
"""How to repeat some work, and the tensors that it overwrites each time."""


def replayed(
    function: Function, example: Sequence[Tensor], capture: Callable[[Work], Captured]
) -> Function:
    """`function` for inputs like these. A replay reads and writes fixed addresses, hence copies."""
    inputs = [tensor.detach().clone() for tensor in example]
    replay, outputs = capture(lambda: function(*inputs))

    def run(*given: Tensor) -> list[Tensor]:
        for fixed, tensor in zip(inputs, given, strict=True):
            fixed.copy_(tensor)
        replay()
        return [output.clone() for output in outputs]

    return run


@contextmanager
def without_collecting() -> Iterator[None]:
    """Pause Python's collector of reference cycles."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()
