"""k-means with the city-block distance, whose centres are medians. NaN is a missing value."""

import numpy as np

from tlsdl.compute.arrays import Array

_MOST_ROUNDS = 50


def distances(points: Array, centres: Array) -> Array:
    """Points × centres."""
    return np.array([np.fmax(abs(points - centre), 0).sum(1) for centre in centres]).T


def seeded_centres(points: Array, count: int, rng: np.random.Generator) -> Array:
    """Each is drawn far from the earlier ones, as in k-means++."""
    centres = points[rng.integers(len(points), size=1)]
    while len(centres) < count:
        odds = distances(points, centres).min(1).astype(float) ** 2 + 1e-12
        centres = np.vstack([centres, points[rng.choice(len(points), p=odds / odds.sum())]])
    return np.nan_to_num(centres)


def k_medians(points: Array, centres: Array) -> tuple[float, Array, Array]:
    """From these `centres`: the sum of distances, the final centres, and each point's."""
    centres, labels = centres.copy(), np.full(len(points), -1)
    for _ in range(_MOST_ROUNDS):
        apart = distances(points, centres)
        if np.array_equal(labels, labels := apart.argmin(1)):
            break
        for label in np.unique(labels):
            centres[label] = _median(points[labels == label])
    return float(apart.min(1).sum()), centres, labels


def _median(points: Array) -> Array:
    """Of each column's known values, which sort first; 0 where there is none."""
    ordered, known, columns = np.sort(points, 0), np.isfinite(points).sum(0), np.arange(points.shape[1])
    return np.nan_to_num(ordered[(known - 1) // 2, columns] + ordered[known // 2, columns]) / 2
