"""One run's task: its events, and a regressor for each condition."""

import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import gammainc

from tlsdl.errors import InputError, listing
from tlsdl.inputs import tables
from tlsdl.inputs.sources import expand, is_path, is_present, one_path, stem_of

_ONSET, _DURATION = ("onset", "onsets", "onset_sec"), ("duration", "durations", "duration_sec")


@dataclass(frozen=True, eq=False)
class Task:
    """What happened during one run.

    design : frames × conditions, float64. A condition with no event inside the run is all zeros.
    events : onset and duration in seconds from the first frame, trial_type, and modulation where events have
        weights; None where regressors were given.
    """

    design: pd.DataFrame
    events: pd.DataFrame | None


def read_task(source: Any, n_frames: int, t_r: float | None, convolve: bool = True, start_time: float = 0.0) -> Task:
    """Read a run's events or regressors, and convolve them with SPM's canonical HRF if `convolve`.

    `source` is a BIDS events table (file or DataFrame); an FSL three-column file, a folder of them, or a dict from
    condition to such a file or to an events × 3 array; or regressors with a row for each frame (array, DataFrame or
    file). Frame i is taken at `start_time + i * t_r` seconds on the events' clock.
    """
    source = one_path(source) if is_path(source) else source
    folder = source if is_path(source) and source.is_dir() else None
    source = source if folder is None else _condition_files(folder)
    if isinstance(source, Mapping) and source and all(is_path(v) or np.ndim(v) == 2 for v in source.values()):
        what = f"The events of {listing(source)}"
        conditions = [str(name) for name in source]
        events = pd.concat([_three_columns(part, str(name)) for name, part in source.items()], ignore_index=True)
        if folder is not None and (folder.name == "EVs" or (folder / "Sync.txt").exists()):
            _refuse_nesting(events, folder)
    else:
        table = pd.DataFrame() if tables.is_blank(source) else tables.read_cells(source, "The events table")
        what = tables.origin(table)
        if not len(table):  # Many resting datasets have such files.
            return Task(pd.DataFrame(index=pd.RangeIndex(n_frames)), None)
        if tables.find_column(table, *_ONSET, *_DURATION, "trial_type") is not None:
            events = _bids_events(table)
        elif is_path(source) and source.suffix != ".1D" and _is_three_columns(table, n_frames):
            # AFNI's .1D files hold a row of onsets for each run, and may well have three.
            events = _three_columns(source, stem_of(source))
        else:
            return Task(_regressors(table, n_frames, t_r, convolve), None)
        conditions = sorted(set(events["trial_type"]))

    t_r = _required(t_r, what)
    events["onset"] -= start_time
    _check_timing(events, n_frames * t_r, what)
    design = pd.DataFrame(
        {name: _regressor(events[events["trial_type"] == name], n_frames, t_r, convolve) for name in conditions},
        pd.RangeIndex(n_frames),
    )
    events = events.sort_values(["onset", "trial_type"], kind="stable", ignore_index=True)
    return Task(design, events.drop(columns="modulation") if (events["modulation"] == 1).all() else events)


def _condition_files(folder: Path) -> dict[str, Path]:
    """The HCP also keeps Sync.txt and a table of scores there, which are no conditions."""
    paths = [path for path in expand(sorted(folder.iterdir())) if is_present(path) and path.is_file()]
    paths = [path for path in paths if not re.fullmatch(r"\..*|Sync\.txt|.*_Stats\.csv", path.name)]
    files = {stem_of(path): path for path in paths if path.suffix.lower() == ".txt"}
    if not files:
        raise InputError(f"{folder} holds no .txt files. Give a folder of FSL three-column files, or one table.")
    if unread := [path.name for path in paths if path not in files.values()]:
        warnings.warn(f"In {folder}, only .txt files are conditions, and not {listing(unread)}.", stacklevel=2)
    return files


def _refuse_nesting(events: pd.DataFrame, folder: Path) -> None:
    """The HCP describes the same seconds twice, as blocks and as their trials. Together they cancel in a design."""
    onset, names = events["onset"].to_numpy(), events["trial_type"].to_numpy()
    within = (onset[:, None] >= onset - 0.1) & (onset[:, None] < onset + events["duration"].to_numpy() / 2)
    within &= (names[:, None] != names) & (events["duration"].to_numpy()[:, None] <= events["duration"].to_numpy())
    plain = (events["modulation"] == 1).to_numpy()  # A parametric modulator rightly shares its condition's times.
    if nested := sorted(set(names[(within & plain).any(1) & plain])):
        raise InputError(
            f"In {folder}, the events of {listing(nested)} lie inside those of other conditions, as the HCP's trials "
            "lie inside its blocks. Choose one kind: give a dict from condition to file, or a folder of your own."
        )


def _step_response(seconds: np.ndarray) -> np.ndarray:
    """The integral of SPM's double-gamma HRF, which settles at 1. With it, convolving a block needs no time grid."""
    seconds = np.maximum(seconds, 0)
    return (6 * gammainc(6, seconds) - gammainc(16, seconds)) / 5


