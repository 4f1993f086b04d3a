"""Which of several tables goes with which run, judged by their paths."""

import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

from tlsdl.errors import InputError
from tlsdl.inputs.bids import may_apply, scan_labels
from tlsdl.inputs.naming import subject_label
from tlsdl.inputs.sources import expand, is_path, one_path


@dataclass(frozen=True)
class Unpaired:
    """Paths and patterns whose order is not known to be that of the runs."""

    patterns: Sequence[Any]

    def pair(self, scans: list[Path], option: str) -> list[Path]:
        """A file for each scan. A table on the wrong run is a quiet error, so alphabetical order never decides."""
        files = list(map(one_path, expand(self.patterns)))
        if all(map(scan_labels, [*files, *scans])):
            paired = _by_labels(scans, files, option)
        elif len(files) == 1:
            paired = files * len(scans)
        elif len(files) == len(scans):
            spelled_out = files if len(files) == len(self.patterns) else []
            paired = _by_folder(scans, files) or _by_names(scans, files) or spelled_out
            if not paired:
                raise InputError(
                    f"{option}: the names do not say which file is which run's. Give each file by itself, in the "
                    "order of the runs."
                )
        else:
            paired = files
        if len(paired) != len(scans) or (option == "confounds" and len(set(paired)) < len(scans)):
            raise InputError(f"{option} has {len(set(paired))} files for {len(scans)} runs. Give one for each run.")
        return paired


def refuse_swaps(scans: Sequence[Path | None], values: Sequence[Any], option: str) -> None:
    """Two lists that were sorted apart give a run another's table, while its own is elsewhere in the list."""
    pairs = [(scan, value, _labels(one_path(value))) for scan, value in zip(scans, values) if scan and is_path(value)]
    listed = {frozenset(its.items()) for *_, its in pairs}
    for scan, value, its in pairs:
        own = {entity: label for entity, label in _labels(scan).items() if entity in its}
        if its["sub"] and not own.items() <= its.items() and frozenset(own.items()) in listed:
            whose = "run's" if own["sub"] == its["sub"] else "subject's"
            raise InputError(f"{option} pairs {scan} with {value}, which is another {whose}. Check the lists' order.")


def _labels(path: Path) -> dict[str, str | None]:
    return {**scan_labels(path), "sub": subject_label(path)}


def _by_labels(scans: list[Path], files: list[Path], option: str) -> list[Path]:
    by_person: dict[str | None, list[Path]] = {None: []}
    for file in files:
        by_person.setdefault(scan_labels(file).get("sub"), []).append(file)
    paired = []
    for scan, own in zip(scans, map(scan_labels, scans)):
        candidates = by_person[None] + by_person.get(own["sub"], []) if "sub" in own else files
        if len(found := [file for file in candidates if may_apply(file, own)]) != 1:
            raise InputError(
                f"{option} has {len(found)} files with the BIDS labels of {scan}. Give one. A file that several runs "
                "share must not have a label in which they differ."
            )
        paired += found
    return paired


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
    under = {folder: file for file in reversed(files) for folder in file.parents}
    nearest = [next((under[folder] for folder in scan.parents if folder in under), files[0]) for scan in scans]
    return nearest if len(set(nearest)) == len(scans) else None
