"""Where the claims, the fixtures and the run store are."""

import os
from contextvars import ContextVar
from pathlib import Path

PACKAGE = Path(__file__).parent
PYTEST_ROOT: ContextVar[Path | None] = ContextVar("root", default=None)


def bundled(name: str) -> Path:
    """`claims` or `fixtures`: inside an installed package, or beside it in a checkout."""
    inside = PACKAGE / f"_{name}"
    return inside if inside.is_dir() else PACKAGE.parent / name


def project() -> Path:
    """The folder of the project whose claims are being tested, which may be a user's."""
    return PYTEST_ROOT.get() or Path.cwd()


def cache() -> Path:
    from platformdirs import user_cache_path

    return Path(os.environ.get("PINNCHECK_CACHE") or user_cache_path("pinncheck")).expanduser()
