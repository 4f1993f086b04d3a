"""Who the subjects are, which runs are theirs, and which of an option's values goes with each run."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from numbers import Number
from typing import Any

import numpy as np

from tlsdl.errors import InputError
from tlsdl.inputs.bids import levels_of
from tlsdl.inputs.hemispheres import pair_hemispheres
from tlsdl.inputs.images import load
from tlsdl.inputs.runs import CiftiRun, GiftiRun, Run, VolumeRun, is_single_volume, run_from
from tlsdl.inputs.sources import describe, is_image, is_path, path_of, stem_of
from tlsdl.inputs.spaces.cifti import is_cifti
from tlsdl.inputs.spaces.gifti import is_gifti

_PAIRED = re.compile(r"\.(hdr|img|head|brik)(\.gz)?$", re.IGNORECASE)
_SUBJECT = re.compile(r"(?:^|_)sub-([a-zA-Z0-9+]+)(?=[_.])")


@dataclass(frozen=True)
class Roster:
    """`runs` are in the order given, and `members[m]` are the positions of subject m's."""

    runs: list[Run]
    members: list[list[int]]
    names: list[str]

    def spread(self, value: Any, option: str, is_one: Callable[[Any], bool] = lambda _: False) -> list[Any]:
        """An option's value for each run, from one value, one for each subject or run, or a dict by subject.

        `is_one` recognises a list or dict that is a single value.
        """

        def is_many(part: Any) -> bool:
            return isinstance(part, list | tuple) and not is_one(part)

        if isinstance(value, Mapping) and not is_one(value):
            by_name = {str(name).removeprefix("sub-"): part for name, part in value.items()}
            missing = [name for name in self.names if name.removeprefix("sub-") not in by_name]
            if missing:
                raise InputError(f"{option} has no entry for subject {missing[0]!r}. Its keys must be subjects' names.")
            value = [by_name[name.removeprefix("sub-")] for name in self.names]
        elif not is_many(value):
            return [value] * len(self.runs)
        if len(value) == len(self.members):
            values = [None] * len(self.runs)
            for name, members, part in zip(self.names, self.members, value):
                if is_many(part) and len(part) != len(members):
                    raise InputError(
                        f"{option} has {len(part)} entries for subject {name!r}, who has {len(members)} runs."
                    )
                for number, position in enumerate(members):
                    values[position] = part[number] if is_many(part) else part
            return values
        if len(value) != len(self.runs) or any(map(is_many, value)):
            raise InputError(
                f"{option} has {len(value)} entries, for {len(self.runs)} runs of {len(self.members)} subjects. "
                "Give one for each run, nested as the runs are, or a single one for all."
            )
        return list(value)


def open_run(source: Any) -> Run:
    """One run: a path, image or array, a pair of GIFTI hemispheres, or a list of 3-D files."""
    runs = _open_runs(_as_list(source), "the run")
    if len(runs) != 1:
        raise InputError(f"Expected one run, and got {len(runs)}, starting with {runs[0].label}.")
    return runs[0]


def open_roster(runs: Any, names: Sequence[str] | None = None) -> Roster:
    """Open every run's header, and sort the runs into subjects."""
    if isinstance(runs, Mapping):
        names = list(runs) if names is None else names
        runs = [_as_list(own) for own in runs.values()]
    entries = _as_list(runs)
    if not entries:
        raise InputError("The list of runs is empty. If it came from a pattern of file names, check that it matches.")
    if any(map(_is_list, entries)):
        groups = [_open_runs(_as_list(entry), f"runs[{position}]") for position, entry in enumerate(entries)]
        opened = [run for group in groups for run in group]
        owners: list[Any] = [subject for subject, group in enumerate(groups) for _ in group]
    else:
        opened = _open_runs(entries, "runs")
        owners = [_subject_label(run) or position for position, run in enumerate(opened)]
        if names is not None and len(names) == len(opened):  # A name for each run says whose it is.
            owners, names = list(names), list(dict.fromkeys(names))
        else:
            _refuse_namesakes(opened)
    _refuse_repeats(opened)
    members: dict[Any, list[int]] = {}
    for position, owner in enumerate(owners):
        members.setdefault(owner, []).append(position)
    if names is None:
        names = _find_names([opened[positions[0]] for positions in members.values()])
    names = [names] if isinstance(names, str) else [str(name) for name in names]
    if not len(set(names)) == len(names) == len(members) or not all(names):
        raise InputError(
            f"names has {len(set(filter(None, names)))} different names for {len(members)} subjects. Give one each."
        )
    return Roster(opened, list(members.values()), names)


