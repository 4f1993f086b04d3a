"""The tables that go with loose runs, and which run each belongs to."""

import operator
import re
from dataclasses import dataclass
from functools import partial
from glob import glob
from itertools import takewhile
from pathlib import Path
from typing import Annotated, Any

import typer

from tlsdl.errors import InputError
from tlsdl.inputs.bids import SCAN_ENTITIES, parse_name

_table = partial(typer.Option, metavar="FILE", rich_help_panel="Tables (repeat the option, or quote a pattern)")


@dataclass(frozen=True)
class Tables:
    confounds: Annotated[list[str] | None, _table(help="Each run's fMRIPrep table, motion file or regressors.")] = None
    censor: Annotated[list[str] | None, _table(help="Each run's frames to leave out: their numbers, from 0.")] = None
    events: Annotated[
        list[str] | None, _table(help="Events or regressors, for labels and statistics; one file may serve all runs.")
    ] = None

    def arguments(self, runs: list[Path], temporal_priors: list[str] | None = None) -> dict[str, Any]:
        """For each option that was given, a file for each run."""
        if stray := [run for run in runs if run.suffix.lower() in (".tsv", ".csv", ".txt", ".par", ".json")]:
            raise InputError(f"{stray[0]} is not a run. After an option, put a pattern in quotes: 'sub-*.tsv'.")
        given = {name: patterns for name, patterns in vars(self).items() if patterns}
        given |= {"temporal_priors": temporal_priors} if temporal_priors else {}
        if not given:
            return {}
        from tlsdl.inputs.roster import open_roster

        scans = [run.files[0] for run in open_roster(runs).runs]
        return {name: _assign(patterns, scans, name.replace("_", "-")) for name, patterns in given.items()}


def _expand(pattern: str) -> list[Path]:
    found = [pattern] if Path(pattern).exists() else sorted(glob(str(Path(pattern).expanduser())))
    if not found:
        raise InputError(f"No file matches {pattern}. Check the path.")
    return [Path(file).absolute() for file in found]


def _assign(patterns: list[str], scans: list[Path], option: str) -> list[Path]:
    """A table on the wrong run is a quiet error, so alphabetical order never decides."""
    files = [file for pattern in patterns for file in _expand(pattern)]
    shareable = option != "confounds"
    if all(map(_labels, [*files, *scans])):
        labelled = [(file, _labels(file)) for file in files]
        assigned = [_by_labels(scan, labelled, option) for scan in scans]
    elif len(files) == 1:
        assigned = files * len(scans)
    elif len(files) == len(scans):
        assigned = _by_folder(scans, files) or _by_names(scans, files) or (files if len(files) == len(patterns) else [])
        if not assigned:
            raise InputError(
                f"--{option}: the names do not say which file is which run's. Give the option once for each run, in "
                "the order of the runs."
            )
    else:
        assigned = files
    if len(assigned) != len(scans) or not (shareable or len(set(assigned)) == len(scans)):
        raise InputError(f"--{option} has {len(set(assigned))} files for {len(scans)} runs. Give one for each run.")
    return assigned


def _labels(path: Path) -> dict[str, str]:
    return {entity: label for entity, label in parse_name(path.name)[0].items() if entity in SCAN_ENTITIES}


def _by_labels(scan: Path, files: list[tuple[Path, dict[str, str]]], option: str) -> Path:
    own = _labels(scan)
    found = [file for file, its in files if all(own.get(entity, label) == label for entity, label in its.items())]
    if len(found) != 1:
        raise InputError(
            f"--{option} has {len(found)} files with the BIDS labels of {scan}. Give one. A file that several runs "
            "share must not have a label in which they differ."
        )
    return found[0]


def _by_names(scans: list[Path], files: list[Path]) -> list[Path] | None:
    """Pair subj2.nii with rp_subj02.txt: by the words and numbers in which the runs differ, and the files do."""
    ours, theirs = _differences(scans), _differences(files)

    def within(short: list[str], long: list[str]) -> bool:
        words = iter(long)
        return all(word in words for word in short)

    for agree in operator.eq, within, lambda own, its: within(its, own):
        matches = [[file for file, its in zip(files, theirs) if agree(own, its)] for own in ours]
        if all(len(found) == 1 for found in matches) and len({found[0] for found in matches}) == len(scans):
            return [found[0] for found in matches]
    return None


def _differences(paths: list[Path]) -> list[list[str]]:
    """Each path's words and numbers, without those that all start or end with."""
    names = [re.findall(r"[^\W\d_]+|[1-9]\d*|0(?!\d)", str(path).casefold()) for path in paths]
    for _ in range(2):
        shared = len(list(takewhile(lambda words: len(set(words)) == 1, zip(*names))))
        names = [words[shared:][::-1] for words in names]
    return names


def _by_folder(scans: list[Path], files: list[Path]) -> list[Path] | None:
    nearest = [max(files, key=lambda file: len(set(scan.parents) & set(file.parents))) for scan in scans]
    return nearest if len(set(nearest)) == len(scans) else None
