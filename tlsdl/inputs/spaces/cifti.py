"""CIFTI grayordinates."""

import re
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Self

import nibabel as nib
import numpy as np
from nibabel.affines import voxel_sizes
from nibabel.arrayproxy import ArrayProxy
from nibabel.cifti2.parse_cifti2 import Cifti2Extension

from tlsdl.compute.arrays import Array
from tlsdl.errors import InputError
from tlsdl.inputs.hemispheres import Mesh
from tlsdl.inputs.images import load, reading, values_of
from tlsdl.inputs.sources import is_path, path_of
from tlsdl.inputs.spaces.base import Names, face_edges, numbered, split_labels
from tlsdl.inputs.spaces.surfaces import Surface


class Cifti(Surface):
    """The grayordinates of `axis`, a nibabel `BrainModelAxis`."""

    kind = "cifti"

    def __init__(self, axis: Any, mask: Array | None = None, meshes: dict[str, Mesh] | None = None) -> None:
        self.axis = axis
        parts, counts = {}, {}
        for name, count in axis.nvertices.items():
            structure = str(name).removeprefix("CIFTI_STRUCTURE_").title().replace("_", "")
            columns = np.flatnonzero(axis.name == name)
            parts[structure], counts[structure] = (columns, axis.vertex[columns]), int(count)
        super().__init__(parts, counts, np.ones(len(axis), bool) if mask is None else mask, meshes)

    def voxel_numbers(self) -> Array | None:
        """A volume of each voxel's column, or -1; None where there are only vertices."""
        inside = self.axis.volume_mask & self.mask
        if not inside.any():
            return None
        numbers = np.full(self.axis.volume_shape, -1, np.int32)
        numbers[tuple(self.axis.voxel[inside].T)] = self._numbers[inside]
        return numbers

    def _voxel_edges(self) -> list[tuple[Array, Array, Array]]:
        """Voxels are neighbours only inside one structure, as in Workbench."""
        if (numbers := self.voxel_numbers()) is None:
            return []
        names, groups = self.axis.name[self.mask], []
        for direction, step in enumerate(voxel_sizes(self.axis.affine)):
            edges = face_edges(numbers, direction)
            edges = edges[:, names[edges[0]] == names[edges[1]]]
            groups.append((edges, np.full(edges.shape[1], step), np.full(edges.shape[1], 0.5 / step**2)))
        return groups

    def to_image(self, maps: Array, names: Names = None) -> Any:
        image = nib.Cifti2Image(self.unmask(maps), (_scalar_axis(maps, names), self.axis))
        image.nifti_header.set_intent("ConnDenseScalar", name="ConnDenseScalar")
        return image

    @cached_property
    def _axis_xml(self) -> bytes:
        """It takes far longer to make than a subject's maps take to write, so it is made once."""
        return self.axis.to_mapping(1).to_xml()

    def write_rows(self, rows: Array, row_axis: Any, intent: str, path: Path) -> list[Path]:
        full = self.unmask(rows)
        image = nib.Nifti2Image(full.reshape(1, 1, 1, 1, *full.shape), None)
        image.header.set_intent(intent, name=intent)
        xml = b'<CIFTI Version="2"><Matrix>%b%b</Matrix></CIFTI>' % (row_axis.to_mapping(0).to_xml(), self._axis_xml)
        image.header.extensions.append(Cifti2Extension.from_bytes(xml))
        image.to_filename(path)
        return [path]

    def write_maps(self, maps: Array, stem: Path, names: Names = None) -> list[Path]:
        return self.write_rows(maps, _scalar_axis(maps, names), "ConnDenseScalar", Path(f"{stem}.dscalar.nii"))

    def read_maps(self, stem: Path) -> Array:
        path = f"{stem}.dscalar.nii"
        with reading(path):
            return np.ascontiguousarray(np.asarray(_open_as_nifti(path)[0])[:, self.mask])

    @classmethod
    def load(cls, folder: Path, description: dict[str, Any]) -> Self:
        image = load(folder / f"{description['mask']}.dscalar.nii")
        return cls(image.header.get_axis(1), np.asarray(image.dataobj)[0], cls._load_meshes(folder, description))

    def _sample_image(self, image: Any, label: str) -> tuple[Array, list[str] | None]:
        axes = _axes_of(image.header) if isinstance(image, nib.Cifti2Image) else []
        if len(axes) != 2 or not isinstance(axes[1], nib.cifti2.BrainModelAxis):
            return super()._sample_image(image, label)
        rows, theirs = axes
        values = values_of(image, label)
        maps = np.hstack([values, np.zeros((len(values), 1))])[:, self._match(theirs, label)[self.mask]]
        if isinstance(rows, nib.cifti2.LabelAxis):
            names = {key: name for key, (name, _) in rows.label[0].items()}
            return split_labels(maps[0], np.unique(values[0]), names)
        is_named = isinstance(rows, nib.cifti2.ScalarAxis) and all(rows.name)
        return maps, rows.name.tolist() if is_named else None

    def _match(self, theirs: Any, label: str) -> Array:
        """For each grayordinate, its column in another file, or -1. Atlases often hold the cortex alone."""
        ours = self.axis
        both_have_voxels = ours.affine is not None and theirs.affine is not None
        if any(theirs.nvertices.get(name, count) != count for name, count in ours.nvertices.items()) or (
            both_have_voxels and not np.allclose(ours.affine, theirs.affine, atol=1e-2)
        ):
            raise InputError(f"{label} is on other meshes or voxels than the data. Use wb_command -cifti-resample.")

        def places(axis: Any) -> list[Any]:
            on_mesh = zip(axis.name.tolist(), axis.vertex.tolist())
            return [place if place[1] >= 0 else tuple(voxel) for place, voxel in zip(on_mesh, axis.voxel.tolist())]

        columns = {place: column for column, place in enumerate(places(theirs))}
        return np.array([columns.get(place, -1) for place in places(ours)])


def _scalar_axis(maps: Array, names: Names) -> Any:
    return nib.cifti2.ScalarAxis(numbered("map", len(np.atleast_2d(maps))) if names is None else list(names))


def is_cifti(source: Any) -> bool:
    return str(source).endswith(".dtseries.nii") if is_path(source) else isinstance(source, nib.Cifti2Image)


def open_cifti(source: Any) -> tuple[Any, list[Any]]:
    """A file's or image's unread data, and its axes.

    nibabel takes half a second to parse a header. A study's files differ only in their metadata, so one parse serves.
    """
    if not is_path(source):
        return source.dataobj, _axes_of(source.header)
    data, xml = _open_as_nifti(source)
    return data, _parse_axes(re.sub(rb"(?s)<MetaData>.*?</MetaData>", b"", xml))


def _open_as_nifti(path: Any) -> tuple[Any, bytes]:
    with open(path_of(path) or "", "rb") as file:
        header = nib.Nifti2Header.from_fileobj(file, check=False)
    xml = [extension.content for extension in header.extensions if extension.get_code() == Cifti2Extension.code]
    if not xml:
        raise ValueError("it has no CIFTI-2 header")
    return ArrayProxy(str(path_of(path)), header).reshape(header.get_data_shape()[4:]), xml[0]


@lru_cache(maxsize=4)
def _parse_axes(xml: bytes) -> list[Any]:
    return _axes_of(Cifti2Extension.from_bytes(xml).get_object())


def _axes_of(header: Any) -> list[Any]:
    return [header.get_axis(index) for index in sorted(header.mapped_indices)]
