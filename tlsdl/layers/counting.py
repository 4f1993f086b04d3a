"""How many networks a cohort holds."""

import numpy as np

from tlsdl.cohort import Cohort
from tlsdl.layers.group.pooling import pooled_spectrum
from tlsdl.layers.preset import Default
from tlsdl.layers.subspace.bands import SpatialBands
from tlsdl.layers.subspace.reduction import ReducedCohort

TAIL, ABOVE_TAIL = 80, 4  # An eigenvalue this many times the one at that rank counts. Too few would merge networks.
FEW_SCANS = 3  # So few may hold networks although their pooled spectrum shows none.


def count_networks(cohort: Cohort, most: int) -> int:
    """From 1 to `most`: the networks before single scans' gaps, or those that the cohort shows together if more."""
    reduced = ReducedCohort.of(cohort, SpatialBands.of(cohort, most, "auto"), most)
    power, signals = pooled_spectrum(reduced)
    spectra, count = [subspace.spectrum for subspace in reduced.subspaces], len(signals)
    reduced.free()
    if count or (len(spectra) <= FEW_SCANS and any(spectrum.signals > spectrum.clear for spectrum in spectra)):
        # Real networks fade into the noise, and so steepen the slope from which its edge is extrapolated.
        count = max(count, int(np.count_nonzero(power > ABOVE_TAIL * power[min(TAIL, 7 * len(power) // 8)])))
    # People have networks of their own, so allow twice what a typical scan shows.
    if (ceiling := min(int(2 * np.median([spectrum.clear for spectrum in spectra])), most)) > max(count, 1):
        learned = Default().learn(cohort, ceiling, signals_only=True)
        learned.cohort.free()
        count = max(count, len(learned.group.maps))
    return max(min(count, most), 1)
