"""The numbers that the figures and the report both draw. Each is NaN for a network that the subject lacks."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tlsdl.compute.arrays import Array, correlate, divide, unit
from tlsdl.results.records import Group, Subject
from tlsdl.stats.networks import usable_rows
from tlsdl.stats.task import task_correlation

ALL_CONDITIONS = "all conditions"
UNITS = {"percent": "% of baseline", "data": "data's units", "sd": "voxel SDs"}
_BANDS = 60
_NOISE_VOXELS = 5000
_LEAST_NOISE_MATCH = 0.4


class Spectrum(NamedTuple):
    frequencies: Array
    unit: str
    quartiles: Array  # Lower, median and upper over subjects × networks × frequencies.


def power(subject: Subject) -> Array:
    """Networks × equal bands up to half a cycle a frame: each band's share of the raw time course's variance."""
    courses, runs = usable_rows(subject, subject.raw_time_courses), subject.frames["run"].to_numpy()
    total = np.zeros((courses.shape[1], _BANDS))
    for run in np.unique(runs):
        own = courses[runs == run]
        per_band = -(-len(own) // _BANDS)  # Padding gives every band the same number of frequencies.
        size = 2 * _BANDS * per_band
        density = abs(np.fft.rfft(own.T, size)) ** 2 / size
        total += (density[:, :-1] + density[:, 1:]).reshape(-1, _BANDS, per_band).sum(2)
    return _if_present(subject, divide(total, total.sum(1, keepdims=True)).T).T


def pooled_spectrum(powers: Sequence[Array], t_rs: Sequence[float | None]) -> Spectrum:
    """Subjects' `power` on the bands of the fastest scan, in Hz if every repetition time is known."""
    periods = np.array(t_rs if all(t_rs) else [1] * len(t_rs), float)
    centres = (np.arange(_BANDS) + 0.5) / _BANDS
    pooled = np.full((len(powers), *powers[0].shape), np.nan)
    for common, own, ratio in zip(pooled, powers, periods / periods.min()):
        bands = (centres * ratio * _BANDS).astype(int)
        common[:, bands < _BANDS] = own[:, bands[bands < _BANDS]] * ratio
    return Spectrum(centres / 2 / periods.min(), "Hz" if all(t_rs) else "cycles a frame", _quartiles(pooled))


def similarity(subject: Subject, group: Group) -> Array:
    """Each raw map's correlation with the group's unthresholded map."""
    # A pair at a time, in float64: the data's units may be too large to square in float32.
    products = np.zeros((len(subject.present), 2, 2))
    for row in np.flatnonzero(subject.present):
        pair = np.array([subject.raw_maps[row], group.dense_maps[row]], float)
        pair -= pair.mean(1, keepdims=True)
        products[row] = pair @ pair.T
    return _if_present(subject, divide(products[:, 0, 1], np.sqrt(products[:, 0, 0] * products[:, 1, 1])))


def noise_pattern(subject: Subject) -> Array:
    """The log of the residual's size at a sample of the voxels, centred; 0 where the scan has no data."""
    sizes = subject.residual_sd[:: len(subject.residual_sd) // _NOISE_VOXELS + 1]
    logs = np.ma.log(sizes)
    return (logs - logs.mean()).filled(0).astype(np.float32)


def noise_match(patterns: Sequence[Array]) -> Array:
    """Each subject's correlation with the others' mean `noise_pattern`; all NaN if the cohort shares none.

    Vessels, ventricles and the brain's edge are noisy in everyone, so this falls for a scan that is out of place.
    Variance explained hardly does: broad maps fit any smooth scan fairly well.
    """
    own = unit(np.array(patterns), axis=1)
    match = np.einsum("sv,sv->s", own, unit(own.sum(0) - own, axis=1)).astype(float)
    return match if len(own) > 2 and np.median(match) > _LEAST_NOISE_MATCH else np.full(len(own), np.nan)


def condition_correlations(subject: Subject) -> dict[str, Array]:
    """For each condition that the subject had, and their sum, its correlation with each raw time course."""
    if subject.design is None:
        return {}
    design = subject.design.loc[:, subject.design.any()]
    if design.shape[1] > 1 and ALL_CONDITIONS not in design:
        design = design.assign(**{ALL_CONDITIONS: design.sum(axis=1)})
    return dict(zip(design.columns, _if_present(subject, task_correlation(subject, design.to_numpy()))))


def motion_correlation(subject: Subject) -> Array:
    """The correlation of head displacement with the size of each raw time course's step, outlier frames included."""
    displacement = head_motion(subject)
    kept, runs = ~subject.frames["censored"].to_numpy(), subject.frames["run"].to_numpy()
    known = kept[1:] & kept[:-1] & (runs[1:] == runs[:-1]) & np.isfinite(displacement[1:])
    if known.sum() < 3:
        return np.full(len(subject.present), np.nan)
    steps = abs(np.diff(subject.raw_time_courses, axis=0))[known]
    return _if_present(subject, correlate(displacement[None, 1:][:, known], steps.T)[0])


def head_motion(subject: Subject) -> Array:
    """Each frame's displacement in mm, or NaN."""
    return np.asarray(subject.frames.get("framewise_displacement", np.full(len(subject.frames), np.nan)), float)


def dvars(subject: Subject) -> Array:
    """Each frame's DVARS, or NaN for one that is censored or has none before it."""
    values = subject.frames["dvars"].to_numpy(float)
    return np.where(values > 0, values, np.nan)


def task_blocks(subject: Subject) -> dict[str, Array]:
    """For each condition, its events × (start, stop), counted in rows of the subject's time courses."""
    if subject.events is None or not subject.t_r:
        return {}
    events, counts = subject.events, np.bincount(subject.frames["run"])
    run = events["run"].to_numpy(int)
    spans = np.column_stack([events["onset"], events["onset"] + events["duration"]]) / subject.t_r
    inside = (spans[:, 0] < counts[run]) & (spans[:, 1] >= 0)
    spans = spans.clip(0, counts[run, None]) + (np.cumsum(counts) - counts)[run, None]
    names = events["trial_type"].to_numpy(str)
    return {name: spans[inside & (names == name)] for name in np.unique(names[inside]).tolist()}


def stretches(flags: Array) -> Array:
    """Stretches × (start, stop) of the frames that are true."""
    return np.flatnonzero(np.diff(np.asarray(flags, int), prepend=0, append=0)).reshape(-1, 2)


def run_starts(subject: Subject) -> Array:
    """The first row of every run but the first."""
    return np.flatnonzero(np.diff(subject.frames["run"])) + 1


def mean_correlation(values: Sequence[Array] | Array) -> Array:
    """The mean over subjects, through Fisher's z, of those that are not NaN."""
    z = np.arctanh(np.clip(values, -0.9999, 0.9999))
    return np.tanh(np.ma.masked_invalid(z).mean(0).filled(np.nan))


def _if_present(subject: Subject, values: Array) -> Array:
    return np.where(subject.present, values, np.nan)


def _quartiles(values: Array) -> Array:
    """`nanquantile` along the first axis, without its Python loop over the others."""
    places = np.multiply.outer([0.25, 0.5, 0.75], np.maximum(np.isfinite(values).sum(0) - 1, 0))
    ordered = np.sort(values, axis=0)
    below, above = (np.take_along_axis(ordered, side(places).astype(int), 0) for side in (np.floor, np.ceil))
    return below + (above - below) * (places % 1)
