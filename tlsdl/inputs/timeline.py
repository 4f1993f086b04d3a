"""Where a file's frames lie among those that were acquired. Pipelines drop some, at the start and in between."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tlsdl.compute.arrays import Array
from tlsdl.errors import InputError
from tlsdl.inputs import tables
from tlsdl.inputs.bids import beside, scan_labels, source_files
from tlsdl.inputs.images import load
from tlsdl.inputs.runs import Run
from tlsdl.inputs.runs.volumes import count_volumes
from tlsdl.inputs.sources import is_path, is_present, one_path


@dataclass(frozen=True)
class Timeline:
    """Evenly spaced moments, with a boolean for each.

    held : whether the file has that frame.
    censored : whether its pipeline removed it, or put interpolated values in its place.
    record : XCP-D's table that says so, if there is one.
    """

    held: Array
    censored: Array
    record: Path | None = None

    def spread(self, rows: Array) -> Array:
        """Rows for the file's frames, with zeros put in for those that it lacks."""
        if len(rows) == len(self.held):
            return rows
        full = np.zeros((len(self.held), *rows.shape[1:]), rows.dtype)
        full[self.held] = rows
        return full


def find_timeline(run: Run) -> Timeline:
    if (record := outlier_table(run)) and (censored := _censored_by_xcp_d(record)) is not None:
        if run.n_frames not in (len(censored), np.count_nonzero(~censored)):
            raise InputError(
                f"{record} marks {censored.sum()} of {len(censored)} frames as outliers, but {run.label} has "
                f"{run.n_frames}. Give the run as its pipeline wrote it, or move the table away."
            )
        return Timeline(~censored | (run.n_frames == len(censored)), censored, record)
    held = _numbered_volumes(run)
    return Timeline(held, ~held)


def outlier_table(run: Run) -> Path | None:
    """A table without a run label is of the runs end to end, and a saved result's has no task."""
    labels = scan_labels(run.files[0]) if run.files and "preproc" not in run.files[0].name else {}
    return beside(run.files[0], ["outliers"], [".tsv"], **labels) if "task" in labels else None


def _censored_by_xcp_d(record: Path) -> Array | None:
    """None for another program's table. The exact_ columns only say which frames went into a correlation."""
    if b"framewise_displacement" not in record.read_bytes():
        return None
    table = tables.read_cells(record)
    flags = np.array([tables.numbers(table, name, missing=True) for name in table if "exact_" not in str(name)])
    return flags.max(0) > 0 if np.isin(flags, (0, 1)).all() else None


def _numbered_volumes(run: Run) -> Array:
    """In a series of 3-D files with regular numbers, a missing number is a missing frame."""
    numbers = zip(*(map(int, re.findall(r"\d+", path.stem)) for path in run.files))
    counter = next((values for values in numbers if len(set(values)) > 1), ())
    if len(counter) == run.n_frames > 2:
        steps = np.diff(counter)
        if (step := steps.min()) > 0 and np.mean(steps == step) > 0.8 and not (steps % step).any():
            places = np.r_[0, np.cumsum(steps // step)]
            if places[-1] < 2 * run.n_frames:
                return np.isin(np.arange(places[-1] + 1), places)
    return np.ones(run.n_frames, bool)


def count_dropped(run: Run, timeline: Timeline, events: Any) -> int | None:
    """How many frames a pipeline cut from the start, where a BIDS events file's clock runs. None if that is unknown."""
    if not (run.files and is_path(events) and str(events).endswith("_events.tsv")):
        return 0
    path, metadata = run.files[0], run.metadata
    setups = (folder / "design.fsf" for folder in path.parents if folder.suffix in (".feat", ".ica"))
    if setup := next(filter(is_present, setups), None):
        found = re.search(rb'(?m)^set fmri\(ndelete\) "?(\d+)', setup.read_bytes())
        return int(found[1]) if found else 0
    if isinstance(metadata.get("dummy vols"), int):
        return metadata["dummy vols"]
    raw = [Path(str(one_path(events)).removesuffix("events.tsv") + end) for end in ("bold.nii.gz", "bold.nii")]
    sources = [file for file in source_files(path, metadata) if file.name.endswith(("bold.nii.gz", "bold.nii"))]
    for original in sources + [file for file in raw if scan_labels(path).items() <= scan_labels(file).items()]:
        if original.exists():  # A raw scan that was never fetched does not stop the fit of its derivative.
            lost = max(count_volumes(load(original)) - len(timeline.held), 0)
            if lost and not timeline.record:
                raise InputError(
                    f"It has {lost} fewer frames than {original}, and nothing says which are gone, so {events} cannot "
                    "be timed. Give events that count from this run's first frame, in a file of another name."
                )
            return lost
    return None if timeline.record else 0
