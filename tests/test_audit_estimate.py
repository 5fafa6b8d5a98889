from math import pi

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import pinncheck
from pinncheck.analysis.candidates import exact, spurious
from pinncheck.analysis.estimate import NoEstimate, estimate_error, true_error
from pinncheck.analysis.partials import (
    ACCURACY,
    NotMeasured,
    Partials,
    autograd,
    differences,
    fresh,
    rms,
)
from pinncheck.calculus import field_of
from pinncheck.problems import AllenCahn, Burgers, Convection, PeriodicBurgers, Reaction, Wave

SMOOTH = [Convection(1), Convection(-20), Reaction(5), Reaction(-3), Wave(2), Wave(0.1)]


def ratios(field, problem):
    """The estimate over the true error, at a dozen times."""
    estimate = estimate_error(field, problem)
    step = len(estimate.times) // 12 | 1
    return estimate.bound[::step] / true_error(field, problem, estimate.times[::step])


def plus(problem, formula):
    return field_of(lambda x, t: problem.exact(x, t) + formula(x, t))


def waves(most):
    """Sums of waves of any phase and wavelength, which meet no condition."""
    size = st.floats(-4, 0).map(lambda power: 10**power)
    wave = st.tuples(
        size, st.floats(-8, 8), st.floats(-30, 30), st.floats(0.1, 6), st.integers(0, 2)
    )
    return st.lists(wave, min_size=1, max_size=most).map(
        lambda terms: (
            lambda x, t: sum(a * t**n * torch.sin(k * x + w * t + p) for a, k, w, p, n in terms)
        )
    )


@pytest.mark.parametrize("problem", SMOOTH, ids=str)
@settings(derandomize=True, deadline=None, database=None, max_examples=15)
@given(waves(3))
def test_the_estimate_is_never_below_the_error(problem, disturbance):
    assert ratios(plus(problem, disturbance), problem).min() >= 1


@pytest.mark.parametrize("problem", [Convection(7), Reaction(10), Reaction(-10), Wave(2)], ids=str)
@settings(derandomize=True, deadline=None, database=None, max_examples=10)
@given(st.floats(0, 1), st.floats(0, 1), st.floats(10, 30))
def test_nor_for_a_packet_that_the_first_panels_do_not_resolve(problem, place, time, k):
    def packet(x, t):
        centre = place * problem.x_range[1]
        return torch.sin(k * x - 30 * t) * torch.exp(-25 * (x - centre) ** 2 - 9 * (t - time) ** 2)

    assert ratios(plus(problem, lambda x, t: packet(x, t) / 100), problem).min() >= 1


@pytest.mark.parametrize("problem", [Burgers(0.1), PeriodicBurgers(0.1), AllenCahn()], ids=str)
@settings(derandomize=True, deadline=None, database=None, max_examples=4)
@given(waves(2))
def test_nor_for_the_equations_whose_solutions_are_costly(problem, disturbance):
    assert ratios(plus(problem, disturbance), problem).min() >= 1


# One source is all the error of each. In all but the last, the residual at the nodes is zero.
ONE_SOURCE = {
    "inflow": (Convection(9), lambda x, t: (t - x / 9).clamp(min=0) ** 2 / 10),
    "jump in time": (Convection(3), lambda x, t: 0.01 * (t > 0.4) * torch.sin(x - 3 * t)),
    "step between nodes": (Convection(3), lambda x, t: torch.sigmoid(1e7 * (t - 0.4)) / 100),
    "jump in space": (
        Convection(3),
        lambda x, t: (x > 1) * (t - (x - 1) / 3).clamp(min=0) ** 2 / 10,
    ),
    "moving end": (Wave(2), lambda x, t: (t - x / 2).clamp(min=0) ** 3 / 100),
    "velocity": (Wave(2), lambda x, t: torch.sin(pi * x) * torch.sin(2 * pi * t) / 100),
    "kink": (Wave(0.4), lambda x, t: (0.4 * t - (x - 0.45).abs()).clamp(min=0) ** 3),
    "resonance": (Wave(2), lambda x, t: t**2 * torch.sin(3 * pi * x) * torch.sin(6 * pi * t) / 100),
}


@pytest.mark.parametrize("name", ONE_SOURCE)
def test_each_source_of_error_is_counted(name):
    problem, error = ONE_SOURCE[name]
    # Before the source acts the error is 0, and the ratio infinite or NaN.
    found = ratios(plus(problem, error), problem).nan_to_num(1)
    assert found.min() >= 1
    assert found[-1] < 100


@pytest.mark.parametrize(
    ("problem", "other"),
    [(Reaction(5), Reaction(5.01)), (Wave(2), Wave(2.001)), (Convection(50), Convection(50.001))],
    ids=str,
)
def test_the_estimate_is_close_for_a_slightly_wrong_coefficient(problem, other):
    found = ratios(exact(other), problem)
    assert found.min() >= 1
    assert found[-1] < 10


