"""A user's own `nn.Module` as a model."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor, nn

from pinncheck.errors import IncompatibleRemedy, InputError
from pinncheck.models.base import Model
from pinncheck.streams import Streams, global_generators_kept
from pinncheck.usercode import blamed, place_of


class Rows(nn.Module):
    """Presents a module from `(N, inputs)` to `(N, 1)` as one from `(..., inputs)`."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, points: Tensor) -> Tensor:
        rows = points.reshape(-1, points.shape[-1])
        values = self.module(rows)
        if values.shape not in ((len(rows), 1), (len(rows),)):
            raise InputError(
                f"{place_of(type(self.module).forward) or type(self.module).__name__}: points "
                f"{tuple(rows.shape)} gave {tuple(values.shape)}, not ({len(rows)}, 1)."
            )
        return values.reshape(*points.shape[:-1], 1)


@dataclass(frozen=True)
class Custom(Model):
    """The module that a class or function makes, from points `(N, 2)` to `(N, 1)`.

    If `make` has an argument `inputs`, it is told how many features it gets in place of 2.
    """

    make: Callable[..., nn.Module]

    def __post_init__(self) -> None:
        if isinstance(self.make, nn.Module) or not callable(self.make):
            raise InputError(
                "Name a module's class, or a function that makes one: each seed needs new weights."
            )

    def build(self, streams: Streams, inputs: int = 2) -> nn.Module:
        told = "inputs" in inspect.signature(self.make).parameters
        if inputs != 2 and not told:
            raise IncompatibleRemedy(
                f"A remedy turns (x, t) into {inputs} features, so {self.make.__name__} needs an "
                "argument `inputs`."
            )
        with global_generators_kept(), blamed(f"Making {self.make.__name__}()"):
            streams.seed_globally()
            module = self.make(inputs=inputs) if told else self.make()
        if not isinstance(module, nn.Module):
            raise InputError(f"{place_of(self.make)}: it must return an nn.Module.")
        return Rows(module).double()
