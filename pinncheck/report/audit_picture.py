"""An audit as a picture: the field, the reference, the error, and the error over time."""

from pathlib import Path
from typing import Any, BinaryIO

import torch
from torch import Tensor

from pinncheck.auditing import Audit
from pinncheck.auditing.samples import TENTHS, Samples, thinned
from pinncheck.errors import require_choice
from pinncheck.files import atomically, require_writable

_MARK = "Drawn by pinncheck audit"


def _is_marked(file: BinaryIO) -> bool:
    return _MARK.encode() in file.read()


def require_drawable(path: Path) -> None:
    require_choice("kind of picture", path.suffix.lower(), (".png", ".svg", ".pdf"))
    require_writable(path, _is_marked, "a picture")


def draw_audit(audit: Audit, path: Path | str) -> None:
    """Write a .png, .svg or .pdf."""
    from matplotlib.figure import Figure

    require_drawable(path := Path(path))
    samples = audit.samples
    assert samples is not None
    maps = {"field": samples.values}
    if (reference := samples.reference) is not None:
        maps |= {"reference": reference, "field − reference": samples.values - reference}
    figure = Figure(figsize=(3.6 * (len(maps) + 1), 3.4), layout="constrained")
    *panels, history = figure.subplots(1, len(maps) + 1)
    # The field and the reference share a scale, so that a collapse looks like one.
    shared = max(map(_reach, list(maps.values())[:2]))
    for axes, (title, values) in zip(panels, maps.items(), strict=True):
        reach = _reach(values) if "−" in title else shared
        figure.colorbar(_map(axes, samples, values, reach), ax=axes)
        axes.set(title=title, xlabel="t", ylabel="x", facecolor="0.6")
        axes.set(xlim=(0, 1), ylim=audit.problem.x_range)
    _over_time(history, audit, samples)
    names = ", ".join(dict.fromkeys(finding.name for finding in audit.findings)) or "no finding"
    error = "" if audit.rl2 is None else f", rL2 {audit.rl2:.3g}"
    figure.suptitle(f"{audit.problem}{error}: {names}", parse_math=False)
    with atomically(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=120, metadata={"Creator": _MARK})


def _reach(values: Tensor) -> float:
    return float(values.abs().nan_to_num(0, 0).max()) or 1.0


def _map(axes: Any, samples: Samples, values: Tensor, reach: float) -> Any:
    """No more is drawn than there are pixels to show."""
    style = {"cmap": "RdBu_r", "vmin": -reach, "vmax": reach, "rasterized": True}
    if samples.order is None:
        shown = thinned(len(values), 20_000)
        x, t = samples.points[shown].numpy().T
        return axes.scatter(
            t, x, max(2, min(30, 2e4 / len(x))), values[shown].numpy(), lw=0, **style
        )
    (x, t), (i, j) = samples.axes, (thinned(side, 600) for side in samples.order.shape)
    mesh = (each.numpy() for each in (t[j], x[i], values[samples.order[i][:, j]]))
    return axes.pcolormesh(*mesh, shading="nearest", **style)


def _over_time(axes: Any, audit: Audit, samples: Samples) -> None:
    curves = []
    if samples.reference is not None:
        squares = (samples.values - samples.reference) ** 2
        if samples.order is None:
            times, means = (torch.arange(TENTHS) + 0.5) / TENTHS, samples.by_time(squares)
        else:
            times, means = samples.axes[1], squares[samples.order].nanmean(0)
        curves.append((times, means.sqrt(), "-", "error"))
    if audit.estimate:
        curves.append((audit.estimate.times, audit.estimate.bound, "--", "estimate, not a proof"))
    for times, values, line, label in curves:
        axes.plot(times, values, line, label=label)
    axes.set(title="error over time (RMS in x)", xlabel="t", xlim=(0, 1))
    if largest := max((float(curve[1].nan_to_num(0, 0).max()) for curve in curves), default=0):
        # An exact start would otherwise stretch the scale over sixteen decades.
        axes.set_yscale("log")
        axes.set_ylim(max(axes.get_ylim()[0], largest * 1e-6), largest * 2)
    if curves:
        axes.legend()
    else:
        axes.text(0.5, 0.5, "no reference and no estimate", ha="center")
