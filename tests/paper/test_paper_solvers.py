"""The solvers on arrays: parity with the authors' MATLAB code, and mathematical properties."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from tlsdl.compute.arrays import correlate, unit
from tlsdl.paper.block import swbdl
from tlsdl.paper.group import arrange, find_centres
from tlsdl.paper.operators import Base, Compressed, ada, dct_atoms, soft, top
from tlsdl.paper.robust import bridge, robust_pca
from tlsdl.paper.separation import ssbss
from tlsdl.paper.sequential import sequential

seeds = st.integers(0, 999)


def compressed(Y):
    F = np.linalg.svd(Y, full_matrices=False)[0]
    return Compressed(F, F.T @ Y)


@pytest.fixture(scope="module")
def matlab(shared):
    with np.load(shared("reference/baselines.npz")) as file:
        return dict(file)


def test_ssbss_matches_matlab(matlab):
    found = [ssbss(compressed(Y), matlab["ssbss_init"], 5, 10, 3, 60, 120) for Y in matlab["Y"].astype(float)]
    assert_allclose(np.hstack([each.D for each in found]), matlab["ssbss_D"], rtol=0, atol=1e-6)
    assert_allclose(np.vstack([each.X for each in found]), matlab["ssbss_X"], rtol=0, atol=1e-6)


@pytest.mark.parametrize("name", ["acsd", "swsdl", "swbdl"])
def test_dictionary_learning_matches_matlab(matlab, name):
    run, base = compressed(matlab["Y"][0].astype(float)), Base(matlab["ssbss_D"], matlab["ssbss_X"])
    found = {
        "acsd": lambda: sequential(run, matlab["acsd_init"], 5, 12),
        "swsdl": lambda: sequential(run, base.Dq[:, :7], 5, 16, base, 8),
        "swbdl": lambda: swbdl(run, base.Dq[:, :7], base, 5, 8, 0.75),
    }[name]()
    assert_allclose(found.D, matlab[f"{name}_D"], rtol=0, atol=1e-6)
    assert_allclose(found.X, matlab[f"{name}_X"], rtol=0, atol=1e-6)


@given(seeds, st.integers(1, 14))
def test_top_is_the_projection_even_on_repeated_and_empty_columns(seed, count):
    rng = np.random.default_rng(seed)
    B, y = rng.standard_normal((30, 12)), rng.standard_normal(30)
    B[:, 3], B[:, 7] = 2 * B[:, 0], 0
    chosen, weights = top(B.T @ B, B.T @ y, count)
    best = B[:, np.argsort(-abs(B.T @ y))[:count]]
    assert_allclose(B[:, chosen] @ weights, best @ np.linalg.lstsq(best, y)[0], atol=1e-8)


@given(st.floats(0.01, 50), st.sampled_from([-1, 1]), st.floats(0, 50))
def test_the_adaptive_threshold_is_a_soft_one_that_falls_with_size(size, sign, penalty):
    assert ada(sign * size, penalty) == pytest.approx(soft(np.array(sign * size), penalty / (2 * size)), abs=1e-9)


@pytest.mark.parametrize("solver", ["sequential", "block", "ssbss"])
def test_atoms_that_start_unused_are_restarted_on_the_data(solver):
    rng = np.random.default_rng(0)
    atoms = np.linalg.qr(rng.standard_normal((60, 4)))[0]
    X = 20 * np.kron(np.eye(2), np.ones(50)) * [[1], [0.7]]
    run, start = compressed(atoms[:, :2] @ X), atoms[:, [0, 2]]
    found = {
        "sequential": lambda: sequential(run, start, 5, 4),
        "block": lambda: swbdl(run, start, Base(atoms, X), 5, 4, 1),
        "ssbss": lambda: ssbss(run, start * [1, 0] + [0, 1e-300], 5, 2, 4, 59, 59),
    }[solver]()
    assert abs(correlate(X, found.X)).max(1).min() > 0.99 and found.X.any(1).all()


@given(seeds)
def test_robust_pca_ends_where_its_cost_is_least(seed):
    rng = np.random.default_rng(seed)
    M = rng.standard_normal((40, 2)) @ rng.standard_normal((2, 6)) + 10 * (rng.random((40, 6)) < 0.03)

    def cost(L, Psi):
        return np.linalg.norm(L, "nuc") + 0.3 * abs(Psi).sum() + np.sum((M - L - Psi) ** 2)

    L, Psi = robust_pca(M, 0.3, 2, 500, np.zeros_like(M))
    for nudge in 0.01 * rng.standard_normal((10, 2, *M.shape)):
        assert cost(L, Psi) <= min(cost(L + nudge[0], Psi + nudge[1]), cost(L * 1.01, Psi), cost(L, Psi * 0.99))


def test_bridging_keeps_a_line_and_holds_the_ends():
    line = np.arange(8.0)[:, None]
    gaps = np.isin(np.arange(8), [0, 3, 4])
    assert_allclose(bridge(line + 100 * gaps[:, None], gaps)[:, 0], [1, 1, 2, 3, 4, 5, 6, 7])


def test_dct_atoms_are_centred_unit_cosines():
    atoms = dct_atoms(50, 6)
    assert_allclose([atoms.mean(0), (atoms**2).sum(0)], [np.zeros(6), np.ones(6)], atol=1e-12)
    assert list((np.diff(np.sign(atoms), axis=0) != 0).sum(0)) == [1, 2, 3, 4, 5, 6]


@given(seeds)
def test_matching_undoes_each_subjects_order_and_signs(seed):
    rng = np.random.default_rng(seed)
    truth = rng.laplace(size=(5, 300))
    subjects = [
        (truth * rng.choice([-1, 1], (5, 1)) + 0.3 * rng.standard_normal(truth.shape))[rng.permutation(5)[:count]]
        for count in (5, 5, 4, 3)
    ]
    centres = find_centres(subjects, 5)
    assert abs(correlate(truth, centres)).max(1).min() > 0.9
    for X in subjects:
        placed = unit(arrange(X, centres) @ X, 1)
        assert np.count_nonzero(abs((placed * centres).sum(1)) > 0.9) == len(X)
