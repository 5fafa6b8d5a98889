"""A field passes only if it was measured against a sound solution, and is right."""

from dataclasses import dataclass
from math import pi

import numpy as np
import pytest
import torch
from torch import cos, exp, nn, sin

import pinncheck
from pinncheck.analysis.candidates import exact
from pinncheck.analysis.partials import NotMeasured, fresh
from pinncheck.auditing import solver
from pinncheck.auditing.samples import domain, relative
from pinncheck.calculus import field_of
from pinncheck.errors import InputError
from pinncheck.judging.statistics import THRESHOLD
from pinncheck.problems import Convection, PeriodicBurgers, Problem, Reaction, Wave


@dataclass(frozen=True)
class Rod(Problem):
    """Insulated at both ends."""

    x_range = (0.0, 1.0)
    periodic = False
    k: float = 0.3

    def residual(self, u):
        return u.dt - self.k * u.dxx

    def initial(self, x):
        return cos(pi * x)

    def boundary(self, left, right):
        return {"boundary.left": left.dx, "boundary.right": right.dx}


def cooling(x, t):
    return cos(pi * x) * exp(-0.3 * pi**2 * t)


class Beam(Rod):
    def residual(self, u):
        return u.dtt + self.k**2 * u.map(lambda v: v.dxx).dxx

    def initial(self, x):
        return sin(pi * x)

    def start(self, u):
        return {"initial.velocity": u.dt - self.k * pi**2 * sin(pi * u.x)}

    def boundary(self, left, right):
        return {"a": left.value, "b": right.value, "c": left.dxx, "d": right.dxx}

    def exact(self, x, t):
        return sin(pi * x) * (cos(self.k * pi**2 * t) + sin(self.k * pi**2 * t))


class Inflow(Convection):
    def boundary(self, left, right):
        return {"boundary": left.value + sin(self.beta * left.t)}


class Drift(Convection):
    exact = Problem.exact


class Growth(Reaction):
    exact = Problem.exact


def names(field, problem):
    return [finding.name for finding in pinncheck.audit(field, problem).findings]


@pytest.fixture
def no_solver(monkeypatch):
    """As for a problem that is too hard for it, without the seconds that it takes to give up."""
    monkeypatch.setattr(solver, "MOST_WORK", 0)


# The solver.


@pytest.mark.parametrize(
    "problem",
    [Convection(25), Inflow(8), Reaction(8), Wave(1.5), PeriodicBurgers(0.05), Beam()],
    ids=str,
)
def test_the_numerical_solution_is_within_its_doubt(problem):
    solution, points = solver.solve(problem), fresh(domain(problem), 999)
    assert relative(solution.at(points), problem.exact(*points.T)) < solution.doubt < 1e-3


def test_the_solver_gives_up_on_a_wave_that_it_only_damps(monkeypatch):
    monkeypatch.setattr(solver, "MOST_WORK", 2**13)
    with pytest.raises(NotMeasured, match="still moves"):
        solver.solve(Convection(3000))


def test_the_solver_does_not_pick_one_of_many_solutions():
    class Loose(Rod):
        def boundary(self, left, right):
            return {"boundary": left.dx}

    with pytest.raises(NotMeasured, match="order 2 in x needs as many boundary conditions"):
        solver.solve(Loose())


# One threshold.


@pytest.mark.parametrize("problem", [Convection(4), Drift(4)], ids=str)
@pytest.mark.parametrize("error", [0.9 * THRESHOLD, 1.1 * THRESHOLD, 1.9 * THRESHOLD])
def test_an_audit_fails_where_a_run_does(error, problem):
    # The mean of t² is a third.
    field = field_of(lambda x, t: sin(x - 4 * t) * (1 - 3**0.5 * error * t))
    result = pinncheck.audit(field, problem)
    assert result.rl2 == pytest.approx(error, rel=0.01)
    assert [finding.name for finding in result.findings] == ["unsolved"] * (error > THRESHOLD)


def test_the_assertion_takes_a_looser_limit_and_none_that_it_cannot_check():
    field = field_of(lambda x, t: sin(x - 4 * t) * (1 - 0.12 * t))
    assert pinncheck.assert_solves(field, Convection(4), rl2=0.08).has("unsolved")
    with pytest.raises(AssertionError, match=r"above 0\.05"):
        pinncheck.assert_solves(field, Drift(4))
    with pytest.raises(AssertionError, match="1e-12"):
        pinncheck.assert_solves(exact(Convection(4)), Drift(4), rl2=1e-12)


def test_an_error_that_vanishes_on_the_audits_own_grid_is_found():
    field = field_of(lambda x, t: sin(x - 4 * t) + sin(257 * pi * t) ** 2 / 5)
    result = pinncheck.audit(field, Convection(4))
    # The mean of sin⁴ is ⅜, and that of sin² is ½.
    assert result.rl2 == pytest.approx((3 / 4) ** 0.5 / 5, rel=0.01)
    assert result.has("between-points")


