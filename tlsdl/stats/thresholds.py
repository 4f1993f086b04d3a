"""Thresholds that allow for testing many voxels: random-field theory and the false discovery rate."""

import numpy as np
from scipy.sparse import csr_array
from scipy.special import gammaln, ndtr, ndtri, ndtri_exp, stdtr

from tlsdl.compute.arrays import Array
from tlsdl.errors import InputError


def t_to_z(t: Array, dof: float) -> Array:
    """The z with the same tail probability as Student's t, in float32."""
    # z is nearly equal to w, so a small table of their difference is exact enough, and has no tail to underflow in.
    knots = np.linspace(0, min(36, 20 * np.sqrt(dof)), 2000)
    gaps = -ndtri(stdtr(dof, -np.sqrt(dof * np.expm1(knots**2 / dof)))) - knots
    w = np.sqrt(dof * np.log1p(np.square(t, dtype=float) / dof))
    return np.copysign(w + np.interp(w, knots, gaps), t).astype(np.float32)


def intrinsic_volumes(neighbours: csr_array) -> Array:
    """A search region's Euler characteristic, length, area and volume, in units of the distance between neighbours.

    The region is the edges, triangles, squares and cubes of the graph, so it may be a grid, a mesh, or both.
    """
    two_steps = neighbours @ neighbours
    corners = (two_steps * neighbours).sum(axis=1, dtype=float)
    triangles, on_grid = corners.sum() / 6, np.flatnonzero(corners == 0)
    grid, two_steps = (matrix[on_grid][:, on_grid] for matrix in (neighbours, two_steps))
    two_steps.setdiag(0)
    diagonals = (two_steps == 2).astype(np.float32)
    squares = diagonals.nnz / 4
    across = (grid @ diagonals) == 3  # A cube's far corner is diagonal to three of a voxel's neighbours.
    cubes = (across.nnz - (across * grid).count_nonzero()) / 8
    edges = neighbours.nnz / 2
    return np.array(
        [
            neighbours.shape[0] - edges + triangles + squares - cubes,
            edges - 1.5 * triangles - 2 * squares + 3 * cubes,
            np.sqrt(3) / 4 * triangles + squares - 3 * cubes,
            cubes,
        ]
    )


def random_field_threshold(
    volumes: Array | None, n_voxels: int, correlation: float | None, dof: float, p: float = 0.001
) -> float:
    """The |z| that a smooth t field with no signal exceeds anywhere with probability `p` (Worsley et al. 1996).

    `volumes` are from `intrinsic_volumes`, and `correlation` is the residuals' between neighbours. Bonferroni's bound
    is taken where it is lower, as for rough fields and few degrees of freedom, and where there is no geometry.
    """
    from scipy.optimize import brentq

    require_level(p)
    bonferroni = float(-ndtri_exp(np.log(p / 2 / n_voxels)))
    if volumes is None or correlation is None or correlation <= 0 or dof <= 3:
        return bonferroni
    roughness = -2 * np.log(min(correlation, 1))
    sizes = volumes * (roughness / (2 * np.pi)) ** (np.arange(4) / 2) / np.array([1, *[np.sqrt(2 * np.pi)] * 3])
    sizes[0] = max(sizes[0], 1)  # Holes in a mask do not make peaks rarer.
    ratio = np.exp(gammaln((dof + 1) / 2) - gammaln(dof / 2)) / np.sqrt(dof / 2)

    def excess(t: float) -> float:
        peaks = (1 + t**2 / dof) ** ((1 - dof) / 2) * np.array([1, ratio * t, (dof - 1) / dof * t**2 - 1])
        return sizes[0] * stdtr(dof, -t) + max(sizes[1:] @ peaks, 0) - p / 2

    if excess(1) < 0 or excess(1e4) > 0:
        return bonferroni
    return min(float(t_to_z(np.array(brentq(excess, 1, 1e4)), dof)), bonferroni)


def fdr(p: Array) -> Array:
    """Benjamini and Hochberg's adjusted p values, over every entry that is not NaN."""
    tested = np.flatnonzero(~np.isnan(p))
    tested = tested[np.argsort(p.flat[tested])[::-1]]
    q = np.full(p.shape, np.nan, p.dtype)
    q.flat[tested] = np.minimum.accumulate(p.flat[tested] * (len(tested) / np.arange(len(tested), 0, -1)))
    return q


def fdr_threshold(z: Array, q: float = 0.05) -> float:
    """The least |z| that is kept at a false discovery rate of `q`; infinite if none is."""
    require_level(q)
    return float(abs(z)[fdr(2 * ndtr(-abs(z))) <= q].min(initial=np.inf))


def require_level(level: float) -> None:
    if not 0 < level < 1:
        raise InputError(f"A significance level is between 0 and 1, such as 0.05. It was {level!r}.")
