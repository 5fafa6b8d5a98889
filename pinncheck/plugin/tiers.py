"""Which tests run."""

import re

import pytest

from pinncheck.plugin.items import claim_of, study_of, tier_of


def require_cuda(config: pytest.Config) -> None:
    """Skip the current test if there is no CUDA, or fail it under `--require-gpu`."""
    import torch

    if not torch.cuda.is_available():
        if config.option.pinncheck_require_gpu:
            pytest.fail("--require-gpu was given, but torch finds no CUDA device", pytrace=False)
        pytest.skip("torch finds no CUDA device")


class Tiers:
    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> None:
        """Mark the fast claims before `-m` looks, and drop trainings that it does not name."""
        named = {"fast", *re.findall(r"\w+", config.option.markexpr)}
        for item in items:
            if claim := claim_of(item):
                item.extra_keyword_matches.add(claim.id)
                if not study_of(item):
                    item.add_marker("fast")
        if unasked := [item for item in items if tier_of(item) not in named]:
            config.hook.pytest_deselected(items=unasked)
            items[:] = [item for item in items if tier_of(item) in named]
