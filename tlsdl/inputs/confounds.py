"""One run's nuisance regressors, head motion and frames to censor."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tlsdl.errors import InputError, listing
from tlsdl.inputs import tables
from tlsdl.inputs.bids import read_json
from tlsdl.inputs.sources import is_path

MOTION = ("trans_x", "trans_y", "trans_z", "rot_x", "rot_y", "rot_z")
TISSUES = ("white_matter", "csf")
HEAD_RADIUS = 50.0  # In mm; turns rotations into displacements (Power et al. 2012).


def _expanded(names: Sequence[str]) -> tuple[str, ...]:
    return tuple(name + term for name in names for term in ("", "_derivative1", "_power2", "_derivative1_power2"))


# simple, scrubbing, compcor and ica_aroma select what nilearn's load_confounds_strategy does. That function needs
# the image beside a table with today's names, so it cannot serve DataFrames, motion files or older tables.
STRATEGIES: dict[str, tuple[str, ...]] = {
    "none": (),
    "all": ("*",),
    "motion": MOTION,
    "motion12": (*MOTION, *(f"{name}_derivative1" for name in MOTION)),
    "motion24": _expanded(MOTION),
    "wm_csf": TISSUES,
    "high_pass": ("cosine*",),
    "simple": ("high_pass", "motion24", "wm_csf"),
    "scrubbing": ("high_pass", "motion24", *_expanded(TISSUES), "scrub"),
    "compcor": ("high_pass", "motion24", "anat_combined"),
    "ica_aroma": ("high_pass", "wm_csf"),
}
_OLD_NAMES = {"x": "trans_x", "y": "trans_y", "z": "trans_z"}  # The others differ only in case and underscores.
_FMRIPREP_MARKS = ("std_dvars", "dvars", "framewise_displacement", "global_signal", "t_comp_cor_00", "a_comp_cor_00")


@dataclass(frozen=True, eq=False)
class Confounds:
    """What to regress out of one run, and which of its frames to leave out.

    values : frames × regressors, float64 and finite; there may be no regressors.
    displacement : framewise displacement in mm, 0 at the first frame; None where head motion is unknown.
    censored : a boolean for each frame.
    names : the regressors' names.
    """

    values: np.ndarray
    displacement: np.ndarray | None
    censored: np.ndarray
    names: tuple[str, ...] = ()


def read_confounds(source: Any, n_frames: int, strategy: str | Sequence[str] | None = None) -> Confounds:
    """Read an array, a DataFrame, an fMRIPrep table of any age, or a motion file from SPM, FSL or the HCP.

    `strategy` lists names from `STRATEGIES`, column names and patterns such as "a_comp_cor_0[0-5]", in a sequence or
    between commas. Without one, a whole fMRIPrep table gives motion24 and wm_csf, and any other table every column.
    Frames that fMRIPrep marks as not yet steady are censored, and so is the frame of each chosen spike regressor.
    """
    table = tables.read_cells(source, "The confounds table")
    if len(table) != n_frames:
        turned = table.shape[1] == n_frames
        remedy = "Transpose it" if turned else "Give this run's table, with a row for every frame, dummy frames too"
        raise InputError(f"{tables.origin(table)} has {len(table)} rows, but its run has {n_frames} frames. {remedy}.")
    path = Path(source) if is_path(source) else None
    table, motion_units_known = _with_motion_names(table, path)

    censored = np.zeros(n_frames, bool)
    for label in table:
        if tables.key(label).startswith("nonsteadystate"):
            censored |= tables.numbers(table, label) != 0
    displacement = _displacement(table) if motion_units_known else None

    regressors: dict[str, np.ndarray] = {}
    for term in _terms(_default(table, path) if strategy is None else strategy):
        if term == "scrub":
            censored |= _scrubbed(table, displacement, censored)
        else:
            regressors |= {str(label): _regressor(table, label) for label in _select(table, term, path)}
    for name, values in list(regressors.items()):
        if np.count_nonzero(values) == 1:
            censored |= regressors.pop(name) != 0
    values = np.column_stack([np.empty((n_frames, 0)), *regressors.values()])
    return Confounds(values, displacement, censored, tuple(regressors))


def _with_motion_names(table: pd.DataFrame, path: Path | None) -> tuple[pd.DataFrame, bool]:
    """Give motion columns fMRIPrep's names of today, and say whether they are known to be in mm and radians."""
    if tables.has_header(table):
        if tables.find_column(table, "rot_x") is not None:
            table = table.rename(columns=lambda label: _OLD_NAMES.get(tables.key(label), label))
        return table, True
    name = path.name.lower() if path else ""
    if name.startswith("movement_regressors") and table.shape[1] == 12:  # The HCP's: degrees, then derivatives.
        for label in (3, 4, 5, 9, 10, 11):
            table[label] = np.radians(tables.numbers(table, label))
        return table.set_axis(list(STRATEGIES["motion12"]), axis=1), True
    if table.shape[1] != 6:
        return table, False
    motion = np.column_stack([tables.numbers(table, label, missing=True) for label in table])
    first, last = (np.nansum(np.abs(np.diff(half, axis=0))) for half in np.hsplit(motion, 2))
    # Whatever the file is called, a head turns by far fewer radians than it shifts in mm.
    measured = path is not None and np.nanmax(np.abs(motion), initial=0) < HEAD_RADIUS
    fsl = name.endswith(".par") or (measured and 8 * first < last)
    spm = name.startswith("rp_") or (measured and 8 * last < first)
    return table.set_axis(list(MOTION[3:] + MOTION[:3] if fsl else MOTION), axis=1), fsl != spm


