"""Voxels on a grid, in the order of `volume[mask]`."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine, voxel_sizes
from nibabel.spatialimages import SpatialImage
from scipy.sparse import csr_array

from tlsdl.compute.arrays import Array
from tlsdl.compute.store import save_array
from tlsdl.errors import InputError
from tlsdl.inputs.geometry import ALIGNED, affine_of, describe_grid, reorientation, resample, volumes_of
from tlsdl.inputs.images import load, stream, values_of, volume_header, write_volumes
from tlsdl.inputs.spaces.base import FWHM_PER_SIGMA, Names, Space, adjacency, face_edges, split_labels


class Grid(Space):
    """The true cells of a boolean `mask` of 2 or 3 dimensions. Distances are in cells."""

    kind = "grid"

    def __init__(self, mask: Array) -> None:
        self.mask = np.array(mask, bool, order="C")
        self.size = int(np.count_nonzero(self.mask))
        self.voxel_sizes = np.ones(self.mask.ndim)

    def numbers(self) -> Array:
        """Each cell's column, or -1."""
        return np.where(self.mask, self.mask.cumsum(dtype=np.int32).reshape(self.mask.shape) - 1, -1)

    def neighbours(self) -> csr_array:
        numbers = self.numbers()
        return adjacency(np.hstack([face_edges(numbers, axis) for axis in range(numbers.ndim)]), self.size)

    def smoother(self, fwhm: float) -> Callable[[Array], Array]:
        box = self.mask[tuple(slice(along.min(), along.max() + 1) for along in np.nonzero(self.mask))]
        inside = np.flatnonzero(box)
        blurs = []
        for length, step in zip(box.shape, self.voxel_sizes):
            sigmas = np.subtract.outer(np.arange(length), np.arange(length)) * step * FWHM_PER_SIGMA / fwhm
            blurs.append((np.exp(-(sigmas**2) / 2) * (abs(sigmas) < 4.5)).astype(np.float32))

        def smooth(rows: Array) -> Array:
            blurred, filled = np.empty_like(rows), np.zeros(box.size, np.float32)
            for row, out in zip(rows, blurred):
                filled[inside] = row
                volume = filled
                for blur in blurs:  # Each product blurs the first axis and makes it the last.
                    volume = volume.reshape(len(blur), -1).T @ blur
                volume.take(inside, out=out, mode="clip")
            return blurred

        return smooth

    def to_image(self, maps: Array, names: Names = None) -> Any:
        """An array of the mask's shape, with a last axis for the maps if there are several."""
        maps = np.asarray(maps)
        filled = np.zeros(self.mask.shape + maps.shape[:-1], np.float32)
        filled[self.mask] = maps.T
        return filled

    def save(self, folder: Path) -> dict[str, Any]:
        save_array(folder / "mask.npy", self.mask)
        return {**super().save(folder), "mask": "mask.npy"}

    @classmethod
    def load(cls, folder: Path, description: dict[str, Any]) -> Self:
        return cls(load(folder / description["mask"]))

    def _sample_array(self, values: Array, label: str) -> Array:
        if values.shape == self.mask.shape:
            return values[self.mask][None]
        first, last = values.shape[1:] == self.mask.shape, values.shape[:-1] == self.mask.shape
        if first and last:
            raise InputError(
                f"{label} has the shape {values.shape}, so either end could count the maps. Give a list of maps."
            )
        return values[:, self.mask] if first else values[self.mask].T if last else super()._sample_array(values, label)


