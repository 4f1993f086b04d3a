"""Known maps in new people, by the default preset's last layer."""

from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np

from tlsdl.arrays import courses_for, unit
from tlsdl.cohort import Cohort, Decomposition, Estimate, Scan
from tlsdl.layers.finishing import finish
from tlsdl.layers.lens import Lens, View
from tlsdl.layers.presence import select, weigh
from tlsdl.layers.subspace import reduce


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
        lens = replace(Lens.of(cohort, K1, seed, self.band_sigma), keep=self.detail_kept)
        return Decomposition(maps, maps, partial(self._estimate, group=lens.view(maps), lens=lens))

    def _estimate(self, scan: Scan, group: View, lens: Lens) -> Estimate:
        if len(group.maps) >= scan.dof:  # Too few frames to regress on, so the maps stay as they are.
            maps = group.maps * (scan.cache["scale"] > 0)
            courses = courses_for(scan.cache["Y"], maps)
            return Estimate(maps, courses, raw_time_courses=courses, raw_maps=maps)
        reduce(scan, lens, len(group.maps))
        maps = unit(lens.blend(group.bands), 1)
        present, _ = select(weigh(scan, lens, maps), (maps @ maps.T).astype(float), np.zeros(len(maps)))
        scan.scratch["rows"] = np.flatnonzero(present)
        del scan.scratch["Z"]
        return finish(scan, group, lens, self.threshold)
