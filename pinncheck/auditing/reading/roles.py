"""Which of a file's arrays are x, t and u, and which value lies where."""

import re
from itertools import permutations
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pinncheck.auditing.reading.binary import mat_entries, npy_entries, npz_entries
from pinncheck.auditing.reading.entries import Entry, require_few, size
from pinncheck.auditing.reading.text import text_entries
from pinncheck.auditing.samples import domain, extent, inside, thinned
from pinncheck.errors import InputError, spelled
from pinncheck.problems import Problem

_GRID = r"(_?(star|grid|mesh|test|eval|coord|coordinate|vals?|values?))?s?"
_USUAL = {
    "x": re.compile(rf"(xx?|space|position){_GRID}"),
    "t": re.compile(rf"(tt?|time){_GRID}"),
    "u": re.compile(
        r"uu?|u\[x,t\]|u_?sol|solution|values?|([uy]_?)?(hat|pinn|pred(ict(ed|ions?)?)?)"
    ),
}


def read_samples(
    path: Path | str,
    *,
    columns: str | None = None,
    axes: str | None = None,
    problem: Problem | None = None,
) -> tuple[Tensor, Tensor]:
    """FP64 points `(N, 2)`, ordered (x, t), and values `(N,)` from a grid or from rows.

    `columns` gives the names or numbers of x, t and u, as in "pos,time,u_pred" or "2,1,3". `axes`
    is "x,t" or "t,x", the order of a matrix. `problem` lends its domain to a file with no
    coordinates, and tells unnamed columns apart by their ranges.
    """
    path = Path(path).expanduser()
    order = axes and spelled("order of axes", axes.replace(" ", ""), ("x,t", "t,x"))
    try:
        found = _entries(path)
        x, t, u = _named(found, columns) if columns else _usual(found, problem)
        points, values = _laid_out(x, t, u, "x,t" if "u[x,t]" in found else order, problem)
    except InputError as error:
        raise InputError(f"Cannot use {path}. {error}") from None
    except Exception as error:
        # Each format's library has its own errors for a damaged file.
        reason = isinstance(error, OSError) and error.strerror
        cause = reason or f"It is truncated, damaged or not what its name says ({error})"
        raise InputError(f"Cannot read {path}. {cause}.") from error
    if not len(values):
        raise InputError(f"Cannot use {path}. It holds no points.")
    if not np.isfinite(points).all():
        row = np.isfinite(points).all(1).argmin() + 1
        raise InputError(f"Cannot use {path}. Point {row} lacks a finite x or t.")
    return torch.from_numpy(points), torch.from_numpy(values)


def _entries(path: Path) -> dict[str, Entry]:
    if not path.stat().st_size:
        raise InputError("It is empty.")
    binary = {".npz": npz_entries, ".npy": npy_entries, ".mat": mat_entries}
    return binary.get(path.suffix.lower(), text_entries)(path)


Roles = tuple[Entry | None, Entry | None, Entry]


def _named(found: dict[str, Entry], columns: str) -> Roles:
    def entry(name: str) -> Entry:
        if name not in found and name.isdecimal() and 1 <= int(name) <= len(found):
            return list(found.values())[int(name) - 1]
        return found[name if name in found else spelled("column", name, found)]

    names = [name.strip() for name in columns.split(",")]
    if len(set(names)) != 3 or len(names) != 3:
        raise InputError(f"--columns takes the three names or numbers of x, t and u: {columns!r}.")
    x, t, u = map(entry, names)
    return x, t, u


def _usual(found: dict[str, Entry], problem: Problem | None) -> Roles:
    """The roles that a file's names, or failing those its ranges, leave no doubt about."""
    found = {name: entry for name, entry in found.items() if name and entry.shape}
    if len(found) == 1:
        return None, None, next(iter(found.values()))
    x, t, u = (
        [name for name in found if usual.fullmatch(name.lower().replace(" ", "_"))]
        for usual in _USUAL.values()
    )
    if len(found) == 3 and all(map(str.isdecimal, found)):
        return _by_range(found, problem)
    if not u:
        u = [name for name, entry in found.items() if name not in x + t and size(entry) > 1]
    # A vector and its mesh, as in x and X, say the same.
    x, t = ([name for name in names if name in "xt"] or names for names in (x, t))
    if len(x) == len(u) == 1 and not t and (both := found[x[0]]).shape[1:] == (2,):
        x_entry, t_entry = (Entry(both.shape[:1], lambda k=k: both.load()[:, k]) for k in (0, 1))  # type: ignore[misc]
        return x_entry, t_entry, found[u[0]]
    if len(found) < 3:
        raise InputError(f"It needs x, t and u, but has numbers only in {list(found)}.")
    if not len(x) == len(t) == len(u) == 1:
        raise InputError(
            f"Which of {', '.join(found)} are x, t and u is ambiguous. "
            "Name the three, in that order, with --columns."
        )
    return found[x[0]], found[t[0]], found[u[0]]


