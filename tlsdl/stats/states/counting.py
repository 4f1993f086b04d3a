"""How many states the data support, against a stationary null.

With S states, the covariance moves within S - 1 directions, and along those it persists: its value now predicts its
value once the signals' own memory has faded. So the count is one more than the number of directions in which blocks'
covariances are more autocorrelated than in any direction of phase-randomised copies (Prichard and Theiler 1994).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from math import ceil

import numpy as np
from scipy import fft, linalg

from tlsdl.compute.arrays import Array, descending_eigh
from tlsdl.compute.workers import Workers, checkpoint
from tlsdl.stats.states.series import Series, block_covariances, covariance, matrix_power, mean_autocorrelation, sampled

SURROGATES = 39  # The data must beat them all, which stationary data do once in 40.
LEAST_LEAD = 3  # In the surrogates' standard deviations. A band-pass filter's ringing at a run's ends gives a half.
MOST_STATES = 12
MOST_FRAMES = (
    30_000  # Of a larger cohort, a sample is tested. States that so many frames do not show cannot be followed.
)
MOST_DIMENSIONS = 30  # More networks are tested on their leading principal components; time grows as the fourth power.
FADED, LONGEST_MEMORY = 0.1, 20  # The signals' memory is the lag, in frames, at which their autocorrelation is this.
BLOCK = 0.4  # Of that memory. Two blocks part those that are correlated; with less, bursts of activity would count.
HORIZON = 4  # In blocks: the weight of a lag falls by e over so many.
LEAST_SHARE = 0.2  # Of the first direction's lead over the null. People's own versions of a state leave weaker traces.


@dataclass(frozen=True)
class Support:
    """persistence : of the data's leading directions, as a weighted mean autocorrelation.
    null : the largest of each surrogate that was drawn. Drawing stops once the data are beaten.
    """

    persistence: Array
    null: Array

    @property
    def count(self) -> int:
        lead = self.persistence - self.null.mean()
        least = max(LEAST_LEAD * self.null.std(), LEAST_SHARE * lead[0])
        return 1 + int(np.sum((self.persistence > self.null.max()) & (lead > least)))


def signal_memory(people: Sequence[Series]) -> int:
    faded = np.r_[mean_autocorrelation(people, LONGEST_MEMORY - 1) < FADED, True]
    return max(int(faded.argmax()), 4)


def measure_support(people: Sequence[Series], memory: int, seed: int, workers: Workers) -> Support:
    """`people` are prewhitened, and `memory` is that of their signals before."""
    people = sampled(people, MOST_FRAMES, seed)
    basis = np.eye(people[0].values.shape[1])
    if len(basis) > MOST_DIMENSIONS:
        basis = descending_eigh(covariance(np.vstack([person.values for person in people])))[1][:, :MOST_DIMENSIONS]
    runs = [run for person in people for run in _whitened_runs(person, basis)]
    persistence = partial(_persistence, runs=runs, block=ceil(BLOCK * memory))
    observed, null = persistence(None), []
    for own in workers.map(persistence, np.random.SeedSequence(seed).spawn(SURROGATES), "Surrogates"):
        null.append(own[0])
        if own[0] >= observed[0]:
            break
    return Support(observed, np.array(null))


def _whitened_runs(person: Series, basis: Array) -> list[Series]:
    """Without the person's static connectivity."""
    whitening = np.zeros((len(basis), len(basis)))
    whitening[np.ix_(person.present, person.present)] = matrix_power(covariance(person.values[:, person.present]), -0.5)
    values = person.values @ (whitening @ basis).astype(np.float32)
    runs = np.unique(person.run)[:, None] == person.run
    return [Series.from_rows(values[own], person.run[own], person.frame[own]) for own in runs]


def phase_randomised(run: Series, seed: np.random.SeedSequence) -> Array:
    """The same spectra and cross-spectra. A seed turns everyone alike, so that what people share in time stays so."""
    timeline = np.zeros((run.frame[-1] + 1, run.values.shape[1]), np.float32)
    timeline[run.frame] = run.values
    spectrum = fft.rfft(timeline, axis=0)
    turning = spectrum[1 : (len(timeline) + 1) // 2]  # The mean and Nyquist's frequency have no phase.
    turning *= np.exp(2j * np.pi * np.random.default_rng(seed).random((len(turning), 1))).astype(np.complex64)
    return fft.irfft(spectrum, len(timeline), axis=0)[run.frame]


def _persistence(seed: np.random.SeedSequence | None, runs: Sequence[Series], block: int) -> Array:
    """The leading eigenvalues of the lagged covariance of blocks' covariances, relative to that at lag 0."""
    size = runs[0].values.shape[1] * (runs[0].values.shape[1] + 1) // 2
    lagged, instant, count = np.zeros((size, size)), np.zeros((size, size)), 0
    for first in range(0, len(runs), 16):  # Products of several runs at once are faster.
        checkpoint()
        now, nearby = [np.empty((0, size), np.float32)], [np.empty((0, size), np.float32)]
        for run in runs[first : first + 16]:
            blocks = block_covariances(run.values if seed is None else phase_randomised(run, seed), run, block)[0]
            if len(blocks) > 2 * HORIZON:
                now.append(blocks - blocks.mean(0))
                nearby.append(_lag_weights(len(blocks)) @ now[-1])
        stacked = np.vstack(now)
        lagged += stacked.T @ np.vstack(nearby)
        instant += stacked.T @ stacked
        count += len(stacked)
    if not count:
        return np.zeros(1)
    instant += np.eye(size) * instant.trace() * (1 / count + 0.1 / size)  # Shrunk most where blocks are few.
    return linalg.eigvalsh(lagged, instant, subset_by_index=(max(size - MOST_STATES + 1, 0), size - 1))[::-1]


@lru_cache(maxsize=16)
def _lag_weights(count: int) -> Array:
    """Between blocks that two or more others part. They sum to 0, which undoes the bias of removing the run's mean."""
    lags = abs(np.arange(count)[:, None] - np.arange(count)) - 3
    weights = np.exp(-lags / HORIZON) * -np.expm1(-1 / HORIZON) / 2
    weights = np.where(lags >= 0, weights - weights[lags >= 0].mean(), 0)
    return np.where(abs(weights) > 1e-12, weights, 0).astype(np.float32)
