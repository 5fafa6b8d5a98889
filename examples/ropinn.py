"""Region optimization (RoPINN: Wu, Luo, Ma, Wang and Long)."""

from dataclasses import dataclass

import torch

from pinncheck import Remedy


@dataclass(frozen=True)
class RegionJitter(Remedy):
    """Move each point within a small region, which widens while the gradients agree.

    The original jitters inside L-BFGS's closure. Here points hold still during a line search, so
    they move before each Adam step and each L-BFGS call.
    """

    region: float = 1e-4
    largest: float = 1e-2
    memory: int = 10

    def points(self, step):
        home = step.state.setdefault("home", step.points["interior"])
        recent = [*step.state.get("gradients", []), step.last.gradient][-self.memory :]
        step.state["gradients"] = recent
        size = self.region
        if len(recent) > 1:
            gradients = torch.stack(recent)
            spread = (gradients.std(0) / (gradients.abs().mean(0) + 1e-6)).mean()
            size = (self.region / spread).clamp(max=self.largest)
        return {"interior": home + size * step.streams.uniform(*home.shape).to(home)}
