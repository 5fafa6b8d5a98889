"""Starting an audit: what the field is, and which options apply to it."""

import os
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import torch

from pinncheck import usercode
from pinncheck.auditing.adapter import adapted, require_callable, with_weights
from pinncheck.auditing.field import needed_by
from pinncheck.auditing.file_audit import audit_file
from pinncheck.auditing.model_audit import audit_model
from pinncheck.auditing.probes import of_terms
from pinncheck.auditing.reading.roles import read_samples
from pinncheck.auditing.result import Audit
from pinncheck.auditing.samples import WRONG
from pinncheck.errors import InputError
from pinncheck.models.released import load_pinnmamba
from pinncheck.problems import Problem, parse_problem

_STATE_DICTS = (".pt", ".pth", ".ckpt")


def audit(
    field: Any,
    problem: Problem | str,
    *,
    layout: str = "xt",
    window: tuple[int, float] | None = None,
    weights: Path | str | None = None,
    training_grid: tuple[int, int] | None = None,
    columns: str | None = None,
    axes: str | None = None,
) -> Audit:
    """Measure a model or a file of predictions against a problem, and say what is wrong with it.

    `field` is a module, a callable, a file or `FILE.py:NAME`. A model maps `(N, 2)` points (x, t)
    to `(N, 1)`, unless `layout` or `window` declares another call. `columns` and `axes` are those
    of `read_samples`. docs/audit.md describes each option and finding.
    """
    problem = parse_problem(problem) if isinstance(problem, str) else problem
    if not isinstance(problem, Problem):
        raise InputError(f"The problem must be a Problem or its name, not {problem!r}.")
    if training_grid and min(training_grid) < 3:
        raise InputError(f"A training grid has at least 3 points a side, not {training_grid}.")
    model = _model(field)
    for_files = {"columns": columns, "axes": axes}
    for_models = {
        "layout": layout != "xt",
        "window": window,
        "weights": weights,
        "training-grid": training_grid,
    }
    for name, value in (for_models if model is None else for_files).items():
        if value:
            raise InputError(
                f"--{name} does not apply to a {'file' if model is None else 'model'}."
            )
    result = Audit(problem)
    # Users' prints stay off standard output, which may be JSON.
    with torch.inference_mode(False), torch.enable_grad(), redirect_stdout(sys.stderr):
        with usercode.blamed(f"Evaluating {problem.name}"):
            needed = needed_by(problem)
        result.probe(of_terms.cut_terms, problem)
        if model is None:
            audit_file(result, *read_samples(field, columns=columns, axes=axes, problem=problem))
        else:
            model = with_weights(model, weights) if weights else model
            with adapted(model, layout, window) as own:
                audit_model(result, own, needed, training_grid)
    return result


def assert_solves(
    field: Any, problem: Problem | str, *, rl2: float = WRONG, **options: Any
) -> Audit:
    """Fail a test if the audit has a finding, or if the relative error is above `rl2`."""
    __tracebackhide__ = True
    result = audit(field, problem, **options)
    faults = list(map(str, result.findings))
    if result.rl2 is not None and not result.rl2 <= rl2:
        faults.insert(0, f"The relative error is {result.rl2:.3g}, above {rl2:g}.")
    if result.rl2 is None and result.residual is None:
        faults += ["Neither its error nor its residual could be measured.", *result.notes]
    if faults:
        raise AssertionError("\n".join([f"The field does not solve {result.problem}.", *faults]))
    return result


def _model(field: Any) -> Any:
    """The model that `field` is or names; `None` for a file of predictions."""
    if isinstance(field, str) and usercode.names_a_file(field):
        found = usercode.load(field)
        return require_callable(
            usercode.made(found, found, field) if isinstance(found, type) else found
        )
    if not isinstance(field, str | os.PathLike):
        return require_callable(field)
    text = os.fspath(field)
    if Path(text).suffix.lower() not in _STATE_DICTS:
        return None
    try:
        network = load_pinnmamba(text).float()
    except InputError as error:
        raise InputError(
            f"{error}\nOther weights need their model: FILE.py:NAME --weights {text}"
        ) from None
    # Its first output depends on the window's first point alone.
    return lambda points: network(points[:, None])[:, 0]
