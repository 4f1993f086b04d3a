"""Estimates and family-wise p values for subjects × values, a part at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.sparse import csr_array

from tlsdl.compute.arrays import Array
from tlsdl.compute.workers import Workers, checkpoint
from tlsdl.stats.clusters import tfce
from tlsdl.stats.linear_model import Estimates, Model, fit_values, group_precisions
from tlsdl.stats.permutation import Shuffles, draw_shuffles, statistic_maps

_CHUNK = 1 << 20  # Values that one task fits.
_POOLED = 2000  # Values from which the groups' variances are pooled.
Family = tuple[
    range, float
]  # Some of the values, and the weight of their p values: at 1/2, one counts as twice itself.


@dataclass(frozen=True, eq=False)
class Resampled:
    """For each kind of `shuffles`: every value's statistic, and its maximum in each draw."""

    estimates: Estimates
    shuffles: list[Shuffles]
    statistics: list[Array]
    maxima: list[Array]

    def familywise(self, together: Sequence["Resampled"] = ()) -> Array:
        """Corrected over these values, and over the tests that are taken `together` with them."""
        p = np.zeros(len(self.estimates.p))
        for place, (shuffles, statistic) in enumerate(zip(self.shuffles, self.statistics)):
            maxima = np.max([each.maxima[place] for each in (self, *together)], 0)
            p = np.maximum(p, shuffles.familywise(statistic, maxima))
        return np.where(np.isnan(self.estimates.p), np.nan, p)


@dataclass(frozen=True, eq=False)
class Resampler:
    """`values` are subjects × values, and may be on disk."""

    values: Array
    model: Model
    n_perm: int
    seed: int
    classical: bool
    workers: Workers

    @cached_property
    def _shuffles(self) -> list[Shuffles]:
        return draw_shuffles(self.model, self.n_perm, self.seed, self.classical)

    @cached_property
    def _precisions(self) -> Array:
        return group_precisions(self.values[:, :: 1 + self.values.shape[1] // _POOLED], self.model)

    def _chunks(self, columns: range) -> list[range]:
        width = min(max(_CHUNK // len(self.model.cells), 1024), 16384)
        return [columns[start : start + width] for start in range(0, len(columns), width)]

    def _fit(self, columns: range) -> tuple[Estimates, Array]:
        return fit_values(self.values[:, columns.start : columns.stop], self.model, self._precisions, self.classical)

    def by_value(self, families: Sequence[Family]) -> Resampled:
        """The `families` must cover the values in order. The statistic is each value's weighted −log p."""
        shuffles, _ = self._shuffles, self._precisions  # Worked out once, before the threads start.

        def task(part: Family) -> tuple[Array, list[Array], list[Array]]:
            estimates, both = self._fit(part[0])
            residuals = [each.residuals(both) for each in shuffles]
            observed = [each.evidence(each.observed(own)) + np.log(part[1]) for each, own in zip(shuffles, residuals)]
            return (
                _compact(estimates, self.values),
                observed,
                [each.maxima(own) for each, own in zip(shuffles, residuals)],
            )

        parts = [(chunk, weight) for columns, weight in families for chunk in self._chunks(columns)]
        estimates, observed, maxima = zip(*self.workers.map(task, parts, "Permuting"))
        weights = np.array([weight for _, weight in parts])
        most = [
            np.max(
                [
                    each.evidence(np.max(own, 0, initial=0, where=(weights == w)[:, None]), shuffled=True) + np.log(w)
                    for w in set(weights)
                ],
                0,
            )
            for each, own in zip(shuffles, zip(*maxima))
        ]
        statistics = [np.concatenate(own) for own in zip(*observed)]
        return Resampled(
            Estimates(*np.hstack(estimates)), shuffles, statistics, [m[s.drawn] for m, s in zip(most, shuffles)]
        )

    def by_enhancement(self, voxels: Sequence[Array], neighbours: csr_array) -> Resampled:
        """The values are those of these `voxels` of each map in turn. The statistic is the enhanced classical t."""
        ends, shuffles = np.cumsum([len(own) for own in voxels]), self._shuffles
        estimates: list[Array] = []
        observed: list[list[Array]] = []
        most = [np.zeros(len(each.distinct)) for each in shuffles]
        for own, end in zip(voxels, ends):
            graph, residuals = neighbours[own][:, own], []
            for found, both in self.workers.map(self._fit, self._chunks(range(end - len(own), end)), "Fitting"):
                estimates.append(_compact(found, self.values))
                residuals.append([each.residuals(both) for each in shuffles])
            observed.append([])
            for each, parts, maxima in zip(shuffles, zip(*residuals), most):
                whole = np.hstack(parts)
                observed[-1].append(tfce(next(statistic_maps(each, each.basis[None], whole)), graph) * (1 - 1e-5))
                batches = np.array_split(each.distinct, -(-len(each.distinct) // 64))
                task = partial(_enhanced_maxima, shuffles=each, residuals=whole, graph=graph)
                np.maximum(maxima, np.concatenate(list(self.workers.map(task, batches, "Permuting"))), out=maxima)
        statistics = [np.concatenate(own) for own in zip(*observed)]
        return Resampled(
            Estimates(*np.hstack(estimates)), shuffles, statistics, [m[s.drawn] for m, s in zip(most, shuffles)]
        )


def _compact(estimates: Estimates, values: Array) -> Array:
    return np.array(estimates, values.dtype)


def _enhanced_maxima(bases: Array, shuffles: Shuffles, residuals: Array, graph: csr_array) -> list[float]:
    checkpoint()
    return [tfce(statistic, graph).max() for statistic in statistic_maps(shuffles, bases, residuals)]
