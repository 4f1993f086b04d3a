"""Read a saved result back. Each of a subject's files is read when it is first needed."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from tlsdl.cohort import Convergence
from tlsdl.errors import InputError
from tlsdl.inputs.bids import read_json
from tlsdl.inputs.spaces import Space, load_space
from tlsdl.outputs import layout
from tlsdl.outputs.destination import settle
from tlsdl.outputs.tsv import read_matrix, read_table
from tlsdl.result import Group, Result, Subject, Subjects


def load(folder: str | PathLike[str]) -> Result:
    """The result that `Result.save` or the command line wrote into `folder`, which must stay there while in use."""
    folder = Path(folder).expanduser().absolute()
    description = _read_manifest(folder)
    with _reading(folder / layout.MANIFEST):
        types, space = description["types"], load_space(folder, description["space"])
        tables = {}
        for field, name in layout.RESULT_TABLES.items():
            with _reading(folder / name):
                tables[field] = read_table(folder / name, types[field])
        if description["format_version"] > 1:  # Format 1 held rows from 0, as Python does.
            tables["priors"]["component"] = tables["priors"]["component"].fillna(0).astype(int) - 1
        maps = {field: space.read_maps(folder / f"group_{end}") for field, end in layout.GROUP_MAPS.items()}
        components = tables.pop("components").sort_values("number", ignore_index=True)
        if components.pop("number").to_list() != list(range(1, len(maps["maps"]) + 1)):
            raise InputError(f"{folder / layout.RESULT_TABLES['components']} must keep one row for each component.")
        courses = read_matrix(folder / layout.GROUP_MIXING, types["time_courses"]) if "time_courses" in types else None
        stems = [folder / subject["stem"] for subject in description["subjects"]]
        return Result(
            group=Group(time_courses=courses, **maps),
            subjects=Subjects(
                [subject["name"] for subject in description["subjects"]],
                _Archive(stems, space, description["fingerprint"]).open,
            ),
            space=space,
            components=components,
            settings=description["settings"],
            convergence={step: Convergence(**outcome) for step, outcome in description["convergence"].items()},
            notes=description["notes"],
            **tables,
        )


def _read_manifest(folder: Path) -> dict[str, Any]:
    settle(folder)
    if not (folder / layout.MANIFEST).is_file():
        cause = f"has no {layout.MANIFEST}" if folder.is_dir() else "is not a folder"
        raise InputError(f"{folder} {cause}, so it is no tlsdl result. Give the folder that a fit was saved to.")
    description = read_json(folder / layout.MANIFEST)
    version = description.get("format_version")
    if not isinstance(version, int):
        raise InputError(f"{folder / layout.MANIFEST} has no format version, so tlsdl did not write it.")
    if version > layout.FORMAT_VERSION:
        raise InputError(
            f"{folder} is in format {version}, and this tlsdl reads up to {layout.FORMAT_VERSION}. Upgrade tlsdl."
        )
    return description


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError as error:
        raise InputError(f"{error.filename} is missing. A saved result needs all its files, in one place.") from error
    except (KeyError, ValueError, TypeError, StopIteration) as error:
        raise InputError(f"{path} is damaged or was edited ({error}). Restore it, or fit again.") from error


@dataclass(frozen=True)
class _Archive:
    stems: list[Path]
    space: Space
    fingerprint: str

    def open(self, index: int) -> Subject:
        subject = object.__new__(_SavedSubject)
        vars(subject).update(_archive=self, _index=index, name=self._about(index)["name"])
        return subject

    def read(self, index: int, field: str) -> Any:
        stem, about = self.stems[index], self._about(index)
        if field in about:
            return about[field]
        if field in layout.SUBJECT_MAPS:
            maps = self.space.read_maps(Path(f"{stem}_{layout.SUBJECT_MAPS[field]}"))
            return maps[0] if field == "residual_sd" else maps
        path = Path(f"{stem}_{(layout.SUBJECT_MATRICES | layout.SUBJECT_TABLES).get(field, layout.SUBJECT_NETWORKS)}")
        with _reading(path):
            types = about["types"]
            if field in ("present", "amplitudes"):
                return read_table(path, types["networks"])[field.removesuffix("s")].to_numpy(copy=True)
            if field not in types:
                return None
            if field in layout.SUBJECT_MATRICES:
                return read_matrix(path, types[field])
            return read_table(path, types[field]) if types[field] else pd.DataFrame(index=self.open(index).frames.index)

    def _about(self, index: int) -> dict[str, Any]:
        path = Path(f"{self.stems[index]}_{layout.SUBJECT_ABOUT}")
        with _reading(path):
            about = read_json(path)
            if about["fingerprint"] != self.fingerprint:
                raise InputError(f"{path} is from another fit than the one loaded. If it was replaced, load it again.")
        return about


class _SavedSubject(Subject):
    """Time courses and tables can be had without decoding whole-brain maps."""

    def __getattr__(self, name: str) -> Any:
        if name not in {field.name for field in fields(self)}:
            raise AttributeError(f"A subject has no {name!r}.")
        return vars(self).setdefault(name, self._archive.read(self._index, name))
