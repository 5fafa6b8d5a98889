"""Retain-resample-release sampling (Daw, Bu, Wang, Perdikaris and Karpatne)."""

from dataclasses import dataclass

import torch

from pinncheck import Remedy


@dataclass(frozen=True)
class R3(Remedy):
    """Keep the points whose residual is above the mean, and draw the others anew."""

    def points(self, step):
        if step.index == 0:
            return None
        sizes = step.last.residuals["residual"].abs().mean(-1, keepdim=True)
        current = step.points["interior"]
        return {"interior": torch.where(sizes > sizes.mean(), current, step.draw(len(current)))}
