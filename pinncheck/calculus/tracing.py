"""Record a function of tensors as one flat graph, with nothing computed twice."""

from collections.abc import Callable, Sequence
from hashlib import sha256
from typing import Any

from torch import Tensor
from torch._functorch.compile_utils import fx_graph_cse
from torch.fx import GraphModule
from torch.fx.experimental.proxy_tensor import make_fx


def trace(function: Callable[..., Any], inputs: Sequence[Tensor]) -> GraphModule:
    """Trace `function` through any derivatives that it takes, and merge repeated work.

    Every derivative of a field repeats the forward pass. Merging the repeats before the graph
    is differentiated again means that they also share one backward pass.
    """
    traced = make_fx(function)(*inputs)
    traced.graph.eliminate_dead_code()
    return GraphModule(traced, fx_graph_cse(traced.graph))


def identity(graph: GraphModule, inputs: Sequence[Tensor]) -> str:
    """A digest that two traces share only if they compute the same thing on the same layout."""
    layouts = [(tensor.shape, tensor.stride(), tensor.dtype, tensor.device) for tensor in inputs]
    constants = [
        (node.target, getattr(graph, node.target).tolist())
        for node in graph.graph.find_nodes(op="get_attr")
    ]
    return sha256(repr((graph.code, layouts, constants)).encode()).hexdigest()
