"""The default method: a hidden Markov model for the cohort, and a static mixing of the networks for each person."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from tlsdl.compute.arrays import Array
from tlsdl.compute.workers import Workers
from tlsdl.errors import InputError
from tlsdl.stats.states.clustering import k_medians, seeded_centres
from tlsdl.stats.states.markov import RIDGE, Batch, Markov, batches
from tlsdl.stats.states.paths import StatePath
from tlsdl.stats.states.series import Series, block_covariances, covariance, matrix_power, mean_autocorrelation, sampled

STARTS, START_STEPS = 5, 6
START_FRAMES = 20_000  # Starts and numbers of states are compared on as many people as have this many frames.
BLOCK = 10  # Frames in each of the covariances that are clustered for a start.
LEAST_DWELL = 2  # In the signals' memory. States that only fit bursts of activity last up to about 1.5.
TEMPERINGS = (1, 1.5, 2.25, 3.4, 5)  # Tried in turn until visits last that long.
ALIGNMENTS = 3  # Of each person's mixing, once the states are known. More change little.
TOLERANCE, MOST_STEPS = 1e-4, 300  # On the gain in a frame's mean log-likelihood.
LEAST_GAIN = 2  # In log-likelihood, for each parameter of a further state. One that fits only noise gains 0.5 to 1.
LEAST_GAIN_SHARE = 0.07  # Of the earlier states' mean gain. People's own versions of a state gain up to 0.05.


class MarkovFit:
    """`people` are prewhitened, and `memory` is that of their signals before, in frames."""

    def __init__(self, people: Sequence[Series], memory: int, seed: int, workers: Workers) -> None:
        self._people, self._least_dwell, self._seed, self._workers = people, LEAST_DWELL * memory, seed, workers
        self._temperature = 2 * float(np.square(mean_autocorrelation(people, 10)).sum()) - 1  # Bartlett's formula.
        self._observed = [covariance(person.values) for person in people]
        pairs = sum(np.outer(person.present, person.present) for person in people)
        typical = sum(self._observed) / np.maximum(pairs, 1)
        self._aligned = _aligned(people, self._observed, [typical] * len(people), self._temperature)
        self._sample = sampled(self._aligned, START_FRAMES, seed)

    def paths(self, count: int) -> tuple[list[StatePath], bool]:
        """Each person's likeliest state in each row, and whether EM converged."""
        model, aligned = self._lasting(count)[0], self._aligned
        for _ in range(ALIGNMENTS):
            shares = [probabilities.mean(0, dtype=float) for probabilities, _ in model.decode(aligned, self._workers)]
            expected = (np.tensordot(own, model.covariances, 1) for own in shares)
            aligned = _aligned(self._people, self._observed, expected, self._temperature)
        model, _, converged = _converged(model, batches(aligned), MOST_STEPS, self._workers)
        return [StatePath(own.argmax(1), moves) for own, moves in model.decode(aligned, self._workers)], converged

    def grown(self, count: int, most: int) -> int:
        """From two states or more, add any that last and that raise the likelihood by far more than chance would."""
        model, likelihood = self._lasting(count)
        size, frames = model.covariances.shape[1], sum(len(person.run) for person in self._sample)
        static = Markov.sticky(model.covariances.mean(0)[None], BLOCK, model.temperature)
        base = _converged(static, batches(self._sample), MOST_STEPS, self._workers)[1]
        while count < most:
            larger, better = self._best_start(count + 1, model.temperature)
            chance = LEAST_GAIN * (size * (size + 1) / 2 + 2 * count) / frames
            least = max(chance, LEAST_GAIN_SHARE * (likelihood - base) / (count - 1))
            if better - likelihood < least or larger.dwell.min() < self._least_dwell:
                break
            count, likelihood = count + 1, better
        return count

    def _lasting(self, count: int) -> tuple[Markov, float]:
        for factor in TEMPERINGS:
            model, likelihood = self._best_start(count, factor * self._temperature)
            if model.dwell.min() >= self._least_dwell:
                break
        return model, likelihood

    def _best_start(self, count: int, temperature: float) -> tuple[Markov, float]:
        frames = batches(self._sample)
        starts = _starts(self._sample, count, np.random.default_rng([self._seed, count]))
        tries = [
            _converged(Markov.sticky(own, 2 * BLOCK, temperature), frames, START_STEPS, self._workers) for own in starts
        ]
        return _converged(max(tries, key=lambda found: found[1])[0], frames, MOST_STEPS, self._workers)[:2]


