"""The tables that go with loose runs, and which run each belongs to."""

from dataclasses import dataclass
from functools import partial
from glob import glob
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
        return {name: _assign(_expand(patterns), scans, name.replace("_", "-")) for name, patterns in given.items()}


def _expand(patterns: list[str]) -> list[Path]:
    files = []
    for pattern in patterns:
        found = [pattern] if Path(pattern).exists() else sorted(glob(str(Path(pattern).expanduser())))
        if not found:
            raise InputError(f"No file matches {pattern}. Check the path.")
        files += [Path(file).absolute() for file in found]
    return files


def _assign(files: list[Path], scans: list[Path], option: str) -> list[Path]:
    """Match by BIDS labels, else by sharing a folder, else by order: a table on the wrong run is a quiet error."""
    shareable = option != "confounds"
    if len(files) == 1 and (shareable or len(scans) == 1):
        return files * len(scans)
    labels, own = [_labels(file) for file in files], [_labels(scan) for scan in scans]
    if all(labels) and all(own):
        matches = [[file for file, its in zip(files, labels) if _agree(its, wanted)] for wanted in own]
        for scan, found in zip(scans, matches):
            if len(found) != 1:
                raise InputError(f"--{option} has {len(found)} files with the BIDS labels of {scan}. Give one.")
        assigned = [found[0] for found in matches]
    else:
        by_folder = [max(files, key=partial(_nearness, scan)) for scan in scans]
        assigned = by_folder if len(set(by_folder)) == len(files) == len(scans) else files
    if len(assigned) != len(scans) or not (shareable or len(set(assigned)) == len(scans)):
        raise InputError(f"--{option} has {len(set(assigned))} files for {len(scans)} runs. Give one for each run.")
    return assigned


def _labels(path: Path) -> dict[str, str]:
    return {entity: label for entity, label in parse_name(path.name)[0].items() if entity in SCAN_ENTITIES}


def _agree(first: dict[str, str], second: dict[str, str]) -> bool:
    return all(first[entity] == second[entity] for entity in first.keys() & second.keys())


def _nearness(first: Path, second: Path) -> int:
    return len(set(first.parents) & set(second.parents))
