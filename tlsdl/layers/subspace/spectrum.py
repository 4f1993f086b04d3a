"""Read from a scan's eigenvalues where its noise ends."""

from dataclasses import dataclass

import numpy as np

from tlsdl.cohort import Scan
from tlsdl.compute.arrays import Array

_ROUNDING = 1e-5  # A float32 Gram matrix is noise below this share of its largest eigenvalue.
_GAP = 1.8


def noise_edge(power: Array, steepness: float = 1) -> float:
    """The most that noise could reach among these falling, positive eigenvalues.

    Near its edge, noise falls with the 2/3 power of rank (Onatski 2010), so extrapolate from a quarter and a half.
    """
    quarter, half = power[len(power) // 4], power[len(power) // 2]
    return float(1.1 * quarter * (quarter / half) ** (steepness / (2 ** (2 / 3) - 1)))


@dataclass(frozen=True)
class Spectrum:
    """The eigenvalues of Y Yᵀ that are more than rounding.

    edge : the most that the scan's own noise could reach, whatever its smoothness in space and time.
    clear : how many eigenvalues lie before a gap with only noise beyond it; 0 without such a gap, as in real scans.
    """

    power: Array
    edge: float
    clear: int

    @classmethod
    def of(cls, scan: Scan) -> "Spectrum":
        power = scan.eigenvalues[: min(scan.dof, np.count_nonzero(scan.voxel_scale))]
        floored = np.maximum(power, _ROUNDING * power[0])
        edge = noise_edge(floored)
        gaps = np.flatnonzero(((floored[:-1] > _GAP * floored[1:]) & (floored[1:] < edge))[: len(power) // 4 + 1])
        return cls(power[power > floored[0] * _ROUNDING], edge, int(gaps[-1]) + 1 if len(gaps) else 0)

    @property
    def signals(self) -> int:
        """How many eigenvalues stand above the noise."""
        return self.clear or int(np.count_nonzero(self.power > self.edge))

    def after(self, rank: int) -> float:
        """The largest eigenvalue that keeping `rank` of them leaves out."""
        return float(self.power[rank]) if rank < len(self.power) else 0.0
