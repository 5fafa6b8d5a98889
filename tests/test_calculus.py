import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from samples import gap
from tiny import MLP_RUN, SSM_RUN

from pinncheck.analysis.kernels import objective_of
from pinncheck.bench.usual import UsualStyle
from pinncheck.calculus import Jet, compiler, cpu, field_of
from pinncheck.models import PINNsFormer
from pinncheck.problems import Convection, Reaction, Wave
from pinncheck.streams import Streams
from pinncheck.training import Machine, chunks

POINTS = Streams(0).uniform(6, 3, 2)
X, T = POINTS.unbind(-1)
FORMER_RUN = replace(MLP_RUN, model=PINNsFormer(steps=3, dt=0.1, width=4, feed=6, head=6))


def compiled(spec):
    made = objective_of(spec, Machine())
    made.evaluate()
    assert made.compiled
    return made


@pytest.mark.parametrize("derivative", ["true", "summed"])
def test_derivatives_of_a_formula(derivative):
    u = Jet.of(field_of(lambda x, t: x**3 * torch.sin(2 * t)), POINTS, derivative)
    assert gap(u.dx, 3 * X**2 * torch.sin(2 * T)) < 1e-14
    assert gap(u.dt, 2 * X**3 * torch.cos(2 * T)) < 1e-14
    assert gap(u.dxx, 6 * X * torch.sin(2 * T)) < 1e-14
    assert gap(u.dtt, -4 * u.value) < 1e-14
    assert gap(u.along(x=5, t=-2), 5 * u.dx - 2 * u.dt) < 1e-14
    assert gap(u.along(x=1, t=7), u.dx + 7 * u.dt) < 1e-14


def test_conventions_differ_when_outputs_share_inputs():
    def running_sum(z):
        return z[..., 1:].cumsum(-2)

    assert Jet.of(running_sum, POINTS, "true").dt[0].tolist() == [1, 2, 3]
    assert Jet.of(running_sum, POINTS, "summed").dt[0].tolist() == [3, 2, 1]


def test_true_derivative_of_the_ssm_is_the_slope_of_a_moving_window():
    network, h = SSM_RUN.model.build(Streams(0)), POINTS.new_tensor([0, 1e-6])
    slope = (network(POINTS + h) - network(POINTS - h))[..., 0] / 2e-6
    assert gap(Jet.of(network, POINTS, "true").dt, slope) < 1e-8
    assert gap(Jet.of(network, POINTS, "summed").dt, slope) > 1e-4


@pytest.mark.parametrize("spec", [MLP_RUN, SSM_RUN, FORMER_RUN], ids=["mlp", "ssm", "pinnsformer"])
@pytest.mark.parametrize("problem", [Convection(7), Reaction(3), Wave(1.5)], ids=str)
@pytest.mark.parametrize("chunk", [40, 10_000])
def test_loss_matches_nested_autograd_however_it_is_chunked(spec, problem, chunk, monkeypatch):
    monkeypatch.setitem(chunks.CHUNK, "cpu", chunk)
    spec = replace(spec, problem=problem)
    ours = objective_of(spec)
    loss, gradient = UsualStyle(spec, ours.loss.network, ours.points).evaluate()
    assert gap(ours.evaluate().loss, loss) < 1e-13
    assert gap(ours.evaluate().gradient, gradient) < 1e-13
    assert (
        gap(ours.evaluate().residuals["residual"], ours.terms(ours.theta)["residual"].values)
        < 1e-13
    )


@pytest.mark.compiles
@pytest.mark.parametrize("spec", [SSM_RUN, replace(MLP_RUN, problem=Wave())], ids=["ssm", "wave"])
def test_compiled_gradient_matches_nested_autograd_and_finite_differences(spec):
    ours = compiled(spec)
    start = ours.evaluate()
    loss, gradient = UsualStyle(spec, ours.loss.network, ours.points).evaluate()
    assert gap(start.loss, loss) < 1e-13
    assert gap(start.gradient, gradient) < 1e-13
    direction, ends = Streams(1).normal(len(gradient)), []
    for h in (1e-6, -1e-6):
        ours.theta.copy_(start.theta + h * direction)
        ends.append(ours.evaluate().loss)
    assert gap((ends[0] - ends[1]) / 2e-6, start.gradient @ direction) < 1e-7


@pytest.mark.compiles
def test_one_kernel_serves_other_seeds_coefficients_and_weights():
    compiled(SSM_RUN)
    kernels = len(compiler._kernels)
    other = replace(
        SSM_RUN, seed=3, problem=Convection(9), remedies=(replace(SSM_RUN.remedies[0], alpha=0),)
    )
    assert gap(compiled(other).evaluate().gradient, objective_of(other).evaluate().gradient) < 1e-13
    assert len(compiler._kernels) == kernels


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_our_tanh_is_relatively_exact_at_every_size(dtype):
    sizes = torch.cat([torch.logspace(-30, 30, 5000), torch.linspace(0.3, 1, 5000)]).to(dtype)
    x = torch.cat([sizes, -sizes])
    exact = np.tanh(x.numpy().astype(np.longdouble))
    # Two polynomials, a product and a quotient round by half an eps each, and so may the reference.
    assert abs(cpu.tanh(x, dtype).numpy() / exact - 1).max() < 2.5 * torch.finfo(dtype).eps
    ends = cpu.tanh(torch.tensor([0, torch.inf, -torch.inf, torch.nan], dtype=dtype), dtype)
    assert ends[:3].tolist() == [0, 1, -1]
    assert ends[3].isnan()


@pytest.mark.compiles
def test_tiled_products_are_products_and_other_shapes_are_left_alone(monkeypatch):
    def products(a, b):
        return [a.T @ b, a.T[1:] @ b, a.T @ b[:, 1:]]

    def spy(*arguments, shape):
        tiled.append(shape)
        return original(*arguments, shape)

    tiled, original = [], cpu.tiled_product
    monkeypatch.setattr(cpu, "_outruns_mkl", lambda: True)
    monkeypatch.setattr(cpu, "tiled_product", spy)
    inputs = [Streams(0).normal(131, 136), Streams(1).normal(131, 144)]
    kernel = compiler.compile_function(products, inputs)
    assert (kernel.compiled, tiled) == (True, [(136, 131, 144)])
    assert max(map(gap, kernel.run(*inputs), products(*inputs))) < 1e-14


@pytest.mark.parametrize("derivative", ["true", "summed"])
def test_wave_takes_characteristics_only_where_they_give_the_same(derivative):
    u = Jet.of(FORMER_RUN.model.build(Streams(0)), POINTS, derivative)
    assert gap(Wave(3).residual(u), u.dtt - 9 * u.dxx) < 1e-13
    assert gap(Wave(3).start(u)["initial.velocity"], u.dt) < 1e-13


@pytest.mark.compiles
def test_without_a_compiler_a_run_is_uncompiled_and_says_so(tmp_path):
    script = (
        "import tiny; record = tiny.train(tiny.MLP_RUN).record; print(record.compiled, record.rl2)"
    )
    script += "; print(False, tiny.trained().record.rl2)"
    environment = os.environ | {
        "CXX": str(tmp_path / "none"),
        "TORCHINDUCTOR_CACHE_DIR": str(tmp_path),
    }
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=Path(__file__).parent,
        env=environment,
        capture_output=True,
        text=True,
        check=True,
    )
    fallback, uncompiled = done.stdout.splitlines()
    assert fallback == uncompiled
    assert "Training uncompiled" in done.stderr
