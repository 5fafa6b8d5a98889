"""A file passes only if the right values were read, at the right points, all over the domain."""

import json
from math import tau

import numpy as np
import pandas as pd
import pytest

from pinncheck import assert_solves, audit, read_samples
from pinncheck.errors import InputError
from pinncheck.problems import Convection, Problem

PROBLEM = Convection(4)
x, t = np.linspace(0, tau, 30), np.linspace(0, 1, 17)
X, T = np.meshgrid(x, t, indexing="ij")
U = np.sin(X - 4 * T)
FADED = U * np.exp(-2 * T)


class Drift(Convection):
    exact = Problem.exact


@pytest.fixture(autouse=True)
def folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def table(**columns):
    columns = {"x": X, "t": T} | columns
    return pd.DataFrame({k: np.broadcast_to(v, X.shape).ravel() for k, v in columns.items()})


def csv(frame, **options):
    frame.to_csv("u.csv", **{"index": False} | options)
    return "u.csv"


def npz(**arrays):
    np.savez("u.npz", **arrays)
    return "u.npz"


def npy(array):
    np.save("u.npy", array)
    return "u.npy"


def rows(points):
    return npy(np.column_stack([points, np.sin(points @ [1, -4])]))


def mesh(x, t):
    return np.stack(np.meshgrid(x, t), -1).reshape(-1, 2)


def names(path, problem=PROBLEM, **options):
    return [finding.name for finding in audit(path, problem, **options).findings]


# Which column.


@pytest.mark.parametrize(
    ("truth", "guess"),
    [
        ("u", "u_net"),
        ("u", "mine"),
        ("usol", "U_PINN"),
        ("solution", "u_seed0"),
        ("u", "u_refined"),
        ("u_pred", "u_pred_lbfgs"),
        ("fem", "ours"),
    ],
)
def test_two_possible_fields_are_refused_by_name(truth, guess):
    arrays = {truth: U, guess: FADED}
    for path in (csv(table(**arrays)), npz(x=x, t=t, **arrays)):
        with pytest.raises(InputError, match=f"Which of {truth}, {guess} is the field"):
            read_samples(path)
        assert read_samples(path, columns=guess)[1].numpy() == pytest.approx(FADED.ravel())


@pytest.mark.parametrize(
    "write",
    [
        lambda: csv(table(u=U, mine=np.nan)),
        lambda: csv(table(u=U, mine=0.0)),
        lambda: csv(table(u=U, u_nn="tensor(0.5)")),
        lambda: npz(x=x, t=t, u=U, mine=FADED[::2]),
        lambda: npz(X=mesh(x, t), u=U.T.ravel(), mine=FADED.T.ravel()),
        lambda: csv(table(u_exact=U, error=U - FADED)),
    ],
    ids=["diverged", "zero", "tensors", "coarser", "points", "no prediction"],
)
def test_a_broken_prediction_does_not_leave_the_truth_to_be_scored(write):
    with pytest.raises(InputError, match=r"ambiguous.*--columns"):
        read_samples(write())


@pytest.mark.parametrize(
    ("others", "name"),
    [
        ({"u_exact": U}, "u"),
        ({"u_true": U, "abs_error": U - FADED}, "mine"),
        ({"u_fem": U}, "u_nn"),
        ({"u_x": U, "residual": U, "seed": 3, "beta": 4}, "u"),
    ],
)
def test_the_only_possible_prediction_is_read_and_the_rest_is_listed(others, name):
    result = audit(csv(table(**others, **{name: FADED})), PROBLEM)
    assert (result.read["u"], result.read["ignored"]) == (name, list(others))
    assert result.rl2 == pytest.approx(np.linalg.norm(FADED - U) / np.linalg.norm(U))


def test_a_column_of_words_counts_in_the_numbers_of_the_columns():
    frame = table(u=U, mine=FADED)
    frame.insert(0, "model", "mlp")
    assert read_samples(csv(frame), columns="2,3,4")[1].numpy() == pytest.approx(U.ravel())


