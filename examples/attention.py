"""Residual-based attention (Anagnostopoulos, Toscano, Stergiopulos and Karniadakis)."""

from dataclasses import dataclass

from pinncheck import Remedy


@dataclass(frozen=True)
class Attention(Remedy):
    """Each point's residual is multiplied by a running sum of its share of the largest one.

    The published decay and rate, 0.999 and 0.01, suit runs a hundred times longer than a desk's.
    These keep their bound of rate / (1 − decay) = 10, and get there ten times sooner.
    """

    decay: float = 0.99
    rate: float = 0.1

    def weights(self, step):
        # The optimizer's own last residuals are free, where new ones would double Adam's cost.
        sizes = step.last.residuals["residual"].abs()
        earlier = 0 if step.moved else step.state.get("attention", 0)
        step.state["attention"] = self.decay * earlier + self.rate * sizes / sizes.max()
        return {"residual": step.state["attention"] ** 2}