# No reference.


def test_a_residual_that_is_small_beside_its_terms_hides_no_error():
    result = pinncheck.audit(field_of(lambda x, t: sin(x - 20 * t) * exp(-t / 2)), Drift(20))
    assert result.rl2 == pytest.approx((4 * np.exp(-0.5) - np.exp(-1) - 2) ** 0.5, rel=0.01)
    assert result.has("unsolved")


def test_a_small_miss_that_the_equation_amplifies_is_found():
    class Raised(Reaction):
        def initial(self, x):
            return 0.005 + 0.995 * super().initial(x)

    result = pinncheck.audit(exact(Raised(8)), Growth(8))
    assert result.residual < 1e-12
    assert [finding.name for finding in result.findings] == ["unsolved"]


def test_a_residual_that_cancels_is_no_fault():
    field = field_of(lambda x, t: sin(x - 20 * t) + sin(150 * t) / 100)
    result = pinncheck.assert_solves(field, Drift(20))
    assert result.residual > 1


def test_a_field_at_rest_is_not_faulted_for_its_tiny_terms():
    assert names(field_of(lambda x, t: sin(x) + t / 1000), Convection(0)) == []


def test_a_decay_is_no_collapse_and_a_ripple_on_it_is_a_residual(tmp_path):
    def rippled(x, t):
        return cooling(x, t) + 0.008 * t * cos(14 * pi * x)

    assert names(field_of(cooling), Rod()) == []
    (finding,) = pinncheck.audit(field_of(rippled), Rod()).findings
    rate = 0.3 * (14 * pi) ** 2
    expected = 0.008 * ((1 + rate + rate**2 / 3) / 2) ** 0.5
    assert (finding.name, finding.evidence["residual"]) == (
        "unsolved",
        pytest.approx(expected, rel=0.01),
    )
    points = Rod().grid(129, 21).view(-1, 2)
    np.save(tmp_path / "u.npy", np.column_stack([points, rippled(*points.T)]))
    assert names(tmp_path / "u.npy", Rod()) == ["unsolved"]


def test_a_file_too_coarse_for_a_residual_is_still_scored(tmp_path):
    points = Drift(25).grid(16, 11).view(-1, 2)
    for beta, passes in [(25, True), (22, False)]:
        np.save(tmp_path / "u.npy", np.column_stack([points, Convection(beta).exact(*points.T)]))
        assert (names(tmp_path / "u.npy", Drift(25)) == []) == passes


@pytest.mark.usefixtures("no_solver")
def test_with_no_solution_at_all_only_round_off_passes(tmp_path):
    assert pinncheck.assert_solves(exact(Convection(4)), Drift(4)).rl2 is None
    nearly = field_of(lambda x, t: sin(x - 4 * t) + t / 1000)
    assert names(nearly, Drift(4)) == ["unchecked"]
    jumping = field_of(lambda x, t: sin(x - 4 * t) * (t < 0.6))
    assert names(jumping, Drift(4)) == ["unchecked"]
    assert names(exact(Convection(3000)), Drift(3000)) == []
    points = Drift(4).grid(30, 30).view(-1, 2)
    np.save(tmp_path / "u.npy", np.column_stack([points, Convection(4).exact(*points.T)]))
    with pytest.raises(AssertionError, match="unchecked"):
        pinncheck.assert_solves(tmp_path / "u.npy", Drift(4))


# A wrong reference.


def rod_with(formula):
    return type("Referenced", (Rod,), {"exact": lambda self, x, t: formula(x, t)})()


WRONG_FORMULAS = {
    "fails the equation": lambda x, t: cooling(x, t) * exp(-3 * t**2),
    "misses initial": lambda x, t: 1.2 * cooling(x, t),
    "misses boundary.right": lambda x, t: cooling(x, t) + (x**2 + 0.6 * t) / 5,
}


@pytest.mark.parametrize("fault", WRONG_FORMULAS)
def test_a_wrong_reference_takes_the_blame_whichever_field_is_audited(fault):
    problem = rod_with(WRONG_FORMULAS[fault])
    (finding,) = pinncheck.audit(field_of(cooling), problem).findings
    assert (finding.name, fault in finding.message) == ("wrong-reference", True)
    # A field that agrees with it has a fault of its own as well.
    found = names(exact(problem), problem)
    assert (found[0], len(found) > 1) == ("wrong-reference", True)


@pytest.mark.usefixtures("no_solver")
@pytest.mark.parametrize("fault", WRONG_FORMULAS)
def test_and_without_a_numerical_solution_too(fault):
    assert names(field_of(cooling), rod_with(WRONG_FORMULAS[fault])) == ["wrong-reference"]


