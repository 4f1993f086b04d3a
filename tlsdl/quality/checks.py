"""Say what needs attention in a result."""

from collections.abc import Sequence

import numpy as np

from tlsdl.cohort import Cohort
from tlsdl.compute.arrays import Array
from tlsdl.layers.subspace.spectrum import Spectrum
from tlsdl.results.records import Result

UNSTABLE = 0.3


def scan_warnings(present: Array, explained: Array, misplaced: Sequence[str]) -> list[str]:
    """For each scan, why it stands out, or an empty string."""
    warnings = []
    for networks, share, how in zip(present, explained, misplaced):
        if not networks.any():
            warnings.append("None of the networks was found in it. It may hold only noise.")
        elif share < 0.4 * np.median(explained):
            warnings.append("The group's maps explain far less of it than of the others. It may be mostly noise.")
        else:
            warnings.append(how and f"The group's maps fit it unusually well when {how}. Check its registration.")
    return warnings


def instability(result: Result) -> list[str]:
    """A note that names the unstable networks, if there are any."""
    names = ", ".join(result.components["name"][result.components["stability"] < UNSTABLE])
    return [f"Hardly more stable than noise, so to be treated with care: {names}."] if names else []


def remarks(result: Result, cohort: Cohort) -> list[str]:
    """Sentences for `Result.notes`."""
    components = result.components
    found, notes = components[components["prevalence"] > 0], []
    stable = (components["stability"] >= UNSTABLE).any()
    if found.empty or not (stable or any(Spectrum.of(scan).signals for scan in cohort.scans)):
        notes.append("Nothing in these scans rises above their own noise: no component should be read as a network.")
    else:
        notes += instability(result)
    if 0 < len(found) < len(components):
        notes.append(f"The data hold {len(found)} of the {len(components)} networks. The other rows are all zeros.")
    if (unsupported := result.priors["name"][~result.priors["supported"]]).size:
        notes.append(f"The data do not support these priors: {', '.join(unsupported)}.")
    return notes + [f"Subject {row.name}: {row.warning}" for row in result.quality.itertuples() if row.warning]
