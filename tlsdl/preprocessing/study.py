"""From what the user gives to cleaned scans. `open_study` makes the cheap checks, and `prepare` reads the data."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import compress
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from tlsdl.cohort import ArrayStore, Scan
from tlsdl.compute.machine import require_memory
from tlsdl.compute.store import open_store
from tlsdl.compute.workers import Workers
from tlsdl.errors import InputError, listing
from tlsdl.inputs.masking import describe_space, find_space, require_one_space
from tlsdl.inputs.spaces import Space
from tlsdl.inputs.subjects import open_subjects, own_mesh
from tlsdl.preprocessing.planning import Plan, common_t_r, plan_notes, plan_runs, resolve_cleaning
from tlsdl.preprocessing.preparation import cache_keys, prepare_subject


@dataclass(frozen=True)
class Prepared:
    """One subject, ready to fit.

    frames : a row for every frame of every run: run, frame, censored, and framewise_displacement if it is known.
    events : the columns run, onset, duration and trial_type, if events were given.
    temporary : whether the cleaned run is this fit's alone, and not kept in a work folder.
    """

    name: str
    scan: Scan
    frames: pd.DataFrame
    events: pd.DataFrame | None
    temporary: bool

    def release(self) -> None:
        """Free the cleaned run once this subject is done. The others' results then take its room."""
        if self.temporary:
            del self.scan.cache["Y"]


class Study:
    """Subjects whose headers and tables have been checked.

    cleaning : options with which `open_study(new_runs, space=space, **cleaning)` cleans new people in the same way.
    inputs : for each subject its name and, run by run, its files, t_r, confounds, and what tells whether the
        run has changed since.
    conditions : the names of everyone's task regressors.
    notes : what needs attention; complete after `prepare`.
    """

    def __init__(
        self, space: Space, names: list[str], plans: list[list[Plan]], cleaning: dict[str, Any], notes: list[str]
    ) -> None:
        self.space, self.names, self.cleaning, self.notes = space, names, cleaning, notes
        self._plans = plans
        designs = [plan.design for own in plans for plan in own if plan.design is not None]
        self.conditions: list[str] = list(dict.fromkeys(name for design in designs for name in design.columns))
        self.inputs = [
            {
                "name": name,
                "files": [[str(file) for file in plan.recipe.run.files] for plan in own],
                "t_r": [plan.t_r for plan in own],
                "confounds": [len(plan.confound_names) for plan in own],
                "confound_names": [list(plan.confound_names) for plan in own],
                "stamps": [plan.recipe.run.stamp() for plan in own],
            }
            for name, own in zip(names, plans)
        ]

    @contextmanager
    def prepare(
        self, workers: Workers, work_dir: str | PathLike[str] | None = None, K1: int = 0
    ) -> Iterator[list[Prepared]]:
        """Read, clean and compress everyone. Scans' caches last for the block, or for good in `work_dir`.

        `K1` only says how much room to check for.
        """
        recipes = [[plan.recipe for plan in own] for own in self._plans]
        options = {name: self.cleaning[name] for name in ("smoothing_fwhm", "standardize")}
        keys = list(map(str, range(len(recipes)))) if work_dir is None else cache_keys(recipes, self.space, **options)
        lengths = [sum(int(recipe.kept.sum()) for recipe in own) for own in recipes]
        cache_bytes = [4 * (n + 1) * self.space.size + 8 * n**2 for n in lengths]
        scratch_bytes = [4 * 6 * K1 * self.space.size] * len(recipes)
        workers.item_bytes = max(cache_bytes) + 32 * max(lengths) ** 2  # The eigensolver's workspace.
        if workers.client is None:
            largest = int(np.argmax(lengths))
            what = f"Subject {self.names[largest]!r}, with {lengths[largest]:,} frames of {self.space.size:,} voxels,"
            require_memory(
                workers.item_bytes, what, "Use a tighter mask or a coarser grid, or make each run a subject."
            )
        store = open_store(dict(zip(keys, cache_bytes)), scratch_bytes, work_dir, workers.client is not None)
        with store as (cache, scratch):
            task = partial(prepare_subject, space=self.space, store=cache, **options)
            for _ in workers.map(task, list(zip(keys, recipes)), "Reading"):
                pass
            self._note_faults([cache[key] for key in keys])
            for inputs, key in zip(self.inputs, keys):
                inputs["checksums"] = cache[key]["checksums"].tolist()
            yield [self._prepared(at, cache[key], scratch[at], work_dir is None) for at, key in enumerate(keys)]

    def _prepared(self, index: int, cache: ArrayStore, scratch: ArrayStore, temporary: bool) -> Prepared:
        lengths = [len(plan.recipe.kept) for plan in self._plans[index]]
        plans = list(map(Plan.without, self._plans[index], np.split(cache["corrupt"], np.cumsum(lengths)[:-1])))
        run, frame = np.repeat(np.arange(len(plans)), lengths), np.concatenate([np.arange(n) for n in lengths])
        kept = np.concatenate([plan.recipe.kept for plan in plans])
        columns = {"run": run, "frame": frame, "censored": ~kept}
        if any(plan.displacement is not None for plan in plans):
            known = [
                np.full(n, np.nan) if plan.displacement is None else plan.displacement
                for plan, n in zip(plans, lengths)
            ]
            columns["framewise_displacement"] = np.concatenate(known)
        regressors = None
        if any(plan.design is not None for plan in plans):
            regressors = np.zeros((np.count_nonzero(kept), len(self.conditions)))
            for number, plan in enumerate(plans):
                if plan.design is not None:
                    design = plan.design.reindex(columns=self.conditions, fill_value=0.0).to_numpy(float)
                    regressors[run[kept] == number] = plan.recipe.cleaner().clean_regressors(design[plan.recipe.kept])
        tables = [plan.events.assign(run=number) for number, plan in enumerate(plans) if plan.events is not None]
        events = pd.concat(tables, ignore_index=True)[["run", "onset", "duration", "trial_type"]] if tables else None
        dof = sum(plan.dof for plan in plans)
        scan = Scan(index, cache, scratch, run[kept], frame[kept], dof, common_t_r(plans), regressors)
        return Prepared(self.names[index], scan, pd.DataFrame(columns), events, temporary)

    def _note_faults(self, caches: list[ArrayStore]) -> None:
        """From what `prepare_subject` shelved."""
        faults, notes = np.array([cache["faults"] for cache in caches]), []
        for counts, fault in (faults[:, 0], "hold NaN or infinity"), (faults[:, 1], "are constant"):
            if counts.any():
                notes.append(
                    f"In {np.count_nonzero(counts)} of {len(counts)} subjects, some voxels {fault} (at most "
                    f"{counts.max():,.0f} of {self.space.size:,}, in {self.names[counts.argmax()]}). "
                    "They are zero in those subjects' maps."
                )
        if uneven := [name for name, ratio in zip(self.names, faults[:, 2]) if ratio > 2]:
            notes.append(
                f"The runs of {listing(uneven)} differ in size by up to {faults[:, 2].max():.3g} times, "
                "and were brought to one gain."
            )
        if spoiled := {
            name: cache["corrupt"].sum() for name, cache in zip(self.names, caches) if cache["corrupt"].any()
        }:
            where = listing(f"{count} in {name}" for name, count in spoiled.items())
            notes.append(
                f"Volumes that are blank, cut short, or far dimmer or brighter than the rest were censored: {where}."
            )
        if early := [name for name, cache in zip(self.names, caches) if cache["unsettled"].any()]:
            notes.append(
                f"The signal had not settled in the first frames of {listing(early)}. They were regressed out, and "
                "count as outliers."
            )
        spectra = pd.Index([cache["power"].tobytes() for cache in caches])
        if copies := list(compress(self.names, spectra.duplicated(keep=False))):
            notes.append(
                f"Some subjects have the very same data: {listing(copies)}. Their noise then looks like a shared "
                "network, and tests count them twice. Remove the copies."
            )
        self.notes += [note for note in notes if note not in self.notes]


