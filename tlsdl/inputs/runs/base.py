"""What every run can do, and runs that are arrays."""

import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from tlsdl.compute.arrays import Array
from tlsdl.errors import InputError
from tlsdl.inputs import images
from tlsdl.inputs.bids import sidecar
from tlsdl.inputs.sources import is_path, path_of
from tlsdl.inputs.spaces import Bare, Space

FRAMES_AT_ONCE = 32  # Of data in which time may be the fastest axis: enough to use whole cache lines.


class Run:
    """A run whose data have not been read.

    label : what to call it in a message.
    files : where it is; empty for data in memory.
    header_t_r : seconds between frames, as the header has it, credible or not.
    slope, intercept : what takes `chunks` to the data's units.
    """

    label: str
    files: list[Path]
    n_frames: int
    header_t_r: float | None = None
    slope, intercept = 1.0, 0.0

    @cached_property
    def metadata(self) -> dict[str, Any]:
        return sidecar(self.files[0]) if self.files else {}

    def layout(self) -> str:
        """Its columns, in words."""
        raise NotImplementedError

    def fits(self, space: Space) -> bool:
        raise NotImplementedError

    def whole_space(self) -> Any:
        """The space of all its columns."""
        raise NotImplementedError

    def stored_space(self) -> Any:
        """The same, with the columns in the order in which they are stored, which is the quickest to read and write."""
        return self.whole_space()

    def stored_columns(self, space: Space) -> Array | None:
        """Where the columns of `space` lie among those of `stored_space`, if that spares reading the run again."""
        return None

    def chunks(self, space: Any) -> Iterator[Array]:
        """The stored values, a few frames × `space.size` at a time."""
        raise NotImplementedError

    def contents(self) -> list[Any]:
        """The paths and arrays that hold its values."""
        raise NotImplementedError

    def write(self, frames: Array, space: Any, stem: Path, t_r: float | None) -> list[Path]:
        """Write frames × `space.size` in this run's format, to `stem` with the format's suffix."""
        raise NotImplementedError

    def read(self, space: Space) -> Array:
        """Frames × `space.size` in the data's units, uncleaned, as float32."""
        frames, start = np.empty((self.n_frames, space.size), np.float32), 0
        for chunk in self.chunks(space):
            scaled = (
                chunk if (self.slope, self.intercept) == (1, 0) else chunk * np.float64(self.slope) + self.intercept
            )
            frames[start : start + len(chunk)] = scaled
            start += len(chunk)
        return frames

    def identity(self) -> list[Any]:
        """Something that changes whenever the values do."""
        marks: list[Any] = [self.layout()]
        for content in self.contents():
            if is_path(content):
                status = os.stat(content)
                marks.append((os.path.realpath(content), status.st_size, status.st_mtime_ns, status.st_ctime_ns))
            else:
                marks.append(np.asarray(content))
        return marks

    def _require_numbers(self, dtype: np.dtype) -> None:
        if dtype.kind not in "biuf":
            raise InputError(f"{self.label} holds values of type {dtype}. Give real numbers, such as the magnitude.")


def in_chunks(frames: Array, columns: Any = slice(None)) -> Iterator[Array]:
    step = max(FRAMES_AT_ONCE, images.CHUNK_BYTES // frames[0].nbytes)
    for start in range(0, len(frames), step):
        chunk = frames[start : start + step]
        if np.isfortran(frames):  # Time is fastest, as in CIFTI. Transposing in tiles is quicker.
            stored, chunk = chunk, np.empty(chunk.shape, chunk.dtype)
            for first in range(0, len(chunk.T), 512):
                chunk[:, first : first + 512] = stored[:, first : first + 512]
        yield chunk[:, columns] if isinstance(columns, slice) else chunk.take(columns, axis=1)


class ArrayRun(Run):
    """Frames × voxels, in memory or in a .npy file."""

    def __init__(self, source: Any, array: Array, label: str) -> None:
        self.label, self.files = label, [path] if (path := path_of(source)) else []
        self._require_numbers(array.dtype)
        if array.ndim != 2 or not array.size:
            raise InputError(
                f"{label} has the shape {array.shape}. Give frames × voxels: volumes[mask].T for volumes, "
                "and list(array) for a stack of subjects."
            )
        self.n_frames, self.n_columns = array.shape
        self._source: Any = self.files[0] if self.files else array

    def layout(self) -> str:
        return f"an array of {self.n_frames:,} frames × {self.n_columns:,} voxels"

    def fits(self, space: Space) -> bool:
        return self.n_columns == space.size or (hasattr(space, "mask") and self.n_columns == space.mask.size)

    def whole_space(self) -> Bare:
        return Bare(self.n_columns)

    def chunks(self, space: Any) -> Iterator[Array]:
        columns = slice(None) if self.n_columns == space.size else np.flatnonzero(space.mask)
        return in_chunks(images.load(self._source), columns)

    def contents(self) -> list[Any]:
        return [self._source]

    def write(self, frames: Array, space: Any, stem: Path, t_r: float | None) -> list[Path]:
        return Bare(space.size).write_maps(frames, stem)
