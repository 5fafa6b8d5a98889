"""The usual way to write a PINN, sharing only its weights and points with the library.

Points are rows, the scan is a loop, and each derivative is one `autograd.grad` before `backward`.
It is the benchmark's baseline, and the tests' oracle for the compiled path.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from pinncheck.models import SSM
from pinncheck.models.layers import Dense
from pinncheck.problems import Convection, Reaction, Wave
from pinncheck.remedies import Alignment
from pinncheck.training import RunSpec
from pinncheck.training.points import Points


def _apply(layer: nn.Module, rows: Tensor) -> Tensor:
    if isinstance(layer, Dense):
        return functional.linear(rows, layer.weight, layer.bias)
    if not isinstance(layer, nn.Sequential):
        return layer(rows)
    for each in layer:
        rows = _apply(each, rows)
    return rows


def _ssm(net: Any, z: Tensor) -> Tensor:
    e = _apply(net.embed, z)
    v = net.mix_act(functional.softplus(_apply(net.mix, _apply(net.project, e)), threshold=40))
    low_rank, B, C = _apply(net.select, v).split(net.sections, dim=-1)
    delta = functional.softplus(_apply(net.step, low_rank), threshold=40)
    decays = torch.exp(delta[..., None] * -net.A_log.exp())
    drives = (delta * v)[..., None] * B[..., None, :]
    h, states = torch.zeros_like(decays[:, 0]), []
    for decay, drive in zip(decays.unbind(1), drives.unbind(1), strict=True):
        h = decay * h + drive
        states.append(h)
    y = (torch.stack(states, dim=1) @ C[..., None])[..., 0] + net.D * v
    merged = e + _apply(net.merge, y * net.gate_act(_apply(net.gate, e)))
    return _apply(net.head, net.merge_act(merged))


def _d(u: Tensor, wrt: Tensor) -> Tensor:
    return torch.autograd.grad(u, wrt, torch.ones_like(u), create_graph=True)[0]


class UsualStyle:
    """The MLP, or the SSM with PINNMamba's derivative and alignment, on the paper's problems."""

    def __init__(self, spec: RunSpec, network: nn.Module, points: Points) -> None:
        self.spec, self.points = spec, points
        (self.network,) = network.children()

    def sample(self, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        windows = self.spec.model.windows(points.reshape(-1, 2))
        x, t = (part.clone().requires_grad_() for part in windows.split(1, dim=-1))
        z, net = torch.cat([x, t], dim=-1), self.network
        return (
            _ssm(net, z)
            if isinstance(self.spec.model, SSM)
            else _apply(net.get_submodule("layers"), z),
            x,
            t,
        )

    def evaluate(self) -> tuple[Tensor, Tensor]:
        problem, weights, points = self.spec.problem, self.spec.weights, self.points
        u, x, t = self.sample(points["interior"])
        start, _, start_t = self.sample(points["initial"][:, :2])
        left, right = (self.sample(end)[0] for end in points["boundary"].unbind(1))
        initial, boundary = [start[:, 0] - points["initial"][:, 2:]], [right - left]
        match problem:
            case Convection(beta):
                residual = _d(u, t) + beta * _d(u, x)
            case Reaction(rho):
                residual = _d(u, t) - rho * u * (1 - u)
            case Wave(c):
                residual = _d(_d(u, t), t) - c**2 * _d(_d(u, x), x)
                initial, boundary = [*initial, _d(start, start_t)], [left, right]
        terms = [(weights.residual, residual)]
        terms += [(weights.initial, term) for term in initial]
        terms += [(weights.boundary, term) for term in boundary]
        for remedy in self.spec.remedies:
            if isinstance(remedy, Alignment):
                by_time = u.view(*points["interior"].shape[:2], -1)
                terms.append((remedy.alpha, by_time[:, :-1, 1:] - by_time[:, 1:, :-1]))
        loss = torch.stack([weight * term.square().mean() for weight, term in terms]).sum()
        parameters = list(self.network.parameters())
        self.network.zero_grad()
        loss.backward(inputs=parameters)
        gradients = [p.grad.flatten() for p in parameters if p.grad is not None]
        return loss.detach(), torch.cat(gradients)
