"""Where the claims, the fixtures and the run store are."""

import os
from pathlib import Path

PACKAGE = Path(__file__).parent


def bundled(name: str) -> Path:
    """`claims` or `fixtures`: inside an installed package, or beside it in a checkout."""
    inside = PACKAGE / f"_{name}"
    return inside if inside.is_dir() else PACKAGE.parent / name


def cache() -> Path:
    from platformdirs import user_cache_path

    return Path(os.environ.get("PINNCHECK_CACHE") or user_cache_path("pinncheck")).expanduser()
