"""The hooks through which a remedy changes the one training loop."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from torch import Tensor, nn

from pinncheck.calculus import Jet
from pinncheck.problems import Problem
from pinncheck.streams import Streams
from pinncheck.training.points import Points, Span
from pinncheck.training.spec import RunSpec

if TYPE_CHECKING:
    from pinncheck.training.objective import Objective


class Term(NamedTuple):
    """The loss gains `weight` × the mean square of `values`, whose rows are those of `on`."""

    on: str
    values: Tensor
    weight: float = 1.0


@dataclass(frozen=True)
class Stage:
    """A problem and a stretch of time, on which all the spec's optimizers run."""

    problem: Problem
    span: Span = (0.0, 1.0)


@dataclass(frozen=True)
class Step:
    """What a remedy sees before an Adam step or an L-BFGS call. Each stage starts afresh."""

    index: int
    stage: Stage
    objective: "Objective"
    streams: Streams
    """This remedy's own, and new at each step."""
    state: dict[str, Any]
    """Where this remedy keeps what it must remember, since its settings are frozen."""


@dataclass(frozen=True)
class Remedy:
    """Frozen settings with optional hooks. A recipe is a tuple of remedies.

    Points and weights change only between steps, never inside a line search.
    """

    def configure(self, spec: RunSpec) -> RunSpec:
        """Change the spec, such as its precision or optimizers. Doing so twice changes no more."""
        return spec

    def check(self, spec: RunSpec) -> None:
        """Raise `IncompatibleRemedy` if this remedy cannot work in the configured spec."""

    def embedding(self, problem: Problem, inputs: int, streams: Streams) -> nn.Module | None:
        """A map from `(..., inputs)` to the features that the model sees in their place."""
        return None

    def stages(self, stages: list[Stage]) -> list[Stage]:
        """Split training into stages. Weights carry over from each to the next."""
        return stages

    def terms(self, terms: dict[str, Term], jets: dict[str, Jet]) -> dict[str, Term]:
        """Add or rewrite terms of the loss, given the field on each point set. This is traced."""
        return terms

    def points(self, step: Step) -> Points | None:
        """Replace some point sets."""
        return None

    def weights(self, step: Step) -> dict[str, Tensor] | None:
        """Replace this remedy's nonnegative factors on the named terms' squared residuals."""
        return None

    @property
    def adapts(self) -> bool:
        """Whether the loss may change between steps."""
        kind = type(self)
        return kind.points is not Remedy.points or kind.weights is not Remedy.weights
