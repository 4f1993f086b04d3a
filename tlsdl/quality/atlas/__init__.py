"""What lies where in standard space. LICENSE.txt credits the sources, and tools/build_atlas.py makes the files."""

from functools import cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from nibabel.affines import apply_affine
from scipy.sparse import csr_array

from tlsdl.compute.arrays import Array
from tlsdl.inputs.images import load
from tlsdl.inputs.spaces import Cifti, Space, Surface, Volume

TISSUES = ("ventricles", "white matter", "veins", "arteries")
_FOLDER = Path(__file__).parent
_UNKNOWN, _SCANNER, _MNI = 0, 1, 4  # NIfTI's codes for a transform.
_STANDARD_CORNERS = ((-126, -72), (-112, -70), (-112, -50), (-132, -78))  # Least y and z: FSL, SPM (two), fMRIPrep.
_FSLR_VERTICES = 32_492
_STEP = 2.0  # The atlas's voxels, in mm.
_RIM = 6  # mm below the brain's surface.
_SIGNAL_LOSS = 0.3  # How far the cortex beside the sinuses and the ears, where images lose signal, counts as edge.
_LEAST_MAPS, _POINTS = 8, 200  # To find a displacement, and the places that stand for each map.
_DEEP_PARTS = {
    "THALAMUS": "thalamus", "CEREBELLUM": "cerebellar", "HIPPOCAMPUS": "hippocampal", "AMYGDALA": "hippocampal",
    **dict.fromkeys(["CAUDATE", "PUTAMEN", "PALLIDUM", "ACCUMBENS"], "basal ganglia"),
}  # fmt: skip


class Anatomy(NamedTuple):
    """For each column of a space, its shares of the `regions` and the TISSUES, and its side.

    tissues : those and the brain's edge, by name; empty where all the columns are grey matter.
    side : -1 on the left, 1 on the right, and 0 on the midline.
    """

    regions: csr_array
    tissues: dict[str, Array]
    side: Array


@cache
def regions() -> pd.DataFrame:
    """The system and the part of each region of grey matter, with the systems in the order in which they are shown."""
    return pd.read_csv(_FOLDER / "regions.tsv", sep="\t", usecols=["system", "part"], keep_default_na=False)


@cache
def region_sizes() -> Array:
    """Each region's grey matter, in mm³."""
    grey, region, *_ = _volumes()[0]
    return np.bincount(region[grey > 0], grey[grey > 0])[1:] * _STEP**3 / 100


