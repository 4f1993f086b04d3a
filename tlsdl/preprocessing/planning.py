"""What will be done to each run, settled and checked before any data are read."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from tlsdl.compute.arrays import Array
from tlsdl.errors import InputError, listing
from tlsdl.inputs.bids import inherited, parse_name
from tlsdl.inputs.confounds import FD_REMEDY, Confounds, read_confounds
from tlsdl.inputs.runs import ArrayRun, Run
from tlsdl.inputs.subjects import SubjectRuns
from tlsdl.inputs.timeline import count_dropped, find_timeline
from tlsdl.inputs.timing import find_start_time, find_t_r, may_be_placeholder, read_censor
from tlsdl.preprocessing.preparation import Recipe

_FOR_IMAGES = {"high_pass": 1 / 150, "low_pass_fwhm": 1.0}
_UNITS = {"high_pass": "Hz", "low_pass_fwhm": "seconds", "smoothing_fwhm": "mm", "max_displacement": "mm"}
_PLACEHOLDER = (
    "The repetition time was taken from a header that says 1 s, which some programs write by default. If that is "
    "wrong, give t_r (--t-r) for"
)
_DROPPED = "The events were moved earlier by the first frames that preprocessing dropped, in"
_PERHAPS_DROPPED = (
    "XCP-D does not record the dummy scans that it drops, and the original runs were not found. The events assume "
    "that it dropped none in"
)
_LITTLE_LEFT = 1 / 3


@dataclass(frozen=True)
class Plan:
    """All that is known of a run before its data are read. `design` has a row for every frame, and is not cleaned.

    notes : sentences, each to be followed by the names of the subjects whom it concerns.
    """

    recipe: Recipe
    t_r: float | None
    dof: int
    confound_names: tuple[str, ...]
    displacement: Array | None
    design: pd.DataFrame | None
    events: pd.DataFrame | None
    notes: tuple[str, ...]

    def without(self, frames: Array) -> "Plan":
        """With these frames censored too."""
        if not frames.any():
            return self
        recipe = replace(self.recipe, kept=self.recipe.kept & ~frames)
        return replace(self, recipe=recipe, dof=recipe.count_dof())


def resolve_cleaning(runs: list[Run], **options: Any) -> dict[str, Any]:
    """The options as JSON would hold them, without "auto", and with None for each step that is off."""
    arrays = [run for run in runs if isinstance(run, ArrayRun)]
    if 0 < len(arrays) < len(runs):
        raise InputError(f"{arrays[0].label} is an array, and other runs are images. Give all in the same form.")
    for name, default in _FOR_IMAGES.items():
        if isinstance(options[name], str) and options[name] == "auto":
            options[name] = None if arrays else default
    for name, unit in _UNITS.items():
        value = options[name]
        if value is not None and (value is True or not isinstance(value, Real) or not 0 <= float(value) < np.inf):
            raise InputError(f"{name} is {value!r}. Give a positive number in {unit}, or None for none.")
        options[name] = float(value) if value else None
    dummies, standardize, strategy = (options[name] for name in ("dummy_frames", "standardize", "confound_strategy"))
    if not isinstance(dummies, Integral) or dummies < 0:
        raise InputError(f"dummy_frames is {dummies!r}. Give the number of frames to drop from each run.")
    if standardize not in (True, False, None, "auto", "zscore", "zscore_sample"):
        raise InputError(f"standardize is {standardize!r}. Give True or False.")
    return options | {
        "dummy_frames": int(dummies),
        "standardize": bool(standardize),
        "confound_strategy": strategy if strategy is None or isinstance(strategy, str) else list(strategy),
        "convolve": bool(options["convolve"]),
    }


def plan_runs(
    roster: SubjectRuns, cleaning: dict[str, Any], t_r: Any, confounds: Any, censor: Any, events: Any
) -> list[list[Plan]]:
    """For each subject, a plan for each run."""

    def is_frames(value: Any) -> bool:
        return not isinstance(value, Mapping) and all(isinstance(part, Real | np.bool_) for part in value)

    def is_by_condition(value: Any) -> bool:
        """A dict of events may be keyed by condition, not by subject."""
        labels = {name.removeprefix("sub-") for name in roster.names}
        return isinstance(value, Mapping) and not any(
            str(key).startswith("sub-") or str(key) in labels for key in value
        )

    per_run = zip(
        roster.runs,
        roster.spread(t_r.tolist() if hasattr(t_r, "tolist") else t_r, "t_r"),
        roster.spread(confounds, "confounds"),
        roster.spread(censor, "censor", is_frames),
        roster.spread(events, "events", is_by_condition),
    )
    plans = [_plan_run(*options, cleaning) for options in per_run]
    return [[plans[position] for position in members] for members in roster.members]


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
        notes.append("Frames that were removed or interpolated before the fit keep their times, and are censored, in")
    table = Confounds(np.empty((length, 0)), None, timeline.censored)
    if confounds is not None:
        with _naming(run):
            name = run.files[0].name if run.files else ""
            table = read_confounds(confounds, (run.n_frames, length), cleaning["confound_strategy"], name)
    elif cleaning["confound_strategy"] not in (None, "none"):
        raise InputError(f"confound_strategy is set, and {run.label} has no confounds. Give its table in confounds.")
    elif cleaning["confound_strategy"] is None and _has_confounds_beside(run):
        notes.append("A desc-confounds table lies beside the runs, but was not given in confounds or used, for")
    kept = ~(timeline.censored | timeline.spread(table.censored) | timeline.spread(read_censor(censor, run)))
    kept[:dummies] = False
    displacement = None if table.displacement is None else timeline.spread(table.displacement)
    if cleaning["max_displacement"]:
        if displacement is None:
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
        return replace(plan, notes=(*plan.notes, "An events file lists no events, so its run has no task, for"))
    if dropped != 0:
        plan = replace(plan, notes=(*plan.notes, _DROPPED if dropped else _PERHAPS_DROPPED))
    return replace(plan, design=task.design, events=task.events)


def _has_confounds_beside(run: Run) -> bool:
    entities = parse_name(run.files[0].name)[0] | {"desc": "confounds"} if run.files else {}
    suffixes = ("timeseries", "regressors") if "sub" in entities else ()
    found = (path for suffix in suffixes for path in inherited([run.files[0].parent], entities, suffix, ".tsv"))
    return any("desc-confounds" in path.name for path in found)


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


def plan_notes(names: list[str], plans: list[list[Plan]]) -> list[str]:
    """What needs attention in these subjects' plans."""
    notes = []
    if mixed := [name for name, own in zip(names, plans) if not common_t_r(own) and any(plan.t_r for plan in own)]:
        notes.append(f"The runs of {listing(mixed)} differ in repetition time. Each was cleaned with its own.")
    concerned: dict[str, list[str]] = {}
    for name, own in zip(names, plans):
        for note in dict.fromkeys(note for plan in own for note in plan.notes):
            concerned.setdefault(note, []).append(name)
    notes += [f"{note} {listing(people)}." for note, people in concerned.items()]
    left = [sum(plan.dof for plan in own) / sum(plan.recipe.run.n_frames for plan in own) for own in plans]
    if drained := [name for name, share in zip(names, left) if share < _LITTLE_LEFT]:
        notes.append(
            f"Cleaning leaves as little as {min(left):.0%} of the degrees of freedom in {listing(drained)}, and takes "
            "the networks' signal with it. Use fewer confounds, or censor less."
        )
    return notes
