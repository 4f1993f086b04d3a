"""Which of the brain's large systems each map belongs to."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from tlsdl.compute.arrays import Array, divide
from tlsdl.quality.atlas import Anatomy, region_sizes, regions
from tlsdl.results.selection import likely_artefacts

_LEAST_SHARE, _LEAST_LEAD = 0.3, 1.1  # Of a map's grey matter, and over the next system.
_LEAST_GREY = 0.45
_CLEAR = 0.75  # The share of a system that makes one side or part clear.


def find_systems(cores: csr_array, anatomy: Anatomy) -> list[tuple[str, str] | None]:
    """For each map, its system and the same with its side and part; None where no system is clear.

    Negative values do not count, since a network often has its opponent's shape in them.
    """
    weights = cores.maximum(0).power(2)
    shares, lean = ((each @ anatomy.regions).toarray() for each in (weights, weights * anatomy.side))
    is_grey = shares.sum(1) > _LEAST_GREY * weights.sum(1)
    return [_system(*own) if grey else None for grey, *own in zip(is_grey, shares, lean)]


def _system(shares: Array, lean: Array) -> tuple[str, str] | None:
    """Both hold a number for each region. `lean` is its share on the right less that on the left."""
    table = regions()
    codes, systems = pd.factorize(table["system"])
    totals = np.bincount(codes, divide(shares, shares.sum()))
    matches = totals / np.sqrt(np.bincount(codes, region_sizes()))  # As in a correlation, size alone earns nothing.
    second, best = np.argsort(matches)[-2:]
    if totals[best] < _LEAST_SHARE or matches[best] < _LEAST_LEAD * matches[second]:
        return None
    within = (codes == best) / shares[codes == best].sum()
    right, part = (1 + within @ lean) / 2, table["part"][(within * shares).argmax()]
    side = "right " if right > _CLEAR else "left " if 1 - right > _CLEAR else ""
    return systems[best], side + systems[best] + (f" ({part})" if part and (within * shares).max() > _CLEAR else "")


def system_of(component: pd.Series) -> str:
    """What to show of a row's system: with its side and part, unless someone has changed the system since."""
    system, detail = (
        text if isinstance(text := component.get(key), str) else "" for key in ("system", "system_detail")
    )
    return detail if system and system in detail else system


def order_by_system(components: pd.DataFrame) -> list[int]:
    """The rows, system by system. Those of no system follow, then likely artefacts, then those that nobody has."""
    places = {system: place for place, system in enumerate(regions()["system"].unique())}
    systems = components["system"] if "system" in components else [None] * len(components)
    ranks = np.array([places.get(system, len(places)) for system in systems])
    return np.lexsort((ranks, likely_artefacts(components), components["prevalence"].to_numpy() == 0)).tolist()
