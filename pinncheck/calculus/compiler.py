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

from pinncheck.calculus.cpu import INDUCTOR_ON_CPU, tune_for_cpu
from pinncheck.calculus.cuda import replayed

aten = torch.ops.aten

Residuals = Callable[..., Sequence[Tensor]]
"""`(theta, *data)` to residual tensors."""


@dataclass(frozen=True)
class Kernel:
    run: Callable[..., Sequence[Tensor]]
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
    if not compile:
        return uncompiled
    # These imports cost seconds, which a run served from the store should not pay.
    from pinncheck.calculus.tracing import identity, trace

    inputs, weights = _row_major(inputs), _row_major(weights)
    forward, example = trace(residuals, inputs), [*inputs, *weights]
    whole = partial(sum_of_squares, forward, len(weights))
    key = f"squares of {identity(forward, example)}"
    return _compiled(key, lambda: trace(whole, example), example) or uncompiled


def compile_function(function: Callable[..., Sequence[Tensor]], inputs: Sequence[Tensor]) -> Kernel:
    """Any traceable function of tensors, with no gradient added."""
    from pinncheck.calculus.tracing import identity, trace

    graph = trace(function, inputs := _row_major(inputs))
    kernel = _compiled(identity(graph, inputs), lambda: graph, inputs)
    return kernel or Kernel(function, compiled=False)


def _row_major(tensors: Sequence[Tensor]) -> list[Tensor]:
    """Machine code reads memory in the order of its examples, whatever a tensor's strides say."""
    return [tensor.contiguous() for tensor in tensors]


def _compiled(
    key: str, traced: Callable[[], GraphModule], example: Sequence[Tensor]
) -> Kernel | None:
    from torch._inductor import standalone_compile
    from torch._inductor.exc import InductorError, InvalidCxxCompiler

    if (key := f"{key}/{torch.get_num_threads()}") not in _kernels:
        graph = traced()
        _multiply_outer_products(graph)
        flops = _product_flops(graph)
        if on_cpu := example[0].device.type == "cpu":
            tune_for_cpu(graph)
        try:
            with warnings.catch_warnings(action="ignore", category=FutureWarning):
                run = standalone_compile(
                    graph,
                    [*example],
                    dynamic_shapes="from_example_inputs",
                    options={"config_patches": _INDUCTOR | (INDUCTOR_ON_CPU if on_cpu else {})},
                )
        except (InductorError, InvalidCxxCompiler) as error:
            reason = str(error).strip().splitlines()[0]
            warnings.warn(f"Training uncompiled, which is slower. {reason}", stacklevel=2)
            return None
        _kernels[key] = Kernel(lambda *given: run(*_row_major(given)), True, flops)
    kernel = _kernels[key]
    # A CUDA graph holds its memory, so it belongs to one run and is not kept here.
    return replace(kernel, run=replayed(kernel.run, example)) if example[0].is_cuda else kernel


def _product_flops(module: GraphModule) -> int:
    products = module.graph.find_nodes(op="call_function", target=aten.mm.default)
    return sum(2 * n.meta["val"].numel() * n.args[0].meta["val"].shape[1] for n in products)


def _multiply_outer_products(module: GraphModule) -> None:
    """A Jacobian's rows are outer products. As plain products, they fuse with what follows."""
    for node in module.graph.find_nodes(op="call_function", target=aten.bmm.default):
        if node.args[0].meta["val"].shape[-1] == 1:
            node.target = aten.mul.Tensor
    module.recompile()


_INDUCTOR = {
    # Its patterns fold each bias back into a product, where adding it costs a pass of its own.
    "pattern_matcher": False,
    "size_asserts": False,
    "alignment_asserts": False,
    # On CUDA it would pick the order of a sum by timing, and a resumed run would round otherwise.
    "deterministic": True,
}
