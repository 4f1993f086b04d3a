"""The space of a study: from the user's mask, or else from the runs' first frames."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from nibabel.spatialimages import SpatialImage

from tlsdl.cohort import Mapper
from tlsdl.compute.arrays import Array
from tlsdl.errors import InputError, listing
from tlsdl.inputs.bids import parse_name
from tlsdl.inputs.corruption import corrupt_frames, sampled_voxels
from tlsdl.inputs.geometry import affine_of, code_of, describe_grid, reorientation, resample, volumes_of
from tlsdl.inputs.hemispheres import read_meshes
from tlsdl.inputs.images import load
from tlsdl.inputs.resampling import is_parallel
from tlsdl.inputs.runs import ArrayRun, CiftiRun, GiftiRun, ParcelRun, Run, VolumeRun
from tlsdl.inputs.sources import describe, expand, is_image, is_path
from tlsdl.inputs.spaces import Bare, Gifti, Grid, Space, Surface, Volume

_FRAMES_TO_LOOK_AT = 12
_LEAST_OVERLAP = 0.75  # Of two heads in one space. A shift of 2 to 3 cm leaves less.
_DIMMEST_BRAIN = 0.25  # Of the way from the background to the head's typical brightness.


def find_space(runs: Sequence[Run], mask: Any, mesh: Any, workers: Mapper, notes: list[str]) -> Space:
    """The columns that all `runs` will be read into."""
    first = runs[0]
    if isinstance(first, CiftiRun | GiftiRun):
        whole = first.whole_space()
        require_fit(runs, whole, f"{first.label} is {first.layout()}")
        if "Other" in whole.vertex_counts and len(runs) > 1:
            notes.append(
                "The runs do not say which hemisphere they are, so each was read as a whole run of one surface. "
                "If they are pairs, put hemi-L and hemi-R in their file names."
            )
        inside = None if mask is None else _surface_mask(mask, whole)
        return first.whole_space(inside, read_meshes(mesh, sorted(whole.vertex_counts)))
    if mesh is not None:
        raise InputError(f"mesh is for CIFTI and GIFTI runs, and {first.label} is neither. Leave it out.")
    if isinstance(mask, list | tuple) and all(is_path(each) or is_image(each) for each in mask):
        mask, *others = expand(mask)
        if others:
            raise InputError(f"mask has {len(others) + 1} images. Join them into one, as you mean them to combine.")
    if isinstance(first, VolumeRun):
        grid = first.whole_space()
        if all(run.fits(grid) for run in runs) or not isinstance(load(mask), SpatialImage):
            require_fit(runs, grid, f"{first.label} is {first.layout()}")
            found = (
                Volume(_automatic_mask(runs, grid, workers, notes), grid.affine, grid.code) if mask is None else None
            )
            volume = found or _given_mask(mask, grid, notes)
        else:
            volume = _given_mask(mask, None, notes)
            require_one_space(runs, volume, f"the mask is {describe_space(volume)}", workers, notes)
        assert isinstance(volume, Volume)
        if first.guessed_sides:
            notes.append("Analyze files do not say which side is left. The first voxel was taken to be on the right.")
        volume.background = _background(first, volume)
        return volume
    assert isinstance(first, ArrayRun)
    confirms_columns = isinstance(mask, np.ndarray) and mask.shape == (first.n_columns,) and mask.all()
    if mask is not None and not confirms_columns:
        space = _given_mask(mask, None, notes)
        require_fit(runs, space, f"the mask has {space.size:,} voxels")
        return space
    bare = first.whole_space()
    require_fit(runs, bare, f"{first.label} is {first.layout()}")
    if isinstance(first, ParcelRun):
        if first.regions is None:
            notes.append(f"{first.label} has no header. It was read as {first.layout()}.")
    elif mask is None and all(run.n_frames > first.n_columns for run in runs):
        doubt = f"{first.label} is {first.layout()}, so it seems to be voxels × frames."
        if first.n_frames > 2 * first.n_columns:
            raise InputError(
                f"{doubt} Transpose it. If it is right, say so with mask=np.ones({first.n_columns}, bool)."
            )
        notes.append(f"{doubt} It was read as frames × voxels.")
    return bare


def require_fit(runs: Sequence[Run], space: Space, reference: str) -> None:
    """`reference` says what the runs should be like."""
    for run in runs:
        if not run.fits(space):
            remedy = "Resample the runs to one grid, or register them to one template."
            if isinstance(run, VolumeRun) and isinstance(space, Volume):
                remedy = "If they share a space, give a mask image (--mask), to whose grid they will be resampled."
            elif isinstance(run, ParcelRun):
                remedy = "Give tables of the same regions."
            elif isinstance(run, ArrayRun):
                turned = run.n_frames == space.size or (
                    isinstance(space, Bare) and run.n_frames == runs[0].n_frames > space.size
                )
                remedy = "It seems to be voxels × frames: transpose it." if turned else "Give frames × the same voxels."
            raise InputError(f"{run.label} is {run.layout()}, but {reference}. {remedy}")


def require_one_space(runs: Sequence[Run], space: Space, reference: str, workers: Mapper, notes: list[str]) -> None:
    """Like `require_fit`, but volumes on other grids will be resampled, unless they plainly lie elsewhere."""
    volumes = [run for run in runs if isinstance(run, VolumeRun) and isinstance(space, Volume)]
    require_fit([run for run in runs if run not in volumes], space, reference)
    if not (others := [run for run in volumes if not run.fits(space)]):
        return
    assert isinstance(space, Volume)
    named = {parse_name(run.files[0].name)[0].get("space") for run in volumes if run.files} - {None}
    if len(named) > 1:
        raise InputError(f"The runs are in the spaces {listing(sorted(map(str, named)))}. Give runs in one space.")
    heads = [space, _head(volumes[0])]
    for run, head in zip(others, workers.map(_head, others, "Comparing spaces")):
        if not is_parallel(run.affine, space.affine) or min(_overlap(head, other) for other in heads) < _LEAST_OVERLAP:
            raise InputError(
                f"{run.label} is {run.layout()}, but {reference}, and the head is tilted or lies elsewhere than in the "
                "mask or the first run. Register the runs to one template."
            )
    notes.append(
        f"{len(others)} of {len(runs)} runs, such as {others[0].label}, were resampled, since {reference}. That "
        "smooths their noise, so hold the site constant in comparisons."
    )


def _head(run: VolumeRun) -> Volume:
    grid = run.whole_space()
    return Volume(_look(run, grid)[0].reshape(run.shape), run.affine)


def _overlap(first: Volume, second: Volume) -> float:
    """The share of the smaller region that lies in the larger."""
    small, large = sorted([first, second], key=lambda region: region.size * np.prod(region.voxel_sizes))
    return resample(large.mask[..., None], large.affine, small.voxels, small.affine, 0).mean() if small.size else 0.0


def _surface_mask(mask: Any, whole: Surface) -> Array:
    maps = whole.sample(mask)[0] != 0
    inside = maps.any(0)
    for structure, values in whole.on_surface(inside).items():
        if isinstance(whole, Gifti) and not values.any():
            raise InputError(f"The mask holds no vertex of {structure}. Give a mask for each hemisphere.")
    return inside


def describe_space(space: Space) -> str:
    if isinstance(space, Volume):
        return describe_grid(space.mask.shape, space.affine)
    return f"{space.size:,} {space.kind.upper() + ' columns' if isinstance(space, Surface) else 'voxels'}"


def _given_mask(mask: Any, grid: Volume | None, notes: list[str]) -> Grid:
    """`grid` is that of the runs, if they are images."""
    label, loaded = describe(mask, "The mask"), load(mask)
    space: Grid
    if isinstance(loaded, SpatialImage):
        volumes, affine = volumes_of(loaded, label), affine_of(loaded, label)
        if volumes.shape[3] != 1:
            raise InputError(f"{label} has {volumes.shape[3]} volumes. A mask is one 3-D image.")
        inside = _binary(volumes[..., 0], label, notes)
        turn = None if grid is None else reorientation(inside.shape, affine, grid.mask.shape, grid.affine)
        if grid is None:
            space = Volume(inside, affine, code_of(loaded))
        elif turn is None:
            inside = resample(inside[..., None], affine, grid.voxels, grid.affine, order=0).reshape(grid.mask.shape)
            space = Volume(inside, grid.affine, grid.code)
            notes.append(f"{label} is on another grid than the runs, and was resampled to theirs.")
        else:
            space = Volume(inside, grid.affine @ turn, grid.code or (0 if np.array_equal(turn, np.eye(4)) else 2))
    else:
        values = np.asarray(None if is_image(loaded) else loaded)
        if values.dtype.kind not in "biuf" or values.ndim not in (2, 3):
            raise InputError(f"{label} is not a 3-D image or a boolean grid of 2 or 3 dimensions. Give one of those.")
        inside = _binary(np.nan_to_num(values), label, notes)
        if grid is not None and (*inside.shape, 1)[:3] != grid.mask.shape:
            raise InputError(
                f"{label} has the shape {inside.shape}, and the runs {grid.mask.shape}. Give it as an image."
            )
        space = Grid(inside) if grid is None else Volume(inside.reshape(grid.mask.shape), grid.affine, grid.code)
    if not space.size:
        raise InputError(f"{label} is empty, or does not overlap the runs. Give a mask in the runs' space.")
    return space


def _binary(values: Array, label: str, notes: list[str]) -> Array:
    """Interpolation leaves a mask with a wide fringe of tiny values, and a probability map is one."""
    if values.dtype.kind == "f" and 0.5 < values.max() < 1.5 and (abs(values - np.rint(values)) > 0.01).any():
        notes.append(f"{label} is not binary. Its voxels above 0.5 were used.")
        return values > 0.5
    return values != 0


def _automatic_mask(runs: Sequence[Any], grid: Volume, workers: Mapper, notes: list[str]) -> Array:
    """The voxels that at least half of the runs take for brain."""
    votes = np.zeros((3, grid.size), np.int32)
    for vote in workers.map(partial(_look, grid=grid), runs, "Finding the brain"):
        votes += vote
    bright, varying, finite = (2 * votes >= len(runs)).reshape(3, *grid.mask.shape)
    if not bright.any():
        bright = varying
    elif not np.array_equal(bright, varying):
        from scipy.ndimage import label

        regions = label(~bright.squeeze())[0]  # Dark voxels that the brain encloses are brain too.
        border = np.concatenate([np.take(regions, [0, -1], axis).ravel() for axis in range(regions.ndim)])
        bright = (bright | ~np.isin(regions, border).reshape(bright.shape)) & varying
    if not bright.any():
        raise InputError(
            f"No voxel of {runs[0].label} varies in its first {_FRAMES_TO_LOOK_AT} frames. Check it, or give a mask."
        )
    if np.array_equal(bright, varying) and varying.mean() > 0.6:
        notes.append(
            "The runs show no head on a dark background, so the mask holds every voxel that varies. "
            "Give a mask if that includes air."
        )
    if not finite.all():
        notes.append(f"{np.count_nonzero(~finite):,} voxels hold NaN or infinity, and were left out of the mask.")
    return bright


def _look(run: VolumeRun, grid: Volume) -> Array:
    """3 × voxels: which are bright, which vary, and which are finite. Neither gain nor offset matters."""
    frames = np.concatenate(list(run.chunks(grid, _FRAMES_TO_LOOK_AT)))
    frames = frames[~corrupt_frames(frames[:, sampled_voxels(grid.size)] * float(run.slope) + run.intercept)]
    finite = np.isfinite(frames).all(0)
    varying = finite & (frames != frames[0]).any(0)
    steady = frames[len(frames) // 2 :, finite]  # The very first frames are often much brighter.
    least, most = steady.min(0).astype(float), steady.max(0).astype(float)
    level = (least + most) * (np.sign(run.slope) / 2)
    bright = varying.copy()
    head = _find_head(level)
    if head is not None:
        air, typical = np.percentile(level, 2), np.median(level[head])
        if typical - air > 5 * np.median((most - least)[head]):  # Else the data are centred, and the level is noise.
            bright[finite] &= level > air + _DIMMEST_BRAIN * (typical - air)
    return np.stack([bright, varying, finite])


def _find_head(level: Array) -> Array | None:
    """The voxels that stand out from a dark background, roughly; None if the image has no such background."""
    if not level.size:
        return None
    low, high = np.percentile(level, [2, 99.5])
    dark = level <= low + (high - low) / 10
    return ~dark if 0.15 < dark.mean() < 1 else None


def _background(run: VolumeRun, space: Volume) -> Array | None:
    """The run's first frame, if it shows a head."""
    (stored,) = run.chunks(Volume(np.ones_like(space.mask), space.affine), 1)
    level = np.nan_to_num((stored[0] * run.slope + run.intercept).astype(np.float32), posinf=0, neginf=0)
    return None if _find_head(level) is None else level.reshape(space.mask.shape)
