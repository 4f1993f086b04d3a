"""Let templates guide the maps, as far as the data bear them out."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from tlsdl.compute.arrays import Array, correlate, unit


def guides(maps: Array, templates: Array, Z: Array, doubt: float = 0) -> Array:
    """Anchors for `penalties.near`, which draw some of `maps` each toward the template that it is paired with.

    A template counts by the odds that it lies in the span of whitened `Z`, less `doubt`, so data overrule a wrong one.
    """
    rows, chosen = linear_sum_assignment(correlate(maps, templates), maximize=True)
    projections = unit(templates[chosen] @ Z.T, 1)
    inside = np.diag(correlate(projections @ Z, templates[chosen])) ** 2
    anchors = np.zeros((len(maps), len(Z)))
    anchors[rows] = projections * np.maximum(inside / (1.01 - inside) - doubt, 0)[:, None]
    return anchors


def from_templates(maps: Array, templates: Array, basis: Array) -> Array:
    """Put in the place of its likeliest map each template that lies almost wholly in the span of `basis`."""
    projected = templates @ basis.T @ basis
    projected = projected[np.diag(correlate(projected, templates)) > 0.97]
    rows, chosen = linear_sum_assignment(correlate(maps, projected), maximize=True)
    maps = maps.copy()
    maps[rows] = projected[chosen]
    return maps
