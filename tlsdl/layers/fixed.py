"""Known maps in new people, by the default preset's last layer."""

from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np

from tlsdl.cohort import Cohort, Decomposition, Estimate, Scan
from tlsdl.compute.arrays import courses_for, unit
from tlsdl.layers.group.presence import gather_evidence, select
from tlsdl.layers.subject.denoising import finish
from tlsdl.layers.subspace.bands import BandedMaps, SpatialBands
from tlsdl.layers.subspace.reduction import reduce


@dataclass(frozen=True)
class Fixed:
    """The maps are the cohort's templates, and the settings are those that their fit learned."""

    name: ClassVar[str] = "apply"
    band_sigma: float = 0
    detail_kept: float = 1
    threshold: float = 1.5

    def __call__(self, cohort: Cohort, K1: int, seed: int) -> Decomposition:
        assert cohort.templates is not None
        maps = cohort.templates.astype(np.float32)
        bands = replace(SpatialBands.of(cohort, K1, seed, self.band_sigma), detail_weight=self.detail_kept)
        return Decomposition(maps, maps, partial(self._estimate, group=bands.banded(maps), bands=bands))

    def _estimate(self, scan: Scan, group: BandedMaps, bands: SpatialBands) -> Estimate:
        if len(group.maps) >= scan.dof:  # Too few frames to regress on, so the maps stay as they are.
            maps = group.maps * (scan.voxel_scale > 0)
            courses = courses_for(scan.data, maps)
            return Estimate(maps, courses, raw_time_courses=courses, raw_maps=maps)
        subspace = reduce(scan, bands, len(group.maps))
        maps = unit(bands.blend(group.bands), 1)
        present, _ = select(gather_evidence(subspace, bands, maps), (maps @ maps.T).astype(float), np.zeros(len(maps)))
        subspace.components.free()
        return finish(scan, np.flatnonzero(present), None, group, bands, self.threshold)
