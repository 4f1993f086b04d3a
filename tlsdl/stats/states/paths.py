"""One person's way through the states."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from tlsdl.compute.arrays import Array
from tlsdl.stats.states.series import Series


@dataclass(frozen=True, eq=False)
class StatePath:
    """states : for each row of the person's series, or -1.
    moves : how often the column's state follows the row's. A model gives the counts that it expects, since its
        likeliest states miss the switches near a gap, and would make visits seem longer in people who move.
    """

    states: Array
    moves: Array

    @classmethod
    def counted(cls, person: Series, states: Array, count: int) -> Self:
        later = np.flatnonzero((person.age > 0) & (states >= 0))
        return cls(
            states, np.bincount(states[later - 1] * count + states[later], minlength=count**2).reshape(count, -1)
        )

    @property
    def frames(self) -> Array:
        return np.bincount(self.states[self.states >= 0], minlength=len(self.moves))

    @property
    def occupancy(self) -> Array:
        return _shares(self.frames)

    @property
    def dwell(self) -> Array:
        """The time in each state over the number of visits, of which each entry and each exit is half of one."""
        time = (self.moves.sum(0) + self.moves.sum(1)) / 2
        return np.where(self.frames > 0, time / np.maximum(time - self.moves.diagonal(), 1), np.nan)

    def transitions(self, person: Series) -> Array:
        return _shares(self.counted(person, self.states, len(self.moves)).moves)


def by_occupancy(paths: Sequence[StatePath]) -> list[StatePath]:
    """With the states numbered from the most occupied."""
    order = np.argsort(-np.sum([path.frames for path in paths], 0), kind="stable")
    numbers = np.r_[np.argsort(order), -1]
    return [StatePath(numbers[path.states], path.moves[np.ix_(order, order)]) for path in paths]


def _shares(counts: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return counts / counts.sum(-1, keepdims=True)