def test_the_estimate_does_not_explode_at_a_front():
    found = ratios(exact(Burgers(0.0101)), Burgers(0.01))
    # The slope there reaches −50 for half the time, so Grönwall alone would give e¹² or more.
    assert 1 <= found.min() <= found[-1] < 1000


def test_an_error_in_the_start_grows_as_the_reaction_makes_it():
    class Raised(Reaction):
        def initial(self, x):
            return super().initial(x) * (1 - 1e-4) + 1e-4

    found = ratios(exact(Raised(5)), Reaction(5))
    # The inequality is an equality here, so only the margin and the last step's growth are left.
    assert 1 <= found.min() <= found.max() < 1.5


def test_a_ripple_that_the_grid_cannot_see_is_caught():
    problem = Convection(50)
    field = spurious(problem)
    on_grid = problem.residual(Partials(autograd(field), problem.grid(101, 101)).jet)
    assert on_grid.abs().max() < 1e-10
    assert estimate_error(field, problem).overall >= (3 / 8) ** 0.5


@pytest.mark.parametrize("problem", SMOOTH, ids=str)
def test_a_solution_gets_an_estimate_near_round_off(problem):
    estimate = estimate_error(exact(problem), problem)
    assert estimate.settled
    assert estimate.rl2 < 1e-9


def test_another_equation_gets_no_estimate():
    class Forced(Convection):
        def residual(self, u):
            return super().residual(u) - u.value

    with pytest.raises(NoEstimate, match="built-in"):
        estimate_error(exact(Convection()), Forced())


@pytest.mark.parametrize("axes", [(0,), (1,), (0, 0), (0, 1), (1, 1)])
def test_differences_agree_with_autograd_without_leaving_the_box(axes):
    box = torch.tensor([[0, 0], [1, 1]], dtype=torch.float64)

    def field(z):
        assert ((z >= 0) & (z <= 1)).all()
        return torch.sin(3 * z[:, :1]) * torch.exp(z[:, 1:])

    first, second = (
        Partials(rule, Wave().grid(5, 5))[axes]
        for rule in (autograd(field), differences(field, box)[0])
    )
    # Seven points at their best step keep over half of FP64's digits, on values up to 25.
    torch.testing.assert_close(first, second, rtol=0, atol=25e-8)


BOX = torch.tensor([[0, 0], [3, 1]], dtype=torch.float64)


def packet(k, dtype=torch.float64):
    field = field_of(lambda x, t: torch.sin(k * x - 2 * t) * torch.exp(-t))
    return lambda z: field(z.to(dtype)).double()


def miss_of_differences(k, axes, dtype):
    points = fresh(BOX, 200)
    right = Partials(autograd(packet(k)), points)[axes]
    return rms(Partials(differences(packet(k, dtype), BOX)[0], points)[axes] - right) / rms(right)


ORDERS = [(0,), (0, 0), (0, 0, 0), (0,) * 4, (1,) * 4, (0, 0, 1, 1), (0,) * 5, (0,) * 6]


@pytest.mark.parametrize("k", [1, 150])
@pytest.mark.parametrize("axes", ORDERS, ids=str)
def test_differences_of_any_order_have_the_stated_accuracy_or_are_refused(axes, k):
    assert miss_of_differences(k, axes, torch.float64) < ACCURACY
    try:
        miss = miss_of_differences(k, axes, torch.float32)
    except NotMeasured:
        assert len(axes) > 2
    else:
        assert miss < ACCURACY


def test_a_sixth_derivative_in_fp32_is_not_measured():
    with pytest.raises(NotMeasured, match="u_xxxxxx"):
        miss_of_differences(1, (0,) * 6, torch.float32)


def dip(problem, depth, centre, width):
    return field_of(
        lambda x, t: problem.exact(x, t) * (1 - depth * torch.exp(-(((t - centre) / width) ** 2)))
    )


@pytest.mark.parametrize("problem", [Convection(2), Reaction(2), Wave(1)], ids=str)
def test_a_pulse_between_the_nodes_is_in_the_estimate(problem):
    field = dip(problem, 0.5, 0.281, 8e-4)
    # The error's mean square is ¼ · width · √(π/2), times the solution's at that time.
    size = true_error(lambda z: 0 * z[:, :1], problem, torch.tensor([0.281]).double())
    assert estimate_error(field, problem).overall > size * (2e-4 * (pi / 2) ** 0.5) ** 0.5


def test_an_estimate_below_the_measured_error_is_not_shown():
    # A box has no slope, so no residual shows it.
    field = plus(Convection(2), lambda x, t: 0.1 * ((t - 0.281).abs() < 5e-4))
    result = pinncheck.audit(field, Convection(2))
    assert estimate_error(field, Convection(2)).rl2 < result.rl2
    assert result.estimate is None
    assert "below the measured error" in result.notes[-1]
