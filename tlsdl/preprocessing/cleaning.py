"""Clean a run in place. Everything here is arrays.

The low-pass filter `G` averages over kept frames only. It is applied to the data and to the nuisance regressors `X`
(a constant, slow cosines and confounds) alike, and then one regression removes `G X` from `G Y`. So whatever is in
`X` is removed exactly, censored frames leave no trace, and no step puts back what another took out.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from tlsdl.compute.arrays import Array, divide, kernel, slow_cosines, unit
from tlsdl.inputs.spaces.base import FWHM_PER_SIGMA

_BLOCK_BYTES = 1 << 19  # Of voxels cleaned at once, to stay in the processor's cache.
_SMALLEST_TAP = 1e-4
_ROUNDING = 1e-10  # A residual with less than this share of a voxel's energy is float32 rounding.


@dataclass(frozen=True)
class Cleaner:
    """`low_pass` is kept frames × kept frames, and `nuisance` has orthonormal columns."""

    low_pass: csr_array
    nuisance: Array

    def clean_regressors(self, regressors: Array) -> Array:
        """Kept frames × regressors, cleaned like the data. One that is all nuisance becomes zeros."""
        filtered = self.low_pass @ regressors
        cleaned = filtered - self.nuisance @ (self.nuisance.T @ filtered)
        return cleaned * ((cleaned**2).sum(0) > _ROUNDING * (filtered**2).sum(0))

    def clean(self, Y: Array) -> tuple[Array, Array]:
        """Clean float32 kept frames × voxels in place, and return each voxel's sum of squares and former mean.

        The sum is NaN for a voxel that is not finite, and 0 for one with nothing left. Both become zeros in `Y`.
        """
        n_frames, n_voxels = Y.shape
        width = max(_BLOCK_BYTES // (4 * n_frames), 128)
        nuisance, taps = self.nuisance.astype(np.float32), self.low_pass.data.astype(np.float32)
        starts, sources = self.low_pass.indptr.astype(np.int64), self.low_pass.indices.astype(np.int64)
        energy, removed, mean = np.zeros((3, n_voxels))
        averaging = nuisance.mean(0)
        buffers = np.empty((2, n_frames * width), np.float32)
        with np.errstate(invalid="ignore", over="ignore"):
            for first in range(0, n_voxels, width):
                last = min(first + width, n_voxels)
                block, fit = (buffer[: n_frames * (last - first)].reshape(n_frames, -1) for buffer in buffers)
                _filter(Y, first, starts, sources, taps, block)
                weights = nuisance.T @ block
                np.matmul(nuisance, weights, out=fit)
                _subtract(block, fit, Y, first, energy[first:last])
                removed[first:last] = np.square(weights, dtype=float).sum(0)
                mean[first:last] = averaging @ weights
            energy[~np.isfinite(energy)] = np.nan
            energy[energy <= _ROUNDING * removed] = 0
        Y[:, ~(energy > 0) & (removed != 0)] = 0
        return energy, mean


def count_unsettled(Y: Array) -> int:
    """How many first frames of an uncleaned run are far brighter than the rest, as before the magnetisation settles."""
    early = Y[:60, :: 1 + Y.shape[1] // 5000]
    early = early[:, np.isfinite(early).all(0)]
    if len(early) < 20 or not early.size:
        return 0
    brightness = early.mean(1, dtype=float) - np.median(early.mean(1, dtype=float))
    spread = 1.4826 * np.median(abs(brightness))
    return int(np.argmin(brightness > 2.5 * spread)) if brightness[0] > 8 * spread > 0 else 0


def make_cleaner(kept: Array, confounds: Array, high_pass: float, low_pass_fwhm: float) -> Cleaner:
    """For a run with these `kept` booleans and frames × confounds. The filters are in cycles a frame, and frames."""
    frames = np.flatnonzero(kept)
    low_pass = _gaussian_filter(frames, low_pass_fwhm / FWHM_PER_SIGMA)
    confounds = confounds[kept] - confounds[kept][:1]
    regressors = low_pass @ np.hstack([slow_cosines(len(kept), high_pass)[kept], confounds - confounds.mean(0)])
    basis, sizes, _ = np.linalg.svd(unit(regressors), full_matrices=False)
    return Cleaner(low_pass, basis[:, sizes > 1e-6 * sizes[0]])


def _gaussian_filter(frames: Array, sigma: float) -> csr_array:
    reach = min(int(sigma * np.sqrt(-2 * np.log(_SMALLEST_TAP))), len(frames))
    rows, offsets = np.mgrid[: len(frames), -reach : reach + 1]
    sources = np.clip(rows + offsets, 0, len(frames) - 1)
    gaps = frames[sources] - frames[rows]
    used = (sources == rows + offsets) & (abs(gaps) <= reach)
    taps = np.exp(-0.5 * (gaps / (sigma or 1)) ** 2) * used
    taps /= taps.sum(1, keepdims=True)
    return csr_array((taps[used], sources[used], np.r_[0, used.sum(1).cumsum()]), shape=(len(frames),) * 2)


@kernel
def _filter(Y: Array, first: int, starts: Array, sources: Array, taps: Array, block: Array) -> None:
    """`block` = the sparse filter times `Y`'s columns from `first` on."""
    width = block.shape[1]
    for frame in range(len(block)):
        out = block[frame]
        for voxel in range(width):
            out[voxel] = 0
        for entry in range(starts[frame], starts[frame + 1]):
            tap, source = taps[entry], Y[sources[entry], first : first + width]
            for voxel in range(width):
                out[voxel] += tap * source[voxel]


@kernel
def _subtract(block: Array, fit: Array, Y: Array, first: int, energy: Array) -> None:
    """Put `block - fit` in `Y` from column `first` on. Squares add up in float64, which no units can overflow."""
    width = block.shape[1]
    for frame in range(len(block)):
        out, data, fitted = Y[frame, first : first + width], block[frame], fit[frame]
        for voxel in range(width):
            residual = data[voxel] - fitted[voxel]
            out[voxel] = residual
            energy[voxel] += np.float64(residual) * np.float64(residual)


def smooth(Y: Array, usable: Array, blur: Callable[[Array], Array]) -> None:
    """Blur `Y` in place, as a weighted mean of usable voxels, so that the edge of the mask is not dimmed."""
    weights = divide(usable, blur(usable[None].astype(np.float32))[0])
    for start in range(0, len(Y), 16):
        np.multiply(blur(Y[start : start + 16]), weights, out=Y[start : start + 16])
