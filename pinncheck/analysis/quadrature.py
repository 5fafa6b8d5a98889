"""Gauss–Legendre panels, whose nodes lie on no uniform grid."""

import numpy as np
import torch
from torch import Tensor

ORDER = 6
_NODES, _WEIGHTS = map(torch.from_numpy, np.polynomial.legendre.leggauss(ORDER))


class Panels:
    """An interval in panels. Methods take values at `points` along their first axis."""

    def __init__(self, edges: Tensor) -> None:
        half = edges.diff()[:, None] / 2
        self.edges, self.length = edges, float(edges[-1] - edges[0])
        self.nodes = (edges[:-1, None] + half * (_NODES + 1)).flatten()
        self.weights = (half * _WEIGHTS).flatten()
        self.points = torch.cat([self.nodes, edges])

    @classmethod
    def even(cls, low: float, high: float, count: int) -> "Panels":
        return cls(torch.linspace(low, high, count + 1, dtype=torch.float64))

    def halved(self, which: Tensor | slice = slice(None)) -> "Panels":
        middles = (self.edges[:-1] + self.edges[1:])[which] / 2
        return Panels(torch.cat([self.edges, middles]).sort().values)

    def at_nodes(self, values: Tensor) -> Tensor:
        return values[: len(self.weights)]

    def at_edges(self, values: Tensor) -> Tensor:
        return values[len(self.weights) :]

    def integral(self, values: Tensor) -> Tensor:
        return self.weights @ self.at_nodes(values)

    def norm(self, values: Tensor) -> Tensor:
        return self.integral(values.square()).sqrt()

    def jumps(self, values: Tensor, slopes: Tensor) -> Tensor:
        """For each panel, the size of the change in `values` that `slopes` does not account for.

        It is a true jump, or a feature that falls between the nodes. Either is a source of error
        that the residual at the nodes does not show.
        """
        rises = (self.weights[:, None] * self.at_nodes(slopes)).unflatten(0, (-1, ORDER)).sum(1)
        return (self.at_edges(values).diff(dim=0) - rises).abs()

    def on_first_node(self, per_panel: Tensor) -> Tensor:
        """One value for each panel, as one for each node: all of it at once, and then zeros."""
        spread = per_panel.new_zeros(len(self.weights), *per_panel.shape[1:])
        spread[::ORDER] = per_panel
        return spread
