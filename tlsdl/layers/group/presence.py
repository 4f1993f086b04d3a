"""Which of the group's networks each subject has."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tlsdl.compute.arrays import Array, divide, gram_inverse
from tlsdl.layers.subspace.bands import SpatialBands
from tlsdl.layers.subspace.reduction import Subspace
from tlsdl.layers.subspace.spectrum import Spectrum

# Shares of the typical strength, which is a variance. Beyond a clear gap in a scan's spectrum, noise is likelier.
_ABSENT, _ABSENT_BEYOND_A_GAP = 0.05, 0.4


@dataclass(frozen=True)
class Evidence:
    """What a subject's data hold in the span of the group's maps G.

    overlap : G ZᵀZ Gᵀ for each frame.
    least, most : the number of directions in that span that stand above all noise, and that could hold a network.
    """

    overlap: Array
    least: int
    most: int
    absent_below: float


def gather_evidence(subspace: Subspace, bands: SpatialBands, maps: Array) -> Evidence:
    scan = subspace.scan
    spectrum, frames, voxels = Spectrum.of(scan), len(scan.run), len(scan.voxel_scale)
    C = (bands.blend(subspace.components.load()) @ maps.T).astype(float)
    energy = np.linalg.eigvalsh(C @ gram_inverse(maps @ maps.T) @ C.T) * voxels / len(bands.voxels)
    # The largest eigenvalue of white noise in d dimensions grows as (√frames + √d)².
    white = np.median(scan.eigenvalues) * (frames**0.5 + len(maps) ** 0.5) ** 2 / max(frames, voxels)
    most = min(int(np.sum(energy > max(white, 1e-6 * energy.max()))), len(maps))
    if most and energy[-most] < 3 * white:  # Networks that fade into the noise may go on below it.
        most = min(len(maps), len(C))
    least = min(int(np.sum(energy > 0.5 * spectrum.edge)), spectrum.signals)
    absent_below = _ABSENT_BEYOND_A_GAP if 3 * spectrum.clear >= len(maps) else _ABSENT
    return Evidence(C.T @ C / frames, min(max(least, spectrum.clear), most), most, absent_below)


def select(evidence: Evidence, gram: Array, typical: Array) -> tuple[Array, Array]:
    """Drop maps one at a time, while there are too many or any is far weaker than its `typical` strength.

    `gram` is G Gᵀ. A map's strength is the variance of its time course that no other's predicts. Returns which maps
    are present, and their strengths.
    """
    rows = np.flatnonzero((np.diag(gram) > 0) & (evidence.most > 0))
    inverse = np.linalg.inv(gram[rows][:, rows] + 1e-6 * np.eye(len(rows)))
    present, own = np.zeros(len(gram), bool), np.zeros(len(gram))
    while len(rows):
        covariance = inverse @ evidence.overlap[rows][:, rows] @ inverse
        strengths = 1 / np.linalg.inv(covariance + 1e-7 * covariance.trace() * np.eye(len(rows))).diagonal()
        weak = (strengths < evidence.absent_below * typical[rows]) | (len(rows) > evidence.most)
        if not weak.any() or len(rows) <= evidence.least:
            present[rows], own[rows] = True, strengths
            break
        # Of the weak ones, drop the map without which the others explain the most.
        drop = np.where(weak, covariance.diagonal() / inverse.diagonal(), np.inf).argmin()
        kept = np.arange(len(rows)) != drop
        rows, inverse = rows[kept], (inverse - inverse[:, [drop]] * inverse[drop] / inverse[drop, drop])[kept][:, kept]
    return present, own


def find_present(cohort: Sequence[Evidence], gram: Array) -> Array:
    """Subjects × maps booleans. A map's typical strength is that among the people who have most of it."""
    typical = np.zeros(len(gram))
    for _ in range(3):
        present, own = map(np.array, zip(*(select(evidence, gram, typical) for evidence in cohort)))
        typical = divide((own**1.5).sum(0), np.sqrt(own).sum(0))
    return present
