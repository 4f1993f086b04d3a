"""Keep one group map for each network: match subjects' maps to the group's, merge duplicates, and split off misfits."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from tlsdl.compute.arrays import Array, correlate, divide, lengths, unit

_NEVER_THE_SAME = 0.6  # Maps that correlate less than this are not merged, however much people differ.
_BENEFIT = 0.12


def assign(own: Array, group: Array) -> tuple[Array, Array]:
    """For each of a subject's maps, its row among the group's and its correlation with that."""
    r = correlate(own, group)
    mine, rows = linear_sum_assignment(abs(r), maximize=True)
    return rows, r[mine, rows]


def _centred(maps: Array) -> Array:
    return maps - maps.mean(1, keepdims=True)


class Clusters:
    """The weighted sum of the maps in each of the group's rows, each subject's weight in it, and the worst-fitting map.

    Maps are scaled so that the product of two centred sums, over their weights, is the mean correlation between them.
    """

    def __init__(self, subjects: int, shape: tuple[int, ...]) -> None:
        self.sums, self._worst = np.zeros((2, *shape))
        self.weights = np.zeros((subjects, shape[0]))
        self._lowest = np.full(shape[0], np.inf)

    def add(self, subject: int, rows: Array, maps: Array, likeness: Array, weight: float) -> None:
        maps = weight * divide(maps, lengths(_centred(maps))[:, None])
        self.sums[rows] += maps
        self.weights[subject, rows] = weight
        worse = likeness < self._lowest[rows]
        self._lowest[rows[worse]], self._worst[rows[worse]] = likeness[worse], maps[worse]

    def revised(self, most: int) -> tuple[Array, bool]:
        """At most `most` group maps for the next round, and whether any were merged, split or dropped."""
        used = self.weights.any(0)
        sums, weights, worst = self.sums[used], self.weights[:, used], self._worst[used]
        several, total, own = np.count_nonzero(weights, axis=0) > 1, weights.sum(0), lengths(_centred(worst))
        worst_fit = np.where(several, divide(np.vecdot(_centred(worst), sums - worst), own * (total - own)), 1)
        # Copies of one network are nearly as alike as the copies in a typical row.
        squares = (weights**2).sum(0)
        pairs = total**2 - squares
        within = divide(lengths(_centred(sums)) ** 2 - squares, pairs)[several & (pairs > 0.05 * pairs.max())]
        same = 1.25 * (np.median(within) if len(within) else 0.97) - 0.3
        # If two rows together have everyone once, or one row does, that is strong evidence of a single network.
        nearly_all = 0.85 * weights.max(1).sum() if len(weights) > 2 else np.inf
        worst_fit += _BENEFIT * (total > nearly_all)
        while len(sums) > 1:
            total, members = weights.sum(0), weights > 0
            both = weights.T @ members
            apart = both <= 0.5 * np.minimum.outer(total, total)
            r = _centred(sums) @ sums.T / np.outer(total, total) + _BENEFIT * (np.add.outer(total, total) > nearly_all)
            r *= apart & apart.T
            a, b = np.unravel_index(r.argmax(), r.shape)
            # With no row free, a pair also makes way for a map that fits its own row far worse.
            waiting = np.sort(worst_fit)[min(most - len(sums), len(sums) - 1)]
            if r[a, b] < max(min(same, waiting + 0.1), _NEVER_THE_SAME):
                break
            sums[a] += sums[b]
            weights[:, a] += weights[:, b]
            worst_fit[a] = 1
            sums, weights = np.delete(sums, b, 0), np.delete(weights, b, 1)
            worst, worst_fit = np.delete(worst, b, 0), np.delete(worst_fit, b)
        misfits = np.argsort(worst_fit)[: np.count_nonzero(worst_fit < same)]
        split, waiting_rows = misfits[: most - len(sums)], misfits[most - len(sums) :]
        # So does a row that rests only on scans far noisier than the misfit's.
        total, kept = weights.sum(0), np.ones(len(sums), bool)
        if len(trusted := waiting_rows[lengths(_centred(worst[waiting_rows])) > 2 * total.min()]):
            split, kept[total.argmin()] = np.append(split, trusted[0]), False
        sums[split] -= worst[split]
        changed = len(sums) < len(self.sums) or len(split) > 0
        return unit(np.vstack([sums[kept], worst[split]]), 1).astype(np.float32), changed
