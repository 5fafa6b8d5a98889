"""Real processes that start at once, because they are forked from one that has imported torch."""

import os
import resource
import signal
import sys
import time
from multiprocessing import get_context

from tiny import UNCOMPILED

from pinncheck import runs
from pinncheck.cli import main, train
from pinncheck.training import checkpoint

FORKED = get_context("forkserver")
FORKED.set_forkserver_preload(["torch._dynamo", "pinncheck.trials", "pinncheck.cli"])


def start(folder, *arguments, spec=None, doomed=False, largest_file=None):
    """`pinncheck ARGUMENTS` with its store, output and errors in `folder`, saving at every step.

    `train` trains `spec`, and if `doomed` it waits to be killed instead of finishing.
    """
    folder.mkdir(exist_ok=True)
    process = FORKED.Process(target=_command, args=(folder, arguments, spec, doomed, largest_file))
    process.start()
    return process


def status_of(process):
    process.join(120)
    process.kill()
    return process.exitcode


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found


def _command(folder, arguments, spec, doomed, largest_file):
    os.setsid()
    # As in a terminal. A shell starts background jobs with Ctrl-C ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.environ["PINNCHECK_CACHE"], sys.argv = str(folder), ["pinncheck", *arguments]
    for number, name in enumerate(["output", "errors"], start=1):
        os.dup2(os.open(folder / name, os.O_WRONLY | os.O_CREAT | os.O_APPEND), number)
    checkpoint.INTERVAL, save = 0, checkpoint.Checkpoint.save

    def logged_save(self, state):
        save(self, state)
        with (folder / "saves").open("a") as log:
            log.write(f"{state['objective']['spent']}\n")

    checkpoint.Checkpoint.save = logged_save
    runs.machine_for, train.spec_of = lambda _: UNCOMPILED, lambda *_: (spec, "desk")
    if doomed:
        runs.store.run_bytes = lambda *_: time.sleep(120)
    if largest_file:
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    main()
