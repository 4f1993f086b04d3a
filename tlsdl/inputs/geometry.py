"""Where an image's voxels lie, how two grids relate, and how values pass from one to the other."""

from functools import reduce
from itertools import product
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine, voxel_sizes
from scipy.sparse import csr_array, kron

from tlsdl.compute.arrays import Array
from tlsdl.errors import InputError
from tlsdl.inputs.images import values_of

ALIGNED = 2  # NIfTI's code for coordinates that belong to some other image.
_MM_PER_UNIT = {1: 1e3, 3: 1e-3}  # By NIfTI's codes for metres and microns.
_ROUNDING = 0.05  # Voxels by which two grids may disagree at a corner and be the same.
_MOST_SKEW = 1e-3  # Voxels by which one step along an axis may stray along another.


def affine_of(image: Any, label: str) -> Array:
    """From voxels to mm."""
    affine = image.header.get_best_affine() if image.affine is None else image.affine
    if not np.isfinite(affine).all() or np.linalg.matrix_rank(affine[:3, :3]) < 3:
        raise InputError(f"{label} has an affine that is not invertible. Mend the sform or qform in its header.")
    units = int(image.header["xyzt_units"]) & 0x07 if isinstance(image.header, nib.Nifti1Header) else 0
    to_mm = _MM_PER_UNIT.get(units, 1.0)
    # nibabel leaves units to its caller. Some writers set them carelessly, so they must give a size that voxels have.
    credible = 0.02 <= to_mm * voxel_sizes(affine).min() <= 50
    return np.diag([to_mm] * 3 + [1]) @ affine if credible else affine


def code_of(image: Any) -> int:
    """The code of whichever transform gave the image its affine."""
    header = image.header
    return int(header["sform_code"] or header["qform_code"]) if isinstance(header, nib.Nifti1Header) else ALIGNED


def volumes_of(image: Any, label: str) -> Array:
    """An image's values as x × y × z × volumes, with 0 for NaN and infinity."""
    values = values_of(image, label)
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        values = np.nan_to_num(values, posinf=0, neginf=0)
    return values.reshape((*(*values.shape, 1, 1)[:3], -1), order="F")


def describe_grid(shape: tuple[int, ...], affine: Array) -> str:
    sizes = "×".join(f"{size:.4g}" for size in voxel_sizes(affine))
    origin = ", ".join(f"{place:.5g}" for place in affine[:3, 3])
    return f"{'×'.join(map(str, shape))} voxels of {sizes} mm from ({origin})"


def reorientation(
    shape: tuple[int, ...], affine: Array, other_shape: tuple[int, ...], other_affine: Array
) -> Array | None:
    """The integer affine from a grid's indices to those of the same grid with its axes flipped or swapped.

    None if the two are not the same grid, to rounding.
    """
    exact = np.linalg.solve(other_affine, affine)
    turn = np.rint(exact).astype(int)
    corners = np.array(list(product(*((0, length - 1) for length in shape))))
    moved = apply_affine(turn, corners)
    same = (
        np.array_equal(turn[:3, :3] @ turn[:3, :3].T, np.eye(3))
        and abs(apply_affine(exact, corners) - moved).max() <= _ROUNDING
        and not moved.min(0).any()
        and tuple(moved.max(0) + 1) == tuple(other_shape)
    )
    return turn if same else None


def resample(volumes: Array, affine: Array, voxels: Array, voxels_affine: Array, order: int) -> Array:
    """Volumes × n values at another grid's n × 3 `voxels`: the nearest (order 0) or linear (1), and 0 outside."""
    from scipy.ndimage import map_coordinates

    places = apply_affine(np.linalg.solve(affine, voxels_affine), voxels)
    within = ((places >= -0.5) & (places + 0.5 < volumes.shape[:3])).all(1)
    order = 0 if abs(places - np.rint(places)).max() <= _ROUNDING else order
    values = np.zeros((volumes.shape[3], len(voxels)), np.float32)
    for row, volume in zip(values, np.moveaxis(volumes, 3, 0)):
        row[within] = map_coordinates(volume.astype(np.float32), places[within].T, order=order, mode="nearest")
    return values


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
