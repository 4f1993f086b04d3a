"""Read the maps and time courses of a decomposition that another program made."""

from collections.abc import Mapping
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.spatialimages import SpatialImage

from tlsdl.cohort import check_setting
from tlsdl.compute.arrays import Array, divide
from tlsdl.errors import InputError
from tlsdl.inputs import tables
from tlsdl.inputs.geometry import affine_of, code_of, resample, volumes_of
from tlsdl.inputs.hemispheres import gifti_header, structure_of
from tlsdl.inputs.images import load
from tlsdl.inputs.masking import mask_on_grid
from tlsdl.inputs.sources import as_gifti, describe, expand, is_image, is_path
from tlsdl.inputs.spaces import Bare, Cifti, Gifti, Space, Volume
from tlsdl.inputs.spaces.gifti import is_gifti


def read_components(source: Any, mask: Any = None, mean_image: Any = None) -> tuple[Space, Array, list[str]]:
    """The space that the maps define, float32 maps × its columns, and their names.

    A volume's columns are the voxels of the `mask`, or else those that any map uses.
    """
    source = as_gifti(source)
    is_list = isinstance(source, list | tuple | Mapping)
    parts = expand((source.values() if isinstance(source, Mapping) else source) if is_list else [source])
    if not parts:
        raise InputError("There are no maps. Give a 4-D image, or a list of images.")
    first, label = load(parts[0]), describe(parts[0], "The image of maps")
    space: Space
    if isinstance(first, SpatialImage):
        space, maps, names = _volumes(source, first, label, mask, len(parts) == 1 and not isinstance(source, Mapping))
    else:
        space = _space_of(parts, first, label, mask)
        # `to_image` gives GIFTI as a dict of hemispheres, which are not two maps.
        hemispheres = isinstance(space, Gifti) and isinstance(source, Mapping) and set(source) == {*space.vertex_counts}
        maps, names = space.sample(parts if hemispheres else source)
    if mean_image is not None:
        if not isinstance(space, Volume):
            raise InputError("mean_image is for maps that are volumes. Leave it out.")
        space.background = space.to_image(_mean_on(space, mean_image)).get_fdata()
    return space, maps, _numbered(len(maps)) if names[0].startswith("template-") else names


def _volumes(source: Any, first: Any, label: str, mask: Any, alone: bool) -> tuple[Volume, Array, list[str]]:
    shape = (*first.shape, 1, 1)[:3]
    grid = Volume(np.ones(shape, bool), affine_of(first, label), code_of(first))
    if alone and np.prod(first.shape[3:]) > 1:
        volumes = volumes_of(first, label)
        names = _numbered(volumes.shape[3])
    else:
        maps, names = grid.sample(source)
        volumes = maps.T.reshape(*shape, -1)
    # Storing a map as scaled integers, or as z scores, leaves its background at some other number than 0.
    corners = volumes[np.ix_(*[[0, -1]] * 3)].reshape(8, -1)
    background = np.where((corners == corners[0]).all(0), corners[0], 0)
    used = _used_voxels(volumes, background) if mask is None else mask_on_grid(mask, grid)
    maps = np.ascontiguousarray(volumes[used].T)
    maps = np.where(maps == background[:, None], 0, maps).astype(np.float32)
    if not maps.any():
        raise InputError(f"{label} is empty{' inside the mask' * (mask is not None)}. Give maps of components.")
    return Volume(used, grid.affine, grid.code), maps, names


def _used_voxels(volumes: Array, background: Array) -> Array:
    """Interpolation leaves faint values all around the brain, which would hide its edge and the level of its noise."""
    strength = np.zeros(volumes.shape[:3], np.float32, order="F")
    for volume, level in zip(np.moveaxis(volumes, 3, 0), background):
        sizes = abs((volume * (volume != level)).astype(np.float32))
        np.maximum(strength, divide(sizes, sizes.max()), out=strength)
    return strength > 0.05 * np.quantile(strength, 0.9)


def _space_of(parts: list[Any], first: Any, label: str, mask: Any) -> Space:
    if is_image(first):
        if mask is not None:
            raise InputError("mask is for volumes and arrays. Leave it out with surface maps.")
        if is_gifti(first):
            return Gifti(dict(sorted({structure_of(part): gifti_header(part).n_vertices for part in parts}.items())))
        if not isinstance(first, nib.Cifti2Image) or not hasattr(axis := first.header.get_axis(1), "vertex"):
            raise InputError(f"{label} is no image of maps. Give NIfTI, GIFTI, or a dense CIFTI file (.dscalar.nii).")
        return Cifti(axis)
    if isinstance(image := load(mask), SpatialImage):
        name = describe(mask, "The mask")
        return Volume(volumes_of(image, name)[..., 0] != 0, affine_of(image, name), code_of(image))
    if mask is not None or np.ndim(first) not in (1, 2):
        raise InputError("Give the maps as an image, or as an array of maps × voxels, whose mask may be an image.")
    return Bare(np.shape(first)[-1])


def _mean_on(space: Volume, source: Any) -> Array:
    image, label = load(source), describe(source, "mean_image")
    if not isinstance(image, SpatialImage):
        raise InputError("mean_image must be an image or its path.")
    mean = volumes_of(image, label).mean(3, keepdims=True)
    return resample(mean, affine_of(image, label), space.voxels, space.affine, order=1)[0]


def _numbered(count: int) -> list[str]:
    return [f"component {number:0{len(str(count))}}" for number in range(1, count + 1)]


def read_time_courses(source: Any, count: int, t_r: float | None) -> list[Array]:
    """Frames × `count` for each run in `source`: an array, a table, a file, a list of those, or None."""
    check_setting("t_r", t_r, float | None, above=0, most=30)
    if source is None:
        return []
    several = isinstance(source, list | tuple) and all(is_path(each) or np.ndim(each) == 2 for each in source)
    runs = []
    for part in expand(source if several else [source]):
        table = tables.read_cells(load(part) if is_path(part) and str(part).endswith(".npy") else part, "time_courses")
        if table.shape[1] != count:
            remedy = "Transpose it." if len(table) == count else "Give a column for each map."
            raise InputError(
                f"{tables.origin(table)} has {len(table)} frames of {table.shape[1]} time courses, and there are "
                f"{count} maps. {remedy}"
            )
        runs.append(np.column_stack([tables.numbers(table, label) for label in table]))
    return runs
