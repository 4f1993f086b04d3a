"""Put new names, marks and tables into a saved result, without writing its maps again."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path

from tlsdl.errors import InputError
from tlsdl.inputs.bids import read_json
from tlsdl.inputs.sources import one_path
from tlsdl.inputs.spaces import Surface
from tlsdl.results import layout
from tlsdl.results.records import ResultRecord
from tlsdl.results.saving import reserve, write_result, write_subject_tables, write_tables
from tlsdl.results.tsv import read_rows


def save_labels(result: ResultRecord, folder: str | PathLike[str], report: Callable[[Path], Path]) -> None:
    """Update the `folder` from which `result` was loaded, and its page if it has one, all at once or not at all.

    The whole result is written only if it is in an earlier format, or if its maps hold names that have changed, as
    CIFTI and GIFTI files do.
    """
    folder = one_path(folder)
    has_page = layout.is_report(folder / layout.REPORT)
    with reserve(folder, overwrite=True, report=has_page) as destination:
        description, fingerprint = read_json(folder / layout.MANIFEST), result.fingerprint
        if description["fingerprint"] != fingerprint:
            raise InputError(f"{folder} no longer holds the fit that was read from it. Label it again.")
        names = [str(name) for name in result.components["name"]]
        stems = [subject["stem"] for subject in description["subjects"]]
        renamed = read_rows(folder / f"{stems[0]}_{layout.SUBJECT_MATRICES['time_courses']}")[0] != names
        if description["format_version"] < layout.FORMAT_VERSION or (renamed and isinstance(result.space, Surface)):
            write_result(result, destination, report if has_page else None)
            return
        with destination.staged(description, amend=True) as staging:
            write_tables(result, staging, description)
            # The stems are made anew, so that an edited manifest cannot lead outside the folder.
            for subject, stem in zip(result.subjects, layout.subject_stems(result.subjects.names) if renamed else []):
                write_subject_tables(subject, staging / stem, names, fingerprint)
            if has_page:
                report(staging / layout.REPORT)
