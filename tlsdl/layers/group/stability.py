"""How well each network recurs when the subjects are resampled."""

from functools import partial

import numpy as np
from scipy.optimize import linear_sum_assignment

from tlsdl.cohort import Scan
from tlsdl.compute.arrays import Array, correlate, divide, lengths, orthonormal
from tlsdl.layers.group.pooling import POOLED_ROUNDING, covariance_product, first_maps, pooled_signals
from tlsdl.layers.group.refinement import GroupFit
from tlsdl.layers.subspace.reduction import ReducedCohort
from tlsdl.layers.subspace.spectrum import Spectrum


def _relearned(summed: Array, maps: Array) -> Array:
    """One half's own maps, from a fresh start, in the rows of the cohort's `maps`."""
    step = 1 + maps.shape[1] // 6000  # A score needs fewer voxels than a map.
    summed, maps = summed[:, ::step], maps[:, ::step]
    found, _ = first_maps(orthonormal(summed, POOLED_ROUNDING), len(maps), tolerance=2e-2, max_iter=60)
    rows, chosen = linear_sum_assignment(abs(correlate(maps, found)), maximize=True)
    matched = np.zeros_like(maps)
    matched[rows] = found[chosen]
    return matched


def _above_noise(scan: Scan, courses: Array) -> Array:
    """The share of each time course's variance that lies in principal components above the scan's noise."""
    signals = scan.eigenvectors[:, : Spectrum.of(scan).signals]
    return divide(((signals.T @ courses) ** 2).sum(0), (courses**2).sum(0))


def agreement(cohort: ReducedCohort, basis: Array, fit: GroupFit, splits: int, seed: int) -> Array:
    """The correlation of each map between random halves of the subjects.

    It is NaN for a network that no split finds in both halves, such as one person's own.
    """
    maps, M = fit.maps, len(cohort.subspaces)
    if M == 1 or not splits or not len(maps):
        return np.full(len(maps), np.nan)
    # Ranking subjects by their data makes the halves independent of the order in which they were given.
    ranks = np.argsort(np.argsort([subspace.scan.eigenvalues[0] for subspace in cohort.subspaces]))
    sides = np.array([rng.permutation(M)[ranks] % 2 for rng in np.random.default_rng(seed).spawn(splits)])
    sums = np.zeros((splits, 2, *basis.shape))
    for own_sides, term in zip(sides.T, cohort.map(covariance_product, "Resampling subjects", basis=basis)):
        for pair, side in zip(sums, own_sides):
            pair[side] += term
    halves = list(cohort.workers.map(partial(_relearned, maps=maps), sums.reshape(-1, *basis.shape), "Stability"))
    present = np.array([np.isin(np.arange(len(maps)), own.rows) for own in fit.subjects])
    total, counted = np.zeros((2, len(maps)))
    for side, first, second in zip(sides, halves[::2], halves[1::2]):
        in_both = present[side == 0].any(0) & present[side == 1].any(0)
        total += in_both * abs(np.diag(correlate(first, second)))
        counted += in_both
    return np.where(counted > 0, divide(total, counted), np.nan)


def stability(cohort: ReducedCohort, basis: Array, fit: GroupFit, splits: int, seed: int) -> Array:
    """`agreement`, discounted where noise could give it.

    Smooth noise also gives maps that recur. They rise above neither each scan's noise nor the cohort's, and score 0.
    """
    strength, having = np.zeros((2, len(fit.maps)))
    for subspace, own in zip(cohort.subspaces, fit.subjects):
        strength[own.rows] += _above_noise(subspace.scan, own.courses)
        having[own.rows] += 1
    beyond_noise = np.minimum(divide(strength, having) / 0.3, 1)
    recurring = agreement(cohort, basis, fit, splits, seed)
    if ((beyond_noise < 1) & ~(recurring < 0.3)).any():  # Otherwise a pass over the cohort could change little.
        share = lengths(fit.maps @ pooled_signals(cohort, seed).T) ** 2
        beyond_noise = np.maximum(beyond_noise, np.interp(share, [0.4, 0.8], [0, 1]))
    return np.where(np.isnan(recurring) & (beyond_noise < 0.1), 0, recurring * beyond_noise)
