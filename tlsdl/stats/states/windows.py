"""Sliding windows and k-means, after Allen et al. 2014."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import gaussian_filter1d

from tlsdl.compute.arrays import Array, divide
from tlsdl.compute.workers import Workers
from tlsdl.errors import InputError
from tlsdl.stats.states.clustering import distances, k_medians, seeded_centres
from tlsdl.stats.states.paths import StatePath
from tlsdl.stats.states.series import Series

WIDTH_SECONDS, WIDTH_FRAMES = 44, 22  # The second is for scans whose repetition time is unknown.
TAPER_SIGMA = 3  # In frames.
STARTS = 20
_MOST_VALUES = 1 << 24  # Of the windows that are clustered. Beyond that they are taken at even steps.


def window_paths(people: Sequence[Series], count: int, width: int, seed: int, workers: Workers) -> list[StatePath]:
    """The state of the window around each row, and -1 in a stretch that is shorter than half a window."""
    size = people[0].values.shape[1]
    step = 1 + sum(len(person.run) for person in people) * size * (size - 1) // 2 // _MOST_VALUES
    samples = workers.map(partial(_sample, width=width, step=step), people, "Windows")
    windows, exemplars = map(np.vstack, zip(*samples))
    if len(windows) < count:
        raise InputError(f"Too few stretches of usable frames hold half a window of {width}. Use a shorter window.")
    exemplars, rng = exemplars if len(exemplars) >= count else windows, np.random.default_rng(seed)
    tries = (k_medians(exemplars, seeded_centres(exemplars, count, rng)) for _ in range(STARTS))
    centres = k_medians(windows, min(tries, key=lambda found: found[0])[1])[1]
    return list(workers.map(partial(_nearest, width=width, centres=centres), people, "Windows"))


def correlations(person: Series, width: int) -> tuple[Array, Array]:
    """Windows × Fisher's z for each pair, NaN for an absent network; and each window's middle row.

    A window is a rectangle of `width` frames convolved with a Gaussian, and is cut off where its stretch ends.
    """
    taper = gaussian_filter1d(np.pad(np.ones(width, np.float32), 2 * TAPER_SIGMA), TAPER_SIGMA, mode="constant")
    margins = len(taper) // 2, (len(taper) - 1) // 2
    rows, columns = np.triu_indices(person.values.shape[1], 1)
    found, middles = [np.empty((0, len(rows)), np.float32)], [np.empty(0, int)]
    for stretch in (each for each in person.stretches if each.stop - each.start >= width / 2):
        values = person.values[stretch]
        weights = sliding_window_view(np.pad(np.ones(len(values), np.float32), margins), len(taper)) * taper
        weights = (weights / weights.sum(1, keepdims=True))[:, None]
        frames = sliding_window_view(np.pad(values, (margins, (0, 0))), len(taper), axis=0)
        frames = (frames - np.vecdot(frames, weights)[..., None]) * np.sqrt(weights)
        frames = divide(frames, np.sqrt(np.vecdot(frames, frames))[..., None])
        found.append(np.arctanh((frames @ frames.mT)[:, rows, columns].clip(-0.999, 0.999)))
        middles.append(np.arange(stretch.start, stretch.stop))
    return np.where(person.present[rows] & person.present[columns], np.vstack(found), np.nan), np.concatenate(middles)


def _sample(person: Series, width: int, step: int) -> tuple[Array, Array]:
    """Windows at even steps, and among them the exemplars: where the variance over pairs has a local maximum."""
    windows = correlations(person, width)[0][::step].copy()
    variance = np.nan_to_num(windows).var(1)
    return windows, windows[1:-1][(variance[1:-1] > variance[:-2]) & (variance[1:-1] >= variance[2:])]


def _nearest(person: Series, width: int, centres: Array) -> StatePath:
    windows, middles = correlations(person, width)
    sequence = np.full(len(person.run), -1)
    sequence[middles] = distances(windows, centres).argmin(1)
    return StatePath.counted(person, sequence, len(centres))