def _by_range(found: dict[str, Entry], problem: Problem | None) -> Roles:
    """Three unnamed columns are x, t, u, unless just one other order suits the domain better."""
    orders = list(permutations(found))
    if problem:
        require_few(max(map(size, found.values())))
        box, loaded = domain(problem), {name: _floats(entry) for name, entry in found.items()}

        def suits(order: tuple[str, ...]) -> int:
            pair = np.column_stack([loaded[name] for name in order[:2]])
            spanned = extent(torch.from_numpy(pair)[thinned(len(pair), 100_000)])
            covers = (spanned.diff(dim=0) > 0.9 * box.diff(dim=0)).all()
            return int(inside(spanned, box).all()) * (1 + int(covers))

        scores = {order: suits(order) for order in orders}
        best = [order for order in orders if scores[order] == max(scores.values())]
        if orders[0] not in best and len(best) > 1:
            choices = " or ".join(f"--columns {','.join(order)}" for order in best)
            raise InputError(f"The order of its unnamed columns is ambiguous. Give {choices}.")
        orders = best
    x, t, u = (found[name] for name in orders[0])
    return x, t, u


def _floats(entry: Entry) -> Any:
    array = entry.load()
    if np.iscomplexobj(array):
        # A spectral solver leaves round-off in the imaginary part.
        if np.abs(array.imag).max() > 1e-6 * np.abs(array.real).max():
            raise InputError("Its values are complex, and the problems are real.")
        array = array.real
    try:
        return np.asarray(array, dtype=np.float64).squeeze()
    except ValueError as error:
        raise InputError(f"A cell is not a number ({error}).") from None


def _laid_out(
    x: Entry | None, t: Entry | None, u: Entry, order: str | None, problem: Problem | None
) -> tuple[Any, Any]:
    require_few(max(size(entry) for entry in (x, t, u) if entry))
    values = np.atleast_1d(_floats(u))
    if x is None or t is None:
        if values.ndim != 2 or min(values.shape) < 3:
            raise InputError(
                f"Its one array has shape {u.shape}: neither rows of x, t, u nor a grid."
            )
        if not order:
            raise InputError(
                f"The axes of its {u.shape} matrix are ambiguous. Give --axes x,t or --axes t,x."
            )
        values = values if order == "x,t" else values.T
        if np.isnan(values[0, 0]) and (np.diff(values[0, 1:]) > 0).all():
            return _on_grid(values[1:, 0], values[0, 1:], values[1:, 1:])
        if not problem:
            raise InputError("It has no coordinates, and there is no problem to lend its domain.")
        return problem.grid(*values.shape).view(-1, 2).numpy(), values.flatten()
    xs, ts = np.atleast_1d(_floats(x), _floats(t))
    if xs.shape == ts.shape and xs.size == values.size and values.shape in (xs.shape, (xs.size,)):
        return np.column_stack([xs.ravel(), ts.ravel()]), values.flatten()
    shapes = {"x,t": (xs.size, ts.size), "t,x": (ts.size, xs.size)}
    fitting = [
        name
        for name, shape in shapes.items()
        if xs.ndim == ts.ndim == 1 and values.shape in (shape, (xs.size * ts.size,))
    ]
    if not fitting or (order and order not in fitting):
        raise InputError(
            f"Its values have shape {u.shape}, which does not go with x of shape {x.shape} and t "
            f"of shape {t.shape}{f' in the order {order}' if order else ''}."
        )
    if values.ndim == 1 and not order and min(xs.size, ts.size) > 1:
        raise InputError(
            "Its values are flat, so their order on the grid is ambiguous. "
            "Give --axes x,t if t varies fastest, or --axes t,x if x does."
        )
    # A square matrix is u[x, t], as we write it. If it is not, the audit finds swapped axes.
    order = order or fitting[0]
    values = values.reshape(shapes[order])
    return _on_grid(xs, ts, values if order == "x,t" else values.T)


def _on_grid(x: Any, t: Any, u: Any) -> tuple[Any, Any]:
    return np.stack(np.meshgrid(x, t, indexing="ij", copy=False), -1).reshape(-1, 2), u.flatten()
