"""Write a result as a BIDS-style derivative."""

import platform
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tlsdl.compute.workers import Workers
from tlsdl.inputs.bids import read_json
from tlsdl.inputs.spaces import Space
from tlsdl.notes import as_note
from tlsdl.results import layout
from tlsdl.results.destination import Destination, write_json
from tlsdl.results.records import ResultRecord, Subject
from tlsdl.results.tsv import order_check, write_matrix, write_table
from tlsdl.version import __version__

_LIBRARIES = ("numpy", "scipy", "numba", "nibabel", "pandas")
_DESCRIPTION = "dataset_description.json"
_SPACE_FILES = ("mask.nii.gz", "mask.npy", "mask.dscalar.nii", "background.nii.gz")
# BIDS has no rule yet for a decomposition's files.
_UNRULED = (
    *("/group_*", "/mask.*", "/hemi-*", "/background.nii.gz", "/report.html", "/work/", "/statistics/"),
    *("*decomposition.json", "*_components.*", "*_std.*", "*_mixing.tsv", "*_outliers.tsv"),
    *("*_frames.tsv", "*_trials.tsv", "*_design.tsv", "*_networks.tsv"),
)


@contextmanager
def reserve(folder: str | PathLike[str], overwrite: bool, report: bool = True) -> Iterator[Destination]:
    """Check that a result can go into `folder`, and keep other fits out of it. Enter this before a long fit."""
    expected = [_DESCRIPTION, ".bidsignore", *_SPACE_FILES, *layout.RESULT_TABLES.values()]
    with Destination(folder, layout.MANIFEST, overwrite, expected) as destination:
        page = destination.folder / layout.REPORT
        if layout.is_report(page):  # One that was written after the result would otherwise outlive it.
            destination.earlier.append(page)
        destination.require_free([layout.REPORT] if report else [])
        yield destination


def write_result(
    result: ResultRecord, destination: Destination, report: Callable[[Path], Path] | None, progress: bool = False
) -> Path:
    """Write `result` into a folder from `reserve`, with the page that `report` writes."""
    names, group, space = [str(name) for name in result.components["name"]], result.group, result.space
    stems, fingerprint = layout.subject_stems(result.subjects.names), result.fingerprint
    description: dict[str, Any] = {
        "format_version": layout.FORMAT_VERSION,
        "fingerprint": fingerprint,
        "versions": {"tlsdl": __version__, "python": platform.python_version(), **{n: version(n) for n in _LIBRARIES}},
        "settings": result.settings,
        "convergence": {step: asdict(outcome) for step, outcome in result.convergence.items()},
        "subjects": [{"name": name, "stem": stem} for name, stem in zip(result.subjects.names, stems)],
    }
    statistics, manifest = destination.folder / "statistics", destination.folder / layout.MANIFEST
    if statistics.exists() and manifest.exists() and read_json(manifest).get("fingerprint") != fingerprint:
        warnings.warn(f"{statistics} is kept, but it is from the earlier fit. Compute it again.", stacklevel=2)
    with destination.staged(description) as folder:

        def write_part(part: int | str) -> None:
            if isinstance(part, str):
                space.write_maps(getattr(group, part), folder / f"group_{layout.GROUP_MAPS[part]}", names)
            else:
                _write_subject(result.subjects[part], folder / stems[part], space, names, fingerprint)

        with Workers(result.settings.get("n_jobs"), None, progress) as workers:
            parts: list[int | str] = [*range(len(stems)), *layout.GROUP_MAPS]
            list(workers.map(write_part, parts, "Saving"))
        description["space"] = space.save(folder)
        write_tables(result, folder, description)
        if group.subject_prior is not None:
            moments = dict(vars(group.subject_prior))
            space.write_maps(moments.pop("template"), folder / layout.PRIOR_TEMPLATE, names)
            write_json(folder / layout.PRIOR_MOMENTS, {name: values.tolist() for name, values in moments.items()})
            description["subject_prior"] = True
        _describe_dataset(folder, result)
        failure = None
        try:
            if report:
                report(folder / layout.REPORT)
        except OSError:  # A full disk stops the whole write...
            raise
        except Exception as error:  # ...but a page that cannot be drawn must not cost the fit.
            failure = error
    if failure is not None:
        warnings.warn(f"The result is saved in {destination.folder}, but without its report.", stacklevel=2)
        raise failure
    return destination.folder


