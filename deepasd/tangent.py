"""Correlation matrices in the tangent space at a group's mean. Edges are the lower triangle, row by row."""

import numpy as np
from scipy import linalg

from tlsdl.compute.arrays import Array
from tlsdl.errors import InputError

# A filtered scan has fewer independent frames than an atlas has regions, and the logarithm would magnify the noise
# in its small eigenvalues.
SHRINKAGE = 0.75
_LEAST_EIGENVALUE = 1e-2  # Imputed edges can leave a matrix indefinite.


def whitener_at(mean_edges: Array) -> Array:
    """R^-½ for the reference R, the shrunk matrix of a group's mean edges."""
    power, vectors = np.linalg.eigh(_shrunk_matrix(mean_edges))
    if (power[0] - SHRINKAGE) / (1 - SHRINKAGE) < -0.1:
        raise InputError(
            "The edges do not form correlation matrices. The tangent space needs Pearson's r, as the lower triangle "
            "row by row, which is what deepasd.connectivity_features and nilearn give."
        )
    return (vectors / np.sqrt(power)) @ vectors.T


def to_tangent(edges: Array, whitener: Array) -> Array:
    """The edges of log(R^-½ C R^-½) for each person's shrunk matrix C; people × edges."""
    if np.abs(edges).max() > 1.001:
        raise InputError("The tangent space needs Pearson's r, between -1 and 1, not Fisher's z or covariances.")
    tangent = np.empty_like(edges)
    lower = np.tril_indices(len(whitener), -1)
    whitener = whitener.astype(np.float32)
    for person, row in enumerate(edges.astype(np.float32)):
        power, vectors = linalg.eigh(whitener @ _shrunk_matrix(row) @ whitener, driver="evd")
        tangent[person] = ((vectors * np.log(power.clip(_LEAST_EIGENVALUE))) @ vectors.T)[lower]
    return tangent


def _shrunk_matrix(edges: Array) -> Array:
    regions = int(np.sqrt(2 * len(edges))) + 1
    if regions * (regions - 1) != 2 * len(edges) or not len(edges):
        raise InputError(f"{len(edges)} columns are not the edges of any number of regions. Leave out the diagonal.")
    half = np.zeros((regions, regions), edges.dtype)
    half[np.tri(regions, k=-1, dtype=bool)] = (1 - SHRINKAGE) * edges
    return half + half.T + np.eye(regions, dtype=edges.dtype)
