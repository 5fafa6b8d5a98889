"""Our training against other PINN code, on the same work. docs/speed.md has the method."""

from pinncheck.bench.measuring import compare

__all__ = ["compare"]
