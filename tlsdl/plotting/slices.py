"""Slices of a volume on anatomy, with the subject's left on the left however the file stores it."""

from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
from nibabel.affines import apply_affine, from_matvec, voxel_sizes
from nibabel.orientations import inv_ornt_aff, io_orientation
from scipy.ndimage import affine_transform

from tlsdl.compute.arrays import Array
from tlsdl.inputs.images import load
from tlsdl.inputs.spaces import Volume
from tlsdl.plotting.views import PLAIN, Rows, View
from tlsdl.quality.atlas import is_in_mni

_UNKNOWN = 0  # NIfTI's code for no transform.
_MNI_BOX = ((-74, 74), (-108, 76), (-72, 84))
_SIDES = (("P", "A"), ("L", "R"), ("L", "R"))
_BRIGHTEST = 205  # Anatomy stays dimmer than a map's peak.


class Slices:
    """Views of a `volume` whose voxels are the given `columns` of a map (by default all of them).

    numbers : each voxel's column, or -1, on a box whose axes point right, forward and up, and are `extent` mm long.
    affine, to_file : from that box to mm, and to the volume's own indices.
    flat_axis : the one along which there is only one slice, if any.
    """

    def __init__(self, volume: Volume, columns: Array | None = None, longest: int = 200) -> None:
        self.columns = np.arange(volume.size) if columns is None else columns
        self.oriented = volume.code != _UNKNOWN
        self.in_mni = is_in_mni(volume)
        self._anatomy = _template() if self.in_mni else _own_anatomy(volume)

        turn = inv_ornt_aff(io_orientation(volume.affine), volume.mask.shape)
        voxels = np.rint(apply_affine(np.linalg.inv(turn), volume.voxels)).astype(np.int32)
        affine, low, high = volume.affine @ turn, voxels.min(0), voxels.max(0)
        self.flat_axis = int(np.flatnonzero(low == high)[-1]) if (low == high).any() else None
        if self.in_mni:
            corners = np.rint(apply_affine(np.linalg.inv(affine), list(product(*_MNI_BOX)))).astype(np.int32)
            low, high = np.minimum(low, corners.min(0)), np.maximum(high, corners.max(0))
        else:
            margin, shape = (high - low) // 10, abs(turn[:3, :3].T).astype(int) @ volume.mask.shape
            low, high = np.maximum(low - margin, 0), np.minimum(high + margin, shape - 1)
        self._voxels, self.affine = voxels - low, affine @ from_matvec(np.eye(3), low)
        self.numbers = np.full(high - low + 1, -1, np.int32)
        self.numbers[tuple(self._voxels.T)] = self.columns
        self.to_file = turn @ from_matvec(np.eye(3), low)
        self.extent = extent = voxel_sizes(affine) * self.numbers.shape
        longest = longest if self.flat_axis is None else 2 * longest
        self._pixels = np.maximum(np.rint(extent * longest / extent.max()), 1).astype(int)
        self._views: dict[tuple[int, int], View] = {}

    @property
    def legend(self) -> str:
        ground = (
            "the MNI152 template" if self.in_mni else "the mask" if self._anatomy is None else "the scans' own image"
        )
        if self.oriented:
            return f"Drawn on {ground}, with the subject's left on the left."
        return f"Drawn on {ground}. The data state no orientation, so left and right are unknown."

    def best_views(self, row: Array) -> Rows:
        """Along each axis, the slice that holds most of the map."""
        energy = row[self.columns] ** 2
        axes = range(3) if self.flat_axis is None else [self.flat_axis]
        fullest = [int(np.bincount(self._voxels[:, axis], energy).argmax()) for axis in axes]
        return [[self._slice(axis, index) for axis, index in zip(axes, fullest)]]

    def axial_views(self) -> Rows:
        """Up to twelve evenly spaced axial slices."""
        if self.flat_axis is not None:
            return []
        lowest, highest = np.quantile(self._voxels[:, 2], [0.015, 0.985])
        chosen = np.unique(np.rint(np.linspace(lowest, highest, 12)).astype(int))
        views = [self._slice(2, index) for index in chosen.tolist()]
        half = (len(views) + 1) // 2
        return [views] if len(views) <= 6 else [views[:half], views[half:]]

    def peak(self, row: Array) -> Array | None:
        """Where the map is strongest, in mm."""
        return apply_affine(self.affine, self._voxels[abs(row[self.columns]).argmax()]) if self.oriented else None

    def _slice(self, axis: int, index: int) -> View:
        if (axis, index) not in self._views:
            columns = np.ascontiguousarray(np.rot90(self.numbers.take(index, axis)))
            centre = np.where(np.arange(3) == axis, index, (np.array(self.numbers.shape) - 1) / 2)
            place = f"{round(apply_affine(self.affine, centre)[axis])}".replace("-", "−")
            self._views[axis, index] = View(
                columns,
                np.ascontiguousarray(np.rot90(self._ground(axis, index))),
                f"{'xyz'[axis]} = {place}" if self.oriented else "",
                _SIDES[axis] if self.oriented else None,
            )
        return self._views[axis, index]

    def _ground(self, axis: int, index: int) -> Array:
        across = np.arange(3) == axis
        shape = np.where(across, 1, self._pixels)
        step = np.where(across, 1, self.numbers.shape / self._pixels)
        return self._sampled(from_matvec(np.diag(step), np.where(across, index, (step - 1) / 2)), shape).squeeze(axis)

    def whole_ground(self) -> Array:
        """The greys of the whole box, on a grid of their own."""
        shape = np.array(self.numbers.shape)
        if self.in_mni:  # The template is finer than most scans.
            shape = np.where(np.arange(3) == self.flat_axis, shape, np.maximum(self._pixels * 3 // 5, 1))
        step = self.numbers.shape / shape
        return self._sampled(from_matvec(np.diag(step), (step - 1) / 2), shape)

    def _sampled(self, to_voxels: Array, shape: Array) -> Array:
        if self._anatomy is None:
            inside = (self.numbers >= 0) * np.uint8(PLAIN)
            return affine_transform(inside, to_voxels, output_shape=shape, order=0, mode="nearest")
        greys, affine = self._anatomy
        to_anatomy = np.linalg.solve(affine, self.affine @ to_voxels)
        return affine_transform(greys, to_anatomy, output_shape=shape, order=1, mode="nearest")


@cache
def _template() -> tuple[Array, Array]:
    image = load(Path(__file__).with_name("icbm152_t1.nii.gz"))
    values = np.asarray(image.dataobj.get_unscaled())
    greys = _BRIGHTEST * np.linspace(0, 1, int(values.max()) + 1) ** 1.6  # Grey matter is darker behind the colours.
    return greys.astype(np.uint8)[values], image.affine


def _own_anatomy(volume: Volume) -> tuple[Array, Array] | None:
    if volume.background is None or not (bright := np.quantile(volume.background[volume.mask], 0.99)) > 0:
        return None
    return (_BRIGHTEST * np.clip(volume.background / bright, 0, 1)).astype(np.uint8), volume.affine
