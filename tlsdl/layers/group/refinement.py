"""Alternate between every subject's networks and the group's, until they converge."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tlsdl.cohort import Convergence
from tlsdl.compute.arrays import Array, correlate, unit
from tlsdl.layers.group.matching import Clusters, assign
from tlsdl.layers.group.presence import find_present, gather_evidence
from tlsdl.layers.group.subject_unmixing import SubjectFit, unmix_subject
from tlsdl.layers.subspace.bands import SpatialBands
from tlsdl.layers.subspace.reduction import ReducedCohort, Subspace

_SETTLED = 2e-3  # The mean of 1 − r between one round's group maps and the next's.
_NEGATIVITY = 4.0
_ONE_ROUND_NOISE = 0.35  # Noisier subjects, as real ones are, change too little for another round to matter.


@dataclass(frozen=True)
class GroupFit:
    maps: Array  # On the sampled voxels.
    subjects: list[SubjectFit]
    convergence: Convergence


def _fit_subject(
    subspace: Subspace, bands: SpatialBands, maps: Array, present: Array, negativity: Array, templates: Array | None
) -> tuple[SubjectFit, Array, Array]:
    own, X = unmix_subject(subspace, bands, maps, np.flatnonzero(present[subspace.scan.index]), negativity, templates)
    rows, r = assign(X, maps) if own.dependence else (own.rows, np.diag(correlate(X, maps[own.rows])))
    signs = np.where(r < 0, np.float32(-1), np.float32(1))
    return replace(own, rows=rows, courses=own.courses * signs, filters=own.filters * signs), X * signs[:, None], abs(r)


def _round(
    cohort: ReducedCohort, maps: Array, negativity: Array, templates: Array | None
) -> tuple[Clusters, list[SubjectFit]]:
    evidence = list(cohort.map(gather_evidence, "Finding who has what", maps=maps))
    present = find_present(evidence, (maps @ maps.T).astype(float))
    task = partial(_fit_subject, maps=maps, present=present, negativity=negativity, templates=templates)
    clusters, subjects = Clusters(len(present), maps.shape), []
    for subject, (own, X, likeness) in enumerate(cohort.map(task, "Sharing maps")):
        clusters.add(subject, own.rows, X, likeness, own.weight)
        subjects.append(own)
    return clusters, subjects


def _negativity(maps: Array) -> Array:
    """How firmly to keep each map positive: not at all if it has a negative lobe."""
    return _NEGATIVITY * ((np.minimum(maps, 0) ** 2).sum(1) < 0.008 * (maps**2).sum(1))


def update_group(cohort: ReducedCohort, maps: Array, K1: int, templates: Array | None, max_rounds: int) -> GroupFit:
    """Refine the group's `maps`, of which there may then be fewer or more, but at most K1."""
    maps, history = unit(maps, 1), list[float]()
    negativity, lobes = np.full(len(maps), _NEGATIVITY), None
    for round_ in range(max_rounds):
        clusters, subjects = _round(cohort, maps, negativity, templates)
        dependence = sum(own.dependence for own in subjects)
        if dependence and round_ == 2:
            # Sparsity always gains from negative lobes. Believe them only if they also decorrelate the time courses.
            freed = _round(cohort, maps, 0 * negativity, templates)
            if lobes := sum(own.dependence for own in freed[1]) < 0.95 * dependence:
                clusters, subjects = freed
        used = clusters.weights.any(0)
        if not used.any():
            return GroupFit(maps[:0], subjects, Convergence(True, history))
        history.append(float(1 - np.diag(correlate(clusters.sums[used], maps[used])).mean()))
        maps, changed = clusters.revised(K1)
        still = not dependence or bool(np.median([own.noise for own in subjects]) > _ONE_ROUND_NOISE)
        if not changed and (still or (lobes is not None and history[-1] < _SETTLED)):
            break
        # Lobes get two free rounds to grow before the maps without one are held positive again.
        negativity = _negativity(maps) * (round_ > 3) if lobes else np.full(len(maps), _NEGATIVITY)
    places = np.cumsum(used) - 1
    outcome = Convergence(still or history[-1] < 5 * _SETTLED, history, "Raise max_rounds, or lower K1.")
    subjects = [replace(own, rows=places[own.rows]) for own in subjects]
    return GroupFit(unit(clusters.sums[used], 1).astype(np.float32), subjects, outcome)
