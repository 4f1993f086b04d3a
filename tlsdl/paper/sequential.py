"""Dictionary learning one atom at a time: ACSD, swsDL, and the sweep of the paper's layer 3."""

from typing import Any

import numpy as np

from tlsdl.compute.arrays import Array, kernel, lengths
from tlsdl.paper.operators import Base, Compressed, Solution, ada, change, top


def sequential(
    run: Compressed, start: Array, iterations: int, penalty: float, base: Base | None = None, zeta: int = 0
) -> Solution:
    """Sweep from the atoms `start` (frames × atoms) and empty maps.

    Without a base this is ACSD (Seghouane and Iqbal). With one it is swsDL (Khalid and Nauman 2023), and each atom
    and map is made of `zeta` of the base's.
    """
    D, X = start, np.zeros((start.shape[1], run.Z.shape[1]), run.Z.dtype)
    changes = []
    for _ in range(iterations):
        before = D
        D, C = sweep(run, D, X, penalty, base, zeta, zeta)
        changes.append(change(D, before, lengths(X) ** 2))
    return Solution(D, X, changes, C)


def sweep(
    run: Compressed, D: Array, X: Array, penalty: float, base: Base | None, zeta2: int, zeta3: int
) -> tuple[Array, Array]:
    """Refit each map (in place) and then its atom to what the others leave. Returns `D`, and `C` in `X = C Xq`."""
    base = base or Base(np.empty((len(D), 0)), X[:0])
    atoms, C = np.array(D.T, np.float64, order="C"), np.zeros((len(X), len(base.Xq)))
    products = run.read(D)  # An atom stays as it is until its turn, so one product serves the whole sweep.
    arrays = map(np.ascontiguousarray, (run.F, run.Z, base.Dq.T, base.atom_gram, base.Xq, base.map_gram))
    arguments: tuple[Any, ...] = atoms, X, C, products, *arrays, float(penalty), int(zeta2), int(zeta3)
    k = -1
    while (k := _refit(k + 1, *arguments)) < len(X):
        atoms[k] = run.worst_residuals(atoms.T, X, 1)[:, 0]
    return atoms.T, C


@kernel
def _refit(
    first: int,
    atoms: Array,
    X: Array,
    C: Array,
    products: Array,
    F: Array,
    Z: Array,
    base_atoms: Array,
    atom_gram: Array,
    base_maps: Array,
    map_gram: Array,
    penalty: float,
    zeta2: int,
    zeta3: int,
) -> int:
    """Refit the rows of `atoms` and `X` from `first` on. Stops at a map that comes out empty, and returns its row.

    The residual `E` is never formed: `dᵀE = dᵀY − (dᵀD) X` and `E xᵀ = Y xᵀ − D (X xᵀ)`.
    """
    for k in range(first, len(X)):
        x, d = X[k], atoms[k]
        x.fill(0)
        explained = (atoms @ d).astype(X.dtype) @ X
        for voxel in range(len(x)):
            x[voxel] = ada(products[k, voxel] - explained[voxel], penalty)
        if len(base_maps):
            chosen, weights = top(map_gram, (base_maps @ x).astype(np.float64), zeta3)
            _mix(base_maps, chosen, weights.astype(X.dtype), x)
            for i in range(len(chosen)):
                C[k, chosen[i]] = weights[i]
        overlaps = (X @ x).astype(np.float64)
        energy, overlaps[k] = overlaps[k], 0
        if energy == 0:
            return k
        whole, others = F @ (Z @ x).astype(np.float64), overlaps @ atoms
        for frame in range(len(d)):  # On a base, the old atom is added to the new.
            d[frame] = (whole[frame] - others[frame]) / energy + (d[frame] if len(base_maps) else 0)
        if len(base_maps):
            chosen, weights = top(atom_gram, base_atoms @ d, zeta2)
            _mix(base_atoms, chosen, weights, d)
        length = max(np.sqrt(d @ d), 1e-300)
        for frame in range(len(d)):
            d[frame] /= length
    return len(X)


@kernel
def _mix(rows: Array, chosen: Array, weights: Array, total: Array) -> None:
    """Set `total` to `weights @ rows[chosen]`, without the copy."""
    total.fill(0)
    for i in range(len(chosen)):
        row, weight = rows[chosen[i]], weights[i]
        for place in range(len(total)):
            total[place] += weight * row[place]
