"""Rewrite a traced graph into one that computes the same, faster."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from math import comb, log, perm
from operator import add
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node, Proxy
from torch.fx.node import map_arg
from torch.fx.proxy import GraphAppendingTracer

from pinncheck.calculus.internals import stored

aten = torch.ops.aten

_FRACTION_DEPTH = {torch.float32: 7, torch.float64: 15}
"""One more than it takes for the cut-off fraction to be within the rounding of tanh."""
_FEW_TERMS, _LONG_ROW = 2, 64


def rewrite(module: GraphModule, on_cpu: bool) -> None:
    graph = module.graph
    for node, faster in [(node, _faster(node, on_cpu)) for node in graph.nodes]:
        if faster:
            with graph.inserting_before(node):
                proxy = partial(Proxy, tracer=GraphAppendingTracer(graph))
                result: Any = faster(*map_arg(node.args, proxy))  # type: ignore[arg-type]
            node.replace_all_uses_with(result.node)
            graph.erase_node(node)
    module.recompile()


def _faster(node: Node, on_cpu: bool) -> Callable[..., Tensor] | None:
    """A function of the node's arguments to put in its place."""
    result: Any = node.meta.get("val")
    if node.kwargs or getattr(result, "dtype", None) not in _FRACTION_DEPTH:
        return None
    given: Any = map_arg(node.args, lambda each: each.meta.get("val"))
    match node.target:
        case aten.bmm.default if given[0].shape[-1] == 1:
            # A Jacobian's rows are outer products. As plain products, they fuse with what follows.
            return torch.mul
        case _ if not on_cpu:
            return None
        case aten.sin.default | aten.cos.default:
            return lambda x: stored(node.target(x), result.stride())  # type: ignore[operator]
        case aten.tanh.default:
            # The library's tanh carries twice the digits throughout, at several times the cost.
            return lambda x: stored(tanh(x, result.dtype), result.stride())
        case aten.mm.default:
            return partial(_product, like=given)
        case aten.addmm.default:
            return lambda bias, a, b: _product(a, b, like=given[1:]) + bias
        case aten.sum.dim_IntList if _sums_several_long_rows(*given):
            return partial(_row_by_row, like=given[0])
    return None


def tanh(x: Tensor, dtype: torch.dtype) -> Tensor:
    """tanh to 1.5 eps, relatively, with no exponential and no branch.

    Lambert's continued fraction for tanh(x/2), cut off at depth n, is the odd over the even part
    of Σ C(n, k) (2n − k)!/(2n)! x^k. Doubling the angle then damps its error where x is large.
    """
    n, saturated = _FRACTION_DEPTH[dtype], log(16 / torch.finfo(dtype).eps) / 2
    terms = [comb(n, k) / perm(2 * n, k) for k in range(n + 1)]
    even, odd = terms[::2], terms[1::2]
    x = x.clamp(-saturated, saturated)
    square = x * x
    # 2 tanh(x/2) as a correction to x, which keeps the rounding small near 0.
    excess = [a - 2 * b for a, b in zip(even[1:], odd[1:], strict=True)]
    twice = x - x * square * (_polynomial(excess, square) / _polynomial(even, square))
    return twice / (twice * 0.25 * twice + 1)


def _polynomial(coefficients: Sequence[float], x: Tensor) -> Tensor:
    """With the constant term first."""
    value: Any = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        value = x * value + coefficient
    return value


def _product(a: Tensor, b: Tensor, like: Sequence[Tensor]) -> Tensor:
    """`a @ b`. A first or last layer has so little arithmetic that it joins the loop beside it."""
    (rows, inner), columns = like[0].shape, like[1].shape[1]
    if 0 < inner <= _FEW_TERMS:
        b = stored(b, (columns, 1))
        return reduce(add, (a[:, k, None] * b[k] for k in range(inner))).contiguous()
    if rows == 1 and like[1].stride(0) == 1:
        return (stored(a, (inner, 1)) * b.T).sum(1)[None]
    if rows == 1:
        return (a.T * b).sum(0, keepdim=True)
    return torch.mm(a, b)


def _sums_several_long_rows(x: Tensor, axes: Sequence[int] | None, keepdim: bool = False) -> bool:
    summed = {axis % x.ndim for axis in axes or () if x.ndim > 1 and x.shape[axis] > 1}
    return len(summed) > 1 and x.ndim - 1 in summed and x.shape[-1] >= _LONG_ROW


def _row_by_row(x: Tensor, *axes_and_keepdim: Any, like: Tensor) -> Tensor:
    """Each row's sum joins the loop that makes the row, where the whole sum needs its own."""
    return stored(x.sum(-1, keepdim=True), like[..., :1].contiguous().stride()).sum(
        *axes_and_keepdim
    )
