"""Which views show a map best, for each kind of space."""

from typing import Protocol
from weakref import WeakKeyDictionary

import numpy as np

from tlsdl.compute.arrays import Array
from tlsdl.inputs.spaces import Cifti, Grid, Space, Surface, Volume
from tlsdl.plotting.views import Rows, View, cells, wrapped

_MNI = 4
_SCENES: "WeakKeyDictionary[Space, Scene]" = WeakKeyDictionary()


class Scene(Protocol):
    @property
    def legend(self) -> str:
        """What the maps are drawn on, as a sentence."""

    def best_views(self, row: Array) -> Rows:
        """A few views that show this map."""

    def key(self, best_views: Rows, row: Array) -> View:
        """The one of those in which to compare people."""

    def axial_views(self) -> Rows:
        """More views, the same for every map; none where the best views show everything."""

    def peak(self, row: Array) -> Array | None:
        """Where the map is strongest, in mm, if that is known."""


def scene_of(space: Space) -> Scene:
    if space not in _SCENES:
        _SCENES[space] = _build(space)
    return _SCENES[space]


def _build(space: Space) -> Scene:
    if isinstance(space, Surface):
        return _surfaces(space)
    if not isinstance(space, Grid):
        legend = "The data have no geometry, so their columns are drawn in order, row by row. Give mask= to place them."
        return _Fixed([[wrapped(np.arange(space.size), 300)]], legend)
    if space.mask.ndim == 2:
        return _Fixed(
            [[cells(space.to_image(np.arange(1, space.size + 1)).astype(int) - 1, 300)]], "Drawn on the mask."
        )
    from tlsdl.plotting.slices import Slices

    return Slices(space if isinstance(space, Volume) else Volume(space.mask, np.eye(4), code=0))


class _Fixed:
    """The same views for every map, beside slices of any `deep` voxels."""

    def __init__(self, rows: Rows, legend: str, deep: Scene | None = None) -> None:
        self._rows, self.legend, self._deep = rows, legend, deep

    def best_views(self, row: Array) -> Rows:
        return [*self._rows, *(self._deep.best_views(row) if self._deep else [])]

    def key(self, best_views: Rows, row: Array) -> View:
        views = [view for views in best_views for view in views]
        return max(views, key=lambda view: np.sum(row[np.unique(view.columns[view.columns >= 0])] ** 2))

    def axial_views(self) -> Rows:
        return self._deep.axial_views() if self._deep else []

    def peak(self, row: Array) -> None:
        return None


def _surfaces(space: Surface) -> Scene:
    from tlsdl.plotting.meshes import mesh_views

    numbers = np.arange(1, space.size + 1)
    rows = []
    for structure, shown in sorted(space.on_surface(numbers).items()):
        columns, name = shown.astype(int) - 1, structure.removeprefix("Cortex")
        mesh = space.meshes.get(structure)
        rows.append([wrapped(columns, 200, name)] if mesh is None else mesh_views(*mesh, columns, name, 240))
    legend = "Drawn on the given meshes."
    if space.meshes.keys() != space.vertex_counts.keys():
        legend = "Vertices without a mesh are drawn in order, row by row. Give mesh= to see the cortex."
    deep = _subcortex(space, space.unmask(numbers)[0].astype(int) - 1) if isinstance(space, Cifti) else None
    if deep is not None and not rows:
        return deep
    in_one_row = deep is not None or all(len(views) == 1 for views in rows)
    return _Fixed([[view for views in rows for view in views]] if in_one_row else rows, legend, deep)


def _subcortex(space: Cifti, columns: Array) -> Scene | None:
    inside = space.axis.volume_mask & space.mask
    if not inside.any():
        return None
    from tlsdl.plotting.slices import Slices

    numbers = np.full(space.axis.volume_shape, -1)
    numbers[tuple(space.axis.voxel[inside].T)] = columns[inside]
    return Slices(Volume(numbers >= 0, space.axis.affine, _MNI), numbers[numbers >= 0])
