"""How many networks a cohort holds."""

from functools import partial

import numpy as np

from tlsdl.cohort import Cohort
from tlsdl.layers.lens import Lens
from tlsdl.layers.pooling import pooled_signals
from tlsdl.layers.preset import Default
from tlsdl.layers.spectrum import Spectrum
from tlsdl.layers.stability import agreement
from tlsdl.layers.subspace import reduce

_FEWEST_TO_HALVE = 4


def count_networks(cohort: Cohort, most: int, seed: int) -> int:
    """From 1 to `most`: the networks that single scans show, or those that the cohort shows together if more."""
    if most < 2:
        return 1
    count = max(_in_scans(cohort, most, seed), _in_cohort(cohort, most, seed), 1)
    for scan in cohort.scans:
        del scan.scratch["Z"]
    return count


def _in_scans(cohort: Cohort, most: int, seed: int) -> int:
    """The distinct ones above each scan's noise. People have their own, so allow twice what a typical scan shows."""
    ceiling = min(int(2 * np.median([Spectrum.of(scan).signals for scan in cohort.scans])), most)
    return len(Default().learn(cohort, ceiling, seed, signals_only=True).consensus.maps) if ceiling > 1 else 0


def _in_cohort(cohort: Cohort, most: int, seed: int) -> int:
    """Those above the pooled noise. Each person's artefacts are too, so count only what both halves find."""
    lens = Lens.of(cohort, most, seed, "auto")
    list(cohort.map(partial(reduce, lens=lens, K1=most), "Compressing"))
    signals, can_halve = len(pooled_signals(cohort, lens, seed)), len(cohort.scans) >= _FEWEST_TO_HALVE
    if signals < 2:
        return 0
    learned = Default().learn(cohort, min(4 * signals // 3 if can_halve else signals, most), seed)
    if not can_halve:
        return len(learned.consensus.maps)
    return int(np.count_nonzero(agreement(cohort, learned.lens, learned.basis, learned.consensus, 2, seed) > 0.5))
