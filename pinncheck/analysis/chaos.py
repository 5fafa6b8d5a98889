"""What a tiny residual does to a chaotic system."""

import numpy as np
from scipy.integrate import solve_ivp


def _lorenz(state: np.ndarray) -> np.ndarray:
    x, y, z = state
    return np.stack([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z])


def error_growth_rate(residual: float, starts: int = 100, seed: int = 0) -> tuple[float, float]:
    """The rate at which a constant residual's error grows in Lorenz-63, and its standard error.

    It is measured from t = 4, when the error has turned to the fastest direction, to t = 14, when
    a residual of 1e-9 or less has not yet grown to the size of the attractor.
    """

    def integrate(state: np.ndarray, forcing: np.ndarray, times: list[int]) -> np.ndarray:
        def slope(_: float, flat: np.ndarray) -> np.ndarray:
            return (_lorenz(flat.reshape(state.shape)) + forcing).ravel()

        # One solve for both copies, so that they share their steps and their truncation error.
        path = solve_ivp(slope, (0, times[-1]), state.ravel(), "DOP853", times, rtol=1e-6).y
        return path.reshape(*state.shape, len(times))

    scattered = np.random.default_rng(seed).normal(0, 10, (3, 1, starts))
    on_attractor = integrate(scattered, np.zeros(1), [20])[..., 0]
    paths = integrate(on_attractor.repeat(2, axis=1), np.array([[0], [residual]]), [4, 14])
    early, late = np.log(np.linalg.norm(paths[:, 1] - paths[:, 0], axis=0)).T
    rates = (late - early) / 10
    return float(rates.mean()), float(rates.std(ddof=1) / np.sqrt(starts))
