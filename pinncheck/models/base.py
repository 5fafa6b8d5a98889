"""What every model provides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import get_args

from torch import Tensor, nn

from pinncheck.calculus import Derivative
from pinncheck.errors import require_at_least, require_choice
from pinncheck.streams import Streams


@dataclass(frozen=True)
class Model(ABC):
    """The settings of a network. `build` makes one from them."""

    @abstractmethod
    def build(self, streams: Streams, inputs: int = 2) -> nn.Module:
        """An FP64 network from `(..., inputs)` to `(..., 1)` whose weights FP32 holds exactly."""

    def windows(self, points: Tensor) -> Tensor:
        """What the network is shown for each point: `(..., 2)` becomes `(..., steps, 2)`."""
        return points[..., None, :]

    def seen_by_first(self, points: Tensor) -> Tensor:
        """The part of each window that its first output, the prediction, depends on."""
        return self.windows(points)

    @property
    def convention(self) -> Derivative:
        return "true"


@dataclass(frozen=True)
class SequenceModel(Model):
    """A model that expands (x, t) into the window (x, t + j·dt), j = 0 … steps − 1."""

    steps: int = 7
    dt: float = 0.01
    derivative: Derivative = "summed"

    def __post_init__(self) -> None:
        require_at_least(1, self, "steps")
        require_at_least(0, self, "dt")
        require_choice("derivative", self.derivative, get_args(Derivative))

    def windows(self, points: Tensor) -> Tensor:
        shifts = points.new_tensor([(0.0, j * self.dt) for j in range(self.steps)])
        return points[..., None, :] + shifts

    @property
    def convention(self) -> Derivative:
        return self.derivative
