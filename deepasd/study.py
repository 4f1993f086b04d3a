"""A study's files as one table with a row for each person."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pandas as pd

import tlsdl
from deepasd.features import connectivity_features, network_features
from deepasd.leaks import refuse_leaks
from deepasd.preparation import MOST_UNREDUCED
from tlsdl.compute.arrays import Array, unit
from tlsdl.errors import InputError, listing
from tlsdl.inputs import tables
from tlsdl.inputs.participants import ID_COLUMNS, align_participants, is_listed, read_participants, without_codes

CONNECTIVITY = "connectivity"
_SERIES_SUFFIXES = (".tsv", ".csv", ".txt", ".1d", ".npy")
_PERSON = re.compile(r"(?:^|_)sub-([^_]+)|_(\d+)_rois_")  # BIDS, or the Preprocessed Connectomes Project.


@dataclass
class Study:
    """People who have every kind of feature.

    participants : their rows of the participants table.
    table, modalities : their features, and which columns are whose.
    has_edges : whether the modality "connectivity" holds Pearson edges that were computed here.
    networks : a fingerprint of each group map that the edges come from, by which to recognise those networks again.
    """

    participants: pd.DataFrame
    table: pd.DataFrame
    modalities: dict[str, list[str]]
    has_edges: bool
    networks: list[float] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def column(self, name: str, categorical: bool = False) -> pd.Series:
        """A column of the participants table, with NaN for the codes that mean missing."""
        label = tables.require_column(self.participants, name)
        cells = without_codes(self.participants[[label]])
        return tables.categories(cells, label).astype("category") if categorical else tables.column(cells, label)

    def add_phenotypes(self, groups: Mapping[str, Sequence[str]], categorical: Sequence[str]) -> None:
        coded = {tables.require_column(self.participants, name) for name in categorical}
        for modality, names in groups.items():
            if identifiers := [name for name in names if tables.key(name) in map(tables.key, ID_COLUMNS)]:
                raise InputError(f"Column {identifiers[0]!r} identifies people, so it cannot be a feature.")
            found = [tables.require_column(self.participants, name) for name in names]
            columns = [self.column(label, label in coded).rename(name) for label, name in zip(found, names)]
            self.add(modality, pd.concat(columns, axis=1))

    def add(self, modality: str, columns: pd.DataFrame) -> None:
        if modality in self.modalities:
            raise InputError(f"Two modalities are named {modality!r}. Give each a name of its own, as NAME=...")
        if shared := [name for name in columns if name in self.table.columns]:
            raise InputError(f"Column {shared[0]!r} is in two modalities. Rename it, or give it once.")
        self.modalities[modality] = list(columns)
        self.table = pd.concat([self.table, columns], axis=1, join="inner")
        self.participants = self.participants.loc[self.table.index]

    def keep(self, people: Any) -> None:
        self.table, self.participants = self.table[people], self.participants[people]

    def refuse_leaks(self, label: str, labels: Array) -> None:
        """Of a table of many features, such as edges, only what is not a fraction could be a code or a number."""
        if named := [name for name in self.table if tables.key(name) == tables.key(label)]:
            raise InputError(f"Column {named[0]!r} is the label, so it cannot be a feature. Leave it out.")
        for modality, columns in self.modalities.items():
            if self.has_edges and modality == CONNECTIVITY:
                continue
            own = self.table[columns]
            if len(columns) > MOST_UNREDUCED:
                numeric = own.select_dtypes("number")
                own = own.drop(columns=numeric.columns[(numeric.to_numpy() % 1 > 0).any(0)])
            refuse_leaks(own, labels)


def read_study(
    participants: Path, id_column: str | None, connectivity: Path | None, features: Mapping[str, Path]
) -> Study:
    """`connectivity` is a TLSDL result or time series; `features` are tables with a row for each person."""
    people = read_participants(participants.expanduser(), id_column)
    connectivity = connectivity and connectivity.expanduser()
    study = Study(people, people[[]], {}, connectivity is not None)
    sources = [(name, _read_features(path.expanduser(), id_column)) for name, path in features.items()]
    if connectivity is not None and (connectivity / "decomposition.json").is_file():
        result = tlsdl.load(connectivity)
        maps = result.group.weighted_maps
        study.networks = (unit(maps, axis=1) @ np.cos(np.arange(maps.shape[1]))).tolist()
        sources.insert(0, (CONNECTIVITY, network_features(result)))
    elif connectivity is not None:
        sources.insert(0, (CONNECTIVITY, connectivity_features(read_time_series(connectivity))))
    for name, source in sources:
        listed = is_listed(people, list(source.index))
        if unlisted := len(source) - sum(listed):
            study.notes.append(f"{unlisted} of the {len(source)} people with {name} are not in the table.")
        study.add(name, _aligned(source[listed], people, name))
    if study.table.index.empty:
        raise InputError("Nobody has every kind of feature. Check that the files are about the same people.")
    if left_out := len(people) - len(study.table):
        study.notes.append(f"{left_out} of the {len(people)} people in the table lack features and are left out.")
    return study


def _read_features(path: Path, id_column: str | None) -> pd.DataFrame:
    """Labelled by the same column as the participants where it is there: another may number people differently."""
    shared = id_column and tables.find_column(tables.read_cells(path), id_column)
    return without_codes(read_participants(path, shared))


def read_time_series(path: Path) -> dict[str, list[Any]]:
    """Each person's runs, frames × regions, from a folder with a file for each run or from one .npz file."""
    runs: dict[str, list[Any]] = {}
    try:
        if path.suffix == ".npz":
            with path.open("rb") as stream:
                archive = np.load(stream)
                series, offsets, names = (archive[name] for name in ("timeseries", "offsets", "subject_ids"))
            runs = {str(name): [series[start:end]] for name, start, end in zip(names, offsets, offsets[1:])}
            if not len(runs) == len(names) == len(offsets) - 1:
                raise ValueError("it needs distinct subject_ids, and one more offset than there are people")
        for name, files in _files_by_person(path).items():
            for file in files:
                path = file
                run = np.load(file) if file.suffix == ".npy" else tables.read_table(file)
                runs.setdefault(name, []).append(pd.DataFrame(run))
    except InputError:
        raise
    except (OSError, EOFError, ValueError, LookupError, BadZipFile) as error:
        raise InputError(f"{path} cannot be read as time series ({error}).") from error
    if not runs:
        raise InputError(
            f"{path} is not a TLSDL result, an .npz file, or a folder of time series ({', '.join(_SERIES_SUFFIXES)})."
        )
    return runs


