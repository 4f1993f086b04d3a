"""What CIFTI and GIFTI share: columns that are vertices, with meshes as their geometry where they are given."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from scipy.sparse import csr_array, diags_array

from tlsdl.compute.arrays import Array
from tlsdl.errors import InputError
from tlsdl.inputs.hemispheres import HEMISPHERES, Mesh
from tlsdl.inputs.images import load
from tlsdl.inputs.spaces.base import FWHM_PER_SIGMA, Space, adjacency


class Surface(Space):
    """The columns of surface files, of which `mask` keeps some (by default all).

    meshes : for each structure that has one, such as "CortexLeft", its coordinates and faces.
    vertex_counts : for each structure that is a surface, the number of vertices in its whole mesh.
    """

    def __init__(
        self,
        parts: dict[str, tuple[Array, Array]],
        vertex_counts: dict[str, int],
        mask: Array,
        meshes: dict[str, Mesh] | None,
    ) -> None:
        self.mask, self.vertex_counts, self.meshes = np.asarray(mask, bool), vertex_counts, meshes or {}
        self.size = int(np.count_nonzero(self.mask))
        self._parts = parts  # For each surface, its columns in the files and the vertices that they stand for.
        for structure, (coordinates, _) in self.meshes.items():
            if vertex_counts.get(structure) != len(coordinates):
                raise InputError(
                    f"The mesh for {structure} has {len(coordinates):,} vertices, and the data have {vertex_counts}. "
                    "Give the mesh that the data were sampled on."
                )

    def unmask(self, maps: Array) -> Array:
        """Maps × all the columns of the files, with 0 outside the mask."""
        maps = np.atleast_2d(np.asarray(maps, np.float32))
        if self.mask.all():
            return maps
        full = np.zeros((len(maps), len(self.mask)), np.float32)
        full[:, self.mask] = maps
        return full

    def on_surface(self, row: Array) -> dict[str, Array]:
        """One map as a value for every vertex of each structure's mesh, with 0 where there are no data."""
        full = self.unmask(row)[0]
        values = {structure: np.zeros(count, np.float32) for structure, count in self.vertex_counts.items()}
        for structure, (columns, vertices) in self._parts.items():
            values[structure][vertices] = full[columns]
        return values

    @cached_property
    def _numbers(self) -> Array:
        """For each column of the files, its column in the space, or -1."""
        return np.where(self.mask, np.cumsum(self.mask) - 1, -1)

    @cached_property
    def _edges(self) -> tuple[Array, Array, Array] | None:
        """2 × n pairs of neighbours, their distances, and the weights with which diffusion adds 1 mm² of variance."""
        if self.meshes.keys() != self.vertex_counts.keys():
            return None
        groups = self._voxel_edges()
        for structure, (columns, vertices) in self._parts.items():
            coordinates, faces = self.meshes[structure]
            sides = np.sort(faces[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2).astype(np.int64), axis=1)
            ends = np.stack(np.divmod(np.unique(sides @ [len(coordinates), 1]), len(coordinates)))
            distances = np.linalg.norm(coordinates[ends[0]] - coordinates[ends[1]], axis=1)
            # A step adds Σ w d² to a vertex's squared distance, shared by the surface's two dimensions.
            spread = np.bincount(ends.ravel(), np.tile(distances**2, 2))
            weights = 4 / np.maximum(spread, np.median(spread) / 4)[ends].sum(0)
            numbers = np.full(len(coordinates), -1)
            numbers[vertices] = self._numbers[columns]
            kept = (numbers[ends] >= 0).all(0) & (ends[0] != ends[1])
            groups.append((numbers[ends[:, kept]], distances[kept], weights[kept]))
        edges, distances, weights = (np.hstack(group) for group in zip(*groups))
        return edges, distances, weights

    def _voxel_edges(self) -> list[tuple[Array, Array, Array]]:
        return []

    @property
    def spacing(self) -> float | None:  # type: ignore[override]
        return None if self._edges is None else float(np.median(self._edges[1]))

    def neighbours(self) -> csr_array | None:
        return None if self._edges is None else adjacency(self._edges[0], self.size)

    def smoother(self, fwhm: float) -> Callable[[Array], Array]:
        if self._edges is None:
            raise InputError(f"smoothing_fwhm needs a mesh for each of {', '.join(self.vertex_counts)}. Give mesh=.")
        edges, _, weights = self._edges
        flow = csr_array((weights * (fwhm / FWHM_PER_SIGMA) ** 2, tuple(edges)), shape=(self.size, self.size))
        flow = flow + flow.T
        outflow = flow.sum(axis=1)
        n_steps = int(1.5 * outflow.max()) + 1  # Short enough that no step overshoots.
        step = csr_array(diags_array(1 - outflow / n_steps) + flow / n_steps, dtype=np.float32)

        def smooth(rows: Array) -> Array:
            blurred = rows.T
            for _ in range(n_steps):
                blurred = step @ blurred
            return blurred.T

        return smooth

    def save(self, folder: Path) -> dict[str, Any]:
        self.write_maps(np.ones(self.size), folder / "mask", ["mask"])
        meshes = {}
        for structure, (coordinates, faces) in self.meshes.items():
            meshes[structure] = with_hemisphere(Path("mesh"), structure, ".surf.gii").name
            arrays = [
                nib.gifti.GiftiDataArray(coordinates.astype(np.float32), "pointset", meta=structure_meta(structure)),
                nib.gifti.GiftiDataArray(faces.astype(np.int32), "triangle"),
            ]
            nib.GiftiImage(darrays=arrays).to_filename(folder / meshes[structure])
        return {**super().save(folder), "mask": "mask", "vertex_counts": self.vertex_counts, "meshes": meshes}

    @staticmethod
    def _load_meshes(folder: Path, description: dict[str, Any]) -> dict[str, Mesh]:
        return {
            structure: load(folder / name).agg_data(("pointset", "triangle"))
            for structure, name in description["meshes"].items()
        }


def structure_meta(structure: str) -> Any:
    return nib.gifti.GiftiMetaData({"AnatomicalStructurePrimary": structure})


def with_hemisphere(stem: Path, structure: str, suffix: str = ".func.gii") -> Path:
    """BIDS puts hemi- before space-, res-, den-, label-, desc- and the suffix."""
    words = stem.name.split("_")
    later = [at for at, word in enumerate(words) if word.startswith(("space-", "res-", "den-", "label-", "desc-"))]
    words.insert(min(later, default=len(words) - 1), f"hemi-{HEMISPHERES.get(structure, structure)}")
    return stem.with_name(("_".join(words) if structure != "Other" else stem.name) + suffix)
