"""The parts of sgICA and CODL."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import sparse_encode

import baselines
from baselines.coding import sparse_code
from baselines.entropy import entropy_bounds, sparse_ica
from baselines.pooling import principal
from benchmarks.sweep.methods import METHODS, Data
from simulation import match, score, simulate
from tlsdl.compute.arrays import unit


def standard(S):
    return (S - S.mean(1, keepdims=True)) / S.std(1, keepdims=True)


@pytest.mark.parametrize(
    ("draw", "entropy", "slack"),
    [
        (lambda rng, n: rng.standard_normal(n), np.log(2 * np.pi * np.e) / 2, 0.005),
        (lambda rng, n: rng.laplace(size=n), 1 + np.log(2) / 2, 0.02),
        (lambda rng, n: rng.random(n), np.log(12) / 2, 0.11),
        (lambda rng, n: rng.exponential(size=n), 1.0, 0.3),
    ],
)
def test_the_bound_is_above_the_true_entropy_and_near_it(draw, entropy, slack):
    bound = entropy_bounds(standard(draw(np.random.default_rng(0), 200_000)[None]))[0][0]
    assert entropy - 0.005 < bound < entropy + slack


def test_the_bounds_derivative_matches_finite_differences():
    rng = np.random.default_rng(0)
    S = standard(np.array([rng.laplace(size=500), rng.random(500), rng.gamma(3, size=500), -rng.gamma(9, size=500)]))
    step = 1e-7 * rng.standard_normal(S.shape)
    difference = (entropy_bounds(S + step, 2, 100)[0] - entropy_bounds(S - step, 2, 100)[0]) / 2
    assert_allclose((entropy_bounds(S, 2, 100)[1] * step).sum(1), difference, rtol=1e-4)


def recovery(S, sparsity, rng):
    white = principal(rng.standard_normal((len(S), len(S))) @ standard(S), len(S))[1] * S.shape[1] ** 0.5
    W, _, converged = sparse_ica(white, np.eye(len(S)), sparsity, 50_000, 1000)
    assert converged
    return match(S, W @ white)[1]


def test_ica_separates_sub_and_super_gaussian_sources_together():
    rng, n = np.random.default_rng(0), 5000
    bimodal = rng.choice([-1, 1], n) + 0.3 * rng.standard_normal(n)
    S = np.array([rng.random(n), bimodal, rng.laplace(size=n), rng.standard_t(5, n), rng.exponential(size=n)])
    assert recovery(S, 0, rng).min() > 0.99


@pytest.mark.parametrize(("shape", "filled", "gain"), [((12, 200), 0.4, 1), ((8, 300), 0.7, 2)])
def test_the_penalty_helps_on_sparse_sources(shape, filled, gain):
    """Most of the error is from local minima, and rounding decides which draws end in one. So it takes many."""
    errors = []
    for seed in range(80):
        rng = np.random.default_rng(seed)
        S = rng.standard_normal(shape) * (rng.random(shape) < filled)
        errors.append([1 - recovery(S, sparsity, np.random.default_rng(seed)).mean() for sparsity in (0, 3)])
    plain, penalised = np.transpose(errors)
    assert (penalised < plain).mean() > 0.55 and penalised.mean() < plain.mean() / gain


def test_the_lasso_agrees_with_scikit_learn():
    rng = np.random.default_rng(0)
    D, Y = unit(rng.standard_normal((30, 8))), 2 * rng.standard_normal((30, 50))
    expected = sparse_encode(Y.T, D.T, algorithm="lasso_lars", alpha=1.0).T
    assert_allclose(sparse_code(D.T @ D, D.T @ Y, 1.0, adaptive=False), expected, atol=2e-3)


def test_codl_is_as_good_as_nilearns_dictionary_learning():
    leads = []
    for seed in (1, 2, 3):  # Rounding alone moves one of nilearn's scores by 0.02.
        cohort = simulate("gaussian", rho=9, seed=seed)
        ours, theirs = (score(cohort, METHODS[name](Data.of(cohort))) for name in ("codl", "dictlearning"))
        leads.append([ours.maps - theirs.maps, ours.time_courses - theirs.time_courses])
    assert np.mean(leads, 0).min() > -0.02


@pytest.mark.parametrize("method", ["codl", "sgica"])
def test_streaming_a_large_cohort_gives_the_stacks_networks(method):
    cohort = simulate("gaussian", rho=3, own=(), frames=100, side=30, subjects=8)
    whole, streamed = (baselines.fit(cohort.runs, 6, method, base_subjects=count) for count in (8, 2))
    assert match(whole.group.maps, streamed.group.maps)[1].min() > 0.97
