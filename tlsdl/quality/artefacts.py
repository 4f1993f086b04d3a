"""How much each component looks like an artefact, and why.

The measures follow the signs that Griffanti et al. (2017) list and that ICA-AROMA (Pruim et al. 2015) uses. Nothing is
trained: each is scaled by what networks show, and the scaled measures add as the sides of a box do to its diagonal.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import ndimage
from scipy.sparse import csr_array

from tlsdl.compute.arrays import Array, divide, lengths, orthonormal, unit
from tlsdl.inputs.spaces import Volume
from tlsdl.results.selection import LIKELY_ARTEFACT


class Sign(NamedTuple):
    """A measure that shows a `kind` of artefact. Up to `usual` it counts for nothing, and at `limit` it alone suffices.

    power : voxels count by this power of their values. It is 3 where a map's skirts would outweigh a thin structure.
    """

    kind: str
    usual: float
    limit: float
    wording: str
    power: int = 1


SIGNS = {
    "brain edge": Sign("brain edge", 0.15, 0.8, "{:.0%} of the map on the brain's edge"),
    "ventricles": Sign("ventricles", 0.05, 0.35, "{:.0%} of the map in the ventricles", power=3),
    "white matter": Sign("white matter", 0.2, 0.55, "{:.0%} of the map in white matter"),
    "veins": Sign("vessels", 0.12, 0.35, "{:.0%} of the map on the large veins"),
    "arteries": Sign("vessels", 0.1, 0.45, "{:.0%} of the map on the large arteries or the brainstem", power=3),
    "high frequencies": Sign("high frequencies", 0.3, 1.1, "fast power {:.2f}, where white noise has 1"),
    "recorded motion": Sign("motion", 0.1, 0.6, "r = {:.2f} with the recorded head motion"),
    "rigid motion": Sign("motion", 0.4, 0.8, "r = {:.2f} with the pattern that moving the head leaves"),
}
_FAST = 0.1  # Hz. The haemodynamic response passes little above this.
_MOTION_STEP = 4  # mm. Finer voxels would cost more, and tell no more.
_RIM, _MOST_RIM = 0.04, 0.45  # As shares of the head's length, about 7 mm; and of a mask that is a whole brain.


def judge(measures: pd.DataFrame) -> tuple[Array, list[str]]:
    """A score from 0 to 1 and its reason, for each row of `measures`. Its columns are SIGNS, and NaN is unknown."""
    measures = measures.reindex(columns=list(SIGNS)).astype(float)
    usual, limit = np.array([(sign.usual, sign.limit) for sign in SIGNS.values()]).T
    evidence = ((measures - usual) / (limit - usual)).clip(lower=0)
    odds = np.square(evidence).sum(axis=1).to_numpy() ** 2
    scores = odds / (1 + odds)
    return scores, [_reason(measures.iloc[row], evidence.iloc[row].dropna(), score) for row, score in enumerate(scores)]


def _reason(measures: pd.Series, evidence: pd.Series, score: float) -> str:
    if evidence.empty:
        return "not judged, since nothing is known that would show an artefact"
    names = evidence.index[evidence >= evidence.max() / 2] if evidence.any() else evidence.index[:1]
    # Motion is a cause, and the edge only the place where it shows.
    names = sorted(names, key=lambda name: (SIGNS[name].kind != "motion" or evidence[name] < 1, -evidence[name]))
    facts = "; ".join(SIGNS[name].wording.format(measures[name]) for name in names)
    return f"{SIGNS[names[0]].kind}: {facts}" if score > LIKELY_ARTEFACT else facts


def tissue_shares(cores: csr_array, tissues: dict[str, Array]) -> dict[str, Array]:
    """How much of each map's core lies in each of the `tissues`, which hold a share for every voxel."""
    weights = {power: abs(cores).power(power) for power in {SIGNS[name].power for name in tissues}}
    return {name: divide((own := weights[SIGNS[name].power]) @ share, own.sum(1)) for name, share in tissues.items()}