def write_tables(result: ResultRecord, folder: Path, description: dict[str, Any]) -> None:
    """The group's tables, and the parts of the manifest's `description` that labelling may change."""
    tables = {field: getattr(result, field).copy() for field in layout.RESULT_TABLES}
    # The numbers let someone sort this table in a spreadsheet while marking noise.
    tables["components"].insert(0, "number", np.arange(1, len(result.components) + 1))
    tables["priors"] = counted_from_one(result.priors)
    types: dict[str, Any] = {f: write_table(folder / name, tables[f]) for f, name in layout.RESULT_TABLES.items()}
    if (courses := result.group.time_courses) is not None:
        types["time_courses"] = write_matrix(folder / layout.GROUP_MIXING, courses, map(str, result.components["name"]))
        description["order"] = order_check(courses)
    description["types"] = types
    description["priors"] = result.priors[["kind", "name"]].to_numpy().tolist()
    description["notes"] = [{"text": note, **vars(as_note(note))} for note in result.notes]


def counted_from_one(priors: pd.DataFrame) -> pd.DataFrame:
    """`Result.priors` as files and the command line have it: with components' numbers, and none where unmatched."""
    return priors.assign(component=(priors["component"] + 1).astype("Int64").mask(priors["component"] < 0))


def _write_subject(subject: Subject, stem: Path, space: Space, names: list[str], fingerprint: str) -> None:
    write_subject_tables(subject, stem, names, fingerprint)
    for field, end in layout.SUBJECT_MAPS.items():
        maps = getattr(subject, field)
        space.write_maps(np.atleast_2d(maps), Path(f"{stem}_{end}"), names if maps.ndim == 2 else [field])


def write_subject_tables(subject: Subject, stem: Path, names: list[str], fingerprint: str) -> None:
    for folder in reversed(stem.parents[:2]):  # Not parents=True, which would bring back an abandoned staging folder.
        folder.mkdir(exist_ok=True)
    types: dict[str, Any] = {}
    for field, end in layout.SUBJECT_MATRICES.items():
        if (values := getattr(subject, field)) is not None:
            types[field] = write_matrix(Path(f"{stem}_{end}"), values, names)
    for field, end in layout.SUBJECT_TABLES.items():
        if (table := getattr(subject, field)) is not None:
            types[field] = write_table(Path(f"{stem}_{end}"), table)
    networks = pd.DataFrame({"name": names, "present": subject.present, "amplitude": subject.amplitudes})
    types["networks"] = write_table(Path(f"{stem}_{layout.SUBJECT_NETWORKS}"), networks)
    about = {
        field: getattr(subject, field)
        for field in ("name", "t_r", "residual_dof", "residual_correlation", "residual_spectrum")
    }
    unkeyed = {
        field: np.asarray(getattr(subject, field)) for field in (*layout.SUBJECT_MATRICES, "design") if field in types
    }
    about["order"] = {field: order_check(values) for field, values in unkeyed.items()}
    about["n_events"] = 0 if subject.events is None else len(subject.events)
    write_json(Path(f"{stem}_{layout.SUBJECT_ABOUT}"), {**about, "fingerprint": fingerprint, "types": types})


def _describe_dataset(folder: Path, result: ResultRecord) -> None:
    generator = {"Name": "tlsdl", "Version": __version__, "Description": f"Method: {result.settings['method']}"}
    about = {"Name": "Brain networks", "BIDSVersion": "1.10.0", "DatasetType": "derivative", "GeneratedBy": [generator]}
    write_json(folder / _DESCRIPTION, about)
    (folder / ".bidsignore").write_text("\n".join(_UNRULED) + "\n", encoding="utf-8")
