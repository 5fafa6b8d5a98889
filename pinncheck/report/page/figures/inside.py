"""Figures of what goes on inside a run: its field, its bound, its stopping and its weights."""

import json
from functools import cache, partial
from math import pi
from typing import Any

import numpy as np
import torch
from matplotlib import colormaps
from matplotlib.axes import Axes

from pinncheck.analysis.bounds import theorem1
from pinncheck.analysis.candidates import slow_wave
from pinncheck.analysis.stopping import probe, stopping_floor
from pinncheck.judging.tables import table
from pinncheck.locations import bundled
from pinncheck.problems import Convection
from pinncheck.remedies import causal
from pinncheck.report.page.figures.drawing import (
    BLUE,
    GREEN,
    INK,
    ORANGE,
    Figure,
    Panel,
    legend,
    logarithmic,
)

RECORDED = "desk scale, recorded"


@cache
def recorded() -> dict[str, Any]:
    """What tools/record_figures.py kept of three trainings."""
    return json.loads((bundled("fixtures") / "figures.json").read_bytes())


def _map(values: np.ndarray, reach: float, axes: Axes) -> None:
    style: dict[str, Any] = {"cmap": "RdBu_r", "vmin": -reach, "vmax": reach, "aspect": "auto"}
    image = axes.imshow(
        values, origin="lower", extent=(0, 1, 0, 2 * pi), interpolation="bilinear", **style
    )
    axes.figure.colorbar(image, ax=axes)
    axes.set(xlabel="t", ylabel="x")
    axes.set_yticks([0, pi, 2 * pi], ["0", "π", "2π"])


def fields() -> Figure:
    problem, runs = Convection(recorded()["beta"]), recorded()["fields"]
    predicted = {name: np.array(run["u"]) for name, run in runs.items()}
    exact = problem.exact(*problem.grid(*predicted["aligned"].shape).unbind(-1)).numpy()
    # One scale for the three fields, so that a collapse looks like one.
    reach = max(abs(u).max() for u in (exact, *predicted.values()))
    panels = [Panel("Exact solution", "Diagonal stripes.", partial(_map, exact, reach), 2.5)]
    for name, u in predicted.items():
        title = f"Predicted, {name}"
        panels.append(Panel(title, f"Error {runs[name]['rl2']:.2g}.", partial(_map, u, reach), 2.5))
    for name, u in predicted.items():
        title, worst = f"Error, {name}: {runs[name]['rl2']:.2g} overall", abs(u - exact).max()
        panels.append(Panel(title, f"At most {worst:.2g}.", partial(_map, u - exact, worst), 2.5))
    outcomes = " ".join(
        f"The {name} run ends with a loss of {run['loss']:.1e} and an error of {run['rl2']:.2g}."
        for name, run in runs.items()
    )
    caption = (
        f"Convection at β = {problem.beta:g}, and the small state-space model on seed 0 "
        f"({RECORDED}). {outcomes} Each error has a colour scale of its own."
    )
    return Figure("fields", "Exact, predicted and error fields", caption, panels)


def bounds() -> Figure:
    problem, times = Convection(30), np.linspace(0, 1, 21)
    found = [theorem1(slow_wave(problem), problem, t, nx=16, nt=4) for t in times.tolist()]
    error, bound = np.array([(f.error / f.solution, f.bound / f.solution) for f in found]).T

    def slow(axes: Axes) -> None:
        axes.plot(times, bound, "--", color=ORANGE, label="bound")
        axes.plot(times, error, color=BLUE, label="error")
        stated = [(float(r.t), float(r.relative_error)) for r in table("lesson_error_bound")]
        axes.plot(*np.array(stated).T, "D", color=INK, fillstyle="none", label="the lesson's")
        axes.set(xlabel="t", ylabel="relative error")
        legend(axes, 3)

    def trained(run: dict[str, Any], axes: Axes) -> None:
        axes.plot(run["times"], run["bound"], "--", color=ORANGE, label="estimated bound")
        axes.plot(run["times"], run["error"], color=BLUE, label="error")
        axes.set_xlabel("t")
        logarithmic(axes, "y", "root mean square over x")
        legend(axes)

    ends = "At the end the error is {:.3g} and its bound {:.3g}.".format
    panels = [Panel("sin(x − 29t) at β = 30\nclosed form, fresh", ends(error[-1], bound[-1]), slow)]
    for name, run in recorded()["fields"].items():
        alt = ends(run["error"][-1], run["bound"][-1])
        panels.append(Panel(f"The {name} SSM\n{RECORDED}", alt, partial(trained, run)))
    caption = (
        "The lesson's Theorem 1 bounds the error by the residual at all times, and needs no "
        "solution. First its own example, then the two trained fields above, as `pinncheck audit` "
        "estimates them. The integrals are numerical, so an estimate is no proof."
    )
    return Figure("bound", "Error against its bound", caption, panels)