def _default(table: pd.DataFrame, path: Path | None) -> list[str]:
    """Regressing out all of fMRIPrep's hundreds of columns would leave no signal."""
    marks = sum(tables.find_column(table, name) is not None for name in _FMRIPREP_MARKS)
    named = path is not None and re.search(r"desc-confounds_|_bold_confounds\.", path.name)
    if marks >= 4 or (marks and named):
        return ["motion24", *(name for name in TISSUES if tables.find_column(table, name) is not None)]
    return ["all"]


def _terms(strategy: str | Sequence[str]) -> list[str]:
    """Unfold named strategies into column names and patterns."""
    names = [name.strip() for name in strategy.split(",")] if isinstance(strategy, str) else strategy
    return [term for name in names for term in (_terms(STRATEGIES[name]) if name in STRATEGIES else [name])]


def _select(table: pd.DataFrame, term: str, path: Path | None) -> list[Any]:
    if term == "anat_combined":
        return _combined_compcor(table, path)
    if term not in table.columns and any(mark in term for mark in "*?["):
        pattern = term.lower().replace("_", "")
        found = [label for label in table if fnmatchcase(tables.key(label), pattern)]
        if found or term == "cosine*":  # A short run has no cosines.
            return found
    elif (label := tables.find_column(table, term)) is not None:
        return [label]
    elif (base := re.sub("(_derivative1)?(_power2)?$", "", term)) != term:
        _select(table, base, path)
        return [term]
    raise InputError(
        f"{tables.origin(table)} has no confound {term!r}. Choose a strategy ({', '.join(STRATEGIES)}, scrub) "
        f"whose columns it has, or some of its columns: {listing(table.columns)}."
    )


def _regressor(table: pd.DataFrame, label: Any) -> np.ndarray:
    """A column, or a square or derivative that the table lacks. Leading gaps take the first value that follows."""
    if label in table.columns:
        values = tables.numbers(table, label, missing=True)
        start = int(np.isnan(values).argmin())
        values[start:] = tables.numbers(table[[label]].iloc[start:], label) if np.isnan(values).any() else values
        values[:start] = values[start]
        return values
    base = label.rpartition("_")[0]
    values = _regressor(table, tables.find_column(table, base) or base)
    if label.endswith("_power2"):
        return values**2
    steps = np.diff(values)
    return np.concatenate([steps[:1], steps])


def _combined_compcor(table: pd.DataFrame, path: Path | None) -> list[Any]:
    """The aCompCor components of the joint white-matter and CSF mask; only the JSON tells them from the others."""
    labels = _select(table, "a_comp_cor_*", path)
    if path is not None and path.with_suffix(".json").is_file():
        about = read_json(path.with_suffix(".json"))
        labels = [label for label in labels if about.get(label, {}).get("Mask") == "combined"]
    elif len(labels) > 6:  # Tables older than the JSON hold the six joint components alone.
        labels = []
    if not labels:
        raise InputError(
            f"{tables.origin(table)}: no JSON file beside it says which a_comp_cor columns come from the combined "
            "mask. Name the columns instead, as in 'high_pass,motion24,a_comp_cor_0[0-5]'."
        )
    return labels


def _displacement(table: pd.DataFrame) -> np.ndarray | None:
    label = tables.find_column(table, "framewise_displacement")
    if label is not None:
        return np.concatenate([[0.0], _regressor(table, label)[1:]])
    labels = [tables.find_column(table, name) for name in MOTION]
    if None in labels:
        return None
    motion = np.column_stack([_regressor(table, label) for label in labels])
    return np.abs(np.diff(motion, axis=0, prepend=motion[:1])) @ np.repeat([1.0, HEAD_RADIUS], 3)


def _scrubbed(table: pd.DataFrame, displacement: np.ndarray | None, censored: np.ndarray) -> np.ndarray:
    """Frames that move over 0.5 mm or have a standardised DVARS over 1.5, and stretches under 5 frames between."""
    if displacement is None:
        raise InputError(f"{tables.origin(table)} does not show head motion in known units, which scrubbing needs.")
    moved = displacement > 0.5
    if (label := tables.find_column(table, "std_dvars")) is not None:
        moved |= tables.numbers(table, label, missing=True) > 1.5
    stretches = [(bad, len(list(frames))) for bad, frames in groupby(moved | censored)]
    return np.concatenate([np.full(length, bad or length < 5) for bad, length in stretches])
