"""Whose run a file is, and what its subject is called."""

import re
from collections.abc import Sequence
from pathlib import Path

from tlsdl.errors import InputError
from tlsdl.inputs.sources import printable, stem_of

UNNAMED = "unnamed-"  # No study labels people so, and a name that was made up must not match a participant's.
_IN_FILE = re.compile(r"(?:^|[_.])sub-([a-zA-Z0-9+]+)(?=[_.])")
# A person's folder has a digit, and is no part of a cohort, as sub-sample and sub-study2 are.
_IN_FOLDER = re.compile(r"^sub-(?!(?i:study|sample|set|group|cohort|project))([a-zA-Z]*\d[a-zA-Z0-9]*)(?=[_.]|$)")
_PIPELINE_FOLDER = re.compile(r"\.(feat|ica|results)$")


def label_in_name(path: Path) -> str | None:
    found = _IN_FILE.search(path.name)
    return found[1] if found else None


def subject_label(path: Path) -> str | None:
    """The BIDS label in a file's name, or else in the nearest of its folders."""
    in_folders = (found[1] for folder in path.parents if (found := _IN_FOLDER.search(folder.name)))
    return label_in_name(path) or next(in_folders, None)


def find_owners(paths: Sequence[Path | None]) -> list[str | int]:
    """For each run, the label that it shares with its subject's other runs, or else its own position."""
    labels = [subject_label(path) if path else None for path in paths]
    first: dict[str, Path] = {}
    for path, label in zip(paths, labels):
        if path and label and _dataset(other := first.setdefault(label, path), label) != _dataset(path, label):
            if not (label_in_name(path) or label_in_name(other)):  # As in patients/sub-01 and controls/sub-01.
                return list(range(len(paths)))
            raise InputError(
                f"{other} and {path} have the same subject label in different datasets, so they may or may not be "
                "one person. Give a list of each subject's runs, or a name for each run (--names)."
            )
    return [label or position for position, label in enumerate(labels)]


def _dataset(path: Path, label: str) -> Path:
    """The folder that holds the subject's own."""
    own = [folder for folder in path.parents if re.match(rf"sub-{re.escape(label)}([_.]|$)", folder.name)]
    return (own[-1] if own else path).parent


def find_names(firsts: Sequence[Path | None]) -> list[str]:
    """Name subjects by their first files: from BIDS labels, or the level of the path that tells them apart."""
    paths = [path for path in firsts if path]
    if len(paths) == len(firsts):
        stems = tuple(re.sub("_hemi-[LR]", "", stem_of(path)) for path in paths)
        folders = [[_PIPELINE_FOLDER.sub("", printable(part)) for part in path.parent.parts] for path in paths]
        levels = [*zip(*folders), *zip(*map(reversed, folders))]
        if len(set(map(len, folders))) > 1:  # Paths of different depths are likelier to end alike than to start so.
            levels.reverse()
        numbered = all(map(str.isdecimal, stems))  # Such files are likelier a scanner's series than people.
        routes = [[*own, stem] for own, stem in zip(folders, stems)]
        shared = set(routes[0]).intersection(*routes)
        joined = ["_".join(part for part in route if part not in shared) for route in routes]
        labels = [subject_label(path) or "" for path in paths]
        for names in labels, *([*levels, stems] if numbered and len(paths) > 1 else [stems, *levels]), joined:
            if all(names) and len(set(names)) == len(names):
                return [name.removeprefix("sub-") or name for name in names]
    return [UNNAMED + number for number in numbering(len(firsts))]


def numbering(count: int) -> list[str]:
    return [f"{number:0{max(len(str(count)), 2)}d}" for number in range(1, count + 1)]
