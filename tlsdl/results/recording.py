"""Put one subject's estimate in the result's scale, add the raw outputs, and shelve it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from tlsdl.cohort import Estimate, Scan
from tlsdl.compute.arrays import Array, courses_for, divide, lengths, maps_for
from tlsdl.quality.placement import Placements

_PAIRS = 1000


@dataclass(frozen=True)
class Reference:
    """What every subject needs to know of the group."""

    weights: Array  # K1 × voxels; a map's product with its row is its value at the network's typical voxel.
    placements: Placements
    signs: Array
    pairs: Array | None  # 2 × some voxels that touch.

    @classmethod
    def of(
        cls, sparse: Array, dense: Array, signs: Array, neighbours: csr_array | None, grid: Array | None
    ) -> "Reference":
        pairs = None
        if neighbours is not None and neighbours.nnz:
            chosen = np.sort(np.random.default_rng(0).integers(neighbours.nnz, size=_PAIRS))
            pairs = np.array([np.searchsorted(neighbours.indptr, chosen, "right") - 1, neighbours.indices[chosen]])
        weights = divide(sparse, abs(sparse).sum(1, keepdims=True))
        return cls(weights, Placements.of(dense, grid), signs, pairs)


@dataclass(frozen=True)
class Summary:
    """What the group needs to know of a subject."""

    present: Array
    amplitudes: Array
    variance: Array  # Each network's share of the subject's variance.
    explained: Array  # The share that the group's maps explain, in each of their placements.
    outliers: int
    sd: float  # Of the median voxel, in the data's units.
    scale: Array
    time_courses: Array
    timing: bytes  # Equal for subjects whose rows are the same moments.


def record(scan: Scan, estimate: Callable[[Scan], Estimate], group: Reference) -> Summary:
    found = estimate(scan)
    Y, scale = scan.cache["Y"], scan.cache["scale"]
    K1 = len(group.signs)
    flagged = scan.cache["unsettled"] | (found.flagged is not None and found.flagged)

    def widened(courses: Array) -> Array:
        return np.pad(courses, ((0, 0), (0, K1 - courses.shape[1]))) * group.signs

    raw_courses = widened(courses_for(Y, found.maps) if found.raw_time_courses is None else found.raw_time_courses)
    courses = widened(found.time_courses)
    present = np.pad(found.maps.any(1), (0, K1 - len(found.maps))) & courses.any(0)
    size = courses[~flagged].std(0) * present
    courses = divide(courses, size)
    raw_size = raw_courses[~flagged].std(0) * present
    raw_courses = divide(raw_courses, raw_size)

    def rescaled(maps: Array, factors: Array) -> Array:
        full = np.zeros((K1, len(scale)), np.float32)
        np.multiply(maps, (factors * group.signs).astype(np.float32)[: len(maps), None], out=full[: len(maps)])
        return full

    calm = (raw_courses - raw_courses[~flagged].mean(0)) * ~flagged[:, None]
    raw_maps = maps_for(Y, calm) if found.raw_maps is None else rescaled(found.raw_maps, raw_size)
    gram = (calm.T @ calm).astype(np.float32)
    energy = lengths(Y, 0) ** 2
    total = energy - lengths(Y[flagged], 0) ** 2 - Y[flagged].sum(0) ** 2 / (~flagged).sum()
    blocks = np.array_split(raw_maps, 1 + len(scale) // 4096, axis=1)
    residual = np.maximum(total - np.concatenate([np.einsum("kv,kv->v", X, gram @ X) for X in blocks]), 0)
    dof = max(scan.dof - flagged.sum() - present.sum(), 1)
    variance = np.diag(gram) * lengths(raw_maps) ** 2 / total.sum(dtype=float)
    correlation = _neighbour_correlation(Y, calm, raw_maps, ~flagged, group.pairs)
    raw_maps *= scale
    maps = rescaled(found.maps, size)
    maps *= scale
    amplitudes = np.vecdot(raw_maps, group.weights)

    shelved = {
        "maps": maps,
        "raw_maps": raw_maps,
        "time_courses": courses.astype(np.float32),
        "raw_time_courses": raw_courses.astype(np.float32),
        "present": present,
        "amplitudes": amplitudes,
        "flagged": flagged,
        "dvars": np.array(scan.cache["dvars"]),
        "residual_sd": (np.sqrt(residual / dof) * scale).astype(np.float32),
        "residual": np.array([dof, correlation]),
    }
    if found.outliers is not None:
        shelved["outliers"] = divide(widened(found.outliers), size).astype(np.float32)
    for name, array in shelved.items():
        scan.scratch[f"result.{name}"] = array

    return Summary(
        present=present,
        amplitudes=amplitudes,
        variance=variance,
        explained=group.placements.explained(Y),
        outliers=int(flagged.sum()),
        sd=float(np.median((energy[scale > 0] / len(Y)) ** 0.5 * scale[scale > 0])),
        scale=np.array(scale),
        time_courses=courses,
        timing=np.array([*scan.run, *scan.frame, round(scan.t_r or 0, 3)]).tobytes(),
    )


def _neighbour_correlation(Y: Array, D: Array, X: Array, frames: Array, pairs: Array | None) -> float:
    if pairs is None:
        return np.nan
    here, there = ((Y.take(voxels, 1) - D.astype(np.float32) @ X.take(voxels, 1))[frames] for voxels in pairs)
    sizes = lengths(here, 0) * lengths(there, 0)
    return float(divide(np.einsum("tv,tv->v", here, there), sizes).sum() / max(np.count_nonzero(sizes), 1))
