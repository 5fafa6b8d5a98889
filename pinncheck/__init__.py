"""Which claims about physics-informed neural networks are true."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pinncheck.auditing import assert_solves, audit, read_samples
    from pinncheck.training import Remedy, Term, train

__all__ = ["Remedy", "Term", "assert_solves", "audit", "read_samples", "train"]


def __getattr__(name: str) -> Any:
    # pytest loads our plugin in every project of an environment, so importing this package
    # must not import torch.
    if name in __all__:
        home = "auditing" if name in ("assert_solves", "audit", "read_samples") else "training"
        return getattr(import_module(f"pinncheck.{home}"), name)
    raise AttributeError(f"module 'pinncheck' has no attribute {name!r}")
