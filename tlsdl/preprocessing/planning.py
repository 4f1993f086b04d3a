"""What will be done to each run, settled and checked before any data are read."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from numbers import Real
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from tlsdl.cohort import check_setting
from tlsdl.compute.arrays import Array
from tlsdl.errors import InputError, listing
from tlsdl.inputs.bids import confounds_beside
from tlsdl.inputs.confounds import FD_REMEDY, Confounds, read_confounds
from tlsdl.inputs.runs import ArrayRun, Run
from tlsdl.inputs.subjects import SubjectRuns
from tlsdl.inputs.timeline import count_dropped, find_timeline, outlier_table
from tlsdl.inputs.timing import find_start_time, find_t_r, may_be_placeholder, read_censor
from tlsdl.notes import Note, on_subjects
from tlsdl.preprocessing.preparation import Recipe

_FOR_IMAGES = {"high_pass": 1 / 150, "low_pass_fwhm": 1.0}
_CLEANING: dict[str, tuple[Any, Any]] = {  # Each option's default and type.
    "high_pass": ("auto", float | Literal["auto", False] | None),
    "low_pass_fwhm": ("auto", float | Literal["auto", False] | None),
    "standardize": ("auto", bool | Literal["auto", "zscore", "zscore_sample"] | None),
    "smoothing_fwhm": (None, float | Literal[False] | None),
    "confound_strategy": (None, Any),
    "dummy_frames": (0, int),
    "max_displacement": (None, float | Literal[False] | None),
    "convolve": (True, bool),
}
_PLACEHOLDER = Note(
    "The repetition time of {names} was taken from a header that says 1 s, which some programs write by default. If "
    "that is wrong, give t_r (--t-r).",
    "doubtful-t-r",
)
_REMOVED = Note("Frames of {names} that were removed or interpolated before the fit are censored.", "removed-frames")
_NOT_GIVEN = Note("A desc-confounds table lies beside the runs of {names}, but was not given.", "unused-file")
_UNREAD = Note("An _outliers.tsv beside the runs of {names} is not XCP-D's, and was not used.", "unused-file")
_NO_EVENTS = Note("An events file of {names} lists no events, so its run has no task.", "no-events")
_DROPPED = Note("The events of {names} were moved earlier by the frames that preprocessing dropped.", "dropped-frames")
_PERHAPS_DROPPED = Note(
    "XCP-D does not record the dummy scans that it drops, and the original runs of {names} were not found. Their "
    "events assume that it dropped none.",
    "dropped-frames",
)
_LITTLE_LEFT = 1 / 3


@dataclass(frozen=True)
class Plan:
    """All that is known of a run before its data are read. `design` has a row for every frame, and is not cleaned.

    notes : each has {names} for the subjects whom it concerns.
    """

    recipe: Recipe
    t_r: float | None
    dof: int
    confound_names: tuple[str, ...]
    displacement: Array  # NaN where it is unknown.
    design: pd.DataFrame | None
    events: pd.DataFrame | None
    notes: tuple[Note, ...]

    def without(self, frames: Array) -> "Plan":
        """With these frames censored too."""
        if not frames.any():
            return self
        recipe = replace(self.recipe, kept=self.recipe.kept & ~frames)
        return replace(self, recipe=recipe, dof=recipe.count_dof())


def resolve_cleaning(runs: list[Run], given: dict[str, Any]) -> dict[str, Any]:
    """The options as JSON would hold them, without "auto", and with None for each step that is off."""
    arrays = [run for run in runs if isinstance(run, ArrayRun)]
    if 0 < len(arrays) < len(runs):
        raise InputError(f"{arrays[0].label} is an array, and other runs are images. Give all in the same form.")
    if unknown := given.keys() - _CLEANING.keys():
        raise InputError(f"{listing(unknown)} is no option for reading or cleaning.")
    options = {name: given.get(name, default) for name, (default, _) in _CLEANING.items()}
    for name, value in options.items():
        check_setting(name, value, _CLEANING[name][1], least=0)
        if float in get_args(_CLEANING[name][1]):
            options[name] = float((0 if arrays else _FOR_IMAGES[name]) if value == "auto" else value or 0) or None
    if not isinstance(strategy := options["confound_strategy"], str | None):  # Unknown names get their message later.
        options["confound_strategy"] = list(map(str, strategy if np.iterable(strategy) else [strategy]))
    options["dummy_frames"] = int(options["dummy_frames"])
    return options | {name: bool(options[name]) for name in ("standardize", "convolve")}


def plan_runs(
    subjects: SubjectRuns, cleaning: dict[str, Any], t_r: Any, confounds: Any, censor: Any, events: Any
) -> list[list[Plan]]:
    """For each subject, a plan for each run."""

    def is_frames(value: Any) -> bool:
        return not isinstance(value, Mapping) and all(isinstance(part, Real | np.bool_) for part in value)

    def is_by_condition(value: Any) -> bool:
        """A dict of events may be keyed by condition, not by subject."""
        labels = {name.removeprefix("sub-") for name in subjects.names}
        return isinstance(value, Mapping) and not any(
            str(key).startswith("sub-") or str(key) in labels for key in value
        )

    per_run = zip(
        subjects.runs,
        subjects.spread(t_r.tolist() if hasattr(t_r, "tolist") else t_r, "t_r"),
        subjects.spread(confounds, "confounds"),
        subjects.spread(censor, "censor", is_frames),
        subjects.spread(events, "events", is_by_condition),
    )
    plans = [_plan_run(*options, cleaning) for options in per_run]
    return [[plans[position] for position in members] for members in subjects.members]


def _plan_run(run: Run, t_r: Any, confounds: Any, censor: Any, events: Any, cleaning: dict[str, Any]) -> Plan:
    high_pass, low_pass_fwhm = cleaning["high_pass"] or 0, cleaning["low_pass_fwhm"] or 0
    notes = [_PLACEHOLDER] if may_be_placeholder(run, t_r) else []
    t_r = find_t_r(run, t_r, needed=bool(high_pass or low_pass_fwhm))
    if t_r and high_pass * t_r >= 0.5:
        raise InputError(
            f"high_pass is {high_pass:g} Hz, which would remove everything. For a period of 128 s, give {1 / 128:.4f}."
        )
    timeline = find_timeline(run)
    length, dummies = len(timeline.held), cleaning["dummy_frames"]
    if timeline.censored.any():
        notes.append(_REMOVED)
    elif censor is None and not timeline.record and outlier_table(run):
        notes.append(_UNREAD)
    table = Confounds(np.empty((length, 0)), None, timeline.censored)
    if confounds is not None:
        with _naming(run):
            name = run.files[0].name if run.files else ""
            table = read_confounds(confounds, (run.n_frames, length), cleaning["confound_strategy"], name)
    elif cleaning["confound_strategy"] not in (None, "none"):
        raise InputError(f"confound_strategy is set, and {run.label} has no confounds. Give its table in confounds.")
    elif cleaning["confound_strategy"] is None and run.files and confounds_beside(run.files[0]):
        notes.append(_NOT_GIVEN)
    kept = ~(timeline.censored | timeline.spread(table.censored) | timeline.spread(read_censor(censor, run)))
    kept[:dummies] = False
    displacement = np.full(length, np.nan) if table.displacement is None else timeline.spread(table.displacement)
    if cleaning["max_displacement"]:
        if table.displacement is None:
            raise InputError(f"max_displacement needs the head motion of {run.label}, in confounds. {FD_REMEDY}")
        kept &= ~(displacement > cleaning["max_displacement"])

    filters = high_pass * (t_r or 0), low_pass_fwhm / (t_r or 1)
    recipe = Recipe(run, timeline.held, kept, timeline.spread(table.values), dummies, *filters)
    plan = Plan(recipe, t_r, recipe.count_dof(), table.names, displacement, None, None, (*notes, *table.notes))
    if events is None:
        return plan
    from tlsdl.inputs.events import read_task

    with _naming(run):
        dropped = count_dropped(run, timeline, events)
        task = read_task(events, length, t_r, cleaning["convolve"], find_start_time(run) + (dropped or 0) * (t_r or 0))
    if task.design.empty:
        return replace(plan, notes=(*plan.notes, _NO_EVENTS))
    if dropped != 0:
        plan = replace(plan, notes=(*plan.notes, _DROPPED if dropped else _PERHAPS_DROPPED))
    return replace(plan, design=task.design, events=task.events)


@contextmanager
def _naming(run: Run) -> Iterator[None]:
    """A table's reader does not know which run the table is for."""
    try:
        yield
    except InputError as error:
        raise InputError(f"For {run.label}: {error}") from error


def common_t_r(plans: list[Plan]) -> float | None:
    first = plans[0].t_r
    return first if first and all(abs((plan.t_r or 0) - first) <= 1e-3 * first for plan in plans) else None


def plan_notes(names: list[str], plans: list[list[Plan]]) -> list[Note]:
    """What needs attention in these subjects' plans."""
    mixed = [name for name, own in zip(names, plans) if not common_t_r(own) and any(plan.t_r for plan in own)]
    notes = on_subjects(
        "mixed-t-r", "The runs of {names} differ in repetition time. Each was cleaned with its own.", mixed
    )
    own_notes = [[note for plan in own for note in plan.notes] for own in plans]
    for note in dict.fromkeys(chain(*own_notes)):
        notes += on_subjects(note.kind, note, [name for name, own in zip(names, own_notes) if note in own])
    left = [sum(plan.dof for plan in own) / sum(plan.recipe.run.n_frames for plan in own) for own in plans]
    sentence = (
        f"Cleaning leaves as little as {min(left):.0%} of the degrees of freedom in {{names}}, and takes the networks' "
        "signal with it. Use fewer confounds, or censor less."
    )
    return notes + on_subjects("few-dof", sentence, [name for name, share in zip(names, left) if share < _LITTLE_LEFT])
