"""Layer 2: the subspace that the cohort shares, and a first set of group maps in it."""

from dataclasses import replace
from functools import partial

import numpy as np

from tlsdl.arrays import Array, descending_eigh, divide
from tlsdl.cohort import Cohort, Scan
from tlsdl.layers.lens import Lens
from tlsdl.layers.penalties import near
from tlsdl.layers.priors import from_templates, guides
from tlsdl.layers.spectrum import noise_edge
from tlsdl.layers.unmixing import purest_voxels, unmix, whitener


def echo(scan: Scan, lens: Lens, basis: Array, weighted: bool = True) -> Array:
    """One subject's term of `basis` · Σ ZᵀZ."""
    Z = lens.blend(scan.scratch["Z"])
    Z = Z * scan.scratch["weights"] if weighted else Z
    return (basis @ Z.T) @ Z


def principal(rows: Array) -> Array:
    """An orthonormal basis of the rows' span, strongest first."""
    power, vectors = descending_eigh(rows @ rows.T)
    kept = power > 1e-10 * power[0]
    return ((vectors[:, kept] / np.sqrt(power[kept])).T @ rows).astype(np.float32)


def _echoes(cohort: Cohort, lens: Lens, basis: Array, weighted: bool = True) -> Array:
    summed = np.zeros(basis.shape)  # In float64, so that the order of the subjects does not show.
    for term in cohort.map(partial(echo, lens=lens, basis=basis, weighted=weighted), "Pooling subjects"):
        summed += term
    return summed


def _iterate(cohort: Cohort, lens: Lens, basis: Array, passes: int, weighted: bool = True) -> Array:
    for _ in range(passes):
        basis = principal(_echoes(cohort, lens, basis, weighted))
    return basis


def pooled_signals(cohort: Cohort, lens: Lens, seed: int) -> Array:
    """The directions (orthonormal rows) that stand above the noise of all scans together; at most 60.

    A weak network is lost among one scan's eigenvalues, the more so if its noise is slow, but adds up over people.
    """
    rank = min(sum(len(scan.scratch["weights"]) for scan in cohort.scans), len(lens.voxels), 240)
    start = np.random.default_rng(seed).standard_normal((3 * rank // 4 + 1, len(lens.voxels)), np.float32)
    basis = _iterate(cohort, lens, start, 2, weighted=False)
    power, vectors = descending_eigh(_echoes(cohort, lens, basis, weighted=False) @ basis.T)
    floored = np.maximum(np.pad(power, (0, rank - len(power))), 1e-5 * power[0])
    # Each scan's leading components hold more than their share of the smoothest noise.
    edge = noise_edge(floored, steepness=1.4)
    return vectors[:, : np.count_nonzero(floored > edge)].T.astype(np.float32) @ basis


def pool(cohort: Cohort, lens: Lens, K1: int, seed: int, choose_keep: bool) -> tuple[Array, Lens]:
    """About 2·K1 leading eigenvectors (rows) of Σ ZᵀZ, and the lens with the share of detail that is worth keeping.

    Subspace iteration holds one subject at a time, and unlike incremental PCA does not depend on their order.
    """
    basis = np.random.default_rng(seed).standard_normal((2 * K1 + 5, len(lens.voxels)), np.float32)
    basis = _iterate(cohort, lens, basis, 2)
    if choose_keep and lens.sigma:
        lens = replace(lens, keep=_shared_detail(cohort, basis[:K1]))
    return _iterate(cohort, lens, basis, 4), lens


def _detail_echo(scan: Scan, basis: Array) -> Array:
    coarse, detail = scan.scratch["Z"] * scan.scratch["weights"]
    return (basis @ coarse.T) @ detail


def _shared_detail(cohort: Cohort, basis: Array) -> float:
    """The share of the pooled maps' fine detail that recurs between subjects, at a typical voxel."""
    M = len(cohort.scans)
    if M == 1:
        return 1.0
    summed, squares = np.zeros(basis.shape), np.zeros(basis.shape[1])
    for term in cohort.map(partial(_detail_echo, basis=basis), "Choosing the smoothing"):
        summed += term
        squares += np.einsum("kv,kv->v", term, term)
    energy = (summed**2).sum(0)
    share = divide((energy - squares) * M / (M - 1), energy)[energy > 0]
    # Smoothing real maps blurs what tells networks apart, so it starts only where clearly less than all recurs.
    return float(np.clip(np.median(share) / 0.7, 0, 1)) if len(share) else 1.0


def first_maps(
    basis: Array, K1: int, templates: Array | None = None, tolerance: float = 1e-3, max_iter: int = 300
) -> tuple[Array, list[float]]:
    """Unmix the pooled subspace's leading K1 rows, gently: their maps are blurred by the differences between people."""
    Z = whitener(basis[:K1]).astype(np.float32) @ basis[:K1]
    solve = partial(unmix, Z, sigma=0.8, negativity=1.5, tolerance=tolerance, max_iter=max_iter)
    W, history = solve(purest_voxels(Z))
    if templates is None:
        return W.astype(np.float32) @ Z, history
    W, history = solve(W, penalties=[partial(near, anchors=guides(W @ Z, templates, Z))])
    return from_templates(W.astype(np.float32) @ Z, templates, basis), history
