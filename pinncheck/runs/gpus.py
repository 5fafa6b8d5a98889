"""Sharing the machine's GPUs between processes, through one lock file for each place on them."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from math import inf
from time import monotonic, sleep

import torch
from filelock import FileLock, Timeout

from pinncheck.locations import cache
from pinncheck.training import Machine
from pinncheck.training.checkpoint import OutOfTime

SLOT_BYTES = 16 * 2**30
"""The memory set aside for one training. Chunking bounds what a training takes."""


def slots() -> list[tuple[int, str]]:
    """Each slot's device and name, in an order that spreads trainings before it doubles them up."""
    gpus = list(map(torch.cuda.get_device_properties, range(torch.cuda.device_count())))
    # Another model of GPU rounds differently, and a run's key names this one.
    model = torch.cuda.get_device_name()
    places = [
        # By UUID, since processes may number the devices differently.
        (place, device, f"{gpu.uuid}-{place}")
        for device, gpu in enumerate(gpus)
        if gpu.name == model
        for place in range(max(1, gpu.total_memory // SLOT_BYTES))
    ]
    return [(device, name) for _, device, name in sorted(places)]


@contextmanager
def gpu_slot(machine: Machine, deadline: float = inf) -> Iterator[None]:
    """Wait for a free slot, and make its GPU the one that `cuda` means. A death frees it."""
    if machine.device != "cuda":
        yield
        return
    device, lock = _claim(deadline)
    try:
        with torch.cuda.device(device):
            yield
    finally:
        gc.collect()
        torch.cuda.empty_cache()
        lock.release()


def _claim(deadline: float) -> tuple[int, FileLock]:
    (folder := cache() / "gpus").mkdir(parents=True, exist_ok=True)
    while True:
        for device, name in slots():
            with suppress(Timeout):
                (lock := FileLock(folder / f"{name}.lock")).acquire(blocking=False)
                return device, lock
        if monotonic() >= deadline:
            raise OutOfTime
        sleep(0.5)