def stopping() -> Figure:
    losses, fine = np.logspace(-4, 2, 4).tolist(), np.logspace(-4, 2, 60)
    dtypes = {"FP32": torch.float32, "FP64": torch.float64}
    # A ring and a dot, so that both show where they coincide.
    marks: dict[str, dict[str, Any]] = {
        "FP32": {"color": ORANGE, "fillstyle": "none", "markersize": 8},
        "FP64": {"color": BLUE},
    }

    def panel(tolerance: float) -> Panel:
        left = {n: [probe(d, loss, tolerance)[0] for loss in losses] for n, d in dtypes.items()}

        def draw(axes: Axes) -> None:
            for (name, dtype), line in zip(dtypes.items(), ("-", "--"), strict=True):
                floor = [stopping_floor(dtype, loss, tolerance) for loss in fine]
                axes.plot(fine, floor, line, color=marks[name]["color"], label=f"{name} floor")
                axes.plot(losses, left[name], "o", label=f"{name} measured", **marks[name])
            axes.set_ylim(1e-12, 1e-4)
            logarithmic(axes, "x", "loss at the minimum, L")
            logarithmic(axes, "y", "loss left above it")
            legend(axes)

        ends = " and ".join(f"{gaps[-1]:.1e} in {name}" for name, gaps in left.items())
        return Panel(f"τ = {tolerance:g}".replace("e-0", "e-"), f"At L = 100: {ends}.", draw, 3.2)

    caption = (
        "Where torch's L-BFGS stops on a quadratic bowl, against the paper's floor max(τ, u|L|), "
        "in which u is the unit roundoff. Precision matters only where u|L| is above the tolerance "
        "τ. These are fresh runs, and no network is trained."
    )
    return Figure("floor", "The stopping floor", caption, [*map(panel, (1e-7, 1e-9, 1e-11))])


def causal_weights() -> Figure:
    run = recorded()["causal"]

    def draw(axes: Axes) -> None:
        colours = colormaps["viridis"](np.linspace(0, 0.85, len(run["weights"])))
        for (step, weights), colour in zip(run["weights"].items(), colours, strict=True):
            times = np.linspace(0, 1, len(weights))
            axes.plot(times, weights, color=colour, label=f"step {int(step):,}")
        axes.set(xlabel="t", ylabel="weight of the residual", ylim=(-0.02, 1.02))
        legend(axes, 3)

    def example(axes: Axes) -> None:
        for epsilon, colour in (("1", BLUE), ("10", GREEN), ("100", ORANGE)):
            rows = table("lesson_causal_weights", case="worked_example", epsilon=epsilon)
            losses = torch.tensor([float(row.residual) for row in rows])
            weights = causal.causal_weights(losses, float(epsilon))
            axes.plot([r.chunk for r in rows], weights, "o-", color=colour, label=f"ε = {epsilon}")
        axes.set(xlabel="chunk of time", ylabel="weight of the residual")
        legend(axes, 3)

    alt = ", ".join(f"{weights[-1]:.2g} at step {step}" for step, weights in run["weights"].items())
    caption = (
        "A time counts only once the times before it are fitted. In the lesson's worked example, a "
        "larger ε mutes the later times sooner. Its one-mode network, trained on seed 0 at "
        f"β = {run['beta']:g}, ends with an error of {run['rl2']:.2g}."
    )
    panels = [
        Panel("The worked example\nclosed form, fresh", "Weights fall with time.", example, 3.2),
        Panel(f"During a training\n{RECORDED}", f"The last time's weight is {alt}.", draw, 3.2),
    ]
    return Figure("causal", "Causal weights over time", caption, panels)
