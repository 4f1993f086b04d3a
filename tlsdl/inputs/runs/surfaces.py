"""Runs in CIFTI and GIFTI."""

from collections.abc import Iterator
from hashlib import sha256
from math import prod
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np

from tlsdl.compute.arrays import Array
from tlsdl.compute.machine import require_memory
from tlsdl.errors import InputError
from tlsdl.inputs import images
from tlsdl.inputs.hemispheres import gifti_header, structure_of
from tlsdl.inputs.runs.base import FRAMES_AT_ONCE, Run, in_chunks
from tlsdl.inputs.sources import is_path, path_of
from tlsdl.inputs.spaces import Cifti, Gifti, Space
from tlsdl.inputs.spaces.cifti import open_cifti
from tlsdl.inputs.spaces.gifti import gifti_rows


class CiftiRun(Run):
    """A dense time series. Its axis of grayordinates takes megabytes, so only a digest of it is kept."""

    def __init__(self, source: Any, label: str) -> None:
        self.label, self.files = label, [path] if (path := path_of(source)) else []
        with images.reading(label):
            self._data, axes = open_cifti(source)
        if [type(axis) for axis in axes] != [nib.cifti2.SeriesAxis, nib.cifti2.BrainModelAxis]:
            raise InputError(f"{label} is not a time series. Give a .dtseries.nii or .ptseries.nii file.")
        if self._data.shape != tuple(map(len, axes)):
            raise InputError(f"{label} has the shape {self._data.shape}, unlike its CIFTI header. Export it again.")
        self._require_numbers(self._data.dtype)
        if images.is_streamable(self._data):
            images.require_whole(self._data, label)
            self.slope, self.intercept = float(self._data.slope), float(self._data.inter)
        self.n_frames, self.n_columns = map(int, self._data.shape)
        self.header_t_r = float(axes[0].step) if axes[0].unit == "SECOND" else None
        self._start = float(axes[0].start)
        self._digest = _digest_axis(axes[1])
        self._source = self.files[0] if images.is_streamable(self._data) and self.files else source

    def whole_space(self, mask: Array | None = None, meshes: Any = None) -> Cifti:
        return Cifti(open_cifti(self._source)[1][1], mask, meshes)

    def layout(self) -> str:
        return f"{self.n_columns:,} CIFTI grayordinates (layout {self._digest[:6]})"

    def fits(self, space: Space) -> bool:
        return isinstance(space, Cifti) and _digest_axis(space.axis) == self._digest

    def chunks(self, space: Cifti) -> Iterator[Array]:
        with images.reading(self.label):
            frames = np.asarray(self._data.get_unscaled() if images.is_streamable(self._data) else self._data)
        return in_chunks(frames, slice(None) if space.mask.all() else np.flatnonzero(space.mask))

    def contents(self) -> list[Any]:
        return [self._data.file_like if images.is_streamable(self._data) else self._data]

    def write(self, frames: Array, space: Cifti, stem: Path, t_r: float | None) -> list[Path]:
        series = nib.cifti2.SeriesAxis(self._start, t_r or self.header_t_r or 1, len(frames))
        return space.write_rows(frames, series, "ConnDenseSeries", Path(f"{stem}.dtseries.nii"))


def _digest_axis(axis: Any) -> str:
    starts = np.flatnonzero(np.r_[True, axis.name[1:] != axis.name[:-1]])
    affine = None if axis.affine is None else (np.round(axis.affine, 2) + 0.0).tolist()
    counts = sorted((str(name), int(count)) for name, count in axis.nvertices.items())
    digest = sha256(repr((starts.tolist(), axis.name[starts].tolist(), counts, affine)).encode())
    digest.update(np.column_stack([axis.vertex, axis.voxel]).astype(np.int64).tobytes())
    return digest.hexdigest()


class GiftiRun(Run):
    """One hemisphere's time series, or the left's and the right's."""

    def __init__(self, sources: tuple[Any, ...], label: str) -> None:
        self.label, self.files = label, [path for source in sources if (path := path_of(source))]
        self._sources = [path_of(source) if is_path(source) else source for source in sources]
        headers = [gifti_header(source) for source in sources]
        if any(header.is_mesh for header in headers):
            raise InputError(f"{label} is a mesh. Give it as mesh=, and .func.gii files as the runs.")
        self.n_frames = headers[0].n_frames
        shape = self.n_frames, sum(header.n_vertices for header in headers)
        require_memory(8 * prod(shape), f"{label}, of shape {shape},", "Check its header.")
        if headers[-1].n_frames != self.n_frames:
            raise InputError(
                f"{label} has {self.n_frames} frames and its other hemisphere has {headers[-1].n_frames}. "
                "Give the two halves of the same run."
            )
        self.vertex_counts = {structure_of(source): header.n_vertices for source, header in zip(sources, headers)}
        step = headers[0].meta.get("TimeStep", "")
        if step.replace(".", "", 1).isdigit():  # It has no units: FreeSurfer writes milliseconds, and others seconds.
            self.header_t_r = float(step) / 1000 if float(step) >= 50 else float(step)

    def layout(self) -> str:
        return " and ".join(f"{count:,} vertices of {structure}" for structure, count in self.vertex_counts.items())

    def fits(self, space: Space) -> bool:
        return isinstance(space, Gifti) and space.vertex_counts == self.vertex_counts

    def whole_space(self, mask: Array | None = None, meshes: Any = None) -> Gifti:
        return Gifti(self.vertex_counts, mask, meshes)

    def chunks(self, space: Gifti) -> Iterator[Array]:
        with images.reading(self.label):
            halves = [gifti_rows(source) for source in self._sources]
        if any(len(half) != self.n_frames for half in halves):
            raise InputError(f"{self.label} does not hold the {self.n_frames} frames that it claims. Export it again.")
        for start in range(0, self.n_frames, FRAMES_AT_ONCE):
            yield np.hstack([half[start : start + FRAMES_AT_ONCE] for half in halves])[:, space.mask]

    def contents(self) -> list[Any]:
        return [source if is_path(source) else gifti_rows(source) for source in self._sources]

    def write(self, frames: Array, space: Gifti, stem: Path, t_r: float | None) -> list[Path]:
        meta = {"TimeStep": f"{t_r * 1000:f}"} if t_r else {}
        return space.write_images(space.images(frames, "time series", [meta] * len(frames)), stem)
