"""Where a file's frames lie among those that were acquired. Pipelines drop some, at the start and in between."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tlsdl.compute.arrays import Array
from tlsdl.errors import InputError
from tlsdl.inputs import tables
from tlsdl.inputs.bids import beside, scan_labels, sidecar, source_files
from tlsdl.inputs.images import load
from tlsdl.inputs.runs import Run
from tlsdl.inputs.runs.volumes import count_volumes
from tlsdl.inputs.sources import is_path, is_present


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
    if run.files and (record := _outlier_table(run.files[0])):
        table = tables.read_cells(record)
        censored = np.any([tables.numbers(table, label) != 0 for label in table], axis=0)
        if run.n_frames not in (len(censored), np.count_nonzero(~censored)):
            raise InputError(
                f"{record} marks {censored.sum()} of {len(censored)} frames as outliers, but {run.label} has "
                f"{run.n_frames}. Give the run as its pipeline wrote it, or move the table away."
            )
        return Timeline(~censored | (run.n_frames == len(censored)), censored, record)
    held = _numbered_volumes(run)
    return Timeline(held, ~held)


def _outlier_table(path: Path) -> Path | None:
    """A table without a run label is of the runs end to end, and a saved result's has no task."""
    labels = scan_labels(path)
    return beside(path, ["outliers"], [".tsv"], **labels) if "task" in labels and "preproc" not in path.name else None


def _numbered_volumes(run: Run) -> Array:
    """In a series of 3-D files with regular numbers, a missing number is a missing frame."""
    numbers = [re.findall(r"\d+", path.stem) for path in run.files]
    if len(numbers) == run.n_frames > 2 and all(numbers):
        steps = np.diff([int(found[-1]) for found in numbers])
        if (step := steps.min()) > 0 and np.mean(steps == step) > 0.8 and not (steps % step).any():
            places = np.r_[0, np.cumsum(steps // step)]
            if places[-1] < 2 * run.n_frames:
                return np.isin(np.arange(places[-1] + 1), places)
    return np.ones(run.n_frames, bool)


def count_dropped(run: Run, timeline: Timeline, events: Any) -> int | None:
    """How many frames a pipeline cut from the start, where a BIDS events file's clock runs. None if that is unknown."""
    if not (run.files and is_path(events) and str(events).endswith("_events.tsv")):
        return 0
    path, metadata = run.files[0], sidecar(run.files[0])
    if path.parent.suffix in (".feat", ".ica") and is_present(setup := path.with_name("design.fsf")):
        found = re.search(rb'(?m)^set fmri\(ndelete\) "?(\d+)', setup.read_bytes())
        return int(found[1]) if found else 0
    if isinstance(metadata.get("dummy vols"), int):
        return metadata["dummy vols"]
    raw = [Path(str(events).removesuffix("events.tsv") + ending).expanduser() for ending in ("bold.nii.gz", "bold.nii")]
    sources = [file for file in source_files(path, metadata) if file.name.endswith(("bold.nii.gz", "bold.nii"))]
    for original in sources + [file for file in raw if scan_labels(file) == scan_labels(path)]:
        if original.exists():  # A raw scan that was never fetched does not stop the fit of its derivative.
            lost = max(count_volumes(load(original)) - len(timeline.held), 0)
            if lost and not timeline.record:
                raise InputError(
                    f"It has {lost} fewer frames than {original}, and nothing says which are gone, so {events} cannot "
                    "be timed. Give events that count from this run's first frame, in a file of another name."
                )
            return lost
    return None if timeline.record else 0
