"""Sparse spatiotemporal blind source separation (ssBSS; Khalid and others): layer 1 of the paper."""

import numpy as np

from tlsdl.compute.arrays import Array, unit
from tlsdl.paper.operators import Compressed, Solution, change, dct_atoms, soft, top


def ssbss(run: Compressed, start: Array, iterations: int, K: int, lambda1: float, zeta1: int, Kp: int) -> Solution:
    """Alternate smooth time courses `T` and sparse maps `S` inside the run's first `K` principal components.

    `start` is frames × sources. Each time course is made of `zeta1` of the first `Kp` DCT atoms. The solution's
    recipe is the filter `R` (sources × frames) in `S = soft(R Y, lambda1 / 2)`.
    """
    F, Z = run.F, run.Z
    gram = (Z @ Z.T).astype(np.float64)
    atoms = dct_atoms(len(F), Kp)
    atom_gram, atoms_in_F = atoms.T @ atoms, F[:, :K].T @ atoms
    T = unit(start)
    S = run.read(np.linalg.pinv(T).T)
    changes = []
    for _ in range(iterations):
        before, map_gram = T, (S @ S.T).astype(np.float64)
        energy = np.diag(map_gram)
        # Until they are smoothed, time courses are coordinates on F.
        T = unit(_solve(map_gram, S @ Z.T).T)
        if not energy.all():
            T[:, energy == 0] = F.T @ run.worst_residuals(before, S, int((energy == 0).sum()))
        U = _solve(T.T @ T, T[:K].T).T
        spectra = np.zeros((T.shape[1], Kp))
        for spectrum, products in zip(spectra, _solve(U.T @ U, U.T) @ atoms_in_F):
            chosen, weights = top(atom_gram, products, zeta1)
            spectrum[chosen] = weights
        T = unit(atoms @ spectra.T)
        A = _solve(T.T @ T, T.T @ F)  # The least-squares maps are A Z, and are never formed.
        W = _solve(A @ gram @ A.T, A @ gram[:, :K]).T
        unmixing = _solve(W.T @ W, W.T)
        S = soft(unmixing.astype(Z.dtype) @ Z[:K], lambda1 / 2)
        changes.append(change(T, before, energy))
    return Solution(T, S, changes, unmixing @ F[:, :K].T)


def _solve(gram: Array, products: Array) -> Array:
    return np.linalg.solve(gram + 1e-9 * np.eye(len(gram)), products)
