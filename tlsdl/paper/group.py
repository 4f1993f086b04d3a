"""Give subject-wise results one component order, and extract the group's components from them."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.optimize import linear_sum_assignment

from tlsdl.cohort import Cohort, Convergence, Decomposition, Estimate, Scan, time_index
from tlsdl.compute.arrays import Array, divide, lengths, orthonormal, unit
from tlsdl.paper.operators import StoredSolution, soft
from tlsdl.paper.plan import Plan


def find_centres(subjects: Sequence[Array], count: int) -> Array:
    """`count` centred unit maps, to which each subject's maps (components × voxels) match well one to one."""
    maps = _shapes(np.vstack(subjects))
    weights = np.concatenate([divide(lengths(X), float(np.linalg.norm(X))) for X in subjects])
    r = maps @ maps.T
    # Each seed is the map that best stands for those that the seeds before it do not.
    covered, mixtures = np.zeros(len(r)), np.zeros((count, len(r)))
    for mixture in mixtures:
        seed = (np.maximum(abs(r) - covered, 0) @ weights**0.5).argmax()
        covered, mixture[seed] = np.maximum(covered, abs(r[seed])), 1
    starts = np.cumsum([len(X) for X in subjects])[:-1]
    for _ in range(10):
        products = r @ mixtures.T
        likeness = divide(products, np.sqrt(abs(np.einsum("ki,ik->k", mixtures, products))))
        mixtures = np.zeros_like(mixtures)
        for own in np.split(np.arange(len(r)), starts):
            rows, slots = _assign(likeness[own], weights[own])
            mixtures[slots, own[rows]] = weights[own[rows]] * likeness[own[rows], slots] ** 3
    return unit(mixtures.astype(maps.dtype) @ maps, 1)


def arrange(X: Array, centres: Array) -> Array:
    """The 0/1 matrix (centres × components) that puts each of a subject's maps in the row of its centre."""
    rows, slots = _assign(_shapes(X) @ centres.T, lengths(X))
    order = np.zeros((len(centres), len(X)), np.float32)
    order[slots, rows] = 1
    return order


def _shapes(X: Array) -> Array:
    return unit(X - X.mean(1, keepdims=True), 1)


def _assign(likeness: Array, weights: Array) -> tuple[Array, Array]:
    """Strong components choose first, so that a spare atom cannot take a network's row."""
    return linear_sum_assignment(likeness**2 * weights[:, None], maximize=True)


def group_step(
    cohort: Cohort, plan: Plan, solutions: list[StoredSolution], K1: int, convergence: dict[str, Convergence]
) -> Decomposition:
    """Match the subjects' components. Each of the group's is the leading singular pair of the mean of its `d xᵀ`.

    That mean is never formed. Its rows are kept as coordinates in the span of the anchors' maps, which is exact where
    every subject is an anchor.
    """
    lent = [solutions[scan.index].sample.load() for scan in plan.anchors]
    centres = find_centres(lent, K1)
    spans = np.stack([arrange(X, centres) @ X for X in lent], 1)
    for span in spans:
        basis = orthonormal(span)
        span[: len(basis)], span[len(basis) :] = basis, 0

    own_times = time_index(cohort.scans)
    times = np.unique(np.concatenate(own_times))
    rows, orders = [np.searchsorted(times, own) for own in own_times], []
    total = np.zeros((K1, len(times), len(lent)))
    matches = cohort.workers.map(partial(_match, centres=centres, spans=spans), solutions, "Matching components")
    for solution, own_rows, (order, coordinates) in zip(solutions, rows, matches):
        total[:, own_rows] += (order @ solution.atoms.load().T)[:, :, None] * coordinates[:, None]
        orders.append(order)
        solution.sample.free()
    courses = np.linalg.svd(total, full_matrices=False)[0][:, :, 0].T

    dense = np.zeros((K1, cohort.n_voxels), np.float32)
    subjects = list(zip(solutions, orders, rows))
    for share in cohort.workers.map(partial(_share, courses=courses), subjects, "Group networks"):
        dense += share
    timed_alike = all(len(scan.frame) == len(times) for scan in cohort.scans)
    estimate = partial(_estimate, solutions=solutions, orders=orders, group=dense)
    return Decomposition(sparsified(dense), dense, estimate, courses if timed_alike else None, convergence)


def sparsified(maps: Array) -> Array:
    """Group maps, soft-thresholded at a quarter of their standard deviation."""
    return soft(maps, maps.std(1, keepdims=True) / 4)


def _match(solution: StoredSolution, centres: Array, spans: Array) -> tuple[Array, Array]:
    X = solution.sample.load()
    order = arrange(X, centres)
    return order, np.einsum("kav,kv->ka", spans, order @ X)


def _share(subject: tuple[StoredSolution, Array, Array], courses: Array) -> Array:
    """This subject's part of the group's maps: `uᵀ d x` for each group time course `u`."""
    solution, order, rows = subject
    weights = (courses[rows].T @ solution.atoms.load()) * order
    return weights.astype(np.float32) @ solution.maps.load()


def _estimate(scan: Scan, solutions: list[StoredSolution], orders: list[Array], group: Array) -> Estimate:
    solution, order = solutions[scan.index], orders[scan.index]
    maps = order @ solution.maps.load()
    signs = np.where(np.einsum("kv,kv->k", maps, group) < 0, -1, 1).astype(np.float32)[:, None]
    maps *= signs
    placing = (order * signs).T
    courses = solution.atoms.load() @ placing
    if solution.outliers is None:
        return Estimate(maps, courses)
    outliers = solution.outliers.load() @ placing
    return Estimate(maps, courses, outliers, abs(outliers).sum(1) > 0)
