"""Denoise maps on all the voxels: smooth, shrink toward the group, and threshold."""

import numpy as np

from tlsdl.compute.arrays import Array, divide, kernel, lengths
from tlsdl.layers.smoothing import smooth
from tlsdl.layers.subspace.bands import BandedMaps, SpatialBands


def denoise_group(maps: Array, bands: SpatialBands) -> Array:
    """Keep the bands' share of the detail, and more where it stands out across the maps, as at the edge of a tissue."""
    if not bands.width or not len(maps):
        return maps
    detail = maps - smooth(maps, bands.neighbours, bands.sigma)
    energy = np.einsum("kv,kv,k->v", detail, detail, divide(1, lengths(detail) ** 2))
    noise = np.minimum(divide(2 * np.median(energy[energy > 0] if energy.any() else 0), energy), 1)
    detail *= noise * np.float32(1 - bands.detail_weight)
    return maps - detail


def shrink(maps: Array, noise: Array, view: BandedMaps, bands: SpatialBands) -> Array:
    """The group's maps, plus as much of a subject's difference from them, in each band, as is not `noise`.

    `noise` holds the bands of maps that are as noisy as `maps`, but have no signal.
    """
    group = view.maps
    gain = divide(np.vecdot(maps, group), view.gram.diagonal())
    coarse, fine = (
        np.clip(1 - divide(lengths(chance) ** 2, lengths(difference) ** 2), 0, 1)
        for chance, difference in zip(noise, bands.split(maps) - gain[:, None] * view.bands)
    )
    # A small share may be only an error in the noise's size, and would let much noise in.
    fine *= np.clip((fine - 0.1) / 0.2, 0, 1) * (bands.detail_weight if bands.sigma else 1)
    difference = np.empty(maps.shape[::-1], np.float32).T  # The layout in which smoothing is fastest.
    _combine(maps, np.ones_like(gain), group, -gain, difference)
    difference = smooth(difference, bands.neighbours, bands.sigma, overwrite=True)
    shrunk = np.empty(maps.shape, np.float32)
    _combine(difference, coarse - fine, group, gain * (1 - fine), shrunk)
    for row, own, share in zip(shrunk, maps, fine):
        row += share * own
    return shrunk


@kernel
def _combine(A: Array, a: Array, B: Array, b: Array, out: Array) -> None:
    """out = a·A + b·B, row by row, in tiles so that any mix of layouts stays in the cache."""
    for first in range(0, A.shape[1], 256):
        for k in range(A.shape[0]):
            for v in range(first, min(first + 256, A.shape[1])):
                out[k, v] = a[k] * A[k, v] + b[k] * B[k, v]


def sparsify(maps: Array, bands: SpatialBands, threshold: float, cap: float) -> Array:
    """Soft-threshold in place at so many standard deviations of each map's background, or of `cap` × the map's own.

    In real scans the background is weak signal more than noise, and the cap keeps it from being cut too deep.
    """
    for row, sample in zip(maps, maps.take(bands.voxels, 1)):
        limit = np.float32(threshold * min(_background(sample), cap * sample.std()))
        row -= row.clip(-limit, limit)
    return maps


def _background(values: Array) -> float:
    """Signal can only raise either estimate, of the values below zero and of the smallest ones, so take the lower."""
    sizes, below = np.sort(abs(values[values != 0])), np.sort(-values[values < 0])
    return float(min(sizes[len(sizes) // 4] / 0.3186, below[len(below) // 2] / 0.6745)) if len(below) else 0.0
