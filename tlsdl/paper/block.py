"""Subject-wise block dictionary learning (swbDL; Khalid and Nauman 2023): layer 2 of the paper."""

import numpy as np

from tlsdl.compute.arrays import Array, gram_inverse, unit
from tlsdl.paper.operators import Base, Compressed, Solution, change, soft


def swbdl(
    run: Compressed, start: Array, base: Base, iterations: int, lambda2: float, alpha: float, weight: float = 1.0
) -> Solution:
    """Update all maps at once inside the base's maps, then all atoms at once inside its atoms.

    Atoms come from ADMM on the fit plus `alpha` times a penalty that favours autocorrelated ones. `start` is
    frames × atoms. Where `run` is a sample of voxels, `weight` is how many voxels each stands for.
    """
    Dq, Xq = base.Dq, base.Xq
    to_maps = gram_inverse(base.map_gram)
    to_atoms = np.linalg.solve(base.atom_gram + 1e-8 * np.eye(Dq.shape[1]), Dq.T)
    base_courses = run.times(Xq)
    D, U, W, beta = start, np.zeros_like(start), np.zeros_like(start), 1e-3
    identity = np.eye(D.shape[1])
    signs = np.diag(np.repeat([1.0, -1.0], D.shape[1]))
    changes = []
    for _ in range(iterations):
        before = D
        C = (soft(run.read(D), lambda2 / 2) @ Xq.T) @ to_maps
        YX, XX = weight * base_courses @ C.T, weight * C @ base.map_gram @ C.T
        delayed = np.vstack([np.zeros_like(D[:1]), D[:-1]])
        for _ in range(1000):
            D = unit((beta * U + YX - W) @ np.linalg.inv(XX + beta * identity))
            # Woodbury's identity inverts βI + α(U Uᵀ − Do Doᵀ) without a frames × frames matrix.
            B, target = np.hstack([U, delayed]), W + beta * D
            U = unit(target - B @ np.linalg.solve(beta * signs + alpha * B.T @ B, alpha * B.T @ target))
            W += beta * (D - U)
            beta = min(1.7 * beta, 1e6)
            if np.linalg.norm(D - U) < 1e-4:
                break
        D = unit(Dq @ (to_atoms @ D))
        unused = ~C.any(1)
        if unused.any():
            D[:, unused] = run.worst_residuals(D, C.astype(Xq.dtype) @ Xq, int(unused.sum()))
        changes.append(change(D, before, np.diag(XX)))
    return Solution(D, C.astype(Xq.dtype) @ Xq, changes, C)
