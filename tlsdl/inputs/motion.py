"""Which columns of a confounds table are head motion, in which units, and the displacement that they give."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from tlsdl.compute.arrays import Array
from tlsdl.inputs import tables

MOTION = ("trans_x", "trans_y", "trans_z", "rot_x", "rot_y", "rot_z")
DERIVATIVES = tuple(f"{name}_derivative1" for name in MOTION)
HEAD_RADIUS = 50.0  # In mm; turns rotations into displacements (Power et al. 2012).
_DEGREE = np.pi / 180
# A head turns by about 0.015 radians, or one degree, for each mm that it shifts. Between these, the unit is unknown.
_MOST_RADIANS, _LEAST_DEGREES = 1 / 8, 1 / 4

_FSL = MOTION[3:] + MOTION[:3]
_AFNI = ("rot_z", "rot_x", "rot_y", "trans_z", "trans_x", "trans_y")  # roll, pitch, yaw, dS, dL and dP.
_ALIASES = dict(zip(("roll", "pitch", "yaw", "ds", "dl", "dp"), _AFNI)) | dict(zip("xyz", MOTION))
_ALIASES |= {f"rot{axis}{unit}": f"rot_{axis}" for axis in "xyz" for unit in ("deg", "degrees", "rad")}
# Files without a header: a pattern of their names, their columns, and their rotations' unit in radians.
_LAYOUTS: list[tuple[str, tuple[str, ...], float | None]] = [
    ("movement_regressors", MOTION + DERIVATIVES, _DEGREE),
    ("movement_regressors", MOTION, _DEGREE),
    (r"deriv.*\.1d$", _AFNI, None),
    (r"\.1d$|dfile", _AFNI, _DEGREE),
    (r"\.1d$|dfile", ("frame", *_AFNI, "rms_before", "rms_after"), _DEGREE),
    (r"\.par$", _FSL, 1.0),
    ("^rp_", MOTION, 1.0),
]


def name_motion(table: pd.DataFrame, path: Path | None) -> tuple[pd.DataFrame, float | None]:
    """Give motion columns fMRIPrep's names, and return their rotations' unit in radians, or None if it is unknown."""
    if tables.has_header(table):
        renamed = table.rename(columns=lambda label: _ALIASES.get(tables.key(label), label))
        labels = [tables.find_column(renamed, name) for name in MOTION] if renamed.columns.is_unique else [None]
        if None in labels:
            return table, None
        if any(re.fullmatch(r"rot[xyz]deg.*", tables.key(label)) or tables.key(label) == "ds" for label in table):
            return renamed, _DEGREE
        ratio = _turn_per_shift(renamed, labels)
        return renamed, _DEGREE if ratio > _LEAST_DEGREES else None if ratio > _MOST_RADIANS else 1.0
    for pattern, columns, unit in _LAYOUTS:
        if path and re.search(pattern, path.name.lower()) and len(columns) == table.shape[1]:
            named = table.set_axis(list(columns), axis=1).drop(columns=[name for name in columns if "_" not in name])
            ratio = _turn_per_shift(named, list(MOTION))
            # The values may show that the file is not what its name suggests.
            contradicted = ratio > _LEAST_DEGREES if unit == 1 else not _MOST_RADIANS / 2 < ratio < 1 / _MOST_RADIANS
            return named.drop(columns=["rms_before", "rms_after"], errors="ignore"), None if contradicted else unit
    if table.shape[1] != len(MOTION):
        return table, None
    ratio = _turn_per_shift(table, list(table))
    measured = path is not None and all(abs(_values(table, label)).max() < HEAD_RADIUS for label in table)
    in_radians = measured and not _MOST_RADIANS < ratio < 1 / _MOST_RADIANS
    return table.set_axis(list(_FSL if in_radians and ratio > 1 else MOTION), axis=1), 1.0 if in_radians else None


def _values(table: pd.DataFrame, label: object) -> Array:
    return pd.Series(tables.numbers(table, label, missing=True)).bfill().fillna(0).to_numpy()


def _steps(table: pd.DataFrame, labels: list[object]) -> tuple[Array, Array]:
    """For each frame, the summed changes of the first three columns and of the last three."""
    values = np.column_stack([_values(table, label) for label in labels])
    steps = abs(np.diff(values, axis=0, prepend=values[:1]))
    return steps[:, :3].sum(1), steps[:, 3:].sum(1)


def _turn_per_shift(table: pd.DataFrame, labels: list[object]) -> float:
    shifts, turns = _steps(table, labels)
    return turns.sum() / max(shifts.sum(), 1e-30)


def framewise_displacement(table: pd.DataFrame, rotation_unit: float | None) -> Array | None:
    """In mm, and 0 at the first frame: the table's own column, or else from its motion. None where that is unknown."""
    if (label := tables.find_column(table, "framewise_displacement")) is not None:
        return np.r_[0, _values(table, label)[1:]]
    if rotation_unit is None:
        return None
    shifts, turns = _steps(table, [tables.find_column(table, name) for name in MOTION])
    return shifts + HEAD_RADIUS * rotation_unit * turns
