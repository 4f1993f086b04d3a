"""A Wiener filter for maps, with a gain for each spatial band at each height of the group's map."""

from dataclasses import dataclass, replace
from itertools import pairwise, product

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from tlsdl.compute.arrays import Array, divide, gram_inverse, kernel, orthonormal
from tlsdl.layers.smoothing import functional_neighbours, smooth
from tlsdl.layers.subject.regression import BLOCK
from tlsdl.layers.subspace.bands import SpatialBands

HEIGHTS = (-1, 0, 0.15, 0.45, 1)  # Shares of a map's peak. Gains are linear between them, and vary most on the flanks.
PEAK = 0.995  # The quantile that counts as a map's peak.
NARROW = 0.6  # The width of the blur that splits the detail in two, beside that of the coarse band.
LEARNING_VOXELS = 10_000  # A larger brain is learned from this many, around the maps' peaks.
BORROWED_VOXELS = 2000  # The other networks' moments count as this many voxels of one subject.
RIDGE = 5e-3
OUTLYING = 5.5  # A departure of this many standard deviations is not shrunk. It fades over the last third.


@dataclass(frozen=True)
class Shrinkage:
    """A map's features are its three bands, each times the hat function of each height. They sum to the map.

    maps : the group's, K × voxels. All other maps here are voxels × K, the layout in which smoothing is fastest.
    places : where each voxel of the group's maps lies among `HEIGHTS`, counted from 0.
    patch : the voxels to learn from, and `patch_neighbours` their part of the graph.
    """

    maps: Array
    bands: SpatialBands
    places: Array
    patch: Array
    patch_neighbours: csr_array | None

    @classmethod
    def of(cls, maps: Array, bands: SpatialBands) -> "Shrinkage":
        if bands.neighbours is None and bands.sigma and bands.covers(maps.shape[1]) and maps.any():
            bands = replace(bands, neighbours=functional_neighbours(orthonormal(maps)))
        patch, neighbours = bands.voxels, bands.neighbours
        blurred = smooth(maps, neighbours, NARROW * bands.sigma).T
        heights = divide(blurred, np.quantile(abs(blurred[patch]), PEAK, axis=0))
        places = np.zeros(heights.shape, np.float32)
        for (low, high), first in product(pairwise(HEIGHTS), range(0, len(places), BLOCK)):
            places[first : first + BLOCK] += ((heights[first : first + BLOCK] - low) / (high - low)).clip(0, 1)
        if neighbours is not None and bands.cells is not None:
            distance = dijkstra(neighbours, indices=heights.argmax(0)[maps.any(1)], min_only=True)
            patch = np.sort(np.argsort(distance, kind="stable")[:LEARNING_VOXELS])
            neighbours = neighbours[patch][:, patch]
        return cls(maps, bands, places, patch, neighbours)

    def hats(self, voxels: Array) -> Array:
        """K × heights × voxels."""
        places = np.ascontiguousarray(self.places[voxels].T)
        return np.maximum(1 - abs(places[:, None] - np.arange(len(HEIGHTS), dtype=np.float32)[:, None]), 0)

    def _blurs(self, maps: Array, neighbours: csr_array | None) -> tuple[Array, Array, Array]:
        narrow = smooth(maps.T, neighbours, NARROW * self.bands.sigma)
        return smooth(narrow, neighbours, (1 - NARROW**2) ** 0.5 * self.bands.sigma).T, narrow.T, maps

    def moments(self, stack: Array, beyond: Array) -> tuple[Array, Array]:
        """The mean products (K × features × features) of some maps' features, and how much of that is noise.

        `stack` is patch × 4K: the maps, then three sets of noise like theirs. Only what lies outside the span of
        `beyond` (orthonormal rows) counts.
        """
        hats, K = self.hats(self.patch), len(self.maps)
        wide, narrow, whole = self._blurs(stack, self.patch_neighbours)
        bands = np.array([wide.T, (narrow - wide).T, (whole - narrow).T], order="C")
        products = np.empty((4 * K, *2 * [3 * len(HEIGHTS)]))
        for row in range(4 * K):
            features = (bands[:, row, None] * hats[row % K]).reshape(-1, len(self.patch))
            inside = features @ beyond.T
            products[row] = (features @ features.T - inside @ inside.T) / len(self.patch)
        return products[:K], np.mean(np.split(products[K:], 3), 0)

    def gains(self, signal: Array, noise: Array, subjects: Array) -> Array:
        """K × 4 × heights: the weights with which the features of signal plus noise best predict the signal.

        After the three bands' comes the inverse of the standard deviation in the first.
        """
        level = (signal + noise).sum((1, 2), keepdims=True).clip(0)
        borrowed = divide(BORROWED_VOXELS * level / len(self.patch), subjects[:, None, None] * np.count_nonzero(level))
        signal, noise = (moments + borrowed * divide(moments, level).sum(0) for moments in (signal, noise))
        gains = np.empty(signal.shape[:2])
        for row, S, N in zip(gains, signal, noise):
            # The signal's moments are a difference of estimates. Chance must not leave them a negative variance.
            size = np.sqrt(np.outer(*2 * [abs(S.diagonal()) + N.diagonal()]).clip(0))
            power, vectors = np.linalg.eigh(divide(S, size))
            S = size * (vectors * power.clip(0) @ vectors.T)
            steps = np.diff(np.eye(len(HEIGHTS)), axis=0)
            roughness = np.kron(np.diag(N.diagonal().reshape(3, -1).sum(1)), steps.T @ steps)
            row[:] = gram_inverse(S + N + RIDGE * roughness) @ S.sum(1)
        coarse = slice(len(HEIGHTS))
        inflation = divide((signal + noise).diagonal(0, 1, 2), noise.diagonal(0, 1, 2))[:, coarse].clip(1)
        precision = divide(1.0, np.sqrt(inflation * noise[:, coarse, coarse].sum((1, 2))[:, None]))
        return np.hstack([gains, precision]).reshape(len(signal), 4, len(HEIGHTS)).astype(np.float32)

    def filter(self, maps: Array, gains: Array, detail_weight: float, response: Array | float = 1) -> Array:
        """Filter `maps` in place. Outlying values are instead divided by `response`: each map's to a true departure."""
        neighbours, full = self.bands.neighbours, divide(np.ones(len(gains)), response).astype(np.float32)
        # A voxel with few neighbours is blurred less, and so is noisier.
        degree = np.ones(len(maps)) if neighbours is None else 1 + np.diff(neighbours.indptr)
        limits = (OUTLYING * np.sqrt(np.maximum(np.median(degree) / degree, 1))).astype(np.float32)
        _filter(*self._blurs(maps, neighbours), self.places, gains, full, limits, detail_weight)
        return maps


@kernel
def _filter(
    wide: Array, narrow: Array, maps: Array, places: Array, gains: Array, full: Array, limits: Array, detail: float
) -> None:
    zero, one, weight = np.float32(0), np.float32(1), np.float32(detail)
    for v in range(len(maps)):
        for k in range(maps.shape[1]):
            below = min(int(places[v, k]), gains.shape[2] - 2)
            above, total = places[v, k] - np.float32(below), zero
            z = abs(wide[v, k]) * ((one - above) * gains[k, 3, below] + above * gains[k, 3, below + 1])
            unshrunk = min(max(np.float32(3) * z / limits[v] - np.float32(2), zero), one)
            middle, fine = weight * (narrow[v, k] - wide[v, k]), weight * (maps[v, k] - narrow[v, k])
            for band, value in enumerate((wide[v, k], middle, fine)):
                gain = (one - above) * gains[k, band, below] + above * gains[k, band, below + 1]
                total += value * (gain + unshrunk * (full[k] - gain))
            maps[v, k] = total