def _is_list(source: Any) -> bool:
    if isinstance(source, np.ndarray):
        return source.dtype.kind in "OU" and source.ndim == 1
    if hasattr(source, "__array__"):  # A table's column of paths is a list.
        return _is_list(np.asarray(source))
    return isinstance(source, Iterable) and not (is_path(source) or is_image(source) or isinstance(source, bytes))


def _as_list(source: Any) -> list[Any]:
    if isinstance(source, set | frozenset):
        raise InputError("The runs are in a set, which has no order. Give a list.")
    return list(source) if _is_list(source) else [source]


def _open_runs(sources: list[Any], label: str) -> list[Run]:
    """The runs in one level of the user's list. Hemispheres pair up, and 3-D images make a single run."""
    if not sources:
        raise InputError(f"{label} is empty. Give every subject at least one run.")
    if isinstance(sources[0], Number):
        raise InputError(f"{label} holds plain numbers. Give a path, an image or a NumPy array of frames × voxels.")
    labels = [
        describe(source, label if len(sources) == 1 and label != "runs" else f"{label}[{position}]")
        for position, source in enumerate(sources)
    ]
    if any(map(_is_list, sources)):
        return [run for source, own in zip(sources, labels) for run in _open_runs(_as_list(source), own)]
    if all(map(is_gifti, sources)):
        return [GiftiRun(pair, describe(pair[0], label)) for pair in pair_hemispheres(sources)]
    if all(map(is_cifti, sources)):
        return list(map(CiftiRun, sources, labels))
    first = load(sources[0])
    if len(sources) > 1 and is_single_volume(first):
        volumes = [first, *map(load, sources[1:])]
        people = {found[1] for source in sources if (path := path_of(source)) and (found := _SUBJECT.search(path.name))}
        if all(map(is_single_volume, volumes)) and len(people) <= 1:
            _refuse_disorder(labels)
            return [VolumeRun(volumes, labels[0])]
    return [
        GiftiRun((source,), own) if is_gifti(source) else run_from(source, load(source) if position else first, own)
        for position, (source, own) in enumerate(zip(sources, labels))
    ]


def _refuse_disorder(labels: list[str]) -> None:
    """A shell sorts vol10 before vol2, and `glob` does not sort at all."""
    numbers = [[int(digits) for digits in re.findall(r"\d+", label)] for label in labels]
    if len({re.sub(r"\d+", "", label) for label in labels}) == 1:
        for position in range(1, len(labels)):
            if numbers[position] < numbers[position - 1]:
                raise InputError(
                    f"{labels[position]} comes after {labels[position - 1]}. List a run's 3-D files in order of time."
                )


def _refuse_repeats(runs: list[Run]) -> None:
    """Both files of an Analyze or AFNI image match the pattern `run.*`, and would count its frames twice."""
    seen = set()
    for file in (file for run in runs for file in run.files if _PAIRED.search(file.name)):
        if (stem := _PAIRED.sub("", str(file))) in seen:
            raise InputError(f"{stem} is listed twice. Give either the .hdr or the .img of each pair (.HEAD or .BRIK).")
        seen.add(stem)


def _refuse_namesakes(runs: list[Run]) -> None:
    """Two datasets may each have a sub-01."""
    first: dict[str, Run] = {}
    for run in runs:
        if label := _subject_label(run):
            other = first.setdefault(label, run)
            if levels_of(run.files[0])[0] != levels_of(other.files[0])[0]:
                raise InputError(
                    f"{other.label} and {run.label} have the same subject label in different datasets, so they may or "
                    "may not be one person. Give a list of each subject's runs, or a name for each run."
                )


def _subject_label(run: Run) -> str | None:
    found = _SUBJECT.search(run.files[0].name) if run.files else None
    return found[1] if found else None


def _find_names(runs: list[Run]) -> list[str]:
    """The first of these that tells all subjects apart: BIDS labels, file names, folders, and numbers."""
    if all(run.files for run in runs):
        paths = [run.files[0] for run in runs]
        stems = [re.sub("_hemi-[LR]", "", stem_of(path)) for path in paths]
        depth = len(list(takewhile(lambda level: len(set(level)) == 1, zip(*(path.parts for path in paths)))))
        folders = [path.parts[min(depth, len(path.parts) - 1)] for path in paths]
        for names in [_subject_label(run) or "" for run in runs], stems, folders:
            if all(names) and len(set(names)) == len(names):
                return [name.removeprefix("sub-") or name for name in names]
    return [f"{number:0{max(len(str(len(runs))), 2)}d}" for number in range(1, len(runs) + 1)]
