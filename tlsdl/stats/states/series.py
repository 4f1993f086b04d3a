"""A person's usable frames, and the filters that make them nearly independent."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np
from scipy.special import chdtri

from tlsdl.compute.arrays import Array, divide, kernel, lengths
from tlsdl.results.records import Subject
from tlsdl.stats.networks import usable_rows

ORDER = 4  # Of each network's autoregression.
WHITE_FLOOR = 0.01  # Of the variance. Without it, whitening would raise what a band-pass filter has emptied.
NOISE_FLOOR = 1.5  # Times a network's white noise. Frequencies that hold little more than that noise stay weak.


@dataclass(frozen=True, eq=False)
class Series:
    """values : usable frames × networks, in float32, and 0 for an absent network.
    run, frame : where each row comes from.
    age : for each row, how many precede it in its unbroken stretch of frames.
    present : for each network, whether the person has it.
    """

    values: Array
    run: Array
    frame: Array
    age: Array
    present: Array

    @classmethod
    def of(cls, subject: Subject, rows: Array) -> Self:
        """These networks' raw time courses, with every run at one gain and every network at variance 1."""
        usable = subject.usable
        values = usable_rows(subject, subject.raw_time_courses[:, rows])[usable]
        run, frame = (subject.frames[name].to_numpy()[usable] for name in ("run", "frame"))
        run = np.unique(run, return_inverse=True)[1]
        values = divide(values, np.sqrt(np.bincount(run, np.vecdot(values, values)) / np.bincount(run))[run, None])
        return cls.from_rows(standardised(values), run, frame)

    @classmethod
    def from_rows(cls, values: Array, run: Array, frame: Array) -> Self:
        rows = np.arange(len(run))
        starts = np.r_[True, (np.diff(run) != 0) | (np.diff(frame) != 1)]
        return cls(values, run, frame, rows - np.maximum.accumulate(rows * starts), np.asarray(values.any(0)))

    @property
    def stretches(self) -> list[slice]:
        bounds = [*np.flatnonzero(self.age == 0), len(self.age)]
        return list(map(slice, bounds[:-1], bounds[1:]))

    def holding(self, values: Array) -> Self:
        """The same frames and networks, with other values."""
        return replace(self, values=values.astype(np.float32, copy=False))

    def autocorrelation(self, lags: int) -> Array:
        """Networks × the lags from 0, from pairs of frames within a stretch."""
        sums = _lagged_products(self.values, self.age, lags).T
        return divide(sums, sums[:, :1])


@kernel
def _lagged_products(values: Array, age: Array, lags: int) -> Array:
    sums = np.zeros((lags + 1, values.shape[1]))
    for t in range(len(values)):
        for lag in range(min(age[t], lags) + 1):
            for k in range(values.shape[1]):
                sums[lag, k] += values[t, k] * values[t - lag, k]
    return sums


def sampled(people: Sequence[Series], frames: int, seed: int) -> list[Series]:
    """As many of the people, drawn at random, as have this many frames."""
    order = np.random.default_rng(seed).permutation(len(people))
    enough = np.searchsorted(np.cumsum([len(people[index].run) for index in order]), frames)
    return [people[index] for index in order[: enough + 1]]


def mean_autocorrelation(people: Sequence[Series], lags: int) -> Array:
    """Over everyone's networks, at the lags from 0."""
    return np.vstack([person.autocorrelation(lags)[person.present] for person in people]).mean(0)


def standardised(values: Array) -> Array:
    return divide(values, np.sqrt(np.einsum("tk,tk->k", values, values) / max(len(values), 1))).astype(
        np.float32, order="C"
    )


def prewhitened(series: Series) -> Series:
    """What each network's own past does not predict. A stretch's first frames use as much past as they have."""
    lags, r = np.arange(ORDER + 1), series.autocorrelation(ORDER)
    noise = r[:, :4] @ [1, -1.5, 0.6, -0.1]  # From the variance of the third difference.
    r[:, 0] += WHITE_FLOOR + NOISE_FLOOR * noise
    matrices = r[:, abs(lags[:, None] - lags)]
    # Row p of the inverse Cholesky factor is the prediction error of order p, at variance 1, oldest frame first.
    filters = np.linalg.inv(np.linalg.cholesky(matrices)).astype(np.float32).transpose(1, 2, 0)
    return series.holding(_filtered(series.values, series.age, np.ascontiguousarray(filters)))


@kernel
def _filtered(values: Array, age: Array, filters: Array) -> Array:
    filtered = np.zeros_like(values)
    for t in range(len(values)):
        order = min(age[t], len(filters) - 1)
        for lag in range(order + 1):
            for k in range(values.shape[1]):
                filtered[t, k] += filters[order, order - lag, k] * values[t - lag, k]
    return filtered


def covariance(values: Array) -> Array:
    return (values.T @ values).astype(float) / max(len(values), 1)


def matrix_power(matrix: Array, power: float) -> Array:
    """Of a covariance. Directions that it all but lacks count as having a thousandth of the mean variance."""
    variances, vectors = np.linalg.eigh(matrix)
    return vectors * np.maximum(variances, 1e-3 * variances.mean()) ** power @ vectors.T


def without_bursts(series: Series) -> Series:
    """Frames keep their direction and the order of their lengths, and get the lengths that Gaussian frames would have.

    Otherwise a few very large frames, or many very small ones, would become a state.
    """
    values = series.values[:, series.present]
    length = lengths(values @ matrix_power(covariance(values), -0.5).astype(np.float32))
    gaussian = np.empty_like(length)
    gaussian[np.argsort(length)] = _gaussian_lengths(*values.shape)
    return series.holding(standardised(series.values * divide(gaussian, length)[:, None]))


@lru_cache(maxsize=64)
def _gaussian_lengths(count: int, dimensions: int) -> Array:
    return np.sqrt(chdtri(dimensions, 1 - (np.arange(count) + 0.5) / count))


def block_covariances(values: Array, series: Series, size: int) -> tuple[Array, Array]:
    """Whole blocks of `size` frames within stretches × their covariance's upper triangle; and each block's last row.

    Distances between these rows are those between the matrices.
    """
    last = np.flatnonzero(series.age % size == size - 1)
    blocks = values[last[:, None] - np.arange(size)]
    rows, columns = np.triu_indices(values.shape[1])
    products = (np.ascontiguousarray(blocks.mT) @ blocks).reshape(len(last), values.shape[1] ** 2)
    weights = (np.where(rows == columns, 1, np.sqrt(2)) / size).astype(np.float32)
    return products.take(rows * values.shape[1] + columns, 1) * weights, last
