"""Set-up for a checkout. What the claims need when installed is in claims/conftest.py."""

pytest_plugins = ["pytester"]
