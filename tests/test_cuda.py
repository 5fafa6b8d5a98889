"""What can be shown of the CUDA path on a CPU, and under the `gpu` mark the rest."""

from contextlib import ExitStack, contextmanager
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from samples import gap
from test_nothing_lost import RUNS
from tiny import MLP_RUN, SSM_RUN

from pinncheck.analysis.kernels import objective_of
from pinncheck.calculus import compiler
from pinncheck.calculus import cuda as graphs
from pinncheck.runs import Store, gpus
from pinncheck.runs.pool import train_all
from pinncheck.training import Machine, objective, train
from pinncheck.training.checkpoint import OutOfTime
from pinncheck.training.chunks import CHUNK
from pinncheck.trials.contract import same_weights, trained_in_pieces


def capture_on_cpu(work):
    """What matters of a CUDA graph: it reads the same inputs, and overwrites the same outputs."""
    outputs = work()
    return lambda: [old.copy_(new) for old, new in zip(outputs, work(), strict=True)], outputs


@pytest.mark.parametrize("name", ["lbfgs", "stateful"])
def test_replaying_a_kernel_changes_no_bit_of_a_chunked_run(name, monkeypatch):
    def replayed_kernel(residuals, inputs, weights, compile):
        kernel = compiler.build_kernel(residuals, inputs, weights, compile)
        return replace(kernel, run=graphs.replayed(kernel.run, [*inputs, *weights]))

    monkeypatch.setitem(CHUNK, "cpu", 30)
    plain = train(RUNS[name], Machine(compile=False))
    monkeypatch.setattr(graphs, "capture", capture_on_cpu)
    monkeypatch.setattr(objective, "build_kernel", replayed_kernel)
    assert same_weights(train(RUNS[name], Machine(compile=False)), plain)


def test_work_that_cannot_be_captured_runs_as_it_is_and_says_so(monkeypatch):
    def refuse(_):
        raise RuntimeError("operation not permitted when stream is capturing")

    monkeypatch.setattr(graphs, "capture", refuse)
    with pytest.warns(UserWarning, match="without a CUDA graph.*not permitted"):
        assert graphs.replayed(torch.sort, [torch.ones(2)]) is torch.sort


@pytest.fixture
def claim(monkeypatch, empty_store):
    """Claims a slot among two 40 GiB GPUs and one of another model, and returns its device."""
    cards = [
        SimpleNamespace(name=name, uuid=f"GPU-{number}", total_memory=40 * 2**30)
        for number, name in enumerate(["large", "other", "large"])
    ]
    entered = []

    @contextmanager
    def device(number):
        entered.append(number)
        yield

    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(cards))
    monkeypatch.setattr(torch.cuda, "get_device_properties", cards.__getitem__)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "large")
    monkeypatch.setattr(torch.cuda, "device", device)
    monkeypatch.setattr(gpus, "gc", SimpleNamespace(collect=lambda: None))

    def run(stack):
        stack.enter_context(gpus.gpu_slot(SimpleNamespace(device="cuda"), deadline=0))
        return entered[-1]

    return run


def test_trainings_spread_over_like_gpus_then_share_them_then_wait(claim):
    with ExitStack() as others, ExitStack() as second:
        assert [claim(others), claim(second), claim(others), claim(others)] == [0, 2, 0, 2]
        with pytest.raises(OutOfTime):
            claim(others)
        second.close()
        assert claim(others) == 2


@pytest.mark.gpu
@pytest.mark.parametrize("spec", [MLP_RUN, SSM_RUN], ids=["mlp", "ssm"])
def test_a_cuda_graph_gives_the_cpus_loss_and_gradient(cuda, spec, monkeypatch, recwarn):
    monkeypatch.setitem(CHUNK, "cuda", 40)
    here, there = objective_of(spec), objective_of(spec, Machine("cuda"))
    for _ in range(2):
        ours, theirs = here.evaluate(), there.evaluate()
        # FP64 sums of some hundreds of terms, in another order.
        assert gap(theirs.loss.cpu(), ours.loss) < 1e-12
        assert gap(theirs.gradient.cpu(), ours.gradient) < 1e-12
        here.theta *= 1.1
        there.theta *= 1.1
    assert there.compiled
    assert not [warning for warning in recwarn if "CUDA graph" in str(warning.message)]


@pytest.mark.gpu
@pytest.mark.parametrize("name", RUNS)
def test_a_cuda_run_resumes_bit_for_bit(cuda, name):
    spec, machine = RUNS[name], Machine("cuda")
    assert same_weights(trained_in_pieces(spec, machine, [2, 5]), train(spec, machine))


@pytest.mark.gpu
def test_four_workers_share_the_gpus(cuda, empty_store):
    wanted = [(replace(RUNS["compact"], seed=seed), Machine("cuda")) for seed in range(4)]
    records = train_all(wanted, Store(), workers=4)
    assert [record.rl2 for record in records] == [train(*run).record.rl2 for run in wanted]
