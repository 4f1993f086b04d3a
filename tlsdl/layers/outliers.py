"""Layer 3: tell outliers from the networks' own activity."""

import numpy as np
from scipy.ndimage import median_filter

from tlsdl.compute.arrays import Array, divide, lengths

_WINDOW = 11  # A running median this long sees through bursts of five frames.
MAD_TO_SD = 1.4826


def _excursions(courses: Array, run: Array) -> Array:
    """Each time course less its running median, in robust standard deviations."""
    parts = np.split(courses, np.flatnonzero(np.diff(run)) + 1)
    residual = courses - np.vstack([median_filter(part, (_WINDOW, 1), mode="mirror") for part in parts])
    # The median is often the frame's own value, so take the scale from higher up than the middle.
    return divide(residual, np.quantile(abs(residual), 0.75, axis=0) / 1.15)


def spike_frames(courses: Array, run: Array) -> Array:
    """The frames in which most networks leap at once. Neural events move few of them, however strongly."""
    z = abs(_excursions(courses, run))
    return np.median(z, axis=1) > 2.2 + 3.5 / np.sqrt(z.shape[1]) + 4 / z.shape[1] ** 2


def _stands_out(energy: Array, floor: float) -> Array:
    typical = np.median(energy)
    return energy > max(typical + 6 * MAD_TO_SD * np.median(abs(energy - typical)), 2 * typical, floor)


def high_residual_frames(residual: Array, run: Array, frame_energy: float) -> Array:
    """The frames whose voxels hold, or jump by, far more than usual of what the networks do not explain.

    `residual` is frames × voxels, and `frame_energy` is a typical frame's, networks included.
    """
    energy, steps = lengths(residual) ** 2, lengths(np.diff(residual, axis=0)) ** 2
    within = np.diff(run) == 0
    flagged = _stands_out(energy, 0.25 * frame_energy)
    # The step back from a spike is no second event.
    flagged[1:] |= _stands_out(np.where(within, steps, np.median(steps)), 0.25 * frame_energy) & ~flagged[:-1]
    return flagged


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
