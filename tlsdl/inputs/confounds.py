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
from tlsdl.inputs.bids import sidecar
from tlsdl.inputs.motion import DERIVATIVES, MOTION, framewise_displacement, name_motion
from tlsdl.inputs.sources import is_path, one_path
from tlsdl.notes import Note

TISSUES = ("white_matter", "csf")
FD_REMEDY = "Where rotations may be degrees or radians, add a column framewise_displacement, in mm."


def _expanded(names: Sequence[str]) -> tuple[str, ...]:
    return tuple(name + term for name in names for term in ("", "_derivative1", "_power2", "_derivative1_power2"))


# simple, scrubbing, compcor and ica_aroma select what nilearn's load_confounds_strategy does. That function needs
# the image beside a table with today's names, so it cannot serve DataFrames, motion files or older tables.
STRATEGIES: dict[str, tuple[str, ...]] = {
    "none": (),
    "all": ("*",),
    "motion": MOTION,
    "motion12": MOTION + DERIVATIVES,
    "motion24": _expanded(MOTION),
    "wm_csf": TISSUES,
    "high_pass": ("cosine*",),
    "simple": ("high_pass", "motion24", "wm_csf"),
    "scrubbing": ("high_pass", "motion24", *_expanded(TISSUES), "scrub"),
    "compcor": ("high_pass", "motion24", "anat_combined"),
    "ica_aroma": ("high_pass", "wm_csf"),
}
_DERIVED = re.compile("(_derivative1)?(_power2)?$")
_DIAGNOSTICS = ("std_dvars", "framewise_displacement")  # Whoever keeps both has not picked their regressors.
_IN_EVERY_FMRIPREP = (*MOTION, *TISSUES, "global_signal", "a_comp_cor_00")


@dataclass(frozen=True, eq=False)
class Confounds:
    """What to regress out of one run, and which of its frames to leave out.

    values : frames × regressors, float64 and finite; there may be no regressors.
    displacement : framewise displacement in mm, 0 at the first frame; None where head motion is unknown.
    censored : a boolean for each frame.
    names : the regressors' names.
    notes : how that differs from what the user may expect, with {names} for the subjects'.
    """

    values: np.ndarray
    displacement: np.ndarray | None
    censored: np.ndarray
    names: tuple[str, ...] = ()
    notes: tuple[Note, ...] = ()


def read_confounds(
    source: Any, n_frames: int | Sequence[int], strategy: str | Sequence[str] | None = None, run_name: str = ""
) -> Confounds:
    """Read an array, a DataFrame, an fMRIPrep table of any age, or a motion file from SPM, FSL, AFNI or the HCP.

    `strategy` lists names from `STRATEGIES`, column names and patterns such as "t_comp_cor_0[0-5]", in a sequence or
    between commas. Without one, a whole fMRIPrep table gives motion24 and wm_csf, and any other table every column.
    Frames that fMRIPrep marks as not yet steady are censored, and so is the frame of each chosen spike regressor.
    """
    table, lengths = tables.read_cells(source, "The confounds table"), np.atleast_1d(n_frames)
    if len(table) not in lengths:
        turned = table.shape[1] in lengths
        remedy = "Transpose it" if turned else "Give this run's table, with a row for every frame, dummy frames too"
        raise InputError(
            f"{tables.origin(table)} has {len(table)} rows, but its run has {lengths[0]} frames. {remedy}."
        )
    path = one_path(source) if is_path(source) else None
    table, rotation_unit = name_motion(table, path)
    displacement = framewise_displacement(table, rotation_unit)

    censored, notes = np.zeros(len(table), bool), []
    for label in table:
        if tables.key(label).startswith("nonsteadystate"):
            censored |= tables.numbers(table, label) != 0
    if strategy is None and _is_whole_fmriprep(table, path):
        # All of its hundreds of columns would leave no signal, and after ICA-AROMA motion would put the noise back.
        strategy = "ica_aroma" if "aroma" in run_name.lower() else "motion24,wm_csf"
        table = table.assign(**{name: np.nan for name in TISSUES if tables.find_column(table, name) is None})
    chosen: list[Any] = []
    for term in _terms("all" if strategy is None else strategy):
        if term == "scrub":
            censored |= _scrubbed(table, displacement, censored)
        else:
            chosen += _select(table, term, path)
    empty = [label for label in dict.fromkeys(chosen) if _is_empty(table, label)]
    if empty and len(empty) < len(set(chosen)):
        notes.append(
            Note(f"In {{names}}, the confounds {listing(empty)} hold no values, and were left out.", "confounds")
        )
        chosen = [label for label in chosen if label not in empty]
    anatomical = [label for label in chosen if str(label).startswith("a_comp_cor")]
    if anatomical and (masks := _compcor_masks(path)) and "combined" not in map(masks.get, anatomical):
        sentence = (
            "In {names}, the chosen a_comp_cor columns are not the combined mask's, which anat_combined6 selects."
        )
        notes.append(Note(sentence, "confounds"))
    named = tables.has_header(table)
    regressors = {str(label) if named else f"column {label + 1}": _regressor(table, label) for label in chosen}
    for name, values in list(regressors.items()):
        if np.count_nonzero(values) == 1:
            censored |= regressors.pop(name) != 0
    values = np.column_stack([np.empty((len(table), 0)), *regressors.values()])
    return Confounds(values, displacement, censored, tuple(regressors), tuple(notes))


