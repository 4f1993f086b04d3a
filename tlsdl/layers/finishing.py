"""Layer 3, for one subject: outliers, and denoised maps and time courses."""

from functools import partial

import numpy as np
from scipy.fft import dct
from scipy.ndimage import gaussian_filter1d

from tlsdl.arrays import Array, divide, gram_inverse, lengths
from tlsdl.cohort import Estimate, Scan
from tlsdl.layers.courses import denoise
from tlsdl.layers.lens import Lens, View
from tlsdl.layers.maps import shrink, sparsify
from tlsdl.layers.outliers import disturbances, jolts, split_outliers

_cosines = partial(dct, axis=0, norm="ortho")


def _flag(scan: Scan, courses: Array) -> Array:
    """Outlier frames, from the networks' time courses and from the voxels' residual."""
    flagged = jolts(courses, scan.run) | scan.cache["unsettled"]
    calm = courses * ~flagged[:, None]
    scores = scan.cache["F"] * np.sqrt(scan.cache["power"])  # These have Y's Gram matrix, in fewer columns.
    residual = scores - courses @ (gram_inverse(calm.T @ calm) @ (calm.T @ scores))
    return flagged | disturbances(residual @ residual.T, scan.run, float(np.median((scores**2).sum(1))))


def _noise_spectrum(scan: Scan, courses: Array, readers: Array) -> Array:
    """The residual's power in each cosine, made up for the share that the networks and the cleaning took."""
    F = scan.cache["F"]
    scores = F * np.sqrt(scan.cache["power"]) * courses.any(1, keepdims=True)
    residual = _cosines(scores - courses @ (readers.T @ scores))
    taken = np.vecdot(_cosines(courses), _cosines(readers)) + lengths(_cosines(F[:, scan.dof :])) ** 2
    return divide(*gaussian_filter1d([lengths(residual) ** 2, np.maximum(1 - taken, 0)], len(F) / 30, axis=1))


def _held_out_noise(scan: Scan, Y: Array, courses: Array, readers: Array, lens: Lens) -> Array:
    """The maps of half the frames less those of the others hold only noise. Quarters alternate, to cancel drift."""
    contrast = readers * np.where(np.arange(len(Y)) * 4 // len(Y) % 2, 1, -1)[:, None]
    contrast -= readers @ (courses.T @ contrast)
    # The contrast must avoid the networks' frequencies, and slow noise is strongest just there.
    spectrum = _noise_spectrum(scan, courses, readers)
    wanted, heard = (spectrum @ _cosines(A) ** 2 for A in (readers, contrast))
    return lens.project(contrast * np.sqrt(divide(wanted, heard)), Y)


def finish(scan: Scan, group: View, lens: Lens, threshold: float) -> Estimate:
    """The scan's scratch holds which `rows` of the `group`'s maps it has, and perhaps `others`' time courses.

    The raw outputs are a plain dual regression on those rows: the same for everyone, so that people can be compared.
    """
    Y, rows = scan.cache["Y"], np.sort(scan.scratch["rows"])
    raw, readers, outliers, denoised = np.zeros((4, len(Y), len(group.maps)))
    if not len(rows):
        return Estimate(np.zeros_like(group.maps), denoised, outliers)
    missing = group.maps[:, scan.cache["scale"] == 0]  # These voxels are not zero in this subject, but unknown.
    raw[:, rows] = (group.maps @ Y.T)[rows].T @ gram_inverse((group.gram - missing @ missing.T)[rows][:, rows])
    flagged = _flag(scan, raw[:, rows])
    calm = (raw - raw[~flagged].mean(0)) * ~flagged[:, None]
    readers[:, rows] = calm[:, rows] @ gram_inverse(calm[:, rows].T @ calm[:, rows])
    raw_maps = readers.T.astype(np.float32) @ Y
    noise = _held_out_noise(scan, Y, calm, readers, lens)
    maps = sparsify(shrink(raw_maps, noise, group, lens), lens, threshold, cap=0.13)

    outliers[:, rows] = split_outliers(raw[:, rows], flagged, scan.run)
    others = scan.scratch["others"][:, rows] if "others" in scan.scratch else None
    moments = scan.frame + scan.run * (scan.frame.max() + 1)
    denoised[:, rows] = denoise((raw - outliers)[:, rows], moments, others, scan.regressors)
    return Estimate(maps, denoised, outliers, flagged, raw, raw_maps)
