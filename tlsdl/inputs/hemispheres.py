"""Which hemisphere a GIFTI file or a mesh is, and which two files make a pair."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from xml.etree import ElementTree

import nibabel as nib
import numpy as np

from tlsdl.compute.arrays import Array
from tlsdl.errors import InputError
from tlsdl.inputs.images import load, reading
from tlsdl.inputs.naming import label_in_name
from tlsdl.inputs.sources import describe, expand, is_image, is_path, path_of

Mesh = tuple[Array, Array]
HEMISPHERES = {"CortexLeft": "L", "CortexRight": "R"}
_SIDE = re.compile(r"(?<![a-z0-9])(l|r|lh|rh|left|right)(?![a-z0-9])", re.IGNORECASE)


@dataclass(frozen=True)
class GiftiHeader:
    n_frames: int
    n_vertices: int
    meta: dict[str, str]  # The file's and its first array's.
    is_mesh: bool


def gifti_header(source: Any) -> GiftiHeader:
    """nibabel decodes every array when it opens a file. This reads no further than the first."""
    label = describe(source, "A GIFTI image")
    if is_path(source):
        with reading(label), open(path_of(source) or "", "rb") as file:
            meta: dict[str, str] = {}
            for event, element in ElementTree.iterparse(file, ("start", "end")):
                if event == "start" and element.tag == "GIFTI":
                    count = int(element.get("NumberOfDataArrays", 0))
                elif event == "end" and element.tag == "MD":
                    meta.setdefault(element.findtext("Name", "").strip(), element.findtext("Value", "").strip())
                elif event == "end" and element.tag == "DataArray":
                    is_mesh = element.get("Intent") in ("NIFTI_INTENT_POINTSET", "NIFTI_INTENT_TRIANGLE")
                    columns = int(element.get("Dim1", 1)) if element.get("Dimensionality") != "1" else 1
                    return GiftiHeader(count * columns, int(element.get("Dim0", 0)), meta, is_mesh)
    elif source.darrays:
        first = source.darrays[0]
        shape, is_mesh = (*first.data.shape, 1), bool(source.get_arrays_from_intent("pointset"))
        return GiftiHeader(len(source.darrays) * shape[1], shape[0], {**first.meta, **source.meta}, is_mesh)
    raise InputError(f"{label} holds no data arrays. Give a GIFTI file with data.")


def side_in(name: str) -> str | None:
    sides = _SIDE.findall(name)
    entity = re.search(r"hemi-([LR])", name)
    side = entity[1] if entity else sides[-1][0].upper() if sides else None
    return {"L": "CortexLeft", "R": "CortexRight"}.get(side or "")


def structure_of(source: Any) -> str:
    """CortexLeft or CortexRight, from a GIFTI file's metadata or else its name; otherwise Other."""
    stated, path = gifti_header(source).meta.get("AnatomicalStructurePrimary", ""), path_of(source)
    return stated if stated in HEMISPHERES else (path and side_in(path.name)) or "Other"


def pair_hemispheres(sources: Sequence[Any]) -> list[tuple[Any, ...]]:
    """GIFTI files or images as (left, right) pairs, or singly where they are all of one side.

    Files pair when their paths differ only in the side, and otherwise in the order given.
    """
    structures = [structure_of(source) for source in sources]
    if len(set(structures)) <= 1:
        return [(source,) for source in sources]
    keys: list[Any] = [_SIDE.sub("", str(path_of(source))) for source in sources]
    if len(set(keys)) == len(keys) or "None" in keys:
        keys = [position // 2 for position in range(len(sources))]
    groups: dict[Any, list[int]] = {}
    for position, key in enumerate(keys):
        groups.setdefault(key, []).append(position)
    for group in groups.values():
        group.sort(key=structures.__getitem__)
        people = {label_in_name(path) for at in group if (path := path_of(sources[at]))} - {None}
        if [structures[position] for position in group] != list(HEMISPHERES) or len(people) > 1:
            raise InputError(
                f"{describe(sources[group[0]], 'A GIFTI image')} has no partner from the other hemisphere. "
                "Give a left and a right file for every run, with hemi-L and hemi-R in their names."
            )
    return [tuple(sources[position] for position in group) for group in groups.values()]


def read_meshes(mesh: Any, structures: Sequence[str]) -> dict[str, Mesh]:
    """Meshes by structure, from a .surf.gii path or image or (coordinates, faces), or a list or dict of them.

    Those that do not say their side are taken in the order of `structures`.
    """
    if mesh is None:
        return {}
    mesh = getattr(mesh, "parts", mesh)  # nilearn's PolyMesh
    if isinstance(mesh, Mapping):
        named = [(name if name in structures else side_in(name) or name, source) for name, source in mesh.items()]
    else:
        is_list = isinstance(mesh, list | tuple) and not any(isinstance(part, np.ndarray) for part in mesh)
        sources = expand(mesh if is_list else [mesh])
        if len(sources) > len(structures):
            raise InputError(f"mesh has {len(sources)} meshes, and the data have the surfaces {list(structures)}.")
        stated = [structure_of(source) if is_path(source) or is_image(source) else "Other" for source in sources]
        named = [
            (own if own in HEMISPHERES and turn in HEMISPHERES else turn, source)
            for own, turn, source in zip(stated, structures, sources)
        ]
    meshes = {structure: _read_mesh(source) for structure, source in named}
    if len(meshes) < len(named):
        raise InputError("mesh has two meshes of the same hemisphere. Give the left one and the right one.")
    return meshes


def _read_mesh(source: Any) -> Mesh:
    loaded = load(source)
    if isinstance(loaded, nib.GiftiImage):
        loaded = loaded.agg_data(("pointset", "triangle"))
    elif hasattr(loaded, "faces"):  # nilearn's meshes
        loaded = loaded.coordinates, loaded.faces
    arrays = [np.asarray(part) for part in loaded] if isinstance(loaded, list | tuple) else []
    shapes = [array.shape[1:] for array in arrays]
    if shapes != [(3,), (3,)] or arrays[1].min() < 0 or arrays[1].max() >= len(arrays[0]):
        raise InputError(f"{describe(source, 'mesh')} is not a mesh. Give a .surf.gii file, or coordinates and faces.")
    return arrays[0].astype(np.float32), arrays[1].astype(np.int32)
