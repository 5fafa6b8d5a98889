"""Models of other libraries, as their users have them."""

import pytest
import torch

import pinncheck
from pinncheck.errors import InputError
from pinncheck.problems import Convection

PROBLEM = Convection(1)
pytestmark = pytest.mark.filterwarnings("ignore")


def test_a_deepxde_model_is_audited_through_its_net_its_predict_and_its_files(
    monkeypatch, tmp_path
):
    monkeypatch.setenv("DDE_BACKEND", "pytorch")
    dde = pytest.importorskip("deepxde")

    def equation(z, u):
        return dde.grad.jacobian(u, z, j=1) + dde.grad.jacobian(u, z, j=0)

    def network():
        net = dde.nn.FNN([2, 8, 1], "tanh", "Glorot normal")
        net.apply_output_transform(lambda z, v: torch.sin(z[:, :1] - z[:, 1:]) + z[:, 1:] * v / 100)
        return net

    region = dde.geometry.GeometryXTime(
        dde.geometry.Interval(*PROBLEM.x_range), dde.geometry.TimeDomain(0, 1)
    )
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = dde.Model(dde.data.TimePDE(region, equation, [], num_domain=100), network())
    model.compile("adam", lr=1e-3)
    _, state = model.train(iterations=2)

    direct = pinncheck.assert_solves(model.net, PROBLEM)
    assert direct.rl2 > 1e-5
    # `predict` returns NumPy, so its residual is by differences, with FP32's noise of 1e-4.
    through_numpy = pinncheck.assert_solves(model.predict, PROBLEM)
    assert through_numpy.rl2 == pytest.approx(direct.rl2)
    assert through_numpy.residual == pytest.approx(direct.residual, abs=1e-4)
    saved = model.save(str(tmp_path / "model"))
    assert pinncheck.audit(network(), PROBLEM, weights=saved).rl2 == direct.rl2
    dde.utils.save_best_state(state, tmp_path / "train.dat", tmp_path / "test.dat")
    points, values = pinncheck.read_samples(tmp_path / "test.dat")
    assert (points.tolist(), values.tolist()) == (
        state.X_test.tolist(),
        state.best_y[:, 0].tolist(),
    )
    with pytest.raises(InputError, match=r"Pass its \.net"):
        pinncheck.audit(model, PROBLEM)


def test_a_pina_solver_is_audited_whatever_the_order_of_its_inputs():
    pina = pytest.importorskip("pina")
    from pina.domain import CartesianDomain
    from pina.equation import Equation
    from pina.model import FeedForward
    from pina.operator import grad
    from pina.problem import SpatialProblem, TimeDependentProblem
    from pina.solver import PhysicsInformedSingleModelSolver

    class Transport(TimeDependentProblem, SpatialProblem):
        output_variables = ["u"]  # noqa: RUF012
        spatial_domain = CartesianDomain({"x": list(PROBLEM.x_range)})
        temporal_domain = CartesianDomain({"t": [0, 1]})
        domains = {"inside": spatial_domain.update(temporal_domain)}  # noqa: RUF012
        equation = Equation(lambda z, u: grad(u, z).sum(1, keepdim=True))
        conditions = {"inside": pina.Condition(domain="inside", equation=equation)}  # noqa: RUF012

    class Sine(torch.nn.Module):
        def forward(self, v):
            return torch.sin(v)

    problem = Transport()
    problem.discretise_domain(10)
    net = FeedForward(2, 1, layers=[1], func=Sine, bias=False)
    first, last = net.parameters()
    first.data = torch.tensor([[{"x": 1.0, "t": -1.0}[name] for name in problem.input_variables]])
    last.data.fill_(1)
    solver = PhysicsInformedSingleModelSolver(problem, net)

    result = pinncheck.assert_solves(solver, PROBLEM, layout="pina", rl2=1e-6)
    assert result.notes == []
    (finding,) = pinncheck.audit(solver, Convection(2), layout="pina").findings
    assert finding.evidence == pytest.approx({"beta": 1})
    with pytest.raises(InputError, match="pina is a PINA solver"):
        pinncheck.audit(solver, PROBLEM)
