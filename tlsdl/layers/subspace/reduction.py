"""Reduce a scan to its leading principal components."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from tlsdl.cohort import Cohort, Mapper, Scan, StoredArray, Value
from tlsdl.compute.arrays import Array
from tlsdl.layers.subspace.bands import SpatialBands
from tlsdl.layers.subspace.spectrum import Spectrum


@dataclass(frozen=True)
class Subspace:
    """Z = FᵀY, for a scan's leading principal time courses F.

    components : 2 × rank × sampled voxels, the bands of Z.
    weights : rank × 1. They bring rows well above the noise to one length, so that weak networks count when pooled.
    """

    scan: Scan
    components: StoredArray
    weights: Array


def reduce(scan: Scan, bands: SpatialBands, K1: int, signals_only: bool = False) -> Subspace:
    """Keep 3·K1 components, and all that stand above the noise; with `signals_only`, just those."""
    spectrum = Spectrum.of(scan)
    rank = max(spectrum.signals, 1) if signals_only else min(max(3 * K1, spectrum.signals), len(spectrum.power))
    floor = max(1.5 * spectrum.after(rank), 0.4 * spectrum.after(K1))
    weights = (spectrum.power[:rank] + floor) ** -0.5
    weights[spectrum.clear or rank :] *= 0.15  # Not 0: what is noise in each scan may still add up in the pool.
    components = scan.store(bands.project(scan.eigenvectors[:, :rank], scan.data))
    return Subspace(scan, components, weights.astype(np.float32)[:, None])


@dataclass(frozen=True)
class ReducedCohort:
    """Everyone's subspace, in these `bands`."""

    subspaces: list[Subspace]
    bands: SpatialBands
    workers: Mapper

    @classmethod
    def of(cls, cohort: Cohort, bands: SpatialBands, K1: int, signals_only: bool = False) -> "ReducedCohort":
        task = partial(reduce, bands=bands, K1=K1, signals_only=signals_only)
        return cls(list(cohort.map(task, "Compressing")), bands, cohort.workers)

    def map(self, task: Callable[..., Value], label: str, **arguments: Any) -> Iterator[Value]:
        """`task(subspace, bands, **arguments)` for each subject."""
        return self.workers.map(partial(task, bands=self.bands, **arguments), self.subspaces, label)

    def free(self) -> None:
        for subspace in self.subspaces:
            subspace.components.free()
