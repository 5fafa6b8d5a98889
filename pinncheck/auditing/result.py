"""What an audit returns."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from typing import Any

from pinncheck import usercode
from pinncheck.analysis.estimate import Estimate
from pinncheck.analysis.partials import NotMeasured
from pinncheck.auditing.samples import Samples, described, extent
from pinncheck.files import strict_json
from pinncheck.problems import Problem


@dataclass(frozen=True)
class Finding:
    name: str
    message: str
    """What was seen, in numbers."""
    advice: str
    evidence: dict[str, float] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"{self.name}: {self.message} {self.advice}"


@dataclass
class Audit:
    """A figure that could not be measured is `None`, and `notes` says why."""

    problem: Problem
    findings: list[Finding] = field(default_factory=list)
    rl2: float | None = None
    """The relative ℓ2 error against what `scored` names; infinite if the field is not finite."""
    error_by_time: list[float] | None = None
    """The relative error in each tenth of the time; NaN where there are no samples."""
    residual: float | None = None
    """The root mean square of the equation's residual on fresh points."""
    conditions: dict[str, float] = field(default_factory=dict)
    """The root mean square mismatch of each condition."""
    estimate: Estimate | None = field(default=None, repr=False)
    notes: list[str] = field(default_factory=list)
    samples: Samples | None = field(default=None, repr=False)
    """The values that were scored."""
    read: dict[str, Any] = field(default_factory=dict)
    """The `source`. For a file also where `x`, `t` and `u` came from, a matrix's `axes`, and the
    columns or arrays that were `ignored`."""

    @property
    def scored(self) -> dict[str, Any]:
        """How many `points` were scored, their `grid` and their ranges in `x` and `t`, what they
        were scored `against`, and the `doubt` that this leaves in `rl2`."""
        if not (samples := self.samples):
            return {}
        x, t = extent(samples.points).T.tolist()
        grid = None if samples.order is None else list(samples.order.shape)
        return {
            "points": len(samples.points),
            "grid": grid,
            "x": x,
            "t": t,
            "against": samples.against,
            "doubt": samples.doubt,
        }

    def basis(self) -> dict[str, str]:
        """`read` and `scored` in words."""
        read, samples = self.read, self.samples
        parts = [f"{name} is {read[name]}" for name in ("u", "x", "t") if name in read]
        if read.get("axes"):
            parts.append(f"the order is u[{read['axes']}]")
        lines = {"read": ": ".join(filter(None, [read.get("source"), "; ".join(parts)]))}
        if read.get("ignored"):
            lines["not read"] = ", ".join(read["ignored"])
        if samples:
            grid = self.scored["grid"]
            count = "a grid of {} × {}".format(*grid) if grid else f"{len(samples.points):,} points"
            lines["covered"] = f"{described(extent(samples.points))}, by {count}"
            good_to = f", good to about {samples.doubt:.1g}" if samples.doubt else ""
            lines["scored against"] = f"{samples.against or 'nothing'}{good_to}"
        return lines

    def has(self, *names: str) -> bool:
        return any(finding.name in names for finding in self.findings)

    def probe(self, check: Callable[..., Iterable[Finding]], *arguments: Any) -> None:
        """A check that breaks hides no other, and the field does not pass."""
        step = f"The {check.__name__.replace('_', '-')} check"
        try:
            for finding in check(*arguments):
                self.findings.append(finding)
        except NotMeasured as error:
            self.notes.append(f"{step} is left out. {error}")
        except Exception as error:  # noqa: BLE001 - a user's model may raise anything
            message = f"{step} failed. {usercode.explain(error)}"
            advice = "Make the model and the problem work on any batch of points."
            self.findings.append(Finding("unchecked", message, advice))

    @contextmanager
    def attempting(self, step: str) -> Iterator[None]:
        """A step that fails becomes a note, so that it hides no other."""
        try:
            yield
        except Exception as error:  # noqa: BLE001 - a user's model may raise anything
            self.notes.append(f"{step} is left out. {usercode.explain(error)}")

    def to_json(self) -> dict[str, Any]:
        """Plain values, in which a number that is not finite is `None`."""
        estimate = self.estimate and vars(self.estimate) | {
            "times": self.estimate.times.tolist(),
            "bound": self.estimate.bound.tolist(),
        }
        plain = ("read", "scored", "rl2", "error_by_time", "residual", "conditions", "notes")
        return strict_json(
            {"problem": str(self.problem), "findings": list(map(asdict, self.findings))}
            | {name: getattr(self, name) for name in plain}
            | {"estimate": estimate}
        )
