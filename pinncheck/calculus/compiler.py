"""Compile a weighted sum of squares together with its gradient.

`torch.compile` rejects the double backward that a PINN needs. So the loss and its gradient are
traced as one graph of plain operations, and that graph goes to Inductor.
"""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor
from torch.fx import GraphModule

from pinncheck.calculus import cpu, cuda, internals
from pinncheck.calculus.replay import Function, replayed, without_collecting
from pinncheck.calculus.rewriting import rewrite
from pinncheck.calculus.tracing import identity, trace

Residuals = Callable[..., Sequence[Tensor]]
"""`(theta, *data)` to residual tensors."""


@dataclass(frozen=True)
class Kernel:
    run: Function
    compiled: bool
    product_flops: int = 0
    """The arithmetic of one compiled run's matrix products."""


def sum_of_squares(residuals: Residuals, terms: int, theta: Tensor, *rest: Tensor) -> list[Tensor]:
    """Σ weight · residual², its gradient in `theta`, and the residuals."""
    data, weights = rest[:-terms], rest[-terms:]
    with torch.enable_grad():
        theta = theta.detach().requires_grad_()
        values = residuals(theta, *data)
        squares = [
            (weight * value * value).sum() for weight, value in zip(weights, values, strict=True)
        ]
        loss = torch.stack(squares).sum()
        (gradient,) = torch.autograd.grad(loss, theta)
    return [loss.detach(), gradient, *(value.detach() for value in values)]


_kernels: dict[str, Kernel] = {}


def build_kernel(
    residuals: Residuals, inputs: Sequence[Tensor], weights: Sequence[Tensor], compile: bool = True
) -> Kernel:
    """`sum_of_squares` for inputs laid out like these, uncompiled if it cannot be compiled.

    Kernels are reused within a process, and Inductor keeps their machine code between processes.
    """
    uncompiled = Kernel(partial(sum_of_squares, residuals, len(weights)), compiled=False)
    inputs, weights = _row_major(inputs), _row_major(weights)
    example = [*inputs, *weights]

    def compiled() -> Kernel:
        forward = trace(residuals, inputs)
        whole = partial(sum_of_squares, forward, len(weights))
        key = f"squares of {identity(forward, example)}"
        return _compiled(key, partial(trace, whole, example), example)

    return _or_else(compiled, uncompiled) if compile else uncompiled


def compile_function(function: Function, inputs: Sequence[Tensor]) -> Kernel:
    """Any traceable function of tensors, with no gradient added."""

    def compiled() -> Kernel:
        graph = trace(function, example := _row_major(inputs))
        return _compiled(identity(graph, example), lambda: graph, example)

    return _or_else(compiled, Kernel(function, compiled=False))


def _or_else(compiled: Callable[[], Kernel], uncompiled: Kernel) -> Kernel:
    """Whatever is missing, a C++ compiler or a part of torch, plain torch can still train."""
    try:
        # The collector would walk over the compiler's millions of objects again and again.
        with without_collecting():
            return compiled()
    except (torch.OutOfMemoryError, cuda.CaptureFailed):
        raise
    except Exception as error:  # noqa: BLE001
        reason = f"{type(error).__name__}: {error}".strip().splitlines()[0]
        warnings.warn(f"Training uncompiled, which is slower. {reason}", stacklevel=2)
        return uncompiled


def _row_major(tensors: Sequence[Tensor]) -> list[Tensor]:
    """Machine code reads memory in the order of its examples, whatever a tensor's strides say."""
    return [tensor.contiguous() for tensor in tensors]


def _compiled(key: str, traced: Callable[[], GraphModule], example: Sequence[Tensor]) -> Kernel:
    on_cpu = example[0].is_cpu
    if (key := f"{key}/{torch.get_num_threads()}") not in _kernels:
        graph = traced()
        flops = _product_flops(graph)
        rewrite(graph, on_cpu)
        _kernels[key] = Kernel(
            internals.generate_code(graph, example, cpu.Loops().add), True, flops
        )
    kernel = _kernels[key]
    # A replay holds its memory, so it belongs to one run and is not kept here.
    if on_cpu:
        return replace(kernel, run=replayed(kernel.run, example, cpu.capture))
    run = cuda.replayed(lambda *given: kernel.run(*_row_major(given)), example)
    return replace(kernel, run=run)


def _product_flops(module: GraphModule) -> int:
    products = module.graph.find_nodes(op="call_function", target=torch.ops.aten.mm.default)
    return sum(2 * n.meta["val"].numel() * n.args[0].meta["val"].shape[1] for n in products)
