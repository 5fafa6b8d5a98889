"""What the benchmark asks of other people's way of training a PINN."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from math import inf
from typing import SupportsFloat

import torch
from torch import Tensor, nn

from pinncheck.training import LBFGS, Adam
from pinncheck.training.optimizers.base import Optimizer


class Peer(ABC):
    evaluations = 0

    @abstractmethod
    def closure(self) -> SupportsFloat:
        """Compute the loss and its gradient, and return the loss."""

    @abstractmethod
    def evaluate(self) -> tuple[Tensor, Tensor]:
        """The loss and its gradient, as one vector."""

    @abstractmethod
    def train(self, optimizers: Iterable[Optimizer], budget: float = inf) -> None:
        """With the library's own optimizers at their fastest, and no logging."""

    @abstractmethod
    def predict(self, points: Tensor) -> Tensor:
        """`(N, 2)` to `(N, 1)`."""


class TorchPeer(Peer):
    network: nn.Module

    @abstractmethod
    def loss(self) -> Tensor:
        """The loss, with its graph."""

    def closure(self) -> Tensor:
        self.network.zero_grad()
        (loss := self.loss()).backward(inputs=list(self.network.parameters()))
        self.evaluations += 1
        return loss.detach()

    def evaluate(self) -> tuple[Tensor, Tensor]:
        loss, parameters = self.closure(), self.network.parameters()
        return loss, torch.cat([p.grad.flatten() for p in parameters if p.grad is not None])

    def train(self, optimizers: Iterable[Optimizer], budget: float = inf) -> None:
        for settings in optimizers:
            optimizer = _torchs(settings, list(self.network.parameters()))
            for _ in range(settings.length):
                if self.evaluations >= budget:
                    return
                optimizer.step(self.closure)  # type: ignore[arg-type]


def _torchs(settings: Optimizer, parameters: list[nn.Parameter]) -> torch.optim.Optimizer:
    if isinstance(settings, Adam):
        return torch.optim.Adam(parameters, settings.rate, fused=True)
    assert isinstance(settings, LBFGS)
    return torch.optim.LBFGS(
        parameters,
        max_iter=settings.iterations,
        history_size=settings.history,
        tolerance_change=settings.tolerance_change,
        tolerance_grad=settings.tolerance_grad,
        line_search_fn="strong_wolfe",
    )