def test_rows_of_the_truth_do_not_dilute_those_of_the_prediction():
    stacked = pd.concat([table(u=U), table(u=U * (1 - 0.11 * T))])
    result = audit(csv(stacked), PROBLEM)
    assert (result.rl2 < 0.05, result.has("inconsistent-samples")) == (True, True)


def test_every_output_says_what_was_read(pinncheck):
    path = npz(x=x, time=t[:9], u_true=U.T[:9], u_hat=U.T[:9])
    status, output, _ = pinncheck("audit", path, "--problem", str(PROBLEM))
    with pytest.raises(AssertionError) as failure:
        assert_solves(path, PROBLEM)
    for text in (output, str(failure.value)):
        for part in ("u is u_hat", "t is time", "u[t,x]", "u_true", "t ≤ 0.5, by a grid of 30 × 9"):
            assert part in text
    result = json.loads(pinncheck("audit", path, "--problem", str(PROBLEM), "--json")[1])
    assert (status, result["read"]["u"], result["read"]["axes"]) == (1, "u_hat", "t,x")
    assert (result["scored"]["t"], result["scored"]["grid"]) == ([0, 0.5], [30, 9])


# pandas' default labels.


@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize("header", [False, True])
def test_default_labels_are_not_data(header, index):
    frames = [
        (pd.DataFrame(table(u=U).to_numpy()), None),
        (pd.DataFrame(U), "x,t"),
        (pd.DataFrame(U.T), "t,x"),
    ]
    for frame, axes in frames:
        path = csv(frame, header=header, index=index)
        points, values = read_samples(path, axes=axes, problem=PROBLEM)
        np.testing.assert_allclose(np.column_stack([points, values]), table(u=U), atol=1e-14)


@pytest.mark.parametrize(
    ("frame", "axes"),
    [
        (pd.DataFrame(table(u=U).to_numpy()).sample(frac=1, random_state=0), None),
        (table(u=U).reset_index(), None),
        (pd.DataFrame(U, index=x), "x,t"),
        (pd.DataFrame(U, columns=t), "x,t"),
    ],
    ids=["shuffled", "two indices", "x alone", "t alone"],
)
def test_nor_are_they_beside_true_labels(frame, axes):
    assert assert_solves(csv(frame, index=True), PROBLEM, axes=axes).rl2 < 1e-14


@pytest.mark.parametrize("labels", [{}, {"index": x, "columns": t}], ids=["default", "true"])
def test_a_separator_at_the_end_of_a_matrix_row_adds_no_column(labels):
    path = csv(pd.DataFrame(U, **labels), index=True, lineterminator=",\n")
    assert assert_solves(path, PROBLEM, axes="x,t").scored["grid"] == [30, 17]


def test_a_first_row_that_may_be_a_header_or_a_point_is_refused():
    path = csv(pd.DataFrame(table(u=U).to_numpy(), columns=[0.0, 1.0, 2.0]))
    with pytest.raises(InputError, match=r"0\.0,1\.0,2\.0, is a header or a point"):
        read_samples(path)


# Which axes, and which grid.


@pytest.mark.parametrize("problem", [PROBLEM, Drift(4)], ids=["reference", "none"])
def test_a_transposed_square_has_one_finding(problem):
    side = np.linspace(0, 1, 30)
    path = npz(x=x, t=side, u=np.sin(x - 4 * side[:, None]))
    (finding,) = audit(path, problem).findings
    assert (finding.name, "--axes t,x" in finding.advice) == ("swapped-axes", True)


def test_a_transposed_square_still_shows_its_own_fault():
    side = np.linspace(0, 1, 30)[:, None]
    path = npz(x=x, t=side, u=np.sin(x - 4 * side) * (side < 0.4))
    assert names(path) == ["swapped-axes", "collapse"]


