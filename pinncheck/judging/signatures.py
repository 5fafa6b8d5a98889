"""The paper's failure signatures. It names them but publishes no rules, so these rules are ours.

None looks at the final relative error: with that, every failure would be a trajectory failure.
"""

from itertools import pairwise
from typing import TYPE_CHECKING

from pinncheck.judging.statistics import THRESHOLD

if TYPE_CHECKING:
    from pinncheck.training import RunRecord

CLASSES = {"S1": "stall", "S2": "constraint", "S3": "trajectory"}
COLLAPSED = 0.25
"""The field's size over the solution's, in the last tenth of the time."""


def signatures(record: "RunRecord", strictness: float = 1.0) -> set[str]:
    """The signatures that a run shows. A larger `strictness` makes each harder to fire.

    S1, optimizer stall: a tolerance test ended at least the last half of the L-BFGS calls, or
        L-BFGS reached a fixed point.
    S2, collapse with mismatched constraints: in the last tenth of the time the field has under
        a quarter of the right size, while the conditions' mean squares exceed the residual's.
    S3a, late error: the error in the last tenth of the time is over 3 times that in the first.
    S3b, plateau: over the last half of the evaluations the loss fell by less than a tenth.
    S3c, relapse: the error once rose by more than half between two notes of the history.
    """
    rules = [rule for rule, calls in record.rules for _ in range(calls)]
    last_calls = rules[int(len(rules) * 0.5 / strictness) :]
    terms = {name: value or 0.0 for name, value in record.terms.items()}
    conditions = sum(v for name, v in terms.items() if name.startswith(("initial", "boundary")))
    history = record.history
    midway = next(entry for entry in history if 2 * entry["evaluations"] >= record.evaluations)
    fired = {
        "S1": record.stop == "stalled"
        or bool(last_calls and all(r.startswith("small") for r in last_calls)),
        "S2": record.amplitude_by_time[-1] < COLLAPSED / strictness
        and conditions > terms["residual"],
        "S3a": record.error_by_time[-1] > 3 * strictness * record.error_by_time[0],
        "S3b": midway is not history[-1] and record.loss > (1 - 0.1 / strictness) * midway["loss"],
        "S3c": any(b["rl2"] > (1 + 0.5 * strictness) * a["rl2"] for a, b in pairwise(history)),
    }
    return {name for name, on in fired.items() if on}


def classify(record: "RunRecord", strictness: float = 1.0) -> str:
    """`success`, or one of the paper's exclusive classes. A diverged run is `unresolved`."""
    if record.rl2 < THRESHOLD:
        return "success"
    if record.stop == "diverged":
        return "unresolved"
    classes = {CLASSES[name[:2]] for name in signatures(record, strictness)}
    return "mixed" if len(classes) > 1 else next(iter(classes), "unresolved")
