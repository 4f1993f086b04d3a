"""Layer 3 of the paper: the sequential sweep, with outliers split off by robust PCA."""

import numpy as np

from tlsdl.compute.arrays import Array, descending_eigh, divide, unit
from tlsdl.errors import InputError
from tlsdl.paper.operators import Base, Compressed, Solution, change, soft
from tlsdl.paper.sequential import sweep


def robust_pca(M: Array, lambda4: float, mu: float, iterations: int, Psi: Array) -> tuple[Array, Array]:
    """Lower `‖L‖* + λ4 ‖Ψ‖₁ + (μ/2) ‖M − L − Ψ‖²` by exact steps in `L` and `Ψ` in turn, from `Psi`."""
    for _ in range(iterations):
        rest = M - Psi
        power, V = descending_eigh(rest.T @ rest)
        singular = np.sqrt(power)
        L = rest @ ((V * divide(soft(singular, 1 / mu), singular)) @ V.T)
        Psi = soft(M - L, lambda4 / mu)
    return L, Psi


def robust_sequential(
    run: Compressed,
    start: Array,
    base: Base,
    iterations: int,
    lambda3: float,
    zeta2: int,
    zeta3: int,
    lambda4: float,
    mu: float,
) -> Solution:
    """Sweep as swsDL does, and after each sweep find the outlier frames and keep them out of the next.

    Base atoms are smooth, so a swept atom holds only a low, wide trace of an outlier, which no threshold tells from
    signal. The split therefore sees the atoms before their projection on the base, where outliers stand at full
    height. The next sweep gets the run and the base with those frames bridged.
    """
    D, X = start, np.zeros((start.shape[1], run.Z.shape[1]), run.Z.dtype)
    calm_run, calm_base = run, base
    Psi, flagged = np.zeros_like(D), np.zeros(len(D), bool)
    changes = []
    for _ in range(iterations):
        before = D
        D, C = sweep(calm_run, D, X, lambda3, calm_base, zeta2, zeta3)
        gram = X @ X.T
        unexplained = run.times(X) - D @ gram  # (Y − D X) Xᵀ
        # The atoms settle, so two steps from the last sweep's Ψ keep up with them.
        Psi = robust_pca(unit(D * np.diag(gram) + unexplained), lambda4, mu, 2, Psi)[1]
        # One atom's chance peak is no outlier: a frame must stand out in many, or far out in a few.
        found = abs(Psi).sum(1) > (1 + np.count_nonzero(np.diag(gram)) / 5) * lambda4 / mu
        if (found != flagged).any():
            flagged = found
            traces = np.convolve(flagged, np.ones(3))[1:-1] > 0
            if traces.all():
                raise InputError("The paper preset took every frame for an outlier. Raise lambda4, or lower mu.")
            calm_run = Compressed(bridge(run.F, flagged), run.Z)
            calm_base = Base(unit(bridge(base.Dq, traces)), base.Xq, base.map_gram)
        changes.append(change(D, before, np.diag(gram)))
    # The outliers at full size, by least squares. The ridge keeps them off spare maps, which are weak or alike.
    ridge = np.eye(len(X)) * (0.01 * np.diag(gram).max() or 1)
    return Solution(D, X, changes, C, np.linalg.solve(gram + ridge, unexplained.T).T * flagged[:, None])


def bridge(courses: Array, gaps: Array) -> Array:
    """`courses` (frames × any), with the frames where `gaps` is true filled in linearly from the others."""
    kept = np.flatnonzero(~gaps)
    place = np.interp(np.arange(len(gaps)), kept, np.arange(len(kept)))
    share = (place % 1)[:, None]
    return (1 - share) * courses[kept[np.floor(place).astype(int)]] + share * courses[kept[np.ceil(place).astype(int)]]
