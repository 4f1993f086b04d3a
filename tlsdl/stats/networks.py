"""What each subject's networks measure: their amplitudes and their connectivity."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd

from tlsdl.compute.arrays import Array, unit
from tlsdl.errors import InputError
from tlsdl.results.records import ResultRecord, Subject
from tlsdl.results.selection import component_rows

Kind = Literal["full", "partial"]
Units = Literal["auto", "percent", "data", "sd"]

_LEAST_EIGENVALUE = 1e-3  # Keeps partial correlation finite where one time course is a mixture of the others.
_WIDEST_SPREAD = 4  # Scans in one unit do not differ this much in their voxels' standard deviation.


def chosen_networks(result: ResultRecord, components: Sequence[int | str] | None) -> Array:
    """For each row, whether it is among these; by default, whether anyone has it and it is not marked as noise."""
    if components is None:
        return ((result.components["prevalence"] > 0) & ~result.components["noise"]).to_numpy()
    return np.isin(np.arange(len(result.components)), component_rows(result, components))


def common_units(result: ResultRecord, units: Units = "auto") -> tuple[str, Array]:
    """The unit in which subjects are compared, and each subject's factor from the data's units to it.

    A scanner's gain is arbitrary. "auto" is therefore percent of the subject's baseline where every scan has one.
    Centred data stay as they are, unless their scales plainly differ; then each is divided by its median voxel's
    standard deviation ("sd").
    """
    if units not in ("auto", "percent", "data", "sd"):
        raise InputError(f'units is "auto", "percent", "data" or "sd", not {units!r}.')
    baseline, sd = (result.quality[name].to_numpy(float) for name in ("baseline", "sd"))
    centred = ~(baseline > 3 * sd)
    if units == "auto":
        units = "percent" if not centred.any() else "data" if sd.max() < _WIDEST_SPREAD * sd.min() else "sd"
    if units != "percent":
        return units, 1 / sd if units == "sd" else np.ones(len(sd))
    if centred.any():
        name = result.subjects.names[centred.argmax()]
        raise InputError(f'Subject {name} has no baseline to take a percentage of. Use units="data" or "sd".')
    return units, 100 / baseline


def amplitudes(result: ResultRecord, units: Units = "auto") -> pd.DataFrame:
    """Subjects × networks: the standard deviation of a network's signal at its typical voxel, and 0 where it is absent.

    Flagged frames are left out. See `common_units`; the unit that was used is in `.attrs["units"]`.
    """
    name, factors = common_units(result, units)
    values = np.array([subject.amplitudes for subject in result.subjects]) * factors[:, None]
    table = pd.DataFrame(values, pd.Index(result.subjects.names, name="subject"), list(result.components["name"]))
    table.attrs["units"] = name
    return table


def connectivity(result: ResultRecord, kind: Kind = "full", raw: bool = False) -> Array:
    """Subjects × K1 × K1 correlations between time courses, without censored and outlier frames.

    "partial" holds the subject's other networks constant. The row and column of an absent network are NaN: its
    correlation is unknown, not 0. The time courses are those of each subject's own maps where the default preset
    learned them, and otherwise, or with `raw`, those of the group's maps.
    """
    raw = raw or not has_own_courses(result)
    return np.array([subject_connectivity(subject, kind, raw) for subject in result.subjects])


def has_own_courses(result: ResultRecord) -> bool:
    """Regression on the group's maps turns a network's shape into connectivity (Bijsterbosch et al. 2018).

    The subject layer's time courses leak less. Other methods build theirs from the group's, which makes people alike.
    """
    return result.group.subject_prior is not None


def subject_connectivity(subject: Subject, kind: Kind = "full", raw: bool = True) -> Array:
    """One subject's K1 × K1 correlations between `raw_time_courses`, or without `raw` between `time_courses`."""
    if kind not in ("full", "partial"):
        raise InputError(f'Connectivity is "full" or "partial", not {kind!r}.')
    courses = usable_rows(subject, subject.raw_time_courses if raw else subject.time_courses)
    present = courses.any(0)
    courses = unit(courses[:, present])
    r = courses.T @ courses
    if kind == "partial":
        power, vectors = np.linalg.eigh(r)
        root = unit(vectors / np.sqrt(np.maximum(power, _LEAST_EIGENVALUE)), axis=1)
        r = -root @ root.T
    np.fill_diagonal(r, 1)
    matrix = np.full((present.size, present.size), np.nan)
    matrix[np.ix_(present, present)] = r.clip(-1, 1)
    return matrix


def usable_rows(subject: Subject, series: Array) -> Array:
    """Frames × anything in float64, centred on each run's usable frames, and 0 on the others."""
    rows = np.zeros(series.shape)
    runs, usable = subject.frames["run"].to_numpy(), subject.usable
    for run in np.unique(runs[usable]):
        chosen = usable & (runs == run)
        rows[chosen] = series[chosen] - series[chosen].mean(0, dtype=float)
    return rows
