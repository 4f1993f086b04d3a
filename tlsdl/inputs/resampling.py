"""Interpolation between two grids of one space."""

from functools import reduce

import numpy as np
from scipy.sparse import csr_array, kron

from tlsdl.compute.arrays import Array

_MOST_SKEW = 1e-3  # Voxels by which one step along an axis may stray along another.


def is_parallel(affine: Array, other: Array) -> bool:
    """Whether two grids have the same axes, in any order and direction."""
    return bool(((abs(np.linalg.solve(affine, other)[:3, :3]) > _MOST_SKEW).sum(1) == 1).all())


def interpolation(shape: tuple[int, ...], affine: Array, mask: Array, mask_affine: Array) -> csr_array:
    """The matrix that takes a flat volume (x fastest) to the voxels of a mask on a parallel grid.

    It interpolates linearly, and averages where the mask's voxels are the larger. Rows outside the volume are empty.
    """
    to_source = np.linalg.solve(affine, mask_affine)
    along = abs(to_source[:3, :3]).argmax(1)  # For each of the volume's axes, the mask's.
    factors = []
    for axis, length in enumerate(shape):
        step = to_source[axis, along[axis]]
        places = to_source[axis, 3] + step * np.arange(mask.shape[along[axis]])[:, None]
        weights = np.maximum(1 - abs(places - np.arange(length)) / max(abs(step), 1) - 1e-4, 0)
        weights *= abs(places - (length - 1) / 2) <= length / 2
        factors.append(csr_array(weights / np.maximum(weights.sum(1, keepdims=True), 1e-12), dtype=np.float32))
    rows = np.ravel_multi_index(tuple(np.argwhere(mask).T[along]), np.array(mask.shape)[along], order="F")
    return csr_array(reduce(lambda slow, fast: kron(slow, fast, "csr"), factors[::-1]))[rows]
