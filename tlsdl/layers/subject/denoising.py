"""For one subject: outliers, and denoised maps and time courses."""

from functools import partial

import numpy as np
from scipy.fft import dct
from scipy.ndimage import gaussian_filter1d

from tlsdl.cohort import Estimate, Scan, time_index
from tlsdl.compute.arrays import Array, divide, gram_inverse, lengths
from tlsdl.layers.outliers import high_residual_frames, spike_frames, split_outliers
from tlsdl.layers.subject.courses import denoise
from tlsdl.layers.subject.maps import shrink, sparsify
from tlsdl.layers.subspace.bands import BandedMaps, SpatialBands

_cosines = partial(dct, axis=0, norm="ortho")


def _flag(scan: Scan, courses: Array) -> Array:
    """Outlier frames, from the networks' time courses and from the voxels' residual."""
    flagged = spike_frames(courses, scan.run) | scan.unsettled
    calm = courses * ~flagged[:, None]
    scores = scan.eigenvectors * np.sqrt(scan.eigenvalues)  # These have Y's Gram matrix, in fewer columns.
    residual = scores - courses @ (gram_inverse(calm.T @ calm) @ (calm.T @ scores))
    return flagged | high_residual_frames(residual @ residual.T, scan.run, float(np.median((scores**2).sum(1))))


def _noise_spectrum(scan: Scan, courses: Array, pseudoinverse: Array) -> Array:
    """The residual's power in each cosine, made up for the share that the networks and the cleaning took."""
    F = scan.eigenvectors
    scores = F * np.sqrt(scan.eigenvalues) * courses.any(1, keepdims=True)
    residual = _cosines(scores - courses @ (pseudoinverse.T @ scores))
    taken = np.vecdot(_cosines(courses), _cosines(pseudoinverse)) + lengths(_cosines(F[:, scan.dof :])) ** 2
    return divide(*gaussian_filter1d([lengths(residual) ** 2, np.maximum(1 - taken, 0)], len(F) / 30, axis=1))


def _held_out_noise(scan: Scan, Y: Array, courses: Array, pseudoinverse: Array, bands: SpatialBands) -> Array:
    """The maps of half the frames less those of the others hold only noise. Quarters alternate, to cancel drift."""
    contrast = pseudoinverse * np.where(np.arange(len(Y)) * 4 // len(Y) % 2, 1, -1)[:, None]
    contrast -= pseudoinverse @ (courses.T @ contrast)
    # The contrast must avoid the networks' frequencies, and slow noise is strongest just there.
    spectrum = _noise_spectrum(scan, courses, pseudoinverse)
    wanted, heard = (spectrum @ _cosines(A) ** 2 for A in (pseudoinverse, contrast))
    return bands.project(contrast * np.sqrt(divide(wanted, heard)), Y)


def finish(
    scan: Scan, rows: Array, others: Array | None, group: BandedMaps, bands: SpatialBands, threshold: float
) -> Estimate:
    """The scan has these `rows` of the `group`'s maps, and may borrow from `others`' time courses.

    The raw outputs are a plain dual regression on those rows: the same for everyone, so that people can be compared.
    """
    Y, rows = scan.data, np.sort(rows)
    raw, pseudoinverse, outliers, denoised = np.zeros((4, len(Y), len(group.maps)))
    if not len(rows):
        return Estimate(np.zeros_like(group.maps), denoised, outliers)
    missing = group.maps[:, scan.voxel_scale == 0]  # These voxels are not zero in this subject, but unknown.
    raw[:, rows] = (group.maps @ Y.T)[rows].T @ gram_inverse((group.gram - missing @ missing.T)[rows][:, rows])
    flagged = _flag(scan, raw[:, rows])
    calm = (raw - raw[~flagged].mean(0)) * ~flagged[:, None]
    pseudoinverse[:, rows] = calm[:, rows] @ gram_inverse(calm[:, rows].T @ calm[:, rows])
    raw_maps = pseudoinverse.T.astype(np.float32) @ Y
    noise = _held_out_noise(scan, Y, calm, pseudoinverse, bands)
    maps = sparsify(shrink(raw_maps, noise, group, bands), bands, threshold, cap=0.13)

    outliers[:, rows] = split_outliers(raw[:, rows], flagged, scan.run)
    others = None if others is None else others[:, rows]
    denoised[:, rows] = denoise((raw - outliers)[:, rows], time_index([scan])[0], others, scan.regressors)
    return Estimate(maps, denoised, outliers, flagged, raw, raw_maps)