def open_study(
    runs: Any,
    *,
    mask: Any = None,
    mesh: Any = None,
    names: Sequence[str] | None = None,
    t_r: Any = None,
    smoothing_fwhm: float | None = None,
    high_pass: float | str | None = "auto",
    low_pass_fwhm: float | str | None = "auto",
    standardize: bool | str = "auto",
    confounds: Any = None,
    confound_strategy: Any = None,
    dummy_frames: int = 0,
    censor: Any = None,
    max_displacement: float | None = None,
    events: Any = None,
    convolve: bool = True,
    space: Space | None = None,
    workers: Workers,
) -> Study:
    """Check the runs' headers, the tables and the options, and find the mask. docs/inputs.md describes each option."""
    roster = open_subjects(runs, names)
    mesh = own_mesh(runs) if mesh is None and space is None else mesh
    cleaning = resolve_cleaning(
        roster.runs,
        high_pass=high_pass,
        low_pass_fwhm=low_pass_fwhm,
        standardize=standardize,
        smoothing_fwhm=smoothing_fwhm,
        confound_strategy=confound_strategy,
        dummy_frames=dummy_frames,
        max_displacement=max_displacement,
        convolve=convolve,
    )
    plans = plan_runs(roster, cleaning, t_r, confounds, censor, events)
    notes = plan_notes(roster.names, plans)
    if space is None:
        space = find_space(roster.runs, mask, mesh, workers, notes)
    elif mask is not None or mesh is not None:
        raise InputError("New runs are read with the fit's own mask and mesh. Leave those options out.")
    else:
        require_one_space(roster.runs, space, f"the fit was made on {describe_space(space)}", workers, notes)
    if cleaning["smoothing_fwhm"]:
        space.smoother(cleaning["smoothing_fwhm"])  # Refuses now, if it is going to.
        if space.spacing is None:
            notes.append("The mask has no voxel size, so smoothing_fwhm was taken to be in voxels.")
    return Study(space, roster.names, plans, cleaning, notes)
