"""What the people's sequences of states come to, whichever method found them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tlsdl.compute.arrays import Array, divide
from tlsdl.stats.states.counting import Support
from tlsdl.stats.states.series import Series


@dataclass(frozen=True, eq=False, repr=False)
class Visits:
    """The part of `Dynamics` that a comparison needs."""

    occupancy: pd.DataFrame
    dwell: pd.DataFrame
    methods: str
    notes: list[str]

    @property
    def n_states(self) -> int:
        return self.occupancy.shape[1]


@dataclass(frozen=True, eq=False, repr=False)
class Dynamics(Visits):
    """A cohort's brain states, from the most occupied to the least. Their names count from 1 and their rows from 0.

    states : states × K1 × K1, the networks' correlations in each state's frames; NaN for a network that was left out.
    sequences : for each subject, the state's row in every frame, and -1 where the frame is unusable.
    occupancy : subjects × states, the share of the usable frames.
    dwell : subjects × states, the mean length of a visit in frames; NaN for a state that was not visited. A gap or a
        run's end does not count as a visit's end, so censoring does not shorten it.
    transitions : subjects × states × states, the share of the row's frames that the column follows; NaN if it has none.
    support : the test behind `n_states="auto"`; None if the number was given.
    methods, notes : a paragraph that says how they were found, and what needs attention.
    """

    method: str
    states: Array
    sequences: list[Array]
    transitions: Array
    support: Support | None

    def __repr__(self) -> str:
        head = f"{self.n_states} state{'s' * (self.n_states > 1)} in {len(self.sequences)} subjects ({self.method})"
        rows = [
            f"  {name}: {self.occupancy[name].mean():.0%} of frames, in visits of {self.dwell[name].median():.0f}"
            for name in self.occupancy.columns[: self.n_states * (self.n_states > 1)]
        ]
        return "\n".join([head, *rows, *(f"  note: {note}" for note in self.notes)])


def state_correlations(people: Sequence[Series], sequences: Sequence[Array], count: int) -> Array:
    """States × networks × networks, each pair from the people who have both."""
    products, squares = np.zeros((2, count, people[0].values.shape[1], people[0].values.shape[1]))
    for person, sequence in zip(people, sequences):
        for state in range(count):
            rows = person.values[sequence == state]
            products[state] += (own := rows.T @ rows)
            squares[state] += np.outer(own.diagonal(), person.present)
    scale = np.sqrt(squares * squares.mT)
    return np.where(scale > 0, divide(products, scale).clip(-1, 1), np.nan)
