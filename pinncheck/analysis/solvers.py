"""Classical solvers. On these forward problems they beat any PINN by many digits."""

import torch
from torch import Tensor
from torch.fft import irfft, rfft

from pinncheck.errors import InputError
from pinncheck.problems import Burgers, Convection, Problem


def _modes(problem: Problem, points: int) -> tuple[Tensor, Tensor, Tensor]:
    """An open grid in x, its wavenumbers, and the Fourier modes of the initial condition."""
    x = problem.grid(points, 1, closed=False)[:, 0, 0]
    k = 2 * torch.pi * torch.fft.rfftfreq(points, float(x[1] - x[0]), dtype=torch.float64)
    return x, k, rfft(problem.initial(x))


def fourier_advection(
    problem: Convection, t: float = 1.0, points: int = 64
) -> tuple[Tensor, Tensor]:
    """`(x, u(x, t))`, by turning each Fourier mode through −kβt."""
    x, k, modes = _modes(problem, points)
    return x, irfft(modes * torch.exp(-1j * k * problem.beta * t), points)


def spectral_burgers(
    problem: Burgers, t: float = 1.0, points: int = 128, steps: int = 1000
) -> tuple[Tensor, Tensor]:
    """`(x, u(x, t))`, by integrating-factor RK4 with the 2/3 rule against aliasing."""
    x, k, modes = _modes(problem, points)
    dt = t / steps
    derivative = 1j * k * (torch.arange(len(k)) < points / 3)
    half = torch.exp(-problem.nu * k**2 * dt / 2)

    def kick(modes: Tensor) -> Tensor:
        return -dt * derivative * rfft(irfft(modes, points) ** 2 / 2)

    for _ in range(steps):
        a = kick(modes)
        b = kick(half * (modes + a / 2))
        c = kick(half * modes + b / 2)
        d = kick(half * (half * modes + c))
        modes = half * (half * (modes + a / 6) + (b + c) / 3) + d / 6
    u = irfft(modes, points)
    if not u.isfinite().all():
        raise InputError(f"{steps} steps are too few to be stable on {points} points.")
    return x, u


def advection_matrix(problem: Convection, points: int, *, upwind: bool = True) -> Tensor:
    """∂_t + β∂_x on `points` × `points` unknowns: backward Euler, with upwind or central u_x."""
    same = torch.eye(points, dtype=torch.float64)
    behind, ahead = same.roll(1, 0), same.roll(-1, 0)
    left, right = problem.x_range
    dx = (same - behind if upwind else (ahead - behind) / 2) * points / (right - left)
    dt = (same - behind.tril()) * points
    return torch.kron(dt, same) + problem.beta * torch.kron(same, dx)
