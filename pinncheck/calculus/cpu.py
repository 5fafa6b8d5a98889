"""Rewrite a traced graph into one that computes the same, faster, on a CPU."""

from collections.abc import Callable, Sequence
from functools import partial
from math import factorial
from typing import Any, cast

import torch
from torch import Tensor
from torch.fx import GraphModule, Node, Proxy
from torch.fx.proxy import GraphAppendingTracer

aten = torch.ops.aten

INDUCTOR_ON_CPU = {
    # All of a graph's kernels then share one C++ file. Apart, each of a dozen parses the headers
    # again, or waits for a precompiled header that takes longer to make than the one file does.
    "cpp_wrapper": True,
    "cpp_cache_precompile_headers": False,
    # Take the processor's word for its vector instructions, which Inductor would try one set at a
    # time. A compiler that lacks them fails on the kernels instead.
    "cpp.vec_isa_ok": True,
}

_operators = torch.library.Library("pinncheck", "DEF")
_operators.define("onednn_mm(Tensor a, Tensor b) -> Tensor", tags=(torch.Tag.flexible_layout,))
_operators.impl("onednn_mm", lambda a, b: a.new_empty(len(a), b.shape[1]), "Meta")
_operators.impl(
    "onednn_mm",
    lambda a, b: torch.ops.mkldnn._linear_pointwise(a, b.T, None, "none", [], ""),
    "CPU",
)
_ONEDNN_SIDE, _ONEDNN_WORK = 32, 2**21
"""With a shorter side or fewer multiplications, oneDNN's set-up costs more than it gains."""
_TILE_ROWS, _TILE_COLUMNS, _TILED_FROM = 8, 16, 128
_FRACTION_DEPTH = {torch.float32: 5, torch.float64: 8}
"""Enough that, for |x| < 0.625, the cut-off fraction is within a tenth of a rounding of tanh."""


def _fastest_product(a: Tensor, b: Tensor) -> Callable[[Tensor, Tensor], Tensor] | None:
    """torch's default, MKL, leaves half of an AMD processor's rate unused."""
    (rows, inner), columns = a.shape, b.shape[1]
    side = min(rows, inner, columns)
    large = side >= _ONEDNN_SIDE and rows * inner * columns >= _ONEDNN_WORK
    if a.dtype == torch.float32 and large and torch.backends.mkldnn.is_available():
        return torch.ops.pinncheck.onednn_mm.default
    tiled = side >= _TILED_FROM and rows % _TILE_ROWS == columns % _TILE_COLUMNS == 0
    if a.dtype == torch.float64 and tiled and _outruns_mkl():
        return partial(tiled_product, shape=(rows, inner, columns))
    return None


def _outruns_mkl() -> bool:
    """AMD's processors with whole 512-bit units, which came with this instruction, in Zen 5.

    Not found by timing, since a run must round the same way whenever it resumes.
    """
    found: Any = getattr(torch.cpu, "get_capabilities", dict)()
    wide = found.get("avx512_vp2intersect") and torch.backends.cpu.get_cpu_capability() == "AVX512"
    return bool(wide and "AMD" in found.get("cpu_name", ""))


def tiled_product(a: Tensor, b: Tensor, shape: tuple[int, int, int]) -> Tensor:
    """`a @ b`, written so that Inductor makes of it the inner loop of a BLAS. oneDNN has no FP64.

    `b` is copied into narrow panels that stay in the cache. The sums of eight rows of `a` against
    a panel fuse into one loop, which keeps its 8 × 16 results in registers.
    """
    rows, inner, columns = shape
    split = b.unflatten(1, (-1, _TILE_COLUMNS)).transpose(0, 1)
    panels = _stored(split, (inner * _TILE_COLUMNS, _TILE_COLUMNS, 1))
    bands = _stored(a, (inner, 1)).unflatten(0, (_TILE_ROWS, -1))
    sums = [(bands[i][:, :, None] * panels[:, None]).sum(2) for i in range(_TILE_ROWS)]
    return torch.cat([each.transpose(0, 1).reshape(rows // _TILE_ROWS, columns) for each in sums])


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
        return _fastest_product(*(cast(Node, each).meta["val"] for each in node.args))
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
