import errno
import json
import os
import signal
from collections import OrderedDict
from dataclasses import replace
from time import monotonic

import numpy as np
import pytest
import torch
from processes import start, status_of, wait_until
from tiny import MLP_RUN, SSM_RUN, UNCOMPILED

from pinncheck import remedies
from pinncheck.errors import InputError
from pinncheck.files import CannotWrite
from pinncheck.runs import Store
from pinncheck.runs.stored import read_checkpoint
from pinncheck.training import LBFGS, Adam, CompactLBFGS, LevenbergMarquardt, Scatter, train
from pinncheck.training.checkpoint import Checkpoint, OutOfTime
from pinncheck.trials.contract import same_weights, trained_in_pieces

SMALL = replace(MLP_RUN, points=Scatter(30, 7, 5), precision="fp32")
ADAM = replace(SMALL, optimizers=(Adam(24),))
RUNS = {
    "adam": ADAM,
    "lbfgs": replace(SSM_RUN, optimizers=(LBFGS(6, 3, history=4),)),
    "compact": replace(SMALL, optimizers=(Adam(3), CompactLBFGS(6, 3, history=4))),
    "marquardt": replace(SMALL, optimizers=(LevenbergMarquardt(6),), precision="fp64"),
    "stages": replace(SMALL, optimizers=(Adam(3), LBFGS(2, 3)), remedies=(remedies.Marching(3),)),
    "stateful": replace(
        SMALL,
        optimizers=(Adam(8), CompactLBFGS(4, 3)),
        remedies=(remedies.Redraw(every=3), remedies.GradientBalance(every=2)),
    ),
}
TRAIN = "train", "wave", "--recipe", "mlp", "--json"


def timeless(record):
    return replace(record, train_seconds=0, compile_seconds=0, inputs=None)


def is_unbroken(run, spec):
    unbroken = train(spec, UNCOMPILED)
    return same_weights(run, unbroken) and timeless(run.record) == timeless(unbroken.record)


def saves(folder):
    log = folder / "saves"
    return [float(line) for line in log.read_text().split()] if log.exists() else []


def a_moment(folder):
    """A store whose time runs out during the first step that it trains."""
    store = Store(folder)
    store._checkpoint = lambda *run: replace(Store._checkpoint(store, *run), deadline=0)
    return store


@pytest.mark.parametrize("name", RUNS)
def test_a_run_stopped_after_every_step_ends_where_an_unbroken_one_does(name):
    assert is_unbroken(trained_in_pieces(RUNS[name], UNCOMPILED, range(1, 25)), RUNS[name])


@pytest.mark.parametrize("name", RUNS)
def test_a_killed_or_interrupted_command_resumes_bit_for_bit(name, tmp_path):
    spec = RUNS[name]
    for done, how in [(0, "KILL"), (1, "INT"), (2, "KILL"), (4, "INT"), (5, "KILL")]:
        process = start(tmp_path, *TRAIN, spec=spec, doomed=True)
        lock = Store(tmp_path / "runs").path(spec, UNCOMPILED).with_suffix(".lock")
        wait_until(lambda: holds(process, lock) and len(saves(tmp_path)) >= done)  # noqa: B023
        os.kill(process.pid, signal.Signals[f"SIG{how}"])
        assert status_of(process) == {"KILL": -9, "INT": 130}[how]
        lock.unlink(missing_ok=True)
    assert status_of(start(tmp_path, *TRAIN, spec=spec)) == 0
    assert saves(tmp_path) == sorted(saves(tmp_path)), "it started again"
    assert json.loads((tmp_path / "output").read_text())["cached"] is False
    assert set((tmp_path / "errors").read_text().split("\n")) == {
        "",
        "Interrupted. The same command continues any training.",
    }
    assert is_unbroken(Store(tmp_path / "runs").run(spec, UNCOMPILED), spec)
    assert {file.suffix for file in (tmp_path / "runs").iterdir()} <= {".npz", ".lock"}


def holds(process, lock):
    assert process.is_alive()
    return lock.exists()


def test_a_save_falls_due_in_time_to_lose_at_most_30_seconds(tmp_path):
    assert Checkpoint(tmp_path, saved_at=monotonic() - 15).due
    assert not Checkpoint(tmp_path, saved_at=monotonic() + 3600).due


def test_ctrl_c_ends_the_workers_too_with_one_short_message(tmp_path):
    arguments = "causal", "--problem", "reaction", "--max-evaluations", "300", "--seeds", "50"
    process = start(tmp_path, "remedy", *arguments, "-n", "2")
    wait_until(lambda: list(tmp_path.glob("runs/*.lock")) or not process.is_alive())
    os.killpg(process.pid, signal.SIGINT)
    assert status_of(process) == 130
    errors = (tmp_path / "errors").read_text()
    assert errors.endswith("Interrupted. The same command continues any training.\n")
    assert "Traceback" not in errors
    assert "crashed" not in errors
    for lock in tmp_path.glob("runs/*.lock"):
        with Store(lock.parent).lock(lock.stem).acquire(blocking=False):
            pass


