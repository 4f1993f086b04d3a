"""Weigh a subject's voxels, and find its principal time courses."""

from typing import NamedTuple

import numpy as np

from tlsdl.compute.arrays import Array, descending_eigh, divide, lengths


class Compressed(NamedTuple):
    """The arrays of the same names in `tlsdl.cohort.Scan`."""

    voxel_scale: Array
    eigenvectors: Array
    eigenvalues: Array
    dvars: Array


def compress(Y: Array, standardize: bool) -> Compressed:
    """Scale centred float32 `Y` (frames × voxels) in place, and decompose it.

    Unusable voxels must be zeros. With `standardize`, each voxel is weighted by the inverse of its noise.
    """
    size = lengths(Y, 0)
    weights = divide(size > 0, _noise(Y, size) if standardize else np.ones_like(size))
    weights *= np.sqrt(len(Y) * np.count_nonzero(size)) / np.linalg.norm((weights * size).astype(np.float64))
    Y *= weights
    gram = _gram(Y, size > 0)
    power, F = descending_eigh(gram)
    steps = np.diag(gram)[1:] + np.diag(gram)[:-1] - 2 * np.diag(gram, 1)
    dvars = np.sqrt(np.maximum(np.r_[0, steps], 0) / np.count_nonzero(size))
    return Compressed(divide(1.0, weights), F, power, dvars)


def _gram(Y: Array, usable: Array) -> Array:
    """Y Yᵀ. A few hundred voxels a frame fix it well enough, so a whole brain's is scaled up from spaced blocks."""
    step = max(int(usable.sum()) // (250 * len(Y)), 1)
    width = 512 if step > 1 else Y.shape[1]
    blocks = [slice(first, first + width) for first in range(0, Y.shape[1], step * width)]
    gram = np.zeros((len(Y), len(Y)))
    for block in blocks:
        gram += Y[:, block] @ Y[:, block].T
    return gram * (len(Y) * np.count_nonzero(usable) / gram.trace())


def _noise(Y: Array, size: Array) -> Array:
    """Each voxel's length without the leading principal components. Its whole length would flatten every map's peak."""
    sample = np.flatnonzero(size)[:: 1 + np.count_nonzero(size) // 8000]
    scores = Y.take(sample, 1)
    scores /= size[sample]
    F = descending_eigh(scores @ scores.T)[1][:, : min(len(Y) // 4, len(sample) // 8, 48)]
    leading = F.T.astype(np.float32)
    blocks = np.array_split(Y, 1 + Y.shape[1] // 16384, axis=1)
    residual = size**2 - np.concatenate([lengths(leading @ block, 0) for block in blocks]) ** 2
    # The floor keeps voxels with next to no noise from taking over.
    return np.sqrt(np.maximum(residual, 1e-4 * size**2) + 0.1 * np.median(size[sample]) ** 2)
