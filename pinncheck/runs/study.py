"""A study: several arms, each trained on the same seeds."""

from dataclasses import dataclass, replace
from typing import Literal

import torch

from pinncheck.training import Machine, RunSpec

Scale = Literal["desk", "paper"]


def machine_for(scale: Scale) -> Machine:
    """Desk runs take one CPU thread. Paper runs take the GPU, or failing that every core."""
    if scale == "desk":
        return Machine()
    if torch.cuda.is_available():
        return Machine("cuda")
    return Machine(threads=torch.get_num_threads())


@dataclass(frozen=True)
class Study:
    scale: Scale
    arms: dict[str, RunSpec]
    seeds: int = 5
    variant: str = ""
    """Tells apart the studies that one claim has at one scale."""
    waiting: str = ""
    """Why the study is not to be trained yet. Its claim is then `not-run`."""
    on_gpu: bool = False
    """At full size, take the GPU however small the arms, as to share one with a larger study."""

    @property
    def name(self) -> str:
        return f"{self.scale}-{self.variant}" if self.variant else self.scale

    def specs(self, arm: str) -> list[RunSpec]:
        return [replace(self.arms[arm], seed=seed) for seed in range(self.seeds)]

    def all_specs(self) -> list[RunSpec]:
        """Seed by seed, so that a study cut short has whole pairs."""
        return [spec for paired in zip(*map(self.specs, self.arms), strict=True) for spec in paired]
