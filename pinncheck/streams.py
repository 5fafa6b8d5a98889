"""Named random streams, which are what makes two runs a seed pair."""

from dataclasses import dataclass
from hashlib import sha256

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

    def generator(self) -> torch.Generator:
        digest = sha256(f"{self.seed}{self.path}".encode()).digest()
        return torch.Generator().manual_seed(int.from_bytes(digest[:8], "little"))

    def uniform(self, *shape: int, low: float = 0.0, high: float = 1.0) -> Tensor:
        draw = torch.rand(shape, generator=self.generator(), dtype=torch.float32, device="cpu")
        return (low + (high - low) * draw).double()

    def normal(self, *shape: int, mean: float = 0.0, scale: float = 1.0) -> Tensor:
        draw = torch.randn(shape, generator=self.generator(), dtype=torch.float32, device="cpu")
        return (mean + scale * draw).double()
