"""What else unmixing asks for. Each takes W, and gives a value with its gradient and curvature in the relative step."""

import numpy as np

from tlsdl.compute.arrays import Array, kernel

_CHANCE = 0.15  # About the largest correlation that unrelated time courses show.


def distinct_courses(W: Array, *, gram: Array, weight: float) -> tuple[float, Array, Array]:
    """Pull small correlations between time courses to 0, and let go of large ones, which are real.

    `gram` is DᵀD for the time courses at W = I.
    """
    A = np.linalg.inv(W)
    covariance = A.T @ gram @ A
    size = np.sqrt(covariance.diagonal())
    ratio = size[:, None] / size
    r = covariance / size[:, None] / size
    r.flat[:: len(W) + 1] = 0
    pull = weight * np.exp(-0.5 * (r / _CHANCE) ** 2)
    value = _CHANCE**2 / 2 * (weight - pull).sum()
    pull.flat[:: len(W) + 1] = 0
    slope = pull * r
    gradient = ((r + np.eye(len(W))) @ (np.diag((slope * r).sum(0)) - slope)) * ratio
    return value, gradient, pull * ratio**2


@kernel
def _peakedness(S: Array, size: Array, slope: Array, sums: Array) -> None:
    """For each row, of u = s / size: the sums of √(u² + 0.1), of its slope times u, and of its curvature."""
    for k in range(S.shape[0]):
        value = along = bend = np.float32(0)
        inverse_size = np.float32(1 / size[k])
        for v in range(S.shape[1]):
            u = S[k, v] * inverse_size
            magnitude = np.sqrt(u * u + np.float32(0.1))
            inverse = np.float32(1) / magnitude
            slope[k, v] = u * inverse
            value += magnitude
            along += u * u * inverse
            bend += np.float32(0.1) * inverse * inverse * inverse
        sums[0, k], sums[1, k], sums[2, k] = value, along, bend


def sparse_detail(W: Array, *, detail: Array, gram: Array, weight: float) -> tuple[float, Array, Array]:
    """Ask for maps whose fine detail is sparse: the log of its mean magnitude over its root mean square.

    Gaussian noise gives the same ratio in every direction, so it does not pull. `gram` is the detail's mean product.
    """
    S = W.astype(np.float32) @ detail
    covariance = W @ gram @ W.T
    size = np.sqrt(covariance.diagonal())
    slope, sums = np.empty_like(S), np.empty((3, len(W)))
    _peakedness(S, size, slope, sums)
    value, along, bend = sums / S.shape[1]
    gradient = ((slope @ S.T) / S.shape[1] - (along / size)[:, None] * covariance) / (value * size)[:, None]
    curvature = (np.maximum((bend - along) / value, 0.05) / size**2)[:, None] * size**2
    curvature.flat[:: len(W) + 1] = 0
    return weight * np.log(value).sum(), weight * gradient, weight * curvature


def near(W: Array, *, anchors: Array) -> tuple[float, Array, Array]:
    """Pull each map toward an anchor, by its length · (1 − cosine). `anchors` are like W, on whitened data."""
    size, weight = np.sqrt((W * W).sum(1)), np.sqrt((anchors * anchors).sum(1))
    directions = W / size[:, None]
    along, cosines, ratio = anchors @ directions.T, directions @ directions.T, size / size[:, None]
    gradient = (along.diagonal()[:, None] * cosines - along) * ratio
    return float(weight.sum() - along.trace()), gradient, weight[:, None] * ratio**2 * (1 - cosines**2)
