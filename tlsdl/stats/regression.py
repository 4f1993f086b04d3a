"""Least squares on time series whose noise is autocorrelated and has gaps. Everything here is arrays."""

from dataclasses import dataclass

import numpy as np
from scipy import fft
from scipy.special import ndtri, stdtr

from tlsdl.compute.arrays import Array, divide, slow_cosines


@dataclass(frozen=True)
class Effects:
    """Contrasts × series. `dof` is how well the standard error is known."""

    effect: Array
    error: Array
    dof: Array

    @property
    def t(self) -> Array:
        return divide(self.effect, self.error)

    @property
    def z(self) -> Array:
        tail = np.maximum(stdtr(self.dof, -abs(self.t)), np.finfo(float).tiny)
        return -np.sign(self.t) * ndtri(tail)


def regress(Y: Array, weights: Array, design: Array, runs: Array, usable: Array, drift: float) -> Effects:
    """The contrasts `weights @ Y`, with standard errors from the spectrum of each run's residual.

    Y, design : frames × series and frames × regressors, centred in each run, and 0 where `usable` is false.
    weights : contrasts × frames, in the span of the design.
    runs : each frame's run.
    drift : the highest frequency that cleaning removed, in cycles a frame.
    """
    vectors, sizes, _ = np.linalg.svd(design, full_matrices=False)
    basis = vectors[:, sizes > 1e-6 * sizes.max()]
    residual = Y - basis @ (basis.T @ Y)
    variance, uncertainty = np.zeros((2, len(weights), Y.shape[1]))
    for run in np.unique(runs[usable]):
        rows = runs == run
        part, dof = _variance(residual[rows], weights[:, rows], basis[rows], usable[rows], drift)
        variance += part
        uncertainty += divide(part**2, dof)
    return Effects(weights @ Y, np.sqrt(variance), np.maximum(divide(variance**2, uncertainty), 1))


def _variance(residual: Array, weights: Array, basis: Array, usable: Array, drift: float) -> tuple[Array, Array]:
    """One run's share of each contrast's variance, and Satterthwaite's degrees of freedom for it."""
    n = len(residual)
    size = fft.next_fast_len(2 * n, real=True)

    def lagged(series: Array) -> Array:
        return fft.irfft(abs(fft.rfft(series, size, axis=0)) ** 2, size, axis=0)

    def spectrum(products: Array) -> Array:
        return fft.fft(products * window[:, None], axis=0).real

    lag = np.minimum(np.arange(size), size - np.arange(size)) / min(3 * np.sqrt(n), n / 2)
    window = np.where(lag < 0.5, 1 - 6 * lag**2 + 6 * lag**3, 2 * np.maximum(1 - lag, 0) ** 3)  # Parzen's.
    pairs = np.maximum(lagged(usable.astype(float)), 1)[:, None]
    noise = np.maximum(spectrum(lagged(residual) / pairs), 0)
    passed = np.maximum(spectrum(lagged(weights.T)), 0).T

    # The residual lacks the power that the design and the high-pass took, at just the contrasts' frequencies.
    removed = np.hstack([np.linalg.qr(slow_cosines(n, drift) * usable[:, None])[0], basis])
    left = np.clip(1 - spectrum(lagged(removed).sum(1, keepdims=True) / pairs), 0.01, 1)
    share = divide(passed @ left, passed.sum(1, keepdims=True))
    passed_noise = passed @ noise / size
    return divide(passed_noise, share), usable.sum() * divide(passed_noise**2, passed**2 @ (noise**2 / left) / size)