def _files_by_person(folder: Path) -> dict[str, list[Path]]:
    """Groups and sites often each count from 1, so one label under two such folders is not taken for one person."""
    files: dict[str, list[Path]] = {}
    homes: dict[str, list[str]] = {}
    for file in sorted(folder.rglob("*")):
        *folders, _ = parts = file.relative_to(folder).parts
        if file.suffix.lower() not in _SERIES_SUFFIXES or any(part.startswith(".") for part in parts):
            continue
        named = next(filter(None, map(_PERSON.search, [file.stem, *folders[::-1]])), None)
        name = named[1] or named[2] if named else file.stem
        above = takewhile(lambda part: not part.startswith("sub-"), folders)
        home = [part for part in above if not part.startswith(("ses-", "task-", "run-"))]
        if homes.setdefault(name, home) != home:
            raise InputError(
                f"{files[name][0]} and {file} may or may not be of the same person. Give different people different "
                "labels, or put one person's runs in one folder."
            )
        files.setdefault(name, []).append(file)
    return files


def _aligned(features: pd.DataFrame, people: pd.DataFrame, what: str) -> pd.DataFrame:
    """`features` under the table's own labels. A person twice would be in the training and the test fold."""
    labels = people[[]].assign(label=people.index)
    labels.attrs = people.attrs
    found = pd.Index(align_participants(labels, list(features.index))["label"], name=people.index.name)
    if found.has_duplicates:
        raise InputError(
            f"Participant {found[found.duplicated()][0]!r} has several rows of {what}, so a model could be tested on "
            "someone it was trained on. Keep one session a person, or give the sessions as runs of one subject."
        )
    if what == CONNECTIVITY and features.shape[1] > 1:
        copies = pd.Index([row.tobytes() for row in features.to_numpy()]).duplicated(keep=False)
        if (copies := copies & features.notna().any(axis=1)).any():
            raise InputError(f"{listing(found[copies])} have the same connectivity. Remove the copied scans.")
    return features.set_axis(found)