def test_eight_processes_that_want_one_run_train_it_once(tmp_path):
    store = Store(tmp_path / "runs")
    store.require_writable()
    # Held until all have started, so that they do contend.
    with store.lock(store.path(ADAM, UNCOMPILED).stem):
        processes = [start(tmp_path, *TRAIN[:-1], spec=ADAM) for _ in range(8)]
    assert list(map(status_of, processes)) == [0] * 8
    assert saves(tmp_path) == list(range(1, 25))
    assert (tmp_path / "output").read_text().count(
        f"rL2 {store.record(ADAM, UNCOMPILED).rl2:.4g}"
    ) == 8


def test_a_file_that_cannot_be_written_stops_the_command_and_harms_nothing(tmp_path):
    store, spec = Store(tmp_path / "runs"), RUNS["compact"]
    finished = store.run(ADAM, UNCOMPILED).record
    assert status_of(start(tmp_path, *TRAIN, spec=spec, largest_file=1000)) == 2
    assert (tmp_path / "errors").read_text().startswith("Error: Cannot write")
    assert (store.record(spec, UNCOMPILED), store.record(ADAM, UNCOMPILED)) == (None, finished)
    assert not list(store.folder.glob(".*"))


def test_a_full_disk_leaves_the_last_checkpoint_to_resume_from(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with pytest.raises(OutOfTime):
        a_moment(tmp_path).run(ADAM, UNCOMPILED)
    for store in a_moment(tmp_path), Store(tmp_path):
        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", full)
            with pytest.raises(CannotWrite, match="No space left"):
                store.run(ADAM, UNCOMPILED)
    steps = []
    assert is_unbroken(store.run(ADAM, UNCOMPILED, lambda done, *_: steps.append(done)), ADAM)
    assert steps[0] == 2


@pytest.mark.parametrize(
    "damage",
    [lambda b: b"", lambda b: b[: len(b) // 2], lambda b: b[:-1], lambda b: b[:-9] + b"x" * 9],
    ids=["empty", "half", "last-byte", "overwritten"],
)
def test_a_damaged_checkpoint_is_named_and_its_run_starts_again(tmp_path, damage):
    with pytest.raises(OutOfTime):
        a_moment(tmp_path).run(ADAM, UNCOMPILED)
    (path,) = tmp_path.glob("*.checkpoint")
    path.write_bytes(damage(path.read_bytes()))
    with pytest.warns(UserWarning, match=f"{path.name} is damaged"):
        assert is_unbroken(Store(tmp_path).run(ADAM, UNCOMPILED), ADAM)


def test_a_checkpoint_keeps_types_layouts_and_views(tmp_path):
    whole = torch.arange(12.0).view(3, 4)
    plain = {(1, "a"): [None, True, 2**70, 0.1, torch.inf], "o": OrderedDict(b=torch.Size([2]))}
    tensors = [whole, whole.T[1:], torch.tensor(True), torch.empty(0, 2, dtype=torch.int64)]
    checkpoint = Checkpoint(tmp_path / "run")
    checkpoint.save({"objective": {"spent": 1.0}, "plain": plain, "tensors": tensors})
    loaded = checkpoint.load()
    assert repr(loaded["plain"]) == repr(plain)
    torch.testing.assert_close(loaded["tensors"], tensors, rtol=0, atol=0, check_stride=True)
    loaded["tensors"][0].zero_()
    assert not loaded["tensors"][1].any()
    checkpoint.save({"objective": {"spent": 1.0}, "state": np.zeros(2)})
    with pytest.raises(InputError, match="holds a ndarray"):
        checkpoint.load()


def test_slices_of_time_add_up_to_an_unbroken_run(tmp_path):
    for step in range(1, 25):
        with pytest.raises(OutOfTime):
            a_moment(tmp_path).run(ADAM, UNCOMPILED)
        assert read_checkpoint(next(tmp_path.glob("*.checkpoint")))["evaluations"] == step
    assert is_unbroken(Store(tmp_path).run(ADAM, UNCOMPILED), ADAM)


def test_the_time_limit_also_ends_a_wait_for_another_process(tmp_path):
    store = Store(tmp_path, time_limit=0.05)
    with Store(tmp_path).lock(store.path(ADAM, UNCOMPILED).stem), pytest.raises(OutOfTime):
        store.run(ADAM, UNCOMPILED)


@pytest.mark.parametrize(
    ("arguments", "shown"),
    [
        (TRAIN, {"stop": "time-limit", "rl2": None}),
        (("remedy", "causal", "--problem", "reaction", "--json"), {"cases": []}),
    ],
    ids=["train", "remedy"],
)
def test_a_command_out_of_time_exits_cleanly_and_says_how_to_go_on(pinncheck, arguments, shown):
    status, output, errors = pinncheck(*arguments, "--time-limit", "0")
    assert status == 0
    assert json.loads(output).items() >= (shown | {"unfinished": True}).items()
    assert "the same command continues" in errors
