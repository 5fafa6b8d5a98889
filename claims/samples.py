"""The fields and numbers that "for all" ranges over."""

from math import tau

import torch
from hypothesis import strategies as st

from pinncheck.calculus import field_of


def numbers(low, high):
    return st.floats(low, high, allow_subnormal=False)


speeds = numbers(0, 80)
times = numbers(0.01, 1)
chunk_losses = st.lists(numbers(0, 2), min_size=2, max_size=32).map(lambda values: vector(*values))

_mode = st.tuples(
    numbers(-2, 2), st.integers(0, 6), numbers(-80, 80), numbers(0, tau), numbers(-2, 2)
)


def _sum_of_modes(modes):
    return field_of(
        lambda x, t: sum(
            size * torch.exp(growth * t) * torch.sin(k * x - omega * t + phase)
            for size, k, omega, phase, growth in modes
        )
    )


periodic_fields = st.lists(_mode, min_size=1, max_size=4).map(_sum_of_modes)
"""Sums of growing, travelling waves. Their wavenumbers are at most 6, so 32 points in x integrate
a product of four of them exactly."""


def vector(*values):
    return torch.tensor([float(value) for value in values], dtype=torch.float64)


def gap(a, b):
    """The largest difference, relative to the size of `b` where that is above 1."""
    a, b = (torch.as_tensor(each, dtype=torch.float64).detach() for each in (a, b))
    return float((a - b).abs().max() / b.abs().max().clamp(min=1))
