"""Named random streams, which are what makes two runs a seed pair."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import sha256

import numpy as np
import torch
from torch import Tensor


@dataclass(frozen=True)
class Streams:
    """One independent generator for each name, all derived from one seed.

    Every layer and point set draws from its own stream, so changing one leaves the others as
    they were. Draws are made on the CPU in FP32 and widened, because torch gives unrelated
    numbers for one seed in two precisions or on two devices.
    """

    seed: int
    path: str = ""

    def __truediv__(self, name: object) -> "Streams":
        return Streams(self.seed, f"{self.path}/{name}")

    @property
    def number(self) -> int:
        return int.from_bytes(sha256(f"{self.seed}{self.path}".encode()).digest()[:8], "little")

    def generator(self) -> torch.Generator:
        return torch.Generator().manual_seed(self.number)

    def seed_globally(self) -> None:
        """Make users' calls of `torch.rand`, `np.random` and `random` follow this stream."""
        number = self.number
        torch.default_generator.manual_seed(number)
        if torch.cuda.is_initialized():
            torch.cuda.manual_seed(number)
        np.random.seed(number % 2**32)
        random.seed(number)

    def uniform(self, *shape: int, low: float = 0.0, high: float = 1.0) -> Tensor:
        draw = torch.rand(shape, generator=self.generator(), dtype=torch.float32, device="cpu")
        return (low + (high - low) * draw).double()

    def normal(self, *shape: int, mean: float = 0.0, scale: float = 1.0) -> Tensor:
        draw = torch.randn(shape, generator=self.generator(), dtype=torch.float32, device="cpu")
        return (mean + scale * draw).double()


@contextmanager
def global_generators_kept() -> Iterator[None]:
    """Afterwards, give the caller back the global random states that they had."""
    numpys, pythons = np.random.get_state(), random.getstate()
    devices = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    try:
        with torch.random.fork_rng(devices):
            yield
    finally:
        np.random.set_state(numpys)
        random.setstate(pythons)
