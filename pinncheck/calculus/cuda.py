"""Replay a kernel as a CUDA graph: one launch, where its operations take hundreds."""

import warnings
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

Function = Callable[..., Sequence[Tensor]]
Captured = tuple[Callable[[], None], Sequence[Tensor]]
"""How to repeat some work, and the tensors that it overwrites each time."""


def capture(work: Callable[[], Sequence[Tensor]]) -> Captured:
    # Libraries set themselves up on first use, which a capture forbids.
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            work()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    # Left to itself, torch captures on one stream for all GPUs: that of the first that it used.
    with torch.cuda.graph(graph, stream=side):
        outputs = work()
    return graph.replay, outputs


def replayed(function: Function, example: Sequence[Tensor]) -> Function:
    """`function` for inputs like these. A graph reads and writes fixed addresses, hence copies."""
    inputs = [tensor.detach().clone() for tensor in example]
    try:
        replay, outputs = capture(lambda: function(*inputs))
    except torch.OutOfMemoryError:
        raise
    except RuntimeError as error:
        reason = str(error).strip().partition("\n")[0]
        warnings.warn(f"Training without a CUDA graph, which is slower. {reason}", stacklevel=2)
        return function

    def run(*given: Tensor) -> list[Tensor]:
        for fixed, tensor in zip(inputs, given, strict=True):
            fixed.copy_(tensor)
        replay()
        return [output.clone() for output in outputs]

    return run
