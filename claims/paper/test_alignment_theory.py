"""Eq. 3, Proposition 2 and Appendix A.2: what the alignment term can and cannot rule out."""

import pytest
import torch
from hypothesis import given
from samples import numbers, periodic_fields

from pinncheck.analysis.candidates import exact, losses, spurious
from pinncheck.analysis.kernels import objective_of, term_jacobian
from pinncheck.calculus import Jet
from pinncheck.models import SSM
from pinncheck.problems import Convection, Reaction, Wave
from pinncheck.remedies import Alignment
from pinncheck.remedies.alignment import disagreements
from pinncheck.streams import Streams
from pinncheck.testing import above, check, claim, corrects, exactly, identically, slip
from pinncheck.training import LBFGS, Grid, RunSpec, Scatter
from pinncheck.training.scoring import score

PROBLEM = Convection(50)
forms = pytest.mark.parametrize("form", ["paper", "upstream"])


def predictions(field, problem=PROBLEM, steps=7, nx=11):
    """Every output of every window, on the paper's 101 times."""
    return Jet.of(field, SSM(steps=steps).windows(problem.grid(nx, 101))).value


def alignment(field, form, **where):
    return disagreements(predictions(field, **where), form).square().mean().item()


def small_ssm():
    return SSM(width=8, states=4, rank=4, head=8).build(Streams(0))


@claim("paper.alignment.definition", "Paper Eq. 3", "numeric")
def test_eq_3_is_pinnmambas_term_only_for_two_steps():
    """Eq. 3 is the term that PINNMamba uses. Narrower: the two are equal for windows of 2.

    PINNMamba compares adjacent windows, and Eq. 3 distant ones too, so α does not carry over.
    """
    network = small_ssm()
    ratio = {
        k: alignment(network, "paper", steps=k) / alignment(network, "upstream", steps=k)
        for k in (2, 7)
    }
    slip("Eq. 3 over PINNMamba's, k = 7", ratio[7], identically(1))
    check("Eq. 3 over PINNMamba's, k = 2", ratio[2], identically(1))


@claim("paper.alignment.exact_solution", "Paper A.2", "analytic")
@pytest.mark.parametrize("problem", [PROBLEM, Reaction(), Wave()], ids=str)
@forms
def test_true_solution_meets_every_agreement(problem, form):
    """The true solution satisfies every agreement between windows."""
    gaps = disagreements(predictions(exact(problem), problem), form)
    check("largest disagreement", gaps.abs().max(), identically(0))


@claim("paper.alignment.constraint_count", "Paper Proposition 2", "analytic")
def test_each_point_has_k_minus_1_constraints_except_the_last():
    """There are (k − 1)|χ| constraints. Narrower: if windows may also start after t = 1."""
    on_grid = predictions(exact(PROBLEM), nx=101)
    slip("constraints on 101², k = 7", disagreements(on_grid, "paper").numel(), exactly(6 * 101**2))
    # Windows that start after t = 1 have a first output to compare with, and nothing else.
    later = torch.full((101, 6, 7), torch.nan).index_fill(2, torch.tensor([0]), 0)
    extended = disagreements(torch.cat([on_grid, later], dim=1), "paper")
    check("with six later windows", extended.isfinite().sum(), exactly(6 * 101**2))


@claim("paper.alignment.dimension", "Paper Proposition 2(a)", "analytic")
@pytest.mark.parametrize("seed", range(3))
def test_each_independent_agreement_removes_one_dimension(seed):
    """If the m agreements are independent, they take m dimensions off the feasible set.

    Shown to first order, by the rank of the constraints' Jacobian, on a grid where they are.
    """
    model = SSM(steps=2, dt=0.5, width=8, states=4, rank=4, head=8)
    spec = RunSpec(
        PROBLEM,
        model,
        Grid(3, 3),
        (LBFGS(1),),
        remedies=(Alignment(),),
        precision="fp64",
        seed=seed,
    )
    residual, agreements = (
        term_jacobian(objective_of(spec), name) for name in ("residual", "alignment")
    )
    rank = torch.linalg.matrix_rank
    check(
        "dimensions lost",
        rank(torch.cat([residual, agreements])) - rank(residual),
        exactly(len(agreements)),
    )


@claim("paper.alignment.spurious_exist", "Paper A.2", "analytic")
@given(amplitude=numbers(0.01, 10))
def test_a_finite_grid_admits_infinitely_many_spurious_solutions(amplitude):
    """Infinitely many fields have no residual on a grid, and some almost everywhere else."""
    field = spurious(PROBLEM, amplitude)
    check("loss on the 101² grid", losses(field, PROBLEM, Grid())["total"], identically(0))
    elsewhere = Scatter().draw(PROBLEM, (0, 1), Streams(0))["interior"]
    check(
        "least residual elsewhere",
        PROBLEM.residual(Jet.of(field, elsewhere)).abs().min(),
        above(1e-12),
    )


@claim("paper.alignment.removes_spurious", "Paper Proposition 2(b)", "analytic")
@forms
def test_alignment_rules_out_spurious_solutions(form):
    """A spurious solution violates some agreement. Here: sin(x − 50t) + sin²(100πt)."""
    field = spurious(PROBLEM)
    assert losses(field, PROBLEM, Grid())["total"] < 1e-12
    assert score(field, PROBLEM).rl2 > 0.5
    check("its alignment term", alignment(field, form), above(1e-12))


@corrects("paper.alignment.removes_spurious")
@forms
@given(field=periodic_fields)
def test_alignment_rules_out_only_dependence_on_the_window(form, field):
    """Alignment penalises predictions that depend on their window, and no field that does not."""
    check("any field of x and t alone", alignment(field, form), identically(0))
    check("an SSM", alignment(small_ssm(), form, nx=2), above(1e-12))
