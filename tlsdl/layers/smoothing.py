"""Smooth maps by diffusion between neighbours, which serves grids, masks and meshes alike."""

from math import ceil

import numpy as np
from scipy.sparse import csr_array

from tlsdl.compute.arrays import Array, kernel


@kernel
def _diffuse(values: Array, starts: Array, neighbours: Array, rate: float, out: Array) -> None:
    """Neighbours are added six at a time while there are so many, which is twice as fast."""
    step = np.float32(rate)
    for v in range(len(values)):
        first, own = starts[v], np.float32(1 - rate * (starts[v + 1] - starts[v]))
        if starts[v + 1] - first >= 6:
            a, b, c = neighbours[first], neighbours[first + 1], neighbours[first + 2]
            d, e, f = neighbours[first + 3], neighbours[first + 4], neighbours[first + 5]
            for k in range(values.shape[1]):
                around = values[a, k] + values[b, k] + values[c, k] + values[d, k] + values[e, k] + values[f, k]
                out[v, k] = own * values[v, k] + step * around
            first += 6
        else:
            for k in range(values.shape[1]):
                out[v, k] = own * values[v, k]
        for edge in range(first, starts[v + 1]):
            for k in range(values.shape[1]):
                out[v, k] += step * values[neighbours[edge], k]


def smooth(maps: Array, neighbours: csr_array | None, sigma: float) -> Array:
    """Blur float32 rows as a Gaussian of `sigma` voxels would. Fortran order is fastest."""
    if neighbours is None or not neighbours.nnz or not sigma:
        return maps
    # Steps this small keep the checkerboard from ringing.
    steps = ceil(sigma**2 * 0.64 * np.diff(neighbours.indptr).max())
    values, buffers = np.ascontiguousarray(maps.T), np.empty((2, *maps.T.shape), maps.dtype)
    others = neighbours.indices.astype(np.uint32)  # Unsigned, so that no index is checked for counting from the end.
    for step in range(steps):
        _diffuse(values, neighbours.indptr, others, sigma**2 / (2 * steps), buffers[step % 2])
        values = buffers[step % 2]
    return values.T


def noise_like(Y: Array, neighbours: csr_array | None) -> Array:
    """White noise of Y's shape, blurred until neighbours are as alike as in `Y`."""
    noise, sigma = np.random.default_rng(0).standard_normal(Y.shape[::-1], np.float32).T, 0.2
    if neighbours is None:
        return noise

    def likeness(rows: Array) -> float:
        return float(np.vdot(rows[:8].T, neighbours @ rows[:8].T) / np.square(rows[:8]).sum())

    goal = likeness(Y[:: 1 + len(Y) // 8])
    while likeness(smooth(noise[:8], neighbours, sigma)) < goal and sigma < 8:
        sigma *= 1.1
    return smooth(noise, neighbours, sigma)


def functional_neighbours(basis: Array) -> csr_array:
    """Neighbours for voxels of unknown place: pairs that are among each other's nearest in `basis`'s leading rows."""
    from scipy.spatial import KDTree

    loadings, n = basis[:12].T, basis.shape[1]
    k = min(10, n - 1)
    nearest = KDTree(loadings).query(loadings, k + 1)[1][:, 1:]
    chosen = csr_array((np.ones(n * k, np.float32), nearest.ravel(), np.arange(n + 1) * k), (n, n))
    return csr_array(chosen.multiply(chosen.T))
