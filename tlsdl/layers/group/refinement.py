"""Alternate between every subject's networks and the group's, until they converge."""

from dataclasses import dataclass, replace

import numpy as np

from tlsdl.cohort import Convergence
from tlsdl.compute.arrays import Array, correlate, unit
from tlsdl.layers.group.matching import Clusters, assign
from tlsdl.layers.group.presence import find_present, gather_evidence
from tlsdl.layers.group.subject_unmixing import SubjectFit, Terms, unmix_subject
from tlsdl.layers.group.unmixing import SIGNED, below_zero
from tlsdl.layers.subspace.bands import SpatialBands
from tlsdl.layers.subspace.reduction import ReducedCohort, Subspace

_SETTLED = 2e-3  # The mean of 1 − r between one round's group maps and the next's.
LOBE, DEEP_LOBE = 0.008, 0.15  # Shares of a map's energy below zero.
DETAIL_WEIGHTS = (10, 40)  # The second, from the third round, needs geometry. Sooner it leaves local minima.
_ONE_ROUND_NOISE = 0.35  # Noisier subjects, as real ones are, change too little for another round to matter.


@dataclass(frozen=True)
class GroupFit:
    maps: Array  # On the sampled voxels.
    subjects: list[SubjectFit]
    convergence: Convergence


def _fit_subject(
    subspace: Subspace, bands: SpatialBands, maps: Array, present: Array, terms: Terms
) -> tuple[SubjectFit, Array, Array]:
    own, X = unmix_subject(subspace, bands, maps, np.flatnonzero(present[subspace.scan.index]), terms)
    rows, r = assign(X, maps) if own.dependence else (own.rows, np.diag(correlate(X, maps[own.rows])))
    signs = np.where(r < 0, np.float32(-1), np.float32(1))
    return replace(own, rows=rows, courses=own.courses * signs, filters=own.filters * signs), X * signs[:, None], abs(r)


def _round(cohort: ReducedCohort, maps: Array, terms: Terms) -> tuple[Clusters, list[SubjectFit], float]:
    """Everyone's networks, and how correlated their time courses still are."""
    evidence = list(cohort.map(gather_evidence, "Finding who has what", maps=maps))
    present = find_present(evidence, (maps @ maps.T).astype(float))
    clusters, subjects = Clusters(len(present), maps.shape), list[SubjectFit]()
    for own, X, likeness in cohort.map(_fit_subject, "Sharing maps", maps=maps, present=present, terms=terms):
        clusters.add(len(subjects), own.rows, X, likeness, own.weight)
        subjects.append(own)
    return clusters, subjects, sum(own.dependence for own in subjects)


def update_group(cohort: ReducedCohort, maps: Array, K1: int, templates: Array | None, max_rounds: int) -> GroupFit:
    """Refine the group's `maps`, of which there may then be fewer or more, but at most K1."""
    maps, history, lobes = unit(maps, 1), list[float](), SIGNED
    positive = below_zero(maps) < lobes
    for round_ in range(max_rounds):
        terms = Terms(positive, DETAIL_WEIGHTS[round_ >= 2 and cohort.bands.anatomical], templates)
        clusters, subjects, dependence = _round(cohort, maps, terms)
        if dependence and round_ == 2:
            # Sparsity always gains from negative lobes. Believe them only if they also decorrelate the time courses.
            trial = _round(cohort, maps, replace(terms, positive=(held := np.zeros_like(positive))))
            if trial[2] > 0.95 * dependence and not (held := below_zero(trial[0].sums) < DEEP_LOBE).all():
                trial = _round(cohort, maps, replace(terms, positive=held))
            if trial[2] < 0.95 * dependence:
                (clusters, subjects, _), lobes = trial, LOBE if not held.any() else DEEP_LOBE
        used = clusters.weights.any(0)
        if not used.any():
            return GroupFit(maps[:0], subjects, Convergence(True, history))
        history.append(float(1 - np.diag(correlate(clusters.sums[used], maps[used])).mean()))
        maps, changed = clusters.revised(K1)
        still = not dependence or bool(np.median([own.noise for own in subjects]) > _ONE_ROUND_NOISE)
        if not changed and (still or (round_ > 2 and history[-1] < _SETTLED)):
            break
        # Shallow lobes get two free rounds to grow, before the maps without one are held positive again.
        positive = (below_zero(maps) < lobes) & (lobes != LOBE or round_ > 3)
    places = np.cumsum(used) - 1
    outcome = Convergence(still or history[-1] < 5 * _SETTLED, history, "Raise max_rounds, or lower K1.")
    subjects = [replace(own, rows=places[own.rows]) for own in subjects]
    return GroupFit(unit(clusters.sums[used], 1).astype(np.float32), subjects, outcome)
