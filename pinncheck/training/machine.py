"""Where a run happens. All of it can change the last bits, and so the outcome."""

import platform
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch

from pinncheck.errors import InputError, require_at_least, require_choice


@dataclass(frozen=True)
class Machine:
    """One thread by default, so that a run is the same however many workers there are."""

    device: str = "cpu"
    threads: int = 1
    compile: bool = True

    def __post_init__(self) -> None:
        require_choice("device", self.device, ("cpu", "cuda"))
        require_at_least(1, self, "threads")
        if self.device == "cuda" and not torch.cuda.is_available():
            raise InputError("The device 'cuda' was asked for, but torch finds no CUDA here.")

    def environment(self) -> dict[str, Any]:
        cpu = f"{platform.machine()} {torch.backends.cpu.get_cpu_capability()}"
        return {
            "torch": str(torch.__version__),
            "device": self.device,
            "processor": torch.cuda.get_device_name() if self.device == "cuda" else cpu,
            "threads": self.threads,
            "tf32": False,
        }

    @contextmanager
    def configured(self) -> Iterator[None]:
        """Fix the threads and turn TF32 off, and afterwards restore the caller's settings."""
        backends: Any = torch.backends
        switches = [backends.cuda.matmul, backends.cudnn.conv, backends.mkldnn.matmul]
        threads, modes = torch.get_num_threads(), [switch.fp32_precision for switch in switches]
        torch.set_num_threads(self.threads)
        for switch in switches:
            switch.fp32_precision = "ieee"
        try:
            yield
        finally:
            torch.set_num_threads(threads)
            for switch, mode in zip(switches, modes, strict=True):
                switch.fp32_precision = mode
