"""Set-up that ships with the claims, so that they run the same from an installed package."""

import atexit
import gc

import torch
from hypothesis import settings

# Seeded, so that a verdict never depends on the day. No deadline, since machines differ.
settings.register_profile("claims", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("claims")
# Workers would otherwise each take every core.
torch.set_num_threads(1)
# Python would spend most of a second at exit looking for garbage among torch's objects.
atexit.register(gc.freeze)


def pytest_configure(config):
    if not any(line.startswith("external") for line in config.getini("markers")):
        config.addinivalue_line("markers", "external: reads third-party files from PINNCHECK_DATA")