def test_a_reference_through_numpy_or_from_a_table_is_judged_by_its_values():
    def through_numpy(formula):
        return rod_with(lambda x, t: formula(x.detach(), t.detach()).numpy())

    tabled = through_numpy(lambda x, t: cooling((x * 500).round() / 500, (t * 500).round() / 500))
    assert names(field_of(cooling), tabled) == []
    wrong = through_numpy(WRONG_FORMULAS["fails the equation"])
    assert names(field_of(cooling), wrong) == ["wrong-reference"]


def test_a_reference_that_jumps_to_another_solution_is_wrong():
    jumping = rod_with(lambda x, t: cooling(x, t) * (t < 0.3))
    assert names(field_of(cooling), jumping) == ["wrong-reference"]


def test_a_reference_of_the_wrong_shape_is_refused():
    with pytest.raises(InputError, match="one value for each"):
        pinncheck.audit(field_of(cooling), rod_with(lambda x, t: cooling(x, t)[:, None]))


def rod_measured(formula, until=1.0):
    points = Rod().grid(21, 21) * torch.tensor([1, until])
    data = points, formula(*points.unbind(-1))
    return type("Measured", (Rod,), {"reference": lambda self, size: data})()


def test_data_is_checked_as_a_formula_is():
    transposed = rod_measured(lambda x, t: cooling(t, x))
    assert names(field_of(cooling), transposed) == ["wrong-reference"]


def test_data_on_part_of_the_domain_does_not_vouch_for_the_rest(monkeypatch):
    early = rod_measured(cooling, until=0.3)
    late_fault = field_of(lambda x, t: cooling(x, t) + (t - 0.3).clamp(min=0) ** 2 / 5)
    assert names(field_of(cooling), early) == []
    assert pinncheck.audit(late_fault, early).rl2 > THRESHOLD
    monkeypatch.setattr(solver, "MOST_WORK", 0)
    assert "incomplete" in names(late_fault, early)


# Derivatives and weights.


def test_a_fourth_order_equation_is_measured_through_numpy_and_in_a_file(tmp_path):
    def through_numpy(problem):
        return lambda z: exact(problem)(z).numpy()

    result = pinncheck.assert_solves(through_numpy(Beam()), Beam())
    # Each term is about 6, and the differences keep seven digits.
    assert result.residual < 1e-5
    points = Beam().grid(61, 61).view(-1, 2)
    np.save(tmp_path / "u.npy", np.column_stack([points, Beam(0.4).exact(*points.T)]))
    for field in (through_numpy(Beam(0.4)), tmp_path / "u.npy"):
        found = {each.name: each.evidence for each in pinncheck.audit(field, Beam()).findings}
        assert found["wrong-coefficient"] == pytest.approx({"k": 0.4}, rel=0.01)


def test_a_derivative_that_a_spline_lacks_is_not_taken_for_zero(tmp_path):
    class Sixth(Convection):
        def residual(self, u):
            return u.dt - u.map(lambda v: v.dxx).map(lambda v: v.dxx).dxx

        def exact(self, x, t):
            return sin(x) * exp(-t)

    points = Sixth().grid(40, 40).view(-1, 2)
    np.save(tmp_path / "u.npy", np.column_stack([points, Sixth().exact(*points.T)]))
    result = pinncheck.assert_solves(tmp_path / "u.npy", Sixth())
    assert result.residual is None
    assert any("does not give u_xxxxx" in note for note in result.notes)


MAKER = """
from torch import nn
def make(width=3):
    return nn.Sequential(nn.Linear(2, width), nn.Tanh(), nn.Linear(width, 1))
"""


def test_weights_go_into_the_network_that_a_function_makes(tmp_path):
    (tmp_path / "net.py").write_text(MAKER)
    net = nn.Sequential(nn.Linear(2, 3), nn.Tanh(), nn.Linear(3, 1))
    torch.save(net.state_dict(), tmp_path / "w.pt")
    expected, before = pinncheck.audit(net, Convection(1)).rl2, torch.get_rng_state()
    result = pinncheck.audit(
        f"{tmp_path / 'net.py'}:make", Convection(1), weights=tmp_path / "w.pt"
    )
    assert (result.rl2, "w.pt" in result.read["source"]) == (expected, True)
    assert torch.get_rng_state().equal(before)


def test_two_sets_of_weights_in_one_file_are_refused(tmp_path):
    both = nn.ModuleDict({"online": nn.Linear(2, 1), "ema": nn.Linear(2, 1)})
    torch.save(both.state_dict(), tmp_path / "w.pt")
    with pytest.raises(InputError, match=r"'online\.', 'ema\.'"):
        pinncheck.audit(nn.Linear(2, 1), Convection(1), weights=tmp_path / "w.pt")
