"""Find the head in a run's first frames: for the automatic mask, a background, and to compare spaces."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from tlsdl.cohort import Mapper
from tlsdl.compute.arrays import Array
from tlsdl.errors import InputError
from tlsdl.inputs.corruption import corrupt_frames, sampled_voxels
from tlsdl.inputs.runs import Run, VolumeRun
from tlsdl.inputs.spaces import Volume
from tlsdl.notes import Note

_FRAMES_TO_LOOK_AT = 12
_DIMMEST_BRAIN = 0.25  # Of the way from the background to the head's typical brightness.
_ALL_THAT_VARY = Note(
    "The runs show no head on a dark background, so the mask holds every voxel that varies. Give a mask if that "
    "includes air.",
    "mask",
)


def automatic_mask(runs: Sequence[Run], grid: Volume, workers: Mapper, notes: list[Note]) -> Volume:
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
        notes.append(_ALL_THAT_VARY)
    if broken := np.count_nonzero(~finite):
        notes.append(Note(f"{broken:,} voxels hold NaN or infinity, and were left out of the mask.", "mask"))
    return Volume(bright, grid.affine, grid.code)


def _look(run: Any, grid: Volume) -> Array:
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


def background(run: VolumeRun, space: Volume) -> Array | None:
    """The run's first frame, if it shows a head."""
    (stored,) = run.chunks(Volume(np.ones_like(space.mask), space.affine), 1)
    level = np.nan_to_num((stored[0] * run.slope + run.intercept).astype(np.float32), posinf=0, neginf=0)
    return None if _find_head(level) is None else level.reshape(space.mask.shape)


def head_of(run: VolumeRun) -> Volume:
    return Volume(_look(run, run.whole_space())[0].reshape(run.shape), run.affine)
