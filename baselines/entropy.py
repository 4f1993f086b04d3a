"""Entropy bounds (Li and Adalı 2010), and the sparse ICA that minimises them (Boukouvalas and others 2018)."""

from functools import cache

import numpy as np
from scipy.optimize import minimize

from tlsdl.compute.arrays import Array, kernel, lengths


@kernel
def _measures(s: float) -> tuple[float, float, float, float]:
    """The four measuring functions `G`."""
    return s**4, abs(s) / (1 + abs(s)), s * abs(s) / (10 + abs(s)), s / (1 + s * s)


@kernel
def _slopes(s: float) -> tuple[float, float, float, float]:
    """Their derivatives."""
    size = abs(s)
    return 4 * s**3, np.sign(s) / (1 + size) ** 2, size * (20 + size) / (10 + size) ** 2, (1 - s * s) / (1 + s * s) ** 2


@cache
def _table() -> tuple[Array, Array]:
    """Bounds of the form `entropy ≤ intercept + c · mean(G)`, for a source of mean 0 and variance 1.

    Each is the source's cross-entropy with a density `exp(−a s² − b s − c G(s)) / Z`, whose intercept is `a + log Z`.
    It is tightest for the maximum-entropy density, where `a` and `b` minimise the intercept. Returns the intercepts,
    and for each a row with its `c` in its function's place.
    """
    t = np.linspace(-4.8, 4.8, 1201)
    s, log_widths = np.sinh(t) / 2, np.log(np.cosh(t) / 2 * (t[1] - t[0]))
    powers, values = np.array([s * s - 1, s]), np.array([_measures(point) for point in s]).T
    intercepts, multipliers = [np.log(2 * np.pi * np.e) / 2], [np.zeros(4)]
    # With a negative multiplier, x⁴ has no density.
    for function, sign in [(0, 1), *((function, sign) for function in (1, 2, 3) for sign in (1, -1))]:
        ab = np.array([0.5, 0.0])
        for c in sign * np.geomspace(0.01, 30, 90):
            ab, intercept = _tighten(ab, powers, log_widths - c * values[function])
            intercepts.append(intercept)
            multipliers.append(c * np.eye(4)[function])
    return np.array(intercepts), np.array(multipliers)


def _tighten(ab: Array, powers: Array, log_rest: Array) -> tuple[Array, float]:
    """Newton's method on the intercept, halving any step that raises it."""
    best, step = np.inf, np.zeros(2)
    for _ in range(50):
        log_density = log_rest - (ab + step) @ powers
        density = np.exp(log_density - log_density.max())
        intercept = log_density.max() + np.log(density.sum())
        if intercept > best:
            step /= 2
            continue
        ab, best = ab + step, intercept
        density /= density.sum()
        mean = powers @ density
        step = np.linalg.solve((powers * density) @ powers.T - np.outer(mean, mean), mean)
        if step @ mean < 1e-7:
            break
    return ab, best


def entropy_bounds(S: Array, sparsity: float = 0.0, sharpness: float = 1.0) -> tuple[Array, Array]:
    """For each row of `S` (mean 0, variance 1): its tightest bound plus `sparsity · mean √(s² + 1/sharpness)`.

    Also returns the derivative of that with respect to each value in `S`.
    """
    intercepts, multipliers = _table()
    means = _means(S, 1 / sharpness)
    bounds = intercepts + means[:, :4] @ multipliers.T
    weights = np.column_stack([multipliers[bounds.argmin(1)], np.full(len(S), sparsity)]) / S.shape[1]
    return bounds.min(1) + sparsity * means[:, 4], _derivatives(S, weights, 1 / sharpness)


@kernel
def _means(S: Array, softness: float) -> Array:
    means = np.empty((len(S), 5))
    for k in range(len(S)):
        first = second = third = fourth = size = 0.0
        for voxel in range(S.shape[1]):
            s = S[k, voxel]
            G = _measures(s)
            first, second, third, fourth = first + G[0], second + G[1], third + G[2], fourth + G[3]
            size += np.sqrt(s * s + softness)
        for place, total in enumerate((first, second, third, fourth, size)):
            means[k, place] = total / S.shape[1]
    return means


@kernel
def _derivatives(S: Array, weights: Array, softness: float) -> Array:
    result = np.empty_like(S)
    for k in range(len(S)):
        a, b, c, d, e = weights[k]
        for voxel in range(S.shape[1]):
            s = S[k, voxel]
            g = _slopes(s)
            result[k, voxel] = a * g[0] + b * g[1] + c * g[2] + d * g[3] + e * s / np.sqrt(s * s + softness)
    return result


def sparse_ica(
    Z: Array, start: Array, sparsity: float, sharpness: float, steps: int
) -> tuple[Array, list[float], bool]:
    """The `W`, with rows of length 1, that minimises the sum of `entropy_bounds(W Z)` less `log |det W|`.

    `Z` is centred and white. Also returns that cost after each step, and whether it stopped falling within `steps`.
    """
    Z = np.ascontiguousarray(Z, np.float64)

    def cost(flat: Array) -> tuple[float, Array]:
        size = lengths(flat.reshape(start.shape))[:, None]
        W = flat.reshape(start.shape) / size
        bounds, derivatives = entropy_bounds(W @ Z, sparsity, sharpness)
        gradient = derivatives @ Z.T - np.linalg.inv(W).T
        gradient -= W * (gradient * W).sum(1, keepdims=True)
        return bounds.sum() - np.linalg.slogdet(W)[1], (gradient / size).ravel()

    costs: list[float] = []
    found = minimize(
        cost,
        start.ravel(),
        method="L-BFGS-B",
        jac=True,
        callback=lambda intermediate_result: costs.append(float(intermediate_result.fun)),
        options={"maxiter": steps, "ftol": 1e-7},
    )
    W = found.x.reshape(start.shape)
    return W / lengths(W)[:, None], costs or [float(found.fun)], found.nit < steps
