"""How many networks a cohort holds."""

import numpy as np

from tlsdl.cohort import Cohort
from tlsdl.layers.group.pooling import pooled_signals
from tlsdl.layers.group.stability import agreement
from tlsdl.layers.preset import Default
from tlsdl.layers.subspace.bands import SpatialBands
from tlsdl.layers.subspace.reduction import ReducedCohort
from tlsdl.layers.subspace.spectrum import Spectrum

_FEWEST_TO_HALVE = 4


def count_networks(cohort: Cohort, most: int, seed: int) -> int:
    """From 1 to `most`: the networks that single scans show, or those that the cohort shows together if more."""
    if most < 2:
        return 1
    return max(_in_scans(cohort, most, seed), _in_cohort(cohort, most, seed), 1)


def _in_scans(cohort: Cohort, most: int, seed: int) -> int:
    """The distinct ones above each scan's noise. People have their own, so allow twice what a typical scan shows."""
    ceiling = min(int(2 * np.median([Spectrum.of(scan).signals for scan in cohort.scans])), most)
    if ceiling < 2:
        return 0
    learned = Default().learn(cohort, ceiling, seed, signals_only=True)
    learned.cohort.free()
    return len(learned.group.maps)


def _in_cohort(cohort: Cohort, most: int, seed: int) -> int:
    """Those above the pooled noise. Each person's artefacts are too, so count only what both halves find."""
    reduced = ReducedCohort.of(cohort, SpatialBands.of(cohort, most, seed, "auto"), most)
    signals, can_halve = len(pooled_signals(reduced, seed)), len(cohort.scans) >= _FEWEST_TO_HALVE
    reduced.free()
    if signals < 2:
        return 0
    learned = Default().learn(cohort, min(4 * signals // 3 if can_halve else signals, most), seed)
    recurring = agreement(learned.cohort, learned.basis, learned.group, 2, seed) > 0.5 if can_halve else None
    learned.cohort.free()
    return len(learned.group.maps) if recurring is None else int(np.count_nonzero(recurring))
