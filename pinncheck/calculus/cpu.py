"""Rewrite a traced graph into one that computes the same, faster, on a CPU."""

from collections.abc import Callable, Sequence
from math import factorial
from typing import Any, cast

import torch
from torch import Tensor
from torch.fx import GraphModule, Node, Proxy
from torch.fx.proxy import GraphAppendingTracer

aten = torch.ops.aten

_operators = torch.library.Library("pinncheck", "DEF")
_operators.define("onednn_mm(Tensor a, Tensor b) -> Tensor", tags=(torch.Tag.flexible_layout,))
_operators.impl("onednn_mm", lambda a, b: a.new_empty(len(a), b.shape[1]), "Meta")
_operators.impl(
    "onednn_mm",
    lambda a, b: torch.ops.mkldnn._linear_pointwise(a, b.T, None, "none", [], ""),
    "CPU",
)
_ONEDNN_FROM = 32
"""Below this size on any side, oneDNN's set-up costs more than it gains."""
_FRACTION_DEPTH = {torch.float32: 5, torch.float64: 8}
"""Enough that, for |x| < 0.625, the cut-off fraction is within a tenth of a rounding of tanh."""


def fastest_product(a: Tensor, b: Tensor) -> Callable[[Tensor, Tensor], Tensor]:
    """torch's default, MKL, leaves half of an AMD processor's FP32 rate unused."""
    suits = a.is_cpu and a.dtype == torch.float32 and min(*a.shape, *b.shape) >= _ONEDNN_FROM
    if suits and torch.backends.mkldnn.is_available():
        return torch.ops.pinncheck.onednn_mm.default
    return aten.mm.default


def tanh(x: Tensor, dtype: torch.dtype) -> Tensor:
    """tanh to a few roundings, relatively, from one exponential and one division.

    (1 − e)/(1 + e) with e = exp(−2|x|) cancels near 0, so Lambert's continued fraction serves
    there. Cut off at depth n, it is the odd over the even part of Σ (2n − k)!/(k!(n − k)!) (2x)^k.
    """
    n, size, square = _FRACTION_DEPTH[dtype], x.abs(), x * x
    terms = [factorial(2 * n - k) * 2**k / (factorial(k) * factorial(n - k)) for k in range(n + 1)]

    def polynomial(coefficients: list[float]) -> Tensor:
        *lower, top = (c / terms[0] for c in coefficients)
        value = square * top
        for c in lower[:0:-1]:
            value = square * (value + c)
        return value + lower[0]

    small, e = size < 0.625, (size * -2).exp()
    above = torch.where(small, x * polynomial(terms[1::2]), torch.where(x < 0, e - 1, 1 - e))
    return above / torch.where(small, polynomial(terms[::2]), 1 + e)


def _stored(value: Tensor, strides: Sequence[int]) -> Tensor:
    """Fixing a layout makes Inductor store a result. It would recompute it in every loop."""
    from torch._inductor.inductor_prims import force_stride_order

    return force_stride_order(value, strides)


def _faster(node: Node) -> Callable[..., Tensor] | None:
    """A function of the node's arguments to put in its place."""
    result: Any = node.meta.get("val")
    if node.target in (aten.sin.default, aten.cos.default):
        return lambda x: _stored(node.target(x), result.stride())  # type: ignore[operator]
    if node.target is aten.tanh.default and result.dtype in _FRACTION_DEPTH:
        # The library's tanh carries twice the digits throughout, at several times the cost.
        return lambda x: _stored(tanh(x, result.dtype), result.stride())
    if node.target is aten.mm.default:
        return fastest_product(*(cast(Node, each).meta["val"] for each in node.args))
    return None


def tune_for_cpu(module: GraphModule) -> None:
    graph = module.graph
    for node, faster in [(node, _faster(node)) for node in graph.nodes]:
        if faster:
            with graph.inserting_before(node):
                tracer = GraphAppendingTracer(graph)
                result: Any = faster(*(Proxy(cast(Node, each), tracer) for each in node.args))
            node.replace_all_uses_with(result.node)
            graph.erase_node(node)
    module.recompile()
    # glibc returns freed buffers to the system, and faults them in again at the next evaluation,
    # until it has seen a larger block freed. Show it one.
    torch.empty(30 * 2**20, dtype=torch.uint8)
