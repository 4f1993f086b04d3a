"""What the page's viewer needs of a space: its parts, and the coarser cells on which people's maps may be stored."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse.csgraph import dijkstra

from tlsdl.compute.arrays import Array, kernel
from tlsdl.inputs.spaces import Bare, Grid, Space, Surface
from tlsdl.plotting.scenes import FixedViews, Scene
from tlsdl.plotting.slices import Slices
from tlsdl.report.encoding import deflated

_MESH_STEPS = 10_000  # Across a mesh, to which its vertices are rounded.
_FEWEST_CELLS, _WIDEST_CELL = 2000, 4


def viewer_parts(space: Space, scene: Scene) -> list[dict[str, Any]]:
    """Each is a mesh, or a grid whose last axis varies fastest. Its `columns` are a map's, with -1 for no data."""
    if isinstance(scene, Slices):
        return [_volume(scene)]
    if isinstance(space, Grid):
        return [_sheet(space.numbers(), "cell")]
    if not isinstance(space, Surface):
        regions = space.regions if isinstance(space, Bare) else None
        return [_wrapped(np.arange(space.size), "column") | {"regions": regions}]
    parts = []
    for structure, shown in sorted(space.on_surface(np.arange(1, space.size + 1)).items()):
        columns, mesh = shown.astype(int) - 1, space.meshes.get(structure)
        part = _wrapped(columns, "vertex") if mesh is None else _mesh(*mesh, columns)
        parts.append(part | {"name": structure.removeprefix("Cortex")})
    assert isinstance(scene, FixedViews)
    return parts + ([_volume(scene.deep)] if scene.deep else [])


def _volume(slices: Slices) -> dict[str, Any]:
    """`toMm` takes the grid's indices to mm, and `toFile` to those of the data's own voxels."""
    ground = slices.whole_ground()
    return {
        "kind": "grid",
        "noun": "voxel",
        "shape": slices.numbers.shape,
        "columns": deflated(slices.numbers),
        "extent": slices.extent.tolist(),
        "axes": [0, 1, 2] if slices.flat_axis is None else [slices.flat_axis],
        "ground": deflated(ground // 2) | {"shape": ground.shape},
        "toMm": slices.affine[:3].tolist() if slices.oriented else None,
        "toFile": slices.to_file[:3].tolist(),
    }


def _sheet(numbers: Array, noun: str) -> dict[str, Any]:
    """Rows × columns, with the first row at the top."""
    height, width = numbers.shape
    shape = (width, height, 1)
    part = {"kind": "grid", "noun": noun, "shape": shape, "extent": shape, "axes": [2]}
    return part | {"columns": deflated(numbers[::-1].T), "toFile": [[0, -1, 0, height - 1], [1, 0, 0, 0]]}


def _wrapped(columns: Array, noun: str) -> dict[str, Any]:
    """Columns whose places are unknown, row by row."""
    width = int(np.ceil(np.sqrt(len(columns))))
    numbers = np.pad(columns, (0, -len(columns) % width), constant_values=-1).reshape(-1, width)
    return _sheet(numbers, noun) | {"toFile": [[1, -width, 0, width * (len(numbers) - 1)]]}


def _mesh(coordinates: Array, faces: Array, columns: Array) -> dict[str, Any]:
    step = max(float(np.ptp(coordinates, axis=0).max()), 1e-9) / _MESH_STEPS
    return {
        "kind": "mesh",
        "points": deflated(np.rint(coordinates.T / step)) | {"step": step},
        "faces": deflated(faces.T),
        "columns": deflated(columns),
    }


@dataclass(frozen=True)
class Cells:
    """For each column, the number of the cell that holds it. A cell is about `width` columns across."""

    numbers: Array
    width: int

    @classmethod
    def within(cls, space: Space, most: float) -> "Cells":
        """The finest that number at most `most`, or else the coarsest that still show a network's shape."""
        dimensions = int((np.array(space.mask.shape) > 1).sum()) if isinstance(space, Grid) else 2
        width = 1
        while space.size / width**dimensions > most and width < _WIDEST_CELL:
            if space.size / (width + 1) ** dimensions < _FEWEST_CELLS:
                break
            width += 1
        labels: Any
        if width > 1 and isinstance(space, Grid):
            labels = np.ravel_multi_index(tuple(np.argwhere(space.mask).T // width), space.mask.shape)
        elif width > 1 and (neighbours := space.neighbours()) is not None:
            seeds = np.random.default_rng(0).permutation(space.size)[: space.size // width**2]
            labels = dijkstra(neighbours, indices=seeds, min_only=True, return_predecessors=True)[2]
            labels = np.where(labels < 0, np.arange(space.size), labels)  # An island without a seed.
        else:
            return cls(np.arange(space.size), 1)
        return cls(np.unique(labels, return_inverse=True)[1].astype(np.int32), width)

    def __len__(self) -> int:
        return int(self.numbers.max()) + 1

    def means(self, maps: Array) -> Array:
        if self.width == 1:
            return maps
        return _sums(np.ascontiguousarray(maps, np.float32), self.numbers, len(self)) / np.bincount(self.numbers)

    def wording(self, space: Space) -> str:
        """An empty string if they are the columns themselves."""
        if self.width == 1:
            return ""
        if not isinstance(space, Grid):
            return f"patches of about {self.width**2} vertices"
        return f"blocks of {self.width} voxels a side" + (
            f" ({self.width * mm:.3g} mm)" if (mm := space.spacing) else ""
        )


@kernel
def _sums(maps: Array, numbers: Array, count: int) -> Array:
    sums = np.zeros((len(maps), count), np.float32)
    for row in range(len(maps)):
        for column in range(len(numbers)):
            sums[row, numbers[column]] += maps[row, column]
    return sums
