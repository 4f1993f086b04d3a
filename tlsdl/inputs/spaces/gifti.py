"""GIFTI vertices."""

import re
from pathlib import Path
from typing import Any, Self

import nibabel as nib
import numpy as np

from tlsdl.compute.arrays import Array
from tlsdl.errors import InputError
from tlsdl.inputs.hemispheres import HEMISPHERES, Mesh, pair_hemispheres, structure_of
from tlsdl.inputs.images import load
from tlsdl.inputs.sources import describe, expand, is_path, path_of, stem_of
from tlsdl.inputs.spaces.base import Names, numbered, split_labels
from tlsdl.inputs.spaces.surfaces import Surface, structure_meta, with_hemisphere


class Gifti(Surface):
    """Every vertex of one or two hemispheres, left first."""

    kind = "gifti"

    def __init__(
        self, vertex_counts: dict[str, int], mask: Array | None = None, meshes: dict[str, Mesh] | None = None
    ) -> None:
        parts, total = {}, 0
        for structure, count in vertex_counts.items():
            parts[structure] = np.arange(total, total + count), np.arange(count)
            total += count
        super().__init__(parts, dict(vertex_counts), np.ones(total, bool) if mask is None else mask, meshes)

    def images(self, rows: Array, intent: str, metas: list[dict[str, str]]) -> dict[str, Any]:
        full = self.unmask(rows)
        return {
            structure: nib.GiftiImage(
                meta=structure_meta(structure),
                darrays=[nib.gifti.GiftiDataArray(row[columns], intent, meta=meta) for row, meta in zip(full, metas)],
            )
            for structure, (columns, _) in self._parts.items()
        }

    def to_image(self, maps: Array, names: Names = None) -> dict[str, Any]:
        """A GIFTI image for each structure."""
        names = numbered("map", len(np.atleast_2d(maps))) if names is None else names
        return self.images(maps, "none", [{"Name": name} for name in names])

    def write_images(self, images: dict[str, Any], stem: Path) -> list[Path]:
        paths = [with_hemisphere(stem, structure) for structure in images]
        for path, image in zip(paths, images.values()):
            image.to_filename(path)
        return paths

    def write_maps(self, maps: Array, stem: Path, names: Names = None) -> list[Path]:
        return self.write_images(self.to_image(maps, names), stem)

    def read_maps(self, stem: Path) -> Array:
        rows = np.hstack([gifti_rows(with_hemisphere(stem, structure)) for structure in self.vertex_counts])
        return np.ascontiguousarray(rows[:, self.mask])

    @classmethod
    def load(cls, folder: Path, description: dict[str, Any]) -> Self:
        counts = dict(sorted(description["vertex_counts"].items()))
        return cls(
            counts, cls(counts).read_maps(folder / description["mask"])[0], cls._load_meshes(folder, description)
        )

    def _split(self, source: Any) -> list[Any]:
        parts = super()._split(source)
        return list(pair_hemispheres(parts)) if all(map(is_gifti, parts)) else parts

    def _sample_one(self, source: Any) -> tuple[Array, list[str]]:
        files = expand(source if isinstance(source, list | tuple) else [source])
        if not all(map(is_gifti, files)):
            return super()._sample_one(source)
        blocks, names = [], []
        for file in files:
            image, label, structure = load(file), describe(file, "The template"), structure_of(file)
            if len(self.vertex_counts) == 1 and structure not in HEMISPHERES:
                (structure,) = self.vertex_counts
            rows, path = gifti_rows(image), path_of(file)
            if rows.shape[1] != self.vertex_counts.get(structure):
                raise InputError(
                    f"{label} has {rows.shape[1]:,} vertices of {structure}, and the data have {self.vertex_counts}. "
                    "Give maps on the data's meshes, with hemi-L or hemi-R in their names."
                )
            own = [array.meta.get("Name", "") for array in image.darrays]
            if _is_atlas(image):
                rows, own = split_labels(rows[0], np.unique(rows[0]), image.labeltable.get_labels_as_dict())
            elif len(own) != len(rows) or not all(own):
                own = numbered(re.sub("_?hemi-[LR]", "", stem_of(path)) if path else "template", len(rows))
            block = np.zeros((len(rows), len(self.mask)), np.float32)
            block[:, self._parts[structure][0]] = rows
            blocks.append(block[:, self.mask])
            names.append(own)
        if _is_atlas(image):  # A label that both hemispheres use is one region.
            merged: dict[str, Any] = {}
            for name, row in zip(sum(names, []), np.vstack(blocks)):  # noqa: RUF017
                merged[name] = merged.get(name, 0) + row
            return np.array(list(merged.values())), list(merged)
        if len({len(block) for block in blocks}) > 1:
            raise InputError(f"{label} and its other hemisphere hold different numbers of maps.")
        return np.sum(blocks, axis=0), names[0]


def _is_atlas(image: Any) -> bool:
    """Workbench gives plain maps a table too, with only the label 0."""
    return any(label.key for label in image.labeltable.labels)


def is_gifti(source: Any) -> bool:
    return str(source).lower().endswith(".gii") if is_path(source) else isinstance(source, nib.GiftiImage)


def gifti_rows(source: Any) -> Array:
    """Frames or maps × vertices, whether the file has an array for each or one matrix."""
    image = load(source)
    if image.get_arrays_from_intent("node index"):
        raise InputError(f"{describe(source, 'A GIFTI image')} lists only some vertices. Export it for the whole mesh.")
    return np.vstack([np.asarray(array.data).T for array in image.darrays])
