"""Find the volumes of an uncleaned run that are not data: blank, cut short, dimmed or brightened."""

import numpy as np

from tlsdl.compute.arrays import Array

_SAMPLED_VOXELS = 2000
_FAR = 8  # Robust standard deviations of a run's frames.
_MAD_TO_SD = 1.4826
_LEAST_SNR = 10  # Below this a voxel has no baseline of which a change could be a share.
# Pairs of a share of the head and a change in it that neither blood flow nor a small movement brings about.
_WHOLE_HEAD, _GAIN = 0.9, 0.03
_SLAB, _DROPOUT = 0.02, 0.4
# A voxel's range is what it keeps to in this share of frames. Real scans leave it by a few times at most.
_USUAL, _WILD = 0.97, 15


def sampled_voxels(n_voxels: int) -> Array:
    """At random, since evenly spaced ones may all lie in one slice."""
    return np.sort(np.random.default_rng(0).choice(n_voxels, min(n_voxels, _SAMPLED_VOXELS), replace=False))


def corrupt_frames(frames: Array) -> Array:
    """A boolean for each row of frames × voxels, which are in the data's units. Not all are ever true."""
    frames = frames[:, (np.isfinite(frames) & (frames != 0)).any(0)]
    zero = frames == 0
    centred = (frames < 0).any(0)
    if np.median(zero[:, centred].sum(1)):  # Centred data that were stored as integers hit 0 by chance.
        zero &= ~centred
    missing = ~np.isfinite(frames) | zero
    corrupt = missing.all(1) | (frames == frames[:, :1]).all(1)
    if corrupt.all():
        return ~corrupt
    corrupt[~corrupt] = _incomplete(missing[~corrupt])
    complete = frames[~corrupt][:, ~missing[~corrupt].any(0)]
    level = _quantile(complete, 0.5)
    corrupt[~corrupt] = _rescaled(complete, level) | _wild(abs(complete - level))
    return corrupt


def _quantile(frames: Array, share: float) -> Array:
    """Of each voxel. Sorting is several times as fast as `np.quantile`."""
    return np.sort(frames, axis=0)[int(share * (len(frames) - 1))].copy()


def _is_far(values: Array) -> Array:
    distance = abs(values - np.median(values))
    return distance > _FAR * _MAD_TO_SD * np.median(distance)


def _incomplete(missing: Array) -> Array:
    """Give up the frames or the voxels that have gaps, whichever loses less."""
    share = missing.mean(1)
    excess = share - np.median(share)
    suspect = _is_far(share) & (excess > _SLAB)
    return suspect & (excess > suspect.mean())


def _wild(distance: Array) -> Array:
    """Needs no baseline, so it also finds the volume that was spoilt before the run was centred."""
    usual = _quantile(distance, _USUAL)
    return ((distance > _WILD * usual) & (usual > 0)).sum(1) > _SLAB * len(usual)


def _rescaled(frames: Array, level: Array) -> Array:
    bright = level > _LEAST_SNR * _MAD_TO_SD * _quantile(abs(frames - level), 0.5)
    if not bright.any():
        return np.zeros(len(frames), bool)
    change = frames[:, bright] / level[bright] - 1
    whole = np.maximum((change > _GAIN).mean(1), (change < -_GAIN).mean(1)) > _WHOLE_HEAD
    return _is_far(change.mean(1)) & (whole | ((change < -_DROPOUT).mean(1) > _SLAB))
