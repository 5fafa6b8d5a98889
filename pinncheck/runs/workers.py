"""A second process to call functions in, which never outlives the first."""

import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import Pipe, get_context, util
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar

T = TypeVar("T")


class Worker:
    """A call raises `BrokenProcessPool` if the process has died."""

    def __init__(self) -> None:
        # The process ends when this pipe closes, as it does when we are killed.
        self._lifeline, self._held = Pipe(duplex=False)
        self._pool = ProcessPoolExecutor(1, get_context("spawn"), _end_with, (self._lifeline,))

    def __call__(self, function: Callable[..., T], *arguments: Any) -> T:
        if not hasattr(signal, "pthread_sigmask"):
            return self._pool.submit(function, *arguments).result()
        # A new process inherits the mask, so Ctrl-C prints no traceback even while it imports.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            future = self._pool.submit(function, *arguments)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)
        return future.result()

    def close(self) -> None:
        """End the process at once, whatever it is doing."""
        self._held.close()
        self._pool.shutdown()
        self._lifeline.close()


def _end_with(lifeline: Connection) -> None:
    def watch() -> None:
        wait([lifeline])
        # Libraries' semaphores would otherwise be reported as leaked.
        util._run_finalizers(0)  # type: ignore[attr-defined]
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