def is_in_mni(volume: Volume) -> bool:
    """Many files in MNI space do not say so, so a mask that fills the template's brain counts too.

    On one of the usual grids it may fit more loosely, as automatic masks do, or hold only part of the brain.
    """
    if volume.code == _UNKNOWN or not volume.size:
        return False
    brain, sample = _volumes()[0][3] > 0, volume.voxels[:: max(volume.size // 20_000, 1)]
    inside = brain[_cells(apply_affine(volume.affine, sample))].mean()
    mask_volume = volume.size * abs(np.linalg.det(volume.affine))
    dice = 2 * inside * mask_volume / (mask_volume + _STEP**3 * np.count_nonzero(brain))
    if volume.code == _MNI:
        return bool(inside > 0.5 and mask_volume > 5000)  # Not a tiny grid with a copied header.
    corners = apply_affine(volume.affine, list(product(*((0, length - 1) for length in volume.mask.shape))))
    on_standard_grid = (abs(corners.min(0)[1:] - _STANDARD_CORNERS) <= 1).all(1).any()
    is_part = inside > 0.85 and volume.code != _SCANNER
    return bool(dice > 0.7 or is_part) if on_standard_grid else bool(dice > 0.88)


def volume_anatomy(volume: Volume) -> Anatomy:
    """A voxel that is larger than the atlas's takes the mean of several places inside it."""
    grey, region, tissue, depth = _volumes()[0]
    counts = np.maximum(np.floor(volume.voxel_sizes / _STEP + 0.25), 1).astype(int)
    offsets = np.array(list(product(*((np.arange(count) + 0.5) / count - 0.5 for count in counts))))
    places = volume.voxels @ volume.affine[:3, :3].T + volume.affine[:3, 3]
    cells = _cells(places[:, None] + offsets @ volume.affine[:3, :3].T)
    share = grey[cells] / np.float32(100)
    in_regions = _membership(region[cells], share, len(regions()) + 1)[:, 1:]
    tissues = {name: ((1 - share) * (tissue[cells] == number)).mean(1) for number, name in enumerate(TISSUES, 1)}
    # Movement shows on the outer cortex as much as outside it.
    edge, dim = (depth[cells] <= _RIM).mean(1), regions().eval("system == 'limbic' and part != 'hippocampal'")
    tissues["brain edge"] = edge + (1 - edge) * _SIGNAL_LOSS * (in_regions @ dim.to_numpy(float))
    return Anatomy(in_regions, tissues, np.sign(places[:, 0].round(1)))


def find_displacement(volume: Volume, cores: csr_array) -> Array:
    """The shift in mm that puts a set of maps back on grey matter, or zeros unless it plainly serves nearly all.

    A wrong origin is a common slip, and would make networks look like artefacts. Artefacts lie on every side of the
    grey matter, so no one shift serves them.
    """
    rows = [abs(cores[[row]]) for row in np.flatnonzero(np.diff(cores.indptr))]
    if len(rows) < _LEAST_MAPS:
        return np.zeros(3)
    evenly = (np.arange(_POINTS) + 0.5) / _POINTS
    columns = [row.indices[np.searchsorted(row.data.cumsum(), evenly)] for row in rows]
    places = apply_affine(volume.affine, volume.voxels[np.array(columns)])
    (grey, region, *_), systems = _volumes()[0], np.r_[0, pd.factorize(regions()["system"])[0]]
    best = np.zeros(3)
    misses: list[Array] = []
    for step in (0, 6, 4, 2, 2, 1, 1):  # In mm. Each round tries the neighbours of the best so far.
        shifts = best + step * np.array(list(product((0, -1, 1), repeat=3)))
        cells = _cells(places + shifts[:, None, None]).reshape(-1, _POINTS)
        shares = _membership(systems[region[cells]], grey[cells] / 100, systems.max() + 1).toarray()
        shares = shares.reshape(len(shifts), len(rows), -1)
        # Grey matter alone leaves a map free to slide along the cortex. A network also keeps to one system.
        chosen = np.linalg.norm(shares, axis=2).mean(1).argmax()
        best, misses = shifts[chosen], [*misses, 1 - shares[chosen].sum(1)]
    before, after = misses[0], misses[-1]
    plain = np.mean(after < before) >= 0.8 and after.mean() < 0.75 * before.mean() and np.linalg.norm(best) > 6
    return best * plain


def surface_anatomy(space: Space) -> Anatomy | None:
    """None unless the cortex is on the fsLR 32k mesh, which no other usual mesh equals in size."""
    sides = {"CortexLeft": -1, "CortexRight": 1}
    if not isinstance(space, Surface) or {space.vertex_counts.get(name) for name in sides} - {None} != {_FSLR_VERTICES}:
        return None
    region, side = np.zeros((2, space.size + 1), int)  # The first entry takes the vertices without data.
    numbered = space.on_surface(np.arange(1, space.size + 1))
    for (structure, sign), labels in zip(sides.items(), np.load(_FOLDER / "fslr32k.npy")):
        if structure in numbered:
            columns = numbered[structure].astype(int)
            region[columns], side[columns] = labels, sign
    if isinstance(space, Cifti):
        names, table = space.axis.name[space.mask], regions()
        for (word, part), (end, sign) in product(_DEEP_PARTS.items(), (("LEFT", -1), ("RIGHT", 1))):
            columns = np.flatnonzero(names == f"CIFTI_STRUCTURE_{word}_{end}") + 1
            region[columns], side[columns] = (table == part).any(axis=1).argmax() + 1, sign
    return Anatomy(_membership(region[1:, None], np.ones((space.size, 1)), len(regions()) + 1)[:, 1:], {}, side[1:])


def _membership(labels: Array, shares: Array, count: int) -> csr_array:
    """Columns × `count` labels, from the labels and shares of columns × places."""
    starts = np.arange(0, labels.size + 1, labels.shape[1])
    return csr_array((shares.ravel() / labels.shape[1], labels.ravel(), starts), shape=(len(labels), count))


def _cells(places: Array) -> Array:
    """Where places in mm lie in the flat volumes. Those beyond take the border's values."""
    _, shape, origin = _volumes()
    indices = np.rint((places - origin) / _STEP).astype(np.intp)
    return np.ravel_multi_index(tuple(np.moveaxis(indices, -1, 0)), shape, "clip", "F")


@cache
def _volumes() -> tuple[Array, tuple[int, ...], Array]:
    """Four flat volumes, their shape and their origin.

    They hold the percentage of grey matter, its region from 1, which of the TISSUES the rest is from 1, and the depth
    below the brain's surface in mm.
    """
    image = load(_FOLDER / "mni.nii.gz")
    return np.asarray(image.dataobj).reshape(-1, 4, order="F").T, image.shape[:3], image.affine[:3, 3]
