"""Clusters on a graph of neighbours, so that volumes, surfaces and CIFTI are alike."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from tlsdl.compute.arrays import Array, kernel


def tfce(values: Array, neighbours: csr_array) -> Array:
    """Threshold-free cluster enhancement (Smith and Nichols 2009): ∫ √extent(h) h² dh up to each value's size.

    Positive and negative values cluster apart, and both come out positive. The integral is exact, with no step in h.
    """
    order = np.argsort(-abs(values)).astype(np.int32)
    return _enhance(values, order, neighbours.indptr, neighbours.indices)


@kernel
def _enhance(values: Array, order: Array, starts: Array, neighbours: Array) -> Array:
    """Add voxels from the highest down. Each joins the clusters that it touches, and becomes their root."""
    n = len(values)
    root, parent = np.full(n, -1, np.int32), np.full(n, -1, np.int32)
    extent, enhanced = np.ones(n, np.float32), np.zeros(n, np.float32)
    for v in order:
        root[v] = v
        for other in neighbours[starts[v] : starts[v + 1]]:
            if root[other] >= 0 and values[other] * values[v] > 0:
                while root[other] != other:
                    root[other] = root[root[other]]
                    other = root[other]
                if other != v:
                    root[other] = parent[other] = v
                    extent[v] += extent[other]
    for v in order[::-1]:  # A cluster keeps its extent from its root's height down to its parent's.
        height, below = abs(values[v]), abs(values[parent[v]]) if parent[v] >= 0 else 0.0
        enhanced[v] = np.sqrt(extent[v]) * (height**3 - below**3) / 3 + (enhanced[parent[v]] if parent[v] >= 0 else 0)
    return enhanced


def find_clusters(signs: Array, neighbours: csr_array | None) -> list[Array]:
    """The columns of each connected set with one sign, largest first. Zeros belong to none."""
    clusters = []
    for columns in np.flatnonzero(signs > 0), np.flatnonzero(signs < 0):
        touching = csr_array((len(columns), len(columns))) if neighbours is None else neighbours[columns][:, columns]
        if len(columns):
            labels = connected_components(touching, directed=False)[1]
            clusters += np.split(columns[np.argsort(labels, kind="stable")], np.cumsum(np.bincount(labels))[:-1])
    return sorted(clusters, key=len, reverse=True)
