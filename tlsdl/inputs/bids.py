"""BIDS names, and the inheritance principle by which metadata apply to a file."""

import json
import os
import re
import time
from collections.abc import Sequence
from functools import lru_cache
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlparse

from tlsdl.errors import InputError
from tlsdl.inputs.sources import is_present, stem_of

SCAN_ENTITIES = ("sub", "ses", "task", "acq", "ce", "dir", "run")  # Any other tells versions of one scan apart.
_INDICES = ("run", "echo")  # Their labels are numbers: fMRIPrep has written run-1 for run-01.
_COARSEST_CLOCK = 3  # Seconds within which a folder may change twice and show one time.


def normal_label(entity: str, label: str) -> str:
    """The label in the form in which it is compared."""
    return str(int(label)) if entity in _INDICES and label.isdecimal() else label


def parse_name(name: str) -> tuple[dict[str, str], str, str]:
    """Split sub-01_task-rest_bold.nii.gz into its entities, its suffix (bold) and its extension (.nii.gz).

    A name that does not follow BIDS has no entities, and all that precedes its extension is the suffix.
    """
    name = re.sub(r"(_hemi-[LR])(\.func\.gii)$", r"\1_bold\2", name)  # Early fMRIPrep gave these no suffix.
    head, mark, tail = name.rpartition("_")
    suffix, dot, extension = tail.partition(".")
    pairs = [part.partition("-") for part in head.split("_")] if head else []
    if not all(entity and label for entity, _, label in pairs):
        return {}, head + mark + suffix, dot + extension
    return {entity: normal_label(entity, label) for entity, _, label in pairs}, suffix, dot + extension


def scan_labels(path: Path) -> dict[str, str]:
    """The entities in a file's name that say which scan it belongs to."""
    return {entity: label for entity, label in parse_name(path.name)[0].items() if entity in SCAN_ENTITIES}


def may_apply(path: Path, entities: dict[str, str]) -> bool:
    """Whether nothing in a file's name says that it belongs to another scan than these `entities` do."""
    return all(entities.get(entity, label) == label for entity, label in scan_labels(path).items())


def read_json(path: Path) -> dict[str, Any]:
    """A JSON file that holds one object."""
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, IsADirectoryError) as error:
        raise InputError(f"{path} is not valid JSON ({error}). Mend or remove it.") from error
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold a JSON object, between {{ and }}.")
    return content


def inherited(levels: list[Path], entities: dict[str, str], suffix: str, extension: str) -> list[Path]:
    """The files in the folders `levels` (outermost first) that apply to `entities`, from general to specific."""
    found = []
    for depth, folder in enumerate(filter(is_present, levels)):
        changed = folder.stat().st_ctime
        index = _index(folder.absolute(), changed if abs(time.time() - changed) > _COARSEST_CLOCK else object())
        for person in {None, entities.get("sub")}:
            files = index.get((person, suffix, extension), [])
            found += [(depth, len(own), folder / name) for own, name in files if own.items() <= entities.items()]
    return [path for _, _, path in sorted(found)]


@lru_cache(maxsize=32)
def _index(folder: Path, _version: object) -> dict[tuple[str | None, str, str], list[tuple[dict[str, str], str]]]:
    """Entities and names by subject, suffix and extension. Every run of a study looks in the same top folder."""
    index: dict[Any, list[Any]] = {}
    for name in os.listdir(folder):
        entities, suffix, extension = parse_name(name)
        if not name.startswith("."):
            index.setdefault((entities.get("sub"), suffix, extension), []).append((entities, name))
    return index


def beside(path: Path, suffixes: Sequence[str], extensions: Sequence[str], **entities: str) -> Path | None:
    """The most specific file in a run's folder that applies to it and has `entities`."""
    own = parse_name(path.name)[0] | entities
    found = (file for kind in product(suffixes, extensions) for file in inherited([path.parent], own, *kind))
    return next((file for file in reversed([*found]) if entities.items() <= parse_name(file.name)[0].items()), None)


def confounds_beside(path: Path) -> Path | None:
    """C-PAC names a run after the regressors that it has already removed, so such a run has none."""
    return None if "_reg-" in path.name else beside(path, ["regressors", "timeseries"], [".tsv"], desc="confounds")


def levels_of(path: Path) -> list[Path]:
    """The folders from the dataset's root down to the file's own; outside a dataset, only its own."""
    folders = list(path.parents)[:3]
    for depth, folder in enumerate(folders):
        if folder.name.startswith("sub-"):
            return [folder.parent, *reversed(folders[: depth + 1])]
    return folders[:1]


def sidecar(path: str | PathLike[str]) -> dict[str, Any]:
    """An image's metadata: its own JSON file over those that it inherits. Empty where there are none."""
    # Links are not followed, since DataLad's lead out of the dataset.
    path = Path(os.path.abspath(path))
    entities, suffix, _ = parse_name(path.name)
    # For run.nii.gz, run.nii.gz.json and the like, with run.json last.
    stems = path.name, path.name.removesuffix(".gz"), Path(path.name.removesuffix(".gz")).stem, stem_of(path)
    own = [path.with_name(stem + ending) for stem in stems for ending in (".JSON", ".json")]
    files = dict.fromkeys([*inherited(levels_of(path), entities, suffix, ".json"), *own])
    return {key: value for file in files if is_present(file) for key, value in read_json(file).items()}


def linked_dataset(root: Path, name: str) -> Path | None:
    """The folder that a dataset's DatasetLinks call `name`."""
    description = root / "dataset_description.json"
    links = read_json(description).get("DatasetLinks") if is_present(description) else None
    return root / unquote(urlparse(str(links[name])).path) if isinstance(links, dict) and links.get(name) else None


def source_files(path: Path, metadata: dict[str, Any]) -> list[Path]:
    """The files that a derivative's `metadata` give as its Sources, by BIDS URIs."""
    sources = metadata.get("Sources")
    uris = [re.fullmatch(r"bids:([^:]+):(.+)", str(uri)) for uri in (sources if isinstance(sources, list) else [])]
    return [root / uri[2] for uri in uris if uri and (root := linked_dataset(levels_of(path)[0], uri[1]))]
