"""A between-subject model on many values at once, with the permutation test of Freedman and Lane.

It is the test of nilearn's `permuted_ols`, with many permutations in each matrix product.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr

from tlsdl.compute.arrays import Array, divide, kernel, lengths, unit
from tlsdl.stats.design import Design

_CHUNK = 1 << 20  # Values that one task fits.
_NO_SPREAD = 1e-6
_FEW = 4  # With fewer degrees of freedom, chance gives values of t that float32 cannot tell apart.


@dataclass(frozen=True)
class Shuffles:
    """The model with its people in random orders, or for a mean with random signs.

    basis : terms × people, orthonormal, without a constant. The first is what the covariates leave of the tested term.
    distinct : shuffles × terms × people. A small study draws the same ones again and again.
    drawn : for each permutation, its place in `distinct`.
    """

    basis: Array
    distinct: Array
    drawn: Array

    @classmethod
    def of(cls, design: Design, n_perm: int, seed: int) -> "Shuffles":
        rng, n = np.random.default_rng(seed), len(design.tested)
        is_mean = not np.ptp(design.tested)
        terms = np.linalg.qr(np.column_stack([design.nuisance, design.tested]))[0].T[::-1]
        # Centred values have no share in a constant, in any order. Rounding makes equal people equal to the bit.
        basis = (terms if is_mean else terms[:-1]).round(12)
        basis = basis.astype(np.float32 if n - len(terms) >= _FEW else float)
        if is_mean:
            shuffled = basis * rng.choice(np.array([-1, 1], basis.dtype), (n_perm, 1, n))
        else:
            shuffled = basis[:, rng.permuted(np.tile(np.arange(n), (n_perm, 1)), axis=1)].swapaxes(0, 1)
        return cls(basis, *np.unique(shuffled, axis=0, return_inverse=True))


def chunks(design: Design, count: int) -> list[slice]:
    width = min(max(_CHUNK // len(design.tested), 1024), 16384)
    return [slice(start, start + width) for start in range(0, count, width)]


def permute(values: Array, design: Design, shuffles: Shuffles) -> tuple[Array, Array]:
    """Fit subjects × values, which may hold NaN.

    Returns the rows effect, t, p, n and the statistic that was permuted; and its maximum in each permutation.
    """
    missing = (design.weights != 0) @ np.isnan(values).astype(np.float32) > 0
    Y = design.weights @ np.nan_to_num(values)
    found, adjusted = np.full((5, Y.shape[1]), np.nan), np.zeros(Y.shape)
    patterns: dict[bytes, list[int]] = {b"": np.flatnonzero(~missing.any(0)).tolist()}
    for column in np.flatnonzero(missing.any(0)).tolist():
        patterns.setdefault(missing[:, column].tobytes(), []).append(column)
    for columns in filter(None, patterns.values()):
        rows = ~missing[:, columns[0]]
        found[:4, columns], adjusted[np.ix_(rows, columns)] = _fit(Y[:, columns][rows], design, rows)

    # A missing value takes what the covariates predict, which knows nothing of the tested variable.
    tested = ~np.isnan(found[1])
    residuals = unit(adjusted[:, tested]).astype(shuffles.basis.dtype)
    # Small studies draw the observed order again, and rounding must not break that tie.
    found[4, tested] = _statistic((shuffles.basis[0] @ residuals) ** 2 * (1 - 16 * np.finfo(residuals.dtype).eps))
    most = np.zeros(len(shuffles.distinct), residuals.dtype)
    _most_explained(np.ascontiguousarray(shuffles.distinct), residuals, most)
    return found, _statistic(most)[shuffles.drawn.ravel()]


def _statistic(explained: Array) -> Array:
    """|t| over the root of its degrees of freedom, from a squared partial correlation."""
    return np.sqrt(explained / np.maximum(1 - explained.astype(float), 1e-12))


@kernel
def _most_explained(bases: Array, residuals: Array, most: Array) -> None:
    """Raise `most` to each basis's largest squared partial correlation with a column of `residuals` (of length 1)."""
    terms, people = bases.shape[1:]
    step = max(96 // terms, 1)  # With 512 columns, a product stays in the processor's cache.
    left, floor = np.empty(512, most.dtype), most.dtype.type(1e-6)
    for start in range(0, residuals.shape[1], len(left)):
        block = np.ascontiguousarray(residuals[:, start : start + len(left)])
        for first in range(0, len(bases), step):
            shares = bases[first : first + step].reshape(-1, people) @ block
            for shuffle in range(len(shares) // terms):
                left.fill(1)
                for term in range(1, terms):
                    share = shares[shuffle * terms + term]
                    for v in range(len(share)):
                        left[v] -= share[v] * share[v]
                # Counting vectorises where a maximum does not, and few blocks hold a new one.
                share, record, above = shares[shuffle * terms], most[first + shuffle], np.int32(0)
                for v in range(len(share)):
                    above = np.int32(above + (share[v] * share[v] > record * left[v]))
                for v in range(len(share) if above else 0):
                    record = max(record, share[v] * share[v] / max(left[v], floor))
                most[first + shuffle] = record


def familywise(statistic: Array, maxima: Array) -> Array:
    """The share of permutations, the observed order included, whose maximum reaches each statistic."""
    below = np.searchsorted(np.sort(maxima), statistic * (1 - 1e-6))
    return np.where(np.isnan(statistic), np.nan, 1 - below / (len(maxima) + 1))


def _fit(Y: Array, design: Design, rows: Array) -> tuple[Array, Array]:
    """Least squares on these people: effect, t, p and n; and `Y` less the covariates' share."""
    x, nuisance = design.tested[rows], design.nuisance[rows]
    inverse = np.linalg.pinv(nuisance)
    own, adjusted = x - nuisance @ (inverse @ x), Y - nuisance @ (inverse @ Y)
    dof = len(x) - 1 - round(np.trace(inverse @ nuisance))
    found = np.full((4, Y.shape[1]), np.nan)
    found[3] = len(x)
    if dof > 0 and own @ own > 1e-12 * (x @ x):
        found[0] = own @ adjusted / (own @ own)
        spread = lengths(adjusted - np.outer(own, found[0]), 0)
        t = divide(found[0] * np.sqrt(dof * (own @ own)), spread)
        found[1] = np.where(spread > _NO_SPREAD * lengths(Y, 0), t, np.nan)
        found[2] = 2 * stdtr(dof, -abs(found[1]))
    return found, adjusted
