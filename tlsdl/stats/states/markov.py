"""A hidden Markov model whose states are zero-mean Gaussians, fitted by Baum and Welch's EM (see Rabiner 1989)."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Self

import numpy as np

from tlsdl.compute.arrays import Array, kernel
from tlsdl.compute.workers import Workers
from tlsdl.stats.states.series import Series

RIDGE = 1e-3  # Keeps a covariance invertible where one time course is a mixture of others.
_BATCH_VALUES = 1 << 16  # In one task: enough to hide Python's overhead, and few enough to stay in the cache.


@dataclass(frozen=True, eq=False)
class Batch:
    """The frames of some people who have the same `networks`, and the rows that start a stretch."""

    values: Array
    starts: Array
    networks: Array

    @classmethod
    def of(cls, people: Sequence[Series]) -> Self:
        networks = np.flatnonzero(people[0].present)
        values = np.vstack([person.values for person in people]).take(networks, 1)
        return cls(values, np.concatenate([person.age for person in people]) == 0, networks)


def batches(people: Sequence[Series]) -> list[Batch]:
    alike: dict[bytes, list[list[Series]]] = {}
    for person in people:
        parts = alike.setdefault(person.present.tobytes(), [[]])
        if sum(each.values.size for each in parts[-1]) >= _BATCH_VALUES:
            parts.append([])
        parts[-1].append(person)
    return [Batch.of(part) for parts in alike.values() for part in parts]


@dataclass(frozen=True, eq=False)
class Markov:
    """covariances : states × networks × networks.
    transitions : from the row's state to the column's.
    shares : of each state, overall and at a stretch's start.
    temperature : how many frames hold the evidence of one independent frame.
    """

    covariances: Array
    transitions: Array
    shares: Array
    temperature: float

    @classmethod
    def sticky(cls, covariances: Array, dwell: float, temperature: float) -> Self:
        count = len(covariances)
        transitions = (1 - 1 / dwell) * np.eye(count) + 1 / dwell / count
        return cls(covariances, transitions, np.full(count, 1 / count), temperature)

    @property
    def dwell(self) -> Array:
        """The frames that a visit to each state is expected to last."""
        return 1 / (1 - self.transitions.diagonal())

    def emissions(self, networks: Array) -> tuple[Array, Array]:
        """Each state's whitening of these networks, side by side, and the log of its determinant."""
        factors = np.linalg.cholesky(self.covariances[:, networks[:, None], networks])
        whitening = np.hstack(list(np.linalg.inv(factors).mT)).astype(np.float32)
        return whitening, -np.log(factors.diagonal(0, 1, 2)).sum(1)

    def posterior(self, batch: Batch, emissions: tuple[Array, Array]) -> tuple[Array, Array, float]:
        """Frames × each state's probability; the expected count of each transition; and the log-likelihood."""
        whitened = (batch.values @ emissions[0]).reshape(len(batch.values), len(self.shares), -1)
        return _forward_backward(whitened, emissions[1], batch.starts, self.shares, self.transitions, self.temperature)

    def decode(self, people: Sequence[Series], workers: Workers) -> Iterator[tuple[Array, Array]]:
        """For each person, frames × each state's probability, and the expected count of each transition."""
        pairs = self._paired(Batch.of([person]) for person in people)
        return workers.map(lambda pair: self.posterior(*pair)[:2], pairs, "Brain states")

    def improved(self, frames: Sequence[Batch], workers: Workers) -> tuple["Markov", float]:
        """One step of EM, and the mean log-likelihood of a frame before it."""
        count, size = self.covariances.shape[:2]
        totals: list = [0, 0, 0, 0]
        for sums in workers.map(partial(_sums, self), self._paired(frames), "Brain states"):
            totals = [total + part for total, part in zip(totals, sums)]
        scatter, weights, moves, likelihood = totals
        scatter = (scatter + scatter.mT) / 2  # With absent networks, rounding's asymmetry would grow at every step.
        # A state that few frames have stays near the mean, as if it also had one typical frame for each network.
        mean = scatter.sum(0) / weights.sum()
        covariances = (scatter + size * mean) / (weights + size)[:, None, None] + RIDGE * np.eye(size)
        moves = moves + 1 / count
        transitions, shares = moves / moves.sum(1, keepdims=True), (weights + 1) / (weights + 1).sum()
        return Markov(covariances, transitions, shares, self.temperature), likelihood / weights.sum()

    def _paired(self, frames: Iterable[Batch]) -> Iterator[tuple[Batch, tuple[Array, Array]]]:
        for _, alike in groupby(frames, lambda batch: batch.networks.tobytes()):
            emissions = None
            for batch in alike:
                emissions = emissions or self.emissions(batch.networks)
                yield batch, emissions


def _sums(model: Markov, pair: tuple[Batch, tuple[Array, Array]]) -> tuple[Array, Array, Array, float]:
    (batch, _), (probabilities, moves, likelihood) = pair, model.posterior(*pair)
    X, networks, weights = batch.values, batch.networks, probabilities.sum(0, dtype=float)
    roots = (X * np.sqrt(own)[:, None] for own in probabilities.T)
    scatter = np.array([root.T @ root for root in roots], float)
    if len(networks) < model.covariances.shape[1]:  # Absent networks are missing data: add what the others predict.
        across = model.covariances[:, networks]
        slopes = np.linalg.solve(across[:, :, networks], across)
        scatter = slopes.mT @ scatter @ slopes + weights[:, None, None] * (model.covariances - across.mT @ slopes)
    return scatter, weights, moves, likelihood


@kernel
def _forward_backward(
    whitened: Array, offsets: Array, starts: Array, shares: Array, transitions: Array, temperature: float
) -> tuple[Array, Array, float]:
    frames, count, size = whitened.shape
    density, forward = np.empty((frames, count)), np.empty((frames, count))
    likelihood = 0.0
    for t in range(frames):
        best = -1e300
        for s in range(count):
            squares = np.float32(0)
            for k in range(size):
                squares += whitened[t, s, k] * whitened[t, s, k]
            density[t, s] = (offsets[s] - squares / 2) / temperature
            best = max(best, density[t, s])
        total = 0.0
        for s in range(count):
            density[t, s] = np.exp(max(density[t, s] - best, -30.0))  # Smaller ones would slow float32's products.
            predicted = shares[s]
            if not starts[t]:
                predicted = 0.0
                for r in range(count):
                    predicted += forward[t - 1, r] * transitions[r, s]
            forward[t, s] = predicted * density[t, s]
            total += forward[t, s]
        for s in range(count):
            forward[t, s] /= total
            density[t, s] /= total
        likelihood += best + np.log(total)

    probabilities, moves = np.empty((frames, count), np.float32), np.zeros((count, count))
    backward, ahead = np.ones(count), np.empty(count)
    for t in range(frames - 1, -1, -1):
        for s in range(count):
            probabilities[t, s] = forward[t, s] * backward[s]
            ahead[s] = density[t, s] * backward[s]
        for r in range(count):
            backward[r] = 1.0 if starts[t] else 0.0
            if not starts[t]:
                for s in range(count):
                    backward[r] += transitions[r, s] * ahead[s]
                    moves[r, s] += forward[t - 1, r] * transitions[r, s] * ahead[s]
    return probabilities, moves, likelihood
