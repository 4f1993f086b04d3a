"""The notation that the paper's solvers share.

`Y` is frames × voxels, `D` frames × atoms with columns of length 1, and `X` atoms × voxels. Whatever has a column for
each voxel is in the float type of the data; everything else is float64.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tlsdl.cohort import StoredArray
from tlsdl.compute.arrays import Array, kernel, lengths, unit


@dataclass(frozen=True)
class Compressed:
    """`Y = F Z`, where the columns of `F` are Y's left singular vectors, largest first."""

    F: Array
    Z: Array

    def read(self, D: Array) -> Array:
        """`Dᵀ Y`."""
        return (D.T @ self.F).astype(self.Z.dtype) @ self.Z

    def times(self, X: Array) -> Array:
        """`Y Xᵀ`, for one map or many."""
        return self.F @ (self.Z @ X.T)

    @cached_property
    def energy(self) -> Array:
        """Each voxel's sum of squares."""
        return lengths(self.Z, 0) ** 2

    def worst_residuals(self, D: Array, X: Array, count: int) -> Array:
        """The unit residuals (frames × count) of the voxels that `D X` fits worst: new starts for unused atoms."""
        gain = 2 * self.read(D) - (D.T @ D).astype(X.dtype) @ X
        spared = np.einsum("kv,kv->v", X, gain) - self.energy
        worst = np.resize(np.argpartition(spared, range(min(count, len(spared))))[:count], count)
        return unit(self.F @ self.Z[:, worst] - D @ X[:, worst])


class Base:
    """Atoms `Dq` (frames × atoms) and maps `Xq` (maps × voxels) that a subject's own are built from."""

    def __init__(self, Dq: Array, Xq: Array, map_gram: Array | None = None) -> None:
        self.Dq, self.atom_gram = np.asfortranarray(Dq), Dq.T @ Dq
        self.Xq, self.map_gram = Xq, (Xq @ Xq.T).astype(np.float64) if map_gram is None else map_gram


@dataclass(frozen=True)
class Solution:
    """What a solver learned from one subject.

    changes : for each iteration, how far it moved the atoms (see `change`).
    recipe : how to get `X` on other voxels. On a base it is `C` in `X = C Xq`; each solver says what else it is.
    outliers : Ψ, frames × atoms, where a solver splits it off. It is zero but for the outlier frames.
    """

    D: Array
    X: Array
    changes: list[float]
    recipe: Array
    outliers: Array | None = None


@dataclass(frozen=True)
class StoredSolution:
    """A `Solution` between layers: its atoms, its maps on the sampled voxels and on all, and its outliers."""

    atoms: StoredArray
    sample: StoredArray
    maps: StoredArray
    outliers: StoredArray | None
    changes: list[float]

    def free(self) -> None:
        for stored in self.atoms, self.sample, self.maps:
            stored.free()


def change(D: Array, before: Array, energy: Array) -> float:
    """The root mean square distance that atoms moved, each weighted by its map's `energy`: spare atoms never settle."""
    return float(np.sqrt(((D - before) ** 2).sum(0) @ energy / (energy.sum() or 1)))


def dct_atoms(frames: int, count: int) -> Array:
    """The first `count` cosines after the constant (frames × count), centred and of length 1."""
    atoms = np.cos(np.pi / frames * np.outer(np.arange(frames), np.arange(1, count + 1)))
    return unit(atoms - atoms.mean(0))


def soft(x: Array, threshold: Array | float) -> Array:
    """Move each value toward zero by `threshold`, and no further than zero."""
    return x - np.clip(x, -threshold, threshold)


@kernel
def ada(value: float, penalty: float) -> float:
    """The adaptive threshold `soft(x, λ / (2|x|))` of one number, which spares large values."""
    return value - penalty / (2 * value) if 2 * value * value > penalty else 0.0


@kernel
def top(gram: Array, products: Array, count: int) -> tuple[Array, Array]:
    """Project `y` on the `count` columns of `B` with the largest `|Bᵀy|`, given `BᵀB` and `Bᵀy` in float64.

    Returns those columns' numbers and their least-squares coefficients. A column that the ones before it already
    span gets 0, which leaves the projection as it is: bases repeat the same network once for each subject.
    """
    count = min(count, len(products))
    chosen, left = np.empty(count, np.int64), np.abs(products)
    # Cholesky's factor, with the reciprocal of its diagonal kept apart, and the forward substitution.
    L, reciprocal, solved = np.empty((count, count)), np.zeros(count), np.empty(count)
    for i in range(count):
        best = 0
        for j in range(len(left)):
            if left[j] > left[best]:
                best = j
        chosen[i], left[best] = best, -1.0
        pivot, rest = gram[best, best], products[best]
        for j in range(i):
            value = gram[best, chosen[j]]
            for k in range(j):
                value -= L[i, k] * L[j, k]
            L[i, j] = value * reciprocal[j]
            pivot -= L[i, j] ** 2
            rest -= L[i, j] * solved[j]
        if pivot > 1e-5 * gram[best, best]:
            reciprocal[i] = 1 / np.sqrt(pivot)
        solved[i] = rest * reciprocal[i]
    for i in range(count - 1, -1, -1):
        solved[i] *= reciprocal[i]
        for j in range(i):
            solved[j] -= L[i, j] * solved[i]
    return chosen, solved