class Volume(Grid):
    """A 3-D `mask` with an `affine` to mm, and the NIfTI `code` that says whose mm they are (4 is MNI).

    background : an image of the head on the whole grid, to draw maps on; None where the data show none.
    """

    kind = "volume"

    def __init__(self, mask: Array, affine: Array, code: int = ALIGNED, background: Array | None = None) -> None:
        super().__init__(mask)
        self.background = background
        self.affine, self.code = np.array(affine, float), int(code)
        self.voxel_sizes = voxel_sizes(self.affine)
        self.spacing = float(np.median(self.voxel_sizes[np.array(self.mask.shape) > 1])) if self.mask.size > 1 else None

    def __str__(self) -> str:
        return describe_grid(self.mask.shape, self.affine)

    @cached_property
    def voxels(self) -> Array:
        """size × 3 indices."""
        return np.argwhere(self.mask).astype(np.int32)

    @cached_property
    def _own_positions(self) -> Array:
        return np.ravel_multi_index(tuple(self.voxels.T), self.mask.shape, order="F")

    def __reduce__(self) -> tuple[Any, ...]:
        return Volume, (self.mask, self.affine, self.code, self.background)

    def positions(self, shape: tuple[int, ...], affine: Array) -> Array:
        """Where the columns lie in a flat volume (x fastest) of this grid, stored in any orientation."""
        turn = reorientation(self.mask.shape, self.affine, shape, affine)
        if turn is None:
            raise InputError(f"{describe_grid(shape, affine)} is not the grid {self}.")
        if np.array_equal(turn, np.eye(4)):
            return self._own_positions
        return np.ravel_multi_index(tuple(apply_affine(turn, self.voxels).T), shape, order="F")

    def to_image(self, maps: Array, names: Names = None) -> Any:
        filled = super().to_image(maps)
        header = volume_header(filled.shape, self.affine, self.code)
        kind = nib.Nifti2Image if isinstance(header, nib.Nifti2Header) else nib.Nifti1Image
        return kind(filled, self.affine, header)

    def write_maps(self, maps: Array, stem: Path, names: Names = None) -> list[Path]:
        path, maps = Path(f"{stem}.nii.gz"), np.asarray(maps)
        header = volume_header(self.mask.shape + maps.shape[:-1], self.affine, self.code)
        write_volumes(path, header, self._own_positions, np.atleast_2d(maps))
        return [path]

    def read_maps(self, stem: Path) -> Array:
        path = f"{stem}.nii.gz"
        image = load(path)
        positions = self.positions(image.shape[:3], image.affine)
        chunks = stream(image.dataobj, self.mask.size, (*image.shape, 1)[3], path)
        return np.concatenate([chunk.take(positions, axis=1) for chunk in chunks])

    def save(self, folder: Path) -> dict[str, Any]:
        (path,) = self.write_maps(np.ones(self.size), folder / "mask")
        description = {**Space.save(self, folder), "mask": path.name, "affine": self.affine.tolist(), "code": self.code}
        if self.background is not None:
            description["background"] = "background.nii.gz"
            header = volume_header(self.mask.shape, self.affine, self.code)
            write_volumes(folder / description["background"], header, slice(None), [self.background.ravel("F")])
        return description

    @classmethod
    def load(cls, folder: Path, description: dict[str, Any]) -> Self:
        paths = {name: folder / description[name] for name in ("mask", "background") if name in description}
        volumes = {name: values_of(load(path), str(path)) for name, path in paths.items()}
        return cls(volumes["mask"], description["affine"], description["code"], volumes.get("background"))

    def _sample_image(self, image: Any, label: str) -> tuple[Array, list[str] | None]:
        if not isinstance(image, SpatialImage):
            return super()._sample_image(image, label)
        volumes, affine = volumes_of(image, label), affine_of(image, label)
        if volumes.shape[3] == 1 and _is_atlas(volumes[..., 0]):
            row = resample(volumes, affine, self.voxels, self.affine, order=0)[0]
            return split_labels(np.rint(row), np.unique(np.rint(volumes)))
        return resample(volumes, affine, self.voxels, self.affine, order=1), None


def _is_atlas(volume: Array) -> bool:
    """Labels are whole numbers in patches. A statistic or a percentage stored as integers changes at most steps."""
    if volume.min() < 0 or abs(volume - np.rint(volume)).max() > 0.01 or len(np.unique(volume[volume > 0.5])) < 2:
        return False
    pairs = np.hstack([face_edges(np.rint(volume).astype(int) - 1, axis) for axis in range(3)])
    return bool(2 * np.count_nonzero(pairs[0] == pairs[1]) >= pairs.shape[1])
