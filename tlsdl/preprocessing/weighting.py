"""Weigh a subject's voxels by their noise."""

import numpy as np

from tlsdl.compute.arrays import Array, descending_eigh, divide, lengths

_SAMPLE = 4000
_STRETCH = 300  # Frames that share their principal components, so that the work is linear in frames.


def spaced_voxels(size: Array) -> Array:
    """At most a few thousand of the voxels whose `size` is not 0."""
    return np.flatnonzero(size)[:: 1 + np.count_nonzero(size) // _SAMPLE]


def weigh_voxels(Y: Array, standardize: bool) -> Array:
    """Scale centred float32 `Y` (frames × voxels) in place to a mean square of 1, and return the factors that undo it.

    Unusable voxels must be zeros. With `standardize`, each voxel is weighted by the inverse of its noise.
    """
    size = lengths(Y, 0)
    weights = divide(size > 0, _noise(Y, size) if standardize else np.ones_like(size))
    weights *= np.sqrt(len(Y) * np.count_nonzero(size)) / np.linalg.norm((weights * size).astype(np.float64))
    Y *= weights
    return divide(1.0, weights)


def _noise(Y: Array, size: Array) -> Array:
    """Each voxel's length without the leading principal components. Its whole length would flatten every map's peak."""
    sample, residual = spaced_voxels(size), size**2
    for part in np.array_split(Y, -(-len(Y) // _STRETCH)):
        scores = part.take(sample, 1) / size[sample]
        F = descending_eigh(scores @ scores.T)[1][:, : min(len(part) // 4, len(sample) // 8, 48)]
        leading = F.T.astype(np.float32)
        blocks = np.array_split(part, 1 + Y.shape[1] // 16384, axis=1)
        residual -= np.concatenate([lengths(leading @ block, 0) for block in blocks]) ** 2
    # The floor keeps voxels with next to no noise from taking over.
    return np.sqrt(np.maximum(residual, 1e-4 * size**2) + 0.1 * np.median(size[sample]) ** 2)
