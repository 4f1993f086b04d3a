"""Tell outliers from the networks' own activity."""

import numpy as np

from tlsdl.compute.arrays import Array, divide, kernel, lengths, principal_courses

_WINDOW = 11  # A running median this long sees through bursts of five frames.
_VOXELS = 2000
LEAP_SDS, LEAP_RATIO = 5, 1.75  # A leap exceeds the typical frame's by both.
MAD_TO_SD = 1.4826


def _running_median(series: Array, run: Array) -> Array:
    parts = np.split(series.astype(np.float32, order="C"), np.flatnonzero(np.diff(run)) + 1)
    return np.vstack([_medians(np.pad(part, ((_WINDOW // 2,), (0,)), "reflect")) for part in parts])


@kernel
def _medians(padded: Array) -> Array:
    """Half a bubble sort of each window, across all the columns at once."""
    medians = np.empty_like(padded[_WINDOW - 1 :])
    for frame in range(len(medians)):
        window = padded[frame : frame + _WINDOW].copy()
        for last in range(_WINDOW - 1, _WINDOW // 2 - 1, -1):
            for row in range(last):
                low, high = window[row], window[row + 1]
                for v in range(len(low)):
                    low[v], high[v] = min(low[v], high[v]), max(low[v], high[v])
        medians[frame] = window[_WINDOW // 2]
    return medians


def _excursions(courses: Array, run: Array) -> Array:
    """Each time course less its running median, in robust standard deviations."""
    residual = courses.astype(np.float32) - _running_median(courses, run)
    # The median is often the frame's own value, so take the scale from higher up than the middle.
    return divide(residual, np.quantile(abs(residual), 0.75, axis=0) / 1.15)


def spike_frames(courses: Array, run: Array) -> Array:
    """The frames in which most networks leap at once. Neural events move few of them, however strongly."""
    z = abs(_excursions(courses, run))
    return np.median(z, axis=1) > 2.2 + 3.5 / np.sqrt(z.shape[1]) + 4 / z.shape[1] ** 2


def leaping_frames(Y: Array, run: Array, networks: int) -> Array:
    """The frames in which the voxels of `Y` lie far from their running median, as when the head jerks.

    Where a few `networks` stand clear of all noise, their events would leap as far, so they are taken out first.
    """
    Y = Y[:, :: 1 + Y.shape[1] // _VOXELS]
    floor = 0.5 * np.median(lengths(Y))
    if networks:
        F = principal_courses(Y, networks)[1].astype(Y.dtype)
        Y = Y - F @ (F.T @ Y)
    size = lengths(Y - _running_median(Y, run))
    typical = np.median(size)
    return size > max(typical + LEAP_SDS * MAD_TO_SD * np.median(abs(size - typical)), LEAP_RATIO * typical, floor)


def split_outliers(courses: Array, flagged: Array, run: Array) -> Array:
    """Ψ: how far flagged frames, and lone spikes in one network, lie from the line through their neighbours."""
    z = _excursions(courses, run)
    beside = np.maximum(abs(np.roll(z, 1, 0)), abs(np.roll(z, -1, 0)))
    outlying = flagged[:, None] | ((abs(z) > 10) & (beside < 0.2 * abs(z)))  # Faster than blood flow can change.
    Psi, frames = np.zeros_like(courses), np.arange(len(courses))
    for course, bad, spikes in zip(courses.T, outlying.T, Psi.T):
        spikes[bad] = course[bad] - np.interp(frames[bad], frames[~bad], course[~bad])
    return Psi


def without_spikes(courses: Array, run: Array) -> Array:
    """Less the outliers that the time courses show by themselves. Columns of zeros stay so."""
    present = courses.any(0)
    return courses - split_outliers(courses, spike_frames(courses[:, present], run), run) if present.any() else courses
