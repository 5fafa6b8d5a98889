"""Set-up for a checkout. What the claims need when installed is in claims/conftest.py."""

import pytest
from hypothesis import settings

from pinncheck import suite
from pinncheck.plugin.tiers import require_cuda

pytest_plugins = ["pytester"]
# Seeded and without deadlines, also when no claim is collected.
settings.load_profile("ci")


@pytest.fixture
def cuda(request):
    require_cuda(request.config)


@pytest.fixture
def empty_store(tmp_path, monkeypatch):
    """Keeps a test, and the commands that it starts, out of the user's run store."""
    monkeypatch.setenv("PINNCHECK_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "runs"


@pytest.fixture(scope="session")
def registry():
    return suite.registry()
