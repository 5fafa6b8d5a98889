"""Whether two ways of computing the same thing differ by more than their rounding."""

from collections.abc import Sequence

import torch
from torch import Tensor

from pinncheck.calculus.replay import Function
from pinncheck.streams import Streams

MARGIN = 100
"""Times the effect of rounding the inputs. Right kernels have differed by up to 10."""


def agrees(fast: Function, plain: Function, inputs: Sequence[Tensor]) -> bool:
    """Whether each output of `fast` is that of `plain`, up to rounding.

    Near a minimum a residual and its gradient are what is left of a cancellation, so no fixed
    relative tolerance suits them. The rounding is measured instead, as the change in `plain` when
    the inputs move by their last bits. An output needs many entries for that to be a fair sample.
    """
    eps = torch.finfo(inputs[0].dtype).eps
    nudged = [
        a + a * (Streams(0) / i).uniform(*a.shape, low=-2 * eps, high=2 * eps).to(a)
        if a.is_floating_point()
        else a
        for i, a in enumerate(inputs)
    ]
    for outputs in zip(fast(*inputs), plain(*inputs), plain(*nudged), strict=True):
        found, right, near = (each.detach().double() for each in outputs)
        rounding = (near - right).norm() + eps * right.norm()
        if not (found - right).norm() <= MARGIN * rounding and (
            rounding.isfinite() or (found.isfinite().all() and not right.isfinite().all())
        ):
            return False
    return True