def high_frequencies(courses: Array, t_r: float | None) -> Array:
    """For each column of one run, 0 if it is all slow, 1 if it is white, and 2 if it is all fast; NaN if unknown.

    Without a repetition time, the upper half of the spectrum is fast.
    """
    is_fast = np.fft.rfftfreq(len(courses))[1:] > (_FAST * t_r if t_r else 0.25)
    if is_fast.sum() < 8:  # A short or slow run cannot tell.
        return np.full(courses.shape[1], np.nan)
    power = abs(np.fft.rfft(courses, axis=0))[1:] ** 2
    level = np.interp(divide(power[is_fast].sum(0), power.sum(0)), [0, is_fast.mean(), 1], [0, 1, 2])
    return np.where(np.ptp(courses, axis=0) > 0, level, np.nan)


def rigid_motion(maps: Array, correlations: Array, volume: Volume) -> Array:
    """How well each component, with all that shares its time course, is the trace of a moving head.

    A small movement adds the image's gradient to it. A sparse fit cuts that pattern into one-sided pieces that
    may each pass for a network, so they are joined again by the `correlations` of their time courses. The measure is
    the joined map's correlation with its best-fitting movement, times the time course's with that movement's.
    """
    step = np.maximum(np.rint(_MOTION_STEP / volume.voxel_sizes), 1).astype(int)
    if min(volume.mask.shape // step) < 5:
        return np.full(len(maps), np.nan)
    columns = np.flatnonzero(~(volume.voxels % step).any(1))
    voxels, sizes = volume.voxels[columns] // step, volume.voxel_sizes * step
    head = (volume.mask if volume.background is None else volume.background).astype(np.float32)
    head = ndimage.uniform_filter(head, step)[:: step[0], :: step[1], :: step[2]]
    patterns = []
    for sigma in (0, 4):  # In mm. The fit may or may not have smoothed the data.
        slopes = np.stack(np.gradient(ndimage.gaussian_filter(head, sigma / sizes), *sizes), -1)[tuple(voxels.T)]
        patterns += [slopes, np.cross((voxels - voxels.mean(0)) * sizes, slopes)]  # Shifts and turns.
    sample = maps[:, columns].astype(float)
    sample = divide(sample, abs(sample).max(initial=0))
    movements = sample @ orthonormal(unit(np.hstack(patterns)).T).T
    joined, fitted = correlations @ sample, correlations @ movements
    in_space = divide(lengths(fitted), lengths(joined))
    mixtures = fitted @ movements.T  # Each movement's time course, as a mixture of the components'.
    covariances = mixtures @ correlations
    return in_space * divide(covariances.diagonal(), np.sqrt(np.vecdot(covariances, mixtures).clip(0)))


def own_tissues(volume: Volume) -> dict[str, Array]:
    """What a brain in any space shows of itself: which voxels are on its edge and, in a mean image, its ventricles."""
    mask = volume.mask.squeeze()
    if mask.ndim < 2:
        return {}
    extent = np.ptp(volume.voxels, axis=0) + 1
    edge, inner, thickness = np.zeros(volume.size), ndimage.binary_fill_holes(mask), _RIM * extent.max()
    for layer in range(int(thickness) + 1):
        inner = ndimage.binary_erosion(inner, border_value=True)  # The end of the field of view is no edge.
        edge = np.maximum(edge, min(thickness - layer, 1) * ~inner[mask])
    if not 0 < edge.mean() < _MOST_RIM:  # A mask of cortex or of a region is mostly edge.
        return {}
    if volume.background is None or not (typical := np.median(level := volume.background[volume.mask])) > 0:
        return {"brain edge": edge}
    central = np.linalg.norm((volume.voxels - volume.voxels.mean(0)) / extent, axis=1) < 0.3
    if not central.any():
        return {"brain edge": edge}
    low, middle, high = np.quantile(level[central], [0.25, 0.5, 0.75])
    # Fluid is the brightest thing in the middle of an echo-planar image, and what is dim has lost its signal.
    edge[level < typical / 2] = 1
    return {"brain edge": edge, "ventricles": central & (level > middle + 1.25 * (high - low))}