@pytest.mark.parametrize(
    ("matrix", "cause"),
    [
        (np.sin(np.arange(30)[:, None] * tau / 30 - 4 * t), "x stopping one step short"),
        (np.sin((np.arange(30)[:, None] + 0.5) * tau / 30 - 4 * t), "x at the centres"),
        (np.sin(x[:, None] - 4 * np.arange(25) / 25), "t stopping one step short"),
        (np.column_stack([x, U]), "x from its first line"),
        (np.vstack([t, U]), "t from its first line"),
        (U.T, "x and t exchanged"),
    ],
    ids=range(6),
)
def test_a_bare_matrix_on_another_grid_has_one_finding_with_its_cause(matrix, cause):
    result = audit(npy(matrix), PROBLEM, axes="x,t")
    (finding,) = result.findings
    assert (cause in finding.message, result.rl2 < 1e-14) == (True, True)


def test_misplaced_values_have_one_finding():
    assert names(npz(x=x, t=t, u=U[:, ::-1])) == ["inconsistent-samples"]


# What is covered.

FINE = mesh(np.linspace(0, tau, 51), np.linspace(0, 1, 51))
RANDOM = np.random.default_rng(1).random((400, 2)) * [tau, 1]


def without(points, x, t):
    return points[~((points > [x[0], t[0]]) & (points < [x[1], t[1]])).all(1)]


@pytest.mark.parametrize(
    ("points", "hole"),
    [
        (FINE[FINE[:, 1] < 0.41], (3, 0.7)),
        (FINE[FINE[:, 1] < 0.95], (3, 0.98)),
        (FINE[FINE[:, 1] > 0.2], (3, 0.1)),
        (FINE[FINE[:, 0] < 3], (5, 0.5)),
        (FINE / [tau, 1], (4, 0.5)),
        (without(FINE, (-1, 7), (0.4, 0.6)), (3, 0.5)),
        (without(FINE, (2, 3.2), (0.5, 0.7)), (2.6, 0.6)),
        (without(RANDOM, (4, 7), (0.7, 2)), (5.5, 0.85)),
        (mesh(x, [0, 0.2, 0.5, 0.75, 1]), (3, 0.35)),
        (mesh([0, 1, tau], t), (3, 0.5)),
        (mesh(x, [1]), (3, 0.5)),
    ],
    ids=range(11),
)
def test_a_part_that_a_file_lacks_is_named(points, hole):
    (finding,) = audit(rows(points), PROBLEM).findings
    box = finding.evidence
    assert finding.name == "incomplete"
    assert box["x_from"] < hole[0] < box["x_to"]
    assert box["t_from"] < hole[1] < box["t_to"]


@pytest.mark.parametrize(
    "points",
    [
        mesh(np.arange(12) * tau / 12, t),
        mesh((np.arange(10) + 0.5) * tau / 10, (np.arange(10) + 0.5) / 10),
        mesh((1 - np.cos(np.linspace(0, np.pi, 20))) * np.pi, np.arange(100) / 100),
        RANDOM,
    ],
    ids=["open", "centred", "chebyshev", "random"],
)
def test_usual_grids_cover_the_domain(points):
    assert names(rows(points)) == []


def test_a_condition_that_a_grid_does_not_reach_is_a_note():
    result = assert_solves(rows(mesh(np.arange(30) * tau / 30, t)), PROBLEM)
    assert list(result.conditions) == ["initial"]
    assert any(note.startswith("The mismatch in boundary is left out") for note in result.notes)


def test_one_stray_point_near_the_start_is_not_the_initial_condition():
    points = np.vstack([RANDOM, [1, 1e-5]])
    result = audit(rows(points), PROBLEM)
    assert result.conditions == {}


def test_crowded_early_points_do_not_hide_a_late_error():
    points = mesh(x, np.r_[np.linspace(0, 0.1, 300), np.linspace(0.15, 1, 18)])
    values = np.sin(points @ [1, -4]) * (1 - 0.15 * points[:, 1])
    result = audit(npy(np.column_stack([points, values])), PROBLEM)
    # Over the domain it is 0.15/√3, which tenths of two lines each give to a few per cent.
    assert (result.rl2, result.has("unsolved")) == (pytest.approx(0.0866, rel=0.05), True)
