"""SOAP (Vyas et al.), from the package pytorch-optimizer."""

from dataclasses import dataclass, replace

import pytorch_optimizer  # pip install ".[examples]"

from pinncheck import Remedy
from pinncheck.training import Adam


@dataclass(frozen=True)
class SOAP(Remedy):
    """Adam in the eigenbasis of Shampoo's preconditioner, for the whole budget."""

    rate: float = 3e-3

    def configure(self, spec):
        return replace(spec, optimizers=(Adam(spec.max_evaluations or 3000),))

    def optimizer(self, parameters):
        return pytorch_optimizer.SOAP(parameters, self.rate, weight_decay=0)
