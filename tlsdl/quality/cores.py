"""The strong part of each map, by which it is judged whether or not someone has thresholded it."""

import numpy as np
from scipy.sparse import csr_array

from tlsdl.compute.arrays import Array, divide

_PEAK_SHARE = 0.005  # Of the brain: about 10 cm³. A map's peak is its mean there, which no stray voxel sets.
_CORE = 0.25  # Of the peak.
_NOISE_SDS = 2.5  # The core also lies above the noise, or a small blob would drown in it.
_SAMPLE = 30_000


def find_cores(maps: Array, brain_size: float) -> csr_array:
    """Maps × columns: the values in each core, with sizes that sum to 1, and positive where the map is strongest.

    `brain_size` is the number of columns that a whole brain would have.
    """
    top = int(np.clip(_PEAK_SHARE * brain_size, 1, maps.shape[1]))
    columns, values = [], []
    for row in maps:
        sizes = abs(row)
        # The median is 0 in a thresholded map, whose noise is gone already.
        noise = _NOISE_SDS * np.median(sizes[:: len(sizes) // _SAMPLE + 1]) / 0.6745
        peak = np.partition(sizes, -top)[-top:].mean(dtype=float)
        floor = np.clip(noise, _CORE * peak, 0.8 * peak)
        columns.append(np.flatnonzero(sizes > floor))
        core = divide(row[columns[-1]].astype(float), peak)
        values.append(divide(core, abs(core).sum()) * (1 if np.sum(core**3) >= 0 else -1))
    starts = np.cumsum([0, *map(len, columns)])
    return csr_array((np.concatenate(values), np.concatenate(columns), starts), shape=maps.shape)
