"""Power in bands of frequency, for series with runs and gaps."""

import numpy as np
from scipy.fft import dct

from tlsdl.compute.arrays import Array, divide, orthonormal

N_BANDS = 24  # Their edges rise as squares, since the noise's spectrum changes fastest where it is slow.
_PASSED = 0.05  # A frequency with less than this share of the strong ones' power counts as filtered out.


def band_power(series: Array, run: Array, frame: Array) -> Array:
    """Bands × columns, for rows that are these frames of these runs. Frames without a row count as 0."""
    power = np.zeros((N_BANDS, series.shape[1]))
    for own in (run == number for number in np.unique(run)):
        places = frame[own] - frame[own][0]
        filled = np.zeros((places[-1] + 1, series.shape[1]))
        filled[places] = series[own]
        np.add.at(power, _bands(len(filled)), dct(filled, axis=0, norm="ortho") ** 2)
    return power


def _bands(n_frames: int) -> Array:
    return (N_BANDS * np.sqrt(np.arange(n_frames) / n_frames)).astype(int)


def noise_spectrum(residual: Array, courses: Array, run: Array, frame: Array, drift: float) -> Array:
    """The noise's power in each band, where 1 is that of white noise with the `residual` columns' variance.

    A residual lacks what the regression on `courses` and the high-pass at `drift` cycles a frame took, and that is just
    where the networks' frequencies are. So its power is divided by the degrees of freedom that each band has left.
    """
    left = -band_power(orthonormal(courses.T).T, run, frame).sum(1)
    for frames in (frame[run == number] for number in np.unique(run)):
        length = np.ptp(frames) + 1
        left += np.bincount(_bands(length)[int(2 * length * drift) + 1 :], minlength=N_BANDS) * len(frames) / length
    power = band_power(residual, run, frame).sum(1)
    known = left > 0.5
    spectrum = np.interp(np.arange(N_BANDS), np.flatnonzero(known), power[known] / left[known]) if known.any() else 1
    return divide(np.ones(N_BANDS) * spectrum * left.sum(), power.sum())


def independent_frames(Y: Array) -> int:
    """How many frequencies of frames × voxels hold data. A band-pass filter, or slow noise, leaves few."""
    power = (dct(Y, axis=0, norm="ortho") ** 2).sum(1)
    return int(np.count_nonzero(power > _PASSED * np.quantile(power, 0.95)))