def _regressor(events: pd.DataFrame, n_frames: int, t_r: float, convolve: bool) -> np.ndarray:
    onset, duration, weight = (events[name].to_numpy() for name in ("onset", "duration", "modulation"))
    # As in SPM, an instant counts as much as one second of stimulus.
    weight, duration = np.where(duration > 0, weight, 1000 * weight), np.where(duration > 0, duration, 0.001)
    since = np.arange(n_frames)[:, None] * t_r - onset
    if convolve:
        return (_step_response(since) - _step_response(since - duration)) @ weight
    return (np.clip(since + t_r, 0, duration) - np.clip(since, 0, duration)) @ weight / t_r


def _regressors(table: pd.DataFrame, n_frames: int, t_r: float | None, convolve: bool) -> pd.DataFrame:
    if len(table) != n_frames:
        raise InputError(
            f"{tables.origin(table)} is neither events nor regressors. Events need the columns onset and duration, "
            f"or FSL's three; its columns are {listing(table.columns)}. Regressors need a row for each of the "
            f"run's {n_frames} frames; it has {len(table)}."
        )
    named = tables.has_header(table)
    design = {str(label) if named else f"task{label + 1}": tables.numbers(table, label) for label in table}
    if convolve:
        t_r = _required(t_r, tables.origin(table), " or convolve=False")
        response = np.diff(_step_response(np.arange(-1, n_frames) * t_r))
        design = {name: np.convolve(values, response)[:n_frames] for name, values in design.items()}
    return pd.DataFrame(design)


def _bids_events(table: pd.DataFrame) -> pd.DataFrame:
    onset, duration = tables.require_column(table, *_ONSET), tables.require_column(table, *_DURATION)
    kind, weight = tables.find_column(table, "trial_type", "condition"), tables.find_column(table, "modulation")
    # BIDS writes n/a for a time that is unknown and for a row that is no trial. An empty cell is more likely a slip.
    n_rows, table = len(table), table[table[onset] != "n/a"].copy()
    table[duration] = table[duration].mask(table[duration].isna() | (table[duration] == "n/a"), 0)
    events = pd.DataFrame(
        {
            "onset": tables.numbers(table, onset),
            "duration": tables.numbers(table, duration),
            "trial_type": "task" if kind is None else tables.categories(table, kind).to_numpy(),
            "modulation": 1.0 if weight is None else tables.numbers(table, weight, missing=True),
        }
    )
    if len(events) and events["trial_type"].isna().all():
        events["trial_type"] = "task"
    events = events.dropna(subset="trial_type").astype({"trial_type": str})
    unknown = events["modulation"].isna()
    if (partly := unknown & ~unknown.groupby(events["trial_type"]).transform("all")).any():
        name = events["trial_type"][partly].iloc[0]
        raise InputError(f"{tables.origin(table)}: only some {name!r} events have a modulation. Give all one, or none.")
    events["modulation"] = events["modulation"].fillna(1.0)
    if len(events) < n_rows:
        message = f"{tables.origin(table)}: {n_rows - len(events)} rows with no onset or trial_type are left out."
        warnings.warn(message, stacklevel=2)
    return events


def _is_three_columns(table: pd.DataFrame, n_frames: int) -> bool:
    """Tell FSL's onset, duration and weight from three regressors, whose values repeat or fall."""
    if tables.has_header(table) or table.shape[1] != 3:
        return False
    onset, duration = tables.numbers(table, 0), tables.numbers(table, 1)
    ordered = (np.diff(onset) > 0).all() if len(table) == n_frames else 2 * len(set(onset)) > len(onset)
    return bool(ordered and (duration >= 0).all())


def _three_columns(source: Any, condition: str) -> pd.DataFrame:
    if tables.is_blank(source):
        source = np.empty((0, 3))  # A condition that did not occur in this run.
    table = tables.read_cells(source, f"Condition {condition!r}")
    if table.shape[1] != 3 or tables.has_header(table):
        raise InputError(f"{tables.origin(table)} must have three columns and no header: onset, duration and weight.")
    onset, duration, weight = (tables.numbers(table, label) for label in table)
    events = pd.DataFrame({"onset": onset, "duration": duration, "trial_type": condition, "modulation": weight})
    return events[weight != 0]


def _required(t_r: float | None, what: str, alternative: str = "") -> float:
    if not t_r:
        raise InputError(f"{what} cannot be timed without the seconds between frames. Give t_r{alternative}.")
    return t_r


def _check_timing(events: pd.DataFrame, seconds: float, what: str) -> None:
    if (events["duration"] < 0).any():
        raise InputError(f"{what}: a duration is {events['duration'].min():g}. Durations cannot be negative.")
    # A scan that was stopped early may lose its last events, but not most of them.
    onset, end = events["onset"], events["onset"] + events["duration"]
    if ((onset >= seconds) | (end < 0)).mean() > 0.5 or end.max() > 10 * seconds:
        raise InputError(
            f"{what}: events run from {onset.min():g} to {end.max():g} s, but the run lasts {seconds:g} s. "
            "Give times in seconds from the first frame, and check t_r."
        )
