"""Where an image's voxels lie, and how two grids relate."""

from itertools import product
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine, voxel_sizes

from tlsdl.compute.arrays import Array
from tlsdl.errors import InputError
from tlsdl.inputs.images import values_of

ALIGNED = 2  # NIfTI's code for coordinates that belong to some other image.
_MM_PER_UNIT = {1: 1e3, 3: 1e-3}  # By NIfTI's codes for metres and microns.
_ROUNDING = 0.05  # Voxels by which two grids may disagree at a corner and be the same.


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
    places = apply_affine(np.linalg.solve(affine, voxels_affine), voxels)
    nearest = np.floor(places + 0.5).astype(int)
    within = ((nearest >= 0) & (nearest < volumes.shape[:3])).all(1)
    values = np.zeros((volumes.shape[3], len(voxels)), np.float32)
    if order == 0 or abs(places - nearest).max() <= _ROUNDING:
        values[:, within] = volumes[tuple(nearest[within].T)].T
        return values
    from scipy.ndimage import map_coordinates

    for row, volume in zip(values, np.moveaxis(volumes, 3, 0)):
        row[within] = map_coordinates(volume.astype(np.float32), places[within].T, order=1, mode="nearest")
    return values
