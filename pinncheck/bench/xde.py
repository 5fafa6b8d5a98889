"""The same MLP, points and loss, stated in DeepXDE on its torch backend."""

import os
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pinncheck.bench.peer import TorchPeer
from pinncheck.problems import Convection, Reaction, Wave
from pinncheck.training import RunSpec
from pinncheck.training.points import Points


class DeepXDE(TorchPeer):
    """DeepXDE keeps its precision and device in torch's defaults, so give it its own process."""

    def __init__(self, spec: RunSpec, network: nn.Module, points: Points) -> None:
        os.environ["DDE_BACKEND"] = "pytorch"
        with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
            import deepxde as dde

            dde.config.set_default_float({"fp32": "float32", "fp64": "float64"}[spec.precision])
        # It takes any GPU that it finds. Naming the CPU instead would slow each of its operations.
        torch.set_default_device("cuda" if points["interior"].is_cuda else None)
        problem, weights = spec.problem, spec.weights
        mlp: Any = spec.model
        interior, initial, ends = (
            points[name].cpu().numpy() for name in ("interior", "initial", "boundary")
        )

        def d(u: Tensor, z: Tensor, axis: int) -> Tensor:
            return dde.grad.jacobian(u, z, j=axis)

        def residual(z: Tensor, u: Tensor) -> Tensor:
            match problem:
                case Convection(beta):
                    return d(u, z, 1) + beta * d(u, z, 0)
                case Reaction(rho):
                    return d(u, z, 1) - rho * u * (1 - u)
            assert isinstance(problem, Wave)
            u_xx, u_tt = (dde.grad.hessian(u, z, i=axis, j=axis) for axis in (0, 1))
            return u_tt - problem.c**2 * u_xx

        domain = dde.geometry.GeometryXTime(
            dde.geometry.Interval(*problem.x_range), dde.geometry.TimeDomain(0, 1)
        )
        starts = [dde.icbc.PointSetBC(initial[:, :2], initial[:, 2:])]
        if isinstance(problem, Wave):
            at_rest = np.zeros_like(initial[:, 2:])
            starts += [
                dde.icbc.PointSetOperatorBC(initial[:, :2], at_rest, lambda z, u, _: d(u, z, 1))
            ]
            edges = [dde.icbc.PointSetBC(end, 0 * end[:, :1]) for end in ends.swapaxes(0, 1)]
        else:
            edges = [dde.icbc.PeriodicBC(domain, 0, lambda _, on_boundary: on_boundary)]
            edges[0].collocation_points = lambda _: ends.swapaxes(0, 1).reshape(-1, 2)
        data = dde.data.TimePDE(domain, residual, starts + edges, anchors=interior.reshape(-1, 2))
        self.network = dde.nn.FNN([2, *[mlp.width] * mlp.depth, 1], mlp.activation, "zeros")
        self.network.load_state_dict(
            dict(zip(self.network.state_dict(), network.state_dict().values(), strict=True))
        )
        self.model = dde.Model(data, self.network)
        factors = [weights.initial] * len(starts) + [weights.boundary] * len(edges)
        self.model.compile("adam", lr=1e-3, loss_weights=[weights.residual, *factors], verbose=0)

    def loss(self) -> Tensor:
        """As in the closure of DeepXDE's own `train_step`."""
        return self.model.outputs_losses_train(self.model.data.train_x, None, None)[1].sum()

    def predict(self, points: Tensor) -> Tensor:
        return self.network(points)
