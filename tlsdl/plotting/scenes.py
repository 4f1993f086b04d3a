"""Which views show a map best, for each kind of space."""

from functools import lru_cache

import numpy as np

from tlsdl.compute.arrays import Array
from tlsdl.inputs.spaces import Cifti, Grid, Space, Surface, Volume
from tlsdl.plotting.meshes import mesh_views
from tlsdl.plotting.slices import Slices
from tlsdl.plotting.views import Rows, cells, wrapped

_MNI = 4


class FixedViews:
    """The same views for every map, beside slices of any `deep` voxels. `legend` says what they are drawn on."""

    def __init__(self, rows: Rows, legend: str, deep: Slices | None = None) -> None:
        self._rows, self.legend, self.deep = rows, legend, deep

    def best_views(self, row: Array) -> Rows:
        """A few views that show this map."""
        return [*self._rows, *(self.deep.best_views(row) if self.deep else [])]

    def axial_views(self) -> Rows:
        """More views, the same for every map; none where the best views show everything."""
        return self.deep.axial_views() if self.deep else []

    def peak(self, row: Array) -> None:
        return None


Scene = FixedViews | Slices


@lru_cache(maxsize=2)
def scene_of(space: Space) -> Scene:
    if isinstance(space, Surface):
        return _surfaces(space)
    if not isinstance(space, Grid):
        legend = "The data have no geometry, so their columns are drawn in order, row by row. Give mask= to place them."
        return FixedViews([[wrapped(np.arange(space.size), 300)]], legend)
    if space.mask.ndim == 2:
        return FixedViews([[cells(space.numbers(), 300)]], "Drawn on the mask.")
    return Slices(space if isinstance(space, Volume) else Volume(space.mask, np.eye(4), code=0))


def _surfaces(space: Surface) -> Scene:
    rows = []
    for structure, shown in sorted(space.on_surface(np.arange(1, space.size + 1)).items()):
        columns, name = shown.astype(int) - 1, structure.removeprefix("Cortex")
        mesh = space.meshes.get(structure)
        rows.append([wrapped(columns, 200, name)] if mesh is None else mesh_views(*mesh, columns, name, 240))
    legend = "Drawn on the given meshes."
    if space.meshes.keys() != space.vertex_counts.keys():
        legend = "Vertices without a mesh are drawn in order, row by row. Give mesh= to see the cortex."
    deep = None
    if isinstance(space, Cifti) and (numbers := space.voxel_numbers()) is not None:
        deep = Slices(Volume(numbers >= 0, space.axis.affine, _MNI), numbers[numbers >= 0])
        if not rows:
            return deep
    in_one_row = deep is not None or all(len(views) == 1 for views in rows)
    return FixedViews([[view for views in rows for view in views]] if in_one_row else rows, legend, deep)
