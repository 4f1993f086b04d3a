"""Each run's repetition time, and which of its frames are used."""

from numbers import Real
from typing import Any

import numpy as np

from tlsdl.compute.arrays import Array
from tlsdl.errors import InputError
from tlsdl.inputs import tables
from tlsdl.inputs.runs import ArrayRun, Run
from tlsdl.inputs.sources import is_path

_CREDIBLE_T_R = (0.02, 30.0)  # Seconds.


def _is_credible(t_r: Any) -> bool:
    return isinstance(t_r, Real) and _CREDIBLE_T_R[0] <= float(t_r) <= _CREDIBLE_T_R[1]


def _even_step(times: Any, run: Run) -> float:
    """BIDS gives a sparse acquisition VolumeTiming in place of RepetitionTime. Its header's step is not to be used."""
    is_list = isinstance(times, list) and len(times) > 1 and all(isinstance(time, Real) for time in times)
    if not is_list or np.ptp(np.diff(times)) > 0.01 * np.diff(times).mean():
        raise InputError(
            f"The VolumeTiming of {run.label} is not evenly spaced, which filters and events need. Interpolate the "
            "run to even steps, or give t_r (--t-r) to treat it as if it were."
        )
    return float(np.diff(times).mean())


def find_start_time(run: Run) -> float:
    """The time of the first frame on the events' clock. Slice-timing correction in fMRIPrep moves it from 0."""
    try:
        return float(run.metadata.get("StartTime", (run.metadata.get("VolumeTiming") or [0])[0]))
    except (TypeError, ValueError) as error:
        raise InputError("Its sidecar's StartTime or VolumeTiming is not in seconds. Mend it.") from error


def find_t_r(run: Run, given: Any, needed: bool) -> float | None:
    """Seconds between frames: the option, else the sidecar, else a header that has units and a credible value."""
    if given is not None:
        if not _is_credible(given):
            raise InputError(f"t_r is {given!r}. Give the time between frames in seconds, such as 2.0 or 0.72.")
        return float(given)
    stated: Any = run.metadata.get("RepetitionTime")
    if stated is None and "VolumeTiming" in run.metadata:
        stated = _even_step(run.metadata["VolumeTiming"], run)
    if _is_credible(stated):
        return float(stated)
    if stated is not None:
        raise InputError(
            f"The sidecar of {run.label} gives RepetitionTime as {stated!r}, which is not a credible number of "
            "seconds. Mend it, or give t_r (--t-r)."
        )
    if _is_credible(run.header_t_r):
        return run.header_t_r
    if needed:
        cause = "does not state it" if run.header_t_r is None else f"says {run.header_t_r:g} s"
        cause = "" if isinstance(run, ArrayRun) else f": its header {cause}, and no sidecar has it"
        raise InputError(f"The repetition time of {run.label} is unknown{cause}. Give t_r (--t-r), in seconds.")
    return None


def may_be_placeholder(run: Run, given: Any) -> bool:
    """Whether the time between frames rests on a header's 1 s, which FSL and Workbench also write when not told."""
    return given is None and run.header_t_r == 1 and not {"RepetitionTime", "VolumeTiming"} & run.metadata.keys()


def read_censor(censor: Any, run: Run) -> Array:
    """A boolean for each frame, from booleans (True to leave out), or frame numbers from 0 or a file of those."""
    censored = np.zeros(run.n_frames, bool)
    values = _listed_frames(censor, run.n_frames) if is_path(censor) else np.asarray([] if censor is None else censor)
    if values.dtype == bool and values.shape == censored.shape:
        return values.copy()
    is_numbers = values.ndim <= 1 and values.dtype.kind in "iuf" and np.isin(values, np.arange(run.n_frames)).all()
    if not is_numbers or (values.size > 2 and values.max() <= 1):  # Tools disagree on whether 1 means keep or drop.
        what, otherwise = "censor", f"or {run.n_frames} booleans (not 0s and 1s) that are True for those frames"
        if is_path(censor):
            what, otherwise = censor, "in one row or column. Spike regressors of 0s and 1s belong in the confounds"
        raise InputError(
            f"{what} does not suit {run.label}. Give the numbers of the frames to leave out (0 to "
            f"{run.n_frames - 1}), {otherwise}."
        )
    censored[values.astype(int)] = True
    return censored


def _listed_frames(path: Any, n_frames: int) -> Array:
    if tables.is_blank(path):  # A run with nothing to leave out.
        return np.empty(0)
    table = tables.read_cells(path)
    values = np.array([tables.numbers(table, label) for label in table]).squeeze()
    is_afnis = str(path).endswith(".1D") and values.shape == (n_frames,) and np.isin(values, (0, 1)).all()
    return values == 0 if is_afnis and 2 * values.sum() > n_frames else values  # AFNI marks the frames to keep.
