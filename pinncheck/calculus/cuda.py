"""Replay a kernel as a CUDA graph: one launch, where its operations take hundreds."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor

from pinncheck.calculus import replay
from pinncheck.calculus.replay import Captured, Function, Work, without_collecting


class CaptureFailed(Exception):
    """torch 2.11 then leaves its allocators as if still capturing, so the run cannot go on."""


def capture(work: Work) -> Captured:
    """Work that waits for the GPU cannot be captured, and raises before a capture begins."""
    side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    side.wait_stream(torch.cuda.current_stream())
    # This also restores the stream after a failed capture, which torch does not.
    with torch.cuda.stream(side):
        # Libraries set themselves up on first use, which a capture forbids.
        work()
        work()
        with _without_synchronizing():
            work()
        try:
            # Left to itself, torch captures on one stream for all GPUs: that of the first it used.
            # Freeing an earlier graph, as the collector may at any moment, aborts a capture.
            with without_collecting(), torch.cuda.graph(graph, stream=side):
                outputs = work()
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            raise CaptureFailed(
                f"A CUDA graph could not be captured: {_first_line(error)} "
                "Machine(compile=False) trains without one, in a new process."
            ) from error
    return graph.replay, outputs


@contextmanager
def _without_synchronizing() -> Iterator[None]:
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(before)
        # Nothing queued on this stream may outlive the block, even if the work raised.
        torch.cuda.synchronize()


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


def replayed(function: Function, example: Sequence[Tensor]) -> Function:
    """`function` as a CUDA graph, or as it is if it cannot be one."""
    try:
        return replay.replayed(function, example, capture)
    except torch.OutOfMemoryError:
        raise
    except RuntimeError as error:
        reason = _first_line(error)
        warnings.warn(f"Training without a CUDA graph, which is slower. {reason}", stacklevel=2)
        return function
