"""What an audit returns."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from typing import Any

from pinncheck import usercode
from pinncheck.analysis.estimate import Estimate
from pinncheck.auditing.samples import Samples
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
    """The relative ℓ2 error; infinite if the field is not finite."""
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

    def has(self, *names: str) -> bool:
        return any(finding.name in names for finding in self.findings)

    def probe(self, check: Callable[..., Iterable[Finding]], *arguments: Any) -> None:
        with self.attempting(f"The {check.__name__.replace('_', '-')} check"):
            for finding in check(*arguments):
                self.findings.append(finding)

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
        plain = ("rl2", "error_by_time", "residual", "conditions", "notes")
        return strict_json(
            {"problem": str(self.problem), "findings": list(map(asdict, self.findings))}
            | {name: getattr(self, name) for name in plain}
            | {"estimate": estimate}
        )
