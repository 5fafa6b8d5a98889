"""Options whose plain names another project may have for its own, and then keeps."""

from typing import Any

import pytest

SHARED: dict[str, dict[str, Any]] = {
    "require-gpu": {"action": "store_true", "help": "fail, not skip, gpu claims without CUDA"},
    "time-limit": {"type": float, "metavar": "SECONDS", "help": "then save the trainings and stop"},
    "slurm": {"action": "store_true", "help": "train the missing runs as a Slurm job array"},
    "sbatch": {"action": "append", "metavar": "NAME=VALUE", "help": "for sbatch; implies --slurm"},
}


def add_prefixed(parser: pytest.Parser) -> None:
    for name, settings in SHARED.items():
        parser.getgroup("pinncheck").addoption(f"--pinncheck-{name}", **settings)


def add_plain(parser: pytest.Parser) -> None:
    """To be called once the project has added its options."""
    for name, settings in SHARED.items():
        if _is_free(parser, f"--{name}"):
            dest = f"pinncheck_{name.replace('-', '_')}"
            parser.getgroup("pinncheck").addoption(f"--{name}", dest=dest, **settings)


def _is_free(parser: pytest.Parser, option: str) -> bool:
    try:
        return option in parser.parse_known_and_unknown_args([option])[1]
    except pytest.UsageError:
        # It is known, and wants a value.
        return False