def _is_whole_fmriprep(table: pd.DataFrame, path: Path | None) -> bool:
    named = path is not None and re.search(r"desc-confounds_|_bold_confounds\.", path.name)
    expected = _DIAGNOSTICS if named else _DIAGNOSTICS + _IN_EVERY_FMRIPREP
    return all(tables.find_column(table, name) is not None for name in expected)


def _is_empty(table: pd.DataFrame, label: Any) -> bool:
    """fMRIPrep writes a column of n/a where a tissue's mask is empty."""
    if label not in table.columns:
        label = tables.find_column(table, _DERIVED.sub("", label))
    return bool(np.isnan(tables.numbers(table, label, missing=True)).all())


def _terms(strategy: str | Sequence[str]) -> list[str]:
    """Unfold named strategies into column names and patterns."""
    names = [name.strip() for name in strategy.split(",")] if isinstance(strategy, str) else strategy
    return [term for name in names for term in (_terms(STRATEGIES[name]) if name in STRATEGIES else [name])]


def _select(table: pd.DataFrame, term: str, path: Path | None) -> list[Any]:
    if found_count := re.fullmatch(r"anat_combined(\d+)?", term):
        return _combined_compcor(table, path)[: int(found_count[1] or table.shape[1])]
    if term not in table.columns and any(mark in term for mark in "*?["):
        pattern = term.lower().replace("_", "")
        found = [label for label in table if fnmatchcase(tables.key(label), pattern)]
        if found or term == "cosine*":  # A short run has no cosines.
            return found
    elif (label := tables.find_column(table, term)) is not None:
        return [label]
    elif (base := _DERIVED.sub("", term)) != term:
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


def _compcor_masks(path: Path | None) -> dict[str, Any]:
    about = sidecar(path) if path else {}
    return {label: own["Mask"] for label, own in about.items() if isinstance(own, dict) and "Mask" in own}


def _combined_compcor(table: pd.DataFrame, path: Path | None) -> list[Any]:
    """The aCompCor components of the joint white-matter and CSF mask."""
    labels = _select(table, "a_comp_cor_*", path)
    if masks := _compcor_masks(path):
        labels = [label for label in labels if masks.get(label) == "combined"]
    elif len(labels) > 6 and tables.find_column(table, "c_comp_cor_00", "w_comp_cor_00") is None:
        labels = []  # Older tables hold six joint components alone, and newer ones name the tissues' apart.
    if not labels:
        raise InputError(
            f"{tables.origin(table)}: no JSON file beside it says which a_comp_cor columns come from the combined "
            "mask, and in fMRIPrep 20.2 the first ones do not. Put the table's JSON file beside it."
        )
    return labels


def _scrubbed(table: pd.DataFrame, displacement: np.ndarray | None, censored: np.ndarray) -> np.ndarray:
    """Frames that move over 0.5 mm or have a standardised DVARS over 1.5, and stretches under 5 frames between."""
    if displacement is None:
        raise InputError(f"Scrubbing needs head motion in known units, which {tables.origin(table)} lacks. {FD_REMEDY}")
    moved = displacement > 0.5
    if (label := tables.find_column(table, "std_dvars")) is not None:
        moved |= tables.numbers(table, label, missing=True) > 1.5
    stretches = [(bad, len(list(frames))) for bad, frames in groupby(moved | censored)]
    return np.concatenate([np.full(length, bad or length < 5) for bad, length in stretches])
