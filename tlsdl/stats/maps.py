"""Z maps of subjects and of the group. They describe maps that were learned from the same data, and are no test."""

import warnings
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np

from tlsdl.compute.arrays import Array, divide, gram_inverse
from tlsdl.compute.spectra import band_power
from tlsdl.errors import InputError
from tlsdl.inputs.spaces import Space
from tlsdl.results.records import ResultRecord, Subject
from tlsdl.stats.networks import Units, common_units, usable_rows
from tlsdl.stats.thresholds import fdr_threshold, intrinsic_volumes, random_field_threshold, t_to_z

Correction = Literal["rft", "fdr"]


@dataclass(frozen=True, eq=False)
class ZMaps:
    """`z` is K1 × voxels, and 0 for an absent network. `space.to_image(z)` gives an image.

    dof : the degrees of freedom of each map's t statistic.
    correlation : of the residuals between neighbouring voxels; None without geometry.
    """

    z: Array
    dof: Array
    correlation: float | None
    space: Space

    def thresholds(self, correction: Correction = "rft", level: float | None = None) -> Array:
        """Each map's two-sided threshold on |z|: family-wise at p < 0.001 ("rft"), or at a rate of 0.05 ("fdr")."""
        if correction == "fdr":
            return np.array([fdr_threshold(row[row != 0], 0.05 if level is None else level) for row in self.z])
        if correction != "rft":
            raise InputError(f'The correction is "rft" or "fdr", not {correction!r}.')
        region, p = _region(self.space), 0.001 if level is None else level
        found = {n: random_field_threshold(region, self.space.size, self.correlation, n, p) for n in set(self.dof)}
        return np.array([found[dof] for dof in self.dof])

    def thresholded(self, correction: Correction = "rft", level: float | None = None) -> Array:
        """`z`, with 0 wherever it is below `thresholds`."""
        return np.where(abs(self.z) >= self.thresholds(correction, level)[:, None], self.z, 0)


def subject_z(result: ResultRecord, subject: Subject | int | str) -> ZMaps:
    """A subject's raw maps over their standard errors, as z. These allow for the noise's spectrum."""
    if not isinstance(subject, Subject):
        subject = result.subjects[subject]
    if not subject.residual_dof:
        warnings.warn(f"The networks outnumber the independent frames of {subject.name}, so z is 0.", stacklevel=2)
        return ZMaps(np.zeros_like(result.group.maps), np.ones(len(subject.present)), None, result.space)
    courses = usable_rows(subject, subject.raw_time_courses)
    pseudoinverse = (courses @ gram_inverse(courses.T @ courses))[subject.usable]
    power = band_power(pseudoinverse, *subject.frames[subject.usable][["run", "frame"]].to_numpy().T)
    if subject.residual_spectrum is None:
        warnings.warn(
            "This result was saved without its noise's spectrum, so z is too large. Fit it again.", stacklevel=2
        )
    errors = np.sqrt(np.asarray(subject.residual_spectrum or [1] * len(power)) @ power)
    # Noise-free data leave only rounding, which may be exactly 0.
    noise = np.maximum(subject.residual_sd, 1e-3 * abs(subject.raw_maps).max(0))
    dof = subject.residual_dof
    z = np.array([t_to_z(divide(row, noise * error), dof) for row, error in zip(subject.raw_maps, errors)])
    return ZMaps(z, np.full(len(z), dof), subject.residual_correlation, result.space)


def group_z(result: ResultRecord, effects: Literal["random", "fixed"] = "random", units: Units = "auto") -> ZMaps:
    """Each network's z over the subjects who have it.

    "random" is a one-sample t statistic of their raw maps, in `common_units`; a network that only one subject has
    keeps that subject's z. "fixed" is the sum of their z maps over the root of their number, which suits few subjects.
    """
    if effects not in ("random", "fixed"):
        raise InputError(f'effects is "random" or "fixed", not {effects!r}.')
    factors = common_units(result, units)[1]
    having = np.sum([subject.present * (subject.residual_dof > 0) for subject in result.subjects], 0, float)
    pooled = (having < 2) | (effects == "fixed")
    total, squares = np.zeros((2, *result.group.maps.shape))
    dof, correlations = np.where(pooled, 0, having - 1), []
    for subject, factor in zip(result.subjects, factors):
        if not subject.residual_dof:
            continue
        correlations.append(subject.residual_correlation)
        if (own := pooled & subject.present).any():
            total[own] += subject_z(result, subject).z[own]
            dof[own] += subject.residual_dof
        for k in np.flatnonzero(~pooled & subject.present):
            row = subject.raw_maps[k] * factor
            total[k] += row
            squares[k] += row**2
    z, dof = np.zeros(total.shape, np.float32), np.maximum(dof, 1)
    for k in np.flatnonzero(having):
        z[k] = total[k] / np.sqrt(having[k])
        if not pooled[k]:
            spread = np.sqrt(np.maximum(squares[k] - total[k] ** 2 / having[k], 0) / dof[k])
            z[k] = t_to_z(divide(z[k], spread), dof[k])
    known = [value for value in correlations if value is not None]
    return ZMaps(z, dof, float(np.mean(known)) if known else None, result.space)


@lru_cache(maxsize=1)
def _region(space: Space) -> Array | None:
    neighbours = space.neighbours()
    return None if neighbours is None else intrinsic_volumes(neighbours)
