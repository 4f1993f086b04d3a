"""Regress a subject's data on maps and on time courses, with noisy frames counting for less."""

from dataclasses import dataclass

import numpy as np

from tlsdl.cohort import Scan
from tlsdl.compute.arrays import Array, divide, gram_inverse, lengths, maps_for
from tlsdl.layers.outliers import high_residual_frames, spike_frames

PRIOR_FRAMES = 3  # The cohort's correlations between time courses count as this many independent frames a network.
RESIDUAL_FLOOR = 1e-3  # Of a frame's energy. It keeps frames with next to no residual from taking over.
_QUARTER_SIGNS = np.array([[1, 1, 1, 1], [1, -1, 1, -1], [1, 1, -1, -1], [1, -1, -1, 1]])


def time_courses(Y: Array, maps: Array, present: Array, voxel_weights: Array) -> Array:
    """Frames × K, by weighted least squares on the `present` maps. A voxel of weight 0 is unknown, not zero."""
    weighted = maps if (voxel_weights == 1).all() else maps * voxel_weights
    return (weighted @ Y.T).T @ gram_inverse(weighted @ maps.T * np.outer(present, present))


def voxel_spread(Y: Array, power: float) -> Array:
    """Each voxel's standard deviation to this `power`, and 0 if it is unusable. Strong networks raise it."""
    sd = lengths(Y, 0) / np.float32(len(Y) ** 0.5)
    return sd ** np.float32(power) * (sd > 0)


@dataclass(frozen=True)
class Regression:
    """Time courses (frames × K, zeros for an absent network), and frames' weights, of sum 1 and 0 for an outlier."""

    courses: Array
    weights: Array

    @classmethod
    def of(cls, scan: Scan, maps: Array, present: Array, spread: Array, voxels: Array) -> "Regression":
        """Regress on the group's `maps`, and weight each frame by the inverse of its residual on these `voxels`."""
        courses, Y = time_courses(scan.data, maps, present, divide(1, spread**2)), scan.data.take(voxels, 1)
        if not present.any():
            return cls(courses, np.full(len(Y), 1 / len(Y)))
        flagged, D = spike_frames(courses[:, present], scan.run) | scan.unsettled, courses.astype(np.float32)
        energy = float(np.median(lengths(Y) ** 2))
        flagged |= high_residual_frames(Y - D @ maps_for(Y, courses * ~flagged[:, None]), scan.run, energy)
        weights = ~flagged / (lengths(Y - D @ maps.take(voxels, 1)) ** 2 + RESIDUAL_FLOOR * energy)
        return cls(courses, weights / weights.sum(dtype=float))

    @property
    def present(self) -> Array:
        return lengths(self.courses, 0) > 0

    @property
    def covariance(self) -> Array:
        return np.atleast_2d(np.cov(self.courses.T, aweights=self.weights, ddof=0))

    def filters(self, correlation: Array) -> Array:
        """4 × K × frames. The first takes data to maps; the others contrast quarters of the run, and so give noise.

        Chance correlations between time courses inflate the noise of least squares, so they are drawn toward
        `correlation`, the more so the fewer independent frames there are.
        """
        D, covariance = self.courses - self.weights @ self.courses, self.covariance
        sd = np.sqrt(covariance.diagonal())
        K, kept = int(self.present.sum()), D[self.weights > 0]
        lagged = divide(divide(np.vecdot(kept[1:].T, kept[:-1].T), lengths(kept, 0) ** 2).sum(), K) ** 2
        share = PRIOR_FRAMES * K / (PRIOR_FRAMES * K + len(kept) * (1 - lagged) / (1 + lagged))
        inverse = gram_inverse((1 - share) * covariance + share * correlation * np.outer(sd, sd))
        quarter = (4 * np.cumsum(self.weights) - 2 * self.weights).clip(0, 3).astype(int)
        return inverse @ (D.T * self.weights) * _QUARTER_SIGNS[:, None, quarter]

    def departures(self, filters: Array, Y: Array, centre: Array) -> Array:
        """Voxels × filters: the maps that `filters` (rows) find in what `centre` (voxels × K) leaves of `Y`."""
        maps = Y.T @ filters.T.astype(np.float32)
        maps -= centre @ (filters @ self.courses).T.astype(np.float32)
        return maps