def _aligned(
    people: Sequence[Series], observed: Sequence[Array], expected: Iterable[Array], temperature: float
) -> list[Series]:
    """Mix each person's networks so that their covariance moves to the one that their share of each state predicts.

    Otherwise states would tell people apart, and not moments. The move is along the geodesic, by the share of people's
    departures that sampling does not explain, so that people who differ only in their time in each state stay so.
    """
    departures = []
    for person, own, predicted in zip(people, observed, expected):
        block = np.ix_(person.present, person.present)
        whitening = matrix_power(predicted[block], -0.5)
        ratios, vectors = np.linalg.eigh(whitening @ (own[block] + RIDGE * np.eye(len(whitening))) @ whitening)
        departures.append((block, whitening @ vectors, np.log(ratios)))
    sampling = np.array([temperature / len(person.run) for person in people])
    spread = np.array([np.mean(logs**2) / (len(logs) + 1) for *_, logs in departures])
    individual = max(np.mean(spread - sampling), 0)
    # Someone who departs far more than the others is not one of their population, and goes by their own spread.
    individual = np.maximum(individual, spread - 2 * sampling)
    aligned = []
    for person, (block, basis, logs), share in zip(people, departures, individual / (individual + sampling)):
        mixing = np.zeros(observed[0].shape, np.float32)
        mixing[block] = basis * np.exp(-share * logs / 2) @ np.linalg.inv(basis)
        aligned.append(person.holding(person.values @ mixing))
    return aligned


def _starts(people: Sequence[Series], count: int, rng: np.random.Generator) -> Iterator[Array]:
    """The states' covariances, from clusters of short blocks along the directions in which their own vary most."""
    values = np.vstack([person.values for person in people])
    overall = covariance(values) + RIDGE * np.eye(values.shape[1])
    whitening = matrix_power(overall, -0.5).astype(np.float32)
    blocks = [(person, *block_covariances(person.values @ whitening, person, BLOCK)) for person in people]
    if sum(len(last) for *_, last in blocks) < count:
        raise InputError(f"Too few stretches of {BLOCK} usable frames are left to find {count} states.")
    points = _leading_scores(np.vstack([own - own.mean(0) for _, own, _ in blocks if len(own)]), count - 1, rng)
    members = np.concatenate([person.values[last[:, None] - np.arange(BLOCK)] for person, _, last in blocks])
    for _ in range(STARTS):
        labels = k_medians(points, seeded_centres(points, count, rng))[2]
        own = np.array([covariance(members[labels == state].reshape(-1, len(overall))) for state in range(count)])
        yield 0.8 * own + 0.2 * overall


def _leading_scores(points: Array, count: int, rng: np.random.Generator) -> Array:
    """On the first principal components, by subspace iteration."""
    basis = rng.standard_normal((points.shape[1], count + 5), np.float32)
    for _ in range(6):
        basis = np.linalg.qr(points.T @ (points @ basis))[0]
    left, sizes, _ = np.linalg.svd(points @ basis, full_matrices=False)
    return (left * sizes)[:, :count]


def _converged(model: Markov, frames: Sequence[Batch], steps: int, workers: Workers) -> tuple[Markov, float, bool]:
    before = -np.inf
    for _ in range(steps):
        model, likelihood = model.improved(frames, workers)
        if likelihood - before < TOLERANCE:
            return model, likelihood, True
        before = likelihood
    return model, likelihood, False
