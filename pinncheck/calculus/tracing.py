"""Record a function of tensors as one flat graph, with nothing computed twice."""

from collections.abc import Callable, Sequence
from hashlib import sha256
from typing import Any

import torch
from torch import Tensor
from torch._functorch.compile_utils import fx_graph_cse
from torch.fx import GraphModule
from torch.fx.experimental.proxy_tensor import make_fx

from pinncheck.streams import Streams


def trace(function: Callable[..., Any], inputs: Sequence[Tensor]) -> GraphModule:
    """Trace `function` through any derivatives that it takes, and merge repeated work.

    Every derivative of a field repeats the forward pass. Merging the repeats before the graph
    is differentiated again means that they also share one backward pass.
    """
    traced = make_fx(lambda *tensors: function(*tensors))(*inputs)
    traced.graph.eliminate_dead_code()
    return GraphModule(traced, fx_graph_cse(traced.graph))


def traces_faithfully(function: Callable[..., Sequence[Tensor]], inputs: Sequence[Tensor]) -> bool:
    """Whether code that was not written to be traced computes the same once it is.

    A trace refuses a branch on a tensor. It also silently freezes what passes through NumPy or
    Python, and forgets `no_grad` and a custom backward. So the two are compared at other inputs:
    each output, and its gradient in the first input.
    """

    def behaviour(run: Callable[..., Sequence[Tensor]]) -> list[Tensor]:
        first, *rest = (
            a * (1 - 0.1 * (Streams(0) / i).uniform(*a.shape).to(a)) if a.is_floating_point() else a
            for i, a in enumerate(inputs)
        )
        first = (first + 0.01).requires_grad_()
        outputs = run(first, *rest)
        grads = [
            torch.autograd.grad(o.square().sum(), first, retain_graph=True)[0] for o in outputs
        ]
        return [*outputs, *grads]

    try:
        traced = trace(function, inputs)
        pairs = zip(behaviour(function), behaviour(traced), strict=True)
        # Merged work is only summed in another order: a thousand roundings is ample.
        tolerance = 1000 * torch.finfo(inputs[0].dtype).eps
        return all((a - b).norm() <= tolerance * a.norm() for a, b in pairs)
    except Exception:  # noqa: BLE001
        return False


def identity(graph: GraphModule, inputs: Sequence[Tensor]) -> str:
    """A digest that two traces share only if they compute the same thing on the same layout."""
    layouts = [(tensor.shape, tensor.stride(), tensor.dtype, tensor.device) for tensor in inputs]
    constants = [
        (node.target, getattr(graph, node.target).tolist())
        for node in graph.graph.find_nodes(op="get_attr")
    ]
    return sha256(repr((graph.code, layouts, constants)).encode()).hexdigest()
