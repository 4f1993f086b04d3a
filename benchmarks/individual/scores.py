"""Scores of subjects' maps (people × networks × voxels). Each gives one value a person, so that it has an error."""

from collections.abc import Sequence

import numpy as np

from benchmarks.peers import dual_regression
from tlsdl.compute.arrays import Array, divide


def shapes(maps: Array) -> Array:
    """Maps centred and of length 1, so that their products are correlations."""
    centred = np.asarray(maps, float) - np.mean(maps, -1, keepdims=True)
    return divide(centred, np.linalg.norm(centred, axis=-1, keepdims=True))


def agreement(maps: Array, targets: Array) -> Array:
    """The mean correlation of a person's maps with their targets."""
    return np.vecdot(shapes(maps), shapes(targets)).mean(1)


def individuality(maps: Array, targets: Array) -> Array:
    """The same for how each differs from the cohort's mean."""
    ours, theirs = shapes(maps), shapes(targets)
    return agreement(ours - ours.mean(0), theirs - theirs.mean(0))


def explained(maps: Array, images: Sequence[Array]) -> Array:
    """The share of a person's images, or frames, that their maps and a constant explain."""
    shares = []
    for own, rows in zip(shapes(maps), images):
        rows = rows - rows.mean(1, keepdims=True)
        _, sizes, basis = np.linalg.svd(own, full_matrices=False)
        shares.append(np.sum((rows @ basis[sizes > 1e-6 * sizes[0]].T) ** 2) / np.sum(rows**2))
    return np.array(shares)


def regressed_maps(runs: Sequence[Array], group: Array) -> Array:
    """Everyone's maps by dual regression."""
    return np.array([dual_regression(Y, group).maps for Y in runs])


def cell(values: Array, digits: int = 3) -> str:
    """The mean, and its standard error."""
    return f"{values.mean():z.{digits}f} ± {values.std(ddof=1) / len(values) ** 0.5:.{digits}f}"
