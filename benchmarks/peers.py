"""nilearn's DictLearning and CanICA, each followed by dual regression, as methods to compare with."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import nibabel as nib
import numpy as np

from tlsdl.compute.arrays import Array, courses_for, maps_for

PEERS = {"dictlearning": "DictLearning", "canica": "CanICA"}


@dataclass(frozen=True)
class Networks:
    """Maps (components × voxels, in the order of `volume[mask]`) and time courses (frames × components)."""

    maps: Array
    time_courses: Array | None = None


@dataclass(frozen=True)
class PeerResult:
    """As much of a `tlsdl.Result` as `simulation.score` reads."""

    group: Networks
    subjects: list[Networks]


def fit_peer(
    name: Literal["dictlearning", "canica"] | str, runs: Sequence[Any], K1: int, mask: Any, **options: Any
) -> PeerResult:
    """Fit a peer to one run a subject, with `options` for its nilearn estimator.

    Runs are cleaned arrays (frames × voxels) with a boolean grid as `mask`; or paths or images with a mask image, and
    then `options` say how nilearn cleans them (`t_r`, `high_pass`, `standardize`, `smoothing_fwhm`). Nothing is
    smoothed, detrended or standardized unless they ask, so that a peer sees what the other methods see.
    """
    from joblib import Parallel, delayed
    from nilearn import decomposition

    given_arrays = isinstance(runs[0], np.ndarray)
    images = [_as_image(Y, mask) for Y in runs] if given_arrays else list(runs)
    if given_arrays:
        mask = nib.Nifti1Image(_as_volume(mask).astype(np.uint8), np.eye(4))
    plain = {"smoothing_fwhm": None, "standardize": None, "detrend": False, "random_state": 0}
    estimator = getattr(decomposition, PEERS[name])(n_components=K1, mask=mask, **plain | options)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        maps = np.asarray(estimator.fit(images).components_, np.float32)
        subjects = Parallel(estimator.n_jobs)(
            delayed(_subject)(run, None if given_arrays else estimator.masker_, maps) for run in runs
        )
    return PeerResult(Networks(maps, mean_courses(subjects)), subjects)


def _subject(run: Any, masker: Any, maps: Array) -> Networks:
    return dual_regression(run if masker is None else masker.transform(run), maps)


def dual_regression(Y: Array, maps: Array) -> Networks:
    """A subject's time courses for the group's maps, and then its own maps for those time courses."""
    Y = np.asarray(Y - Y.mean(0), np.float32)
    courses = courses_for(Y, maps)
    return Networks(maps_for(Y, courses), courses)


def mean_courses(subjects: Sequence[Networks]) -> Array | None:
    """The subjects' mean time courses; None where their lengths differ."""
    courses: list[Any] = [subject.time_courses for subject in subjects]
    return np.mean(courses, 0) if len({len(each) for each in courses}) == 1 else None


def _as_volume(mask: Array) -> Array:
    return mask.reshape(mask.shape + (1,) * (3 - mask.ndim))


def _as_image(Y: Array, mask: Array) -> nib.Nifti1Image:
    inside = _as_volume(mask)
    volumes = np.zeros((*inside.shape, len(Y)), np.float32)
    volumes[inside] = Y.T
    return nib.Nifti1Image(volumes, np.eye(4))
