"""Runs that are regions' time series: a text table, or a parcellated CIFTI file."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import nibabel as nib
import pandas as pd

from tlsdl.compute.arrays import Array
from tlsdl.errors import InputError
from tlsdl.inputs import images, tables
from tlsdl.inputs.delimited import read_delimited
from tlsdl.inputs.runs.base import ArrayRun
from tlsdl.inputs.sources import is_path, one_path
from tlsdl.inputs.spaces import Bare, Space

_TEXT = (".tsv", ".csv", ".txt", ".1d")
_CLOCKS = {"time", "times", "t", "tr", "frame", "volume", "timepoint", "index"}


def is_parcels(source: Any) -> bool:
    return is_path(source) and str(source).lower().endswith((*_TEXT, ".ptseries.nii"))


class ParcelRun(ArrayRun):
    """`regions` are the columns' names, by which runs are matched; None for a table without a header."""

    def __init__(self, source: Any, label: str) -> None:
        path = one_path(source)
        table = _read_text(path, label) if path.suffix.lower() in _TEXT else self._read_cifti(path, label)
        self.regions = list(table.columns) if tables.has_header(table) else None
        super().__init__(table.to_numpy(), table.to_numpy(), label)
        self.files = [path]

    def _read_cifti(self, path: Path, label: str) -> pd.DataFrame:
        image = images.load(path)
        series, parcels = map(image.header.get_axis, (0, 1)) if isinstance(image, nib.Cifti2Image) else (None, None)
        if not (isinstance(series, nib.cifti2.SeriesAxis) and isinstance(parcels, nib.cifti2.ParcelsAxis)):
            raise InputError(f"{label} does not hold parcels' time series. Export it again.")
        self.header_t_r = float(series.step) if series.unit == "SECOND" else None
        return pd.DataFrame(images.values_of(image, label), columns=parcels.name.tolist())

    def layout(self) -> str:
        named = f" ({self.regions[0]} to {self.regions[-1]})" if self.regions else ""
        return f"a table of {self.n_frames:,} frames × {self.n_columns:,} regions{named}"

    def fits(self, space: Space) -> bool:
        theirs = space.regions if isinstance(space, Bare) else None
        return set(theirs) == set(self.regions) if theirs and self.regions else self.n_columns == space.size

    def whole_space(self) -> Bare:
        return Bare(self.n_columns, self.regions)

    def chunks(self, space: Any) -> Iterator[Array]:
        theirs = getattr(space, "regions", None)
        yield self._source[:, pd.Index(self.regions).get_indexer(theirs)] if theirs and self.regions else self._source

    def write(self, frames: Array, space: Any, stem: Path, t_r: float | None) -> list[Path]:
        path = Path(f"{stem}.tsv")
        table = pd.DataFrame(frames, columns=self.regions)
        table.to_csv(path, sep="\t", index=False, header=bool(self.regions), na_rep="n/a")
        return [path]


def _read_text(path: Path, label: str) -> pd.DataFrame:
    """A region that the scan does not cover may be missing throughout, and so may a frame that was scrubbed."""
    cells = tables.read_cells(read_delimited(path, keep_empty=True), label)
    if len(cells) < 2:
        raise InputError(f"{path} is not an image, nor a table with a row for each frame and a column for each region.")
    table = pd.DataFrame({region: tables.numbers(cells, region, missing=True) for region in cells})
    top, whole = table.iloc[0], (table.to_numpy() % 1 == 0).all(1)
    if not tables.has_header(table) and whole[0] and whole.mean() <= 0.5 and top.is_unique:
        table = table.iloc[1:].set_axis([f"{number:.0f}" for number in top], axis=1)  # An atlas's label numbers.
    clocks = [name for name in table if tables.key(name) in _CLOCKS and table[name].dropna().is_monotonic_increasing]
    return table.drop(columns=clocks)
