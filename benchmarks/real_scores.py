"""Scores on real scans, where there is no truth.

Each takes `fit(runs, K1, mask)`, which is given cleaned arrays and a boolean grid, and returns anything whose `group`
and `subjects` have `maps` and `time_courses`.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np

from simulation import match
from tlsdl.compute.arrays import Array, correlate, courses_for, divide, unit
from tlsdl.inputs.events import read_task
from tlsdl.inputs.spaces import Volume
from tlsdl.preprocessing.cleaning import make_cleaner

Fit = Callable[..., Any]

DATA = Path(os.environ.get("TLSDL_TEST_DATA", Path(__file__).resolve().parents[2] / "shared")) / "data"
TEMPLATES = "templates/smith2009_rsn10.nii.gz"


@dataclass(frozen=True)
class Scans:
    """Uncleaned runs (frames × voxels), and what they are scored against: templates × voxels, or runs × frames."""

    runs: list[Array]
    mask: Array
    t_r: float
    K1: int
    reference: Array

    def cleaned(self, frames: slice = slice(None)) -> list[Array]:
        """These frames of each run on their own, after a DCT high-pass at 1/150 Hz, with z-scored voxels."""
        runs = [np.ascontiguousarray(Y[frames] - Y[frames].mean(0), np.float32) for Y in self.runs]
        for Y in runs:
            make_cleaner(np.ones(len(Y), bool), np.empty((len(Y), 0)), self.t_r / 150, 0).clean(Y)
        return [divide(Y, Y.std(0)) for Y in runs]


def load_rest(data: Path = DATA) -> Scans:
    """Twenty people at rest, and the ten networks of Smith et al. (2009)."""
    image: Any = nib.load(data / "rest/mask.nii.gz")
    mask = image.get_fdata() > 0
    runs = [_values(path)[mask].T for path in sorted((data / "rest").glob("sub-*.nii.gz"))]
    return Scans(runs, mask, 2.0, 20, Volume(mask, image.affine).sample(data / TEMPLATES)[0])


def load_haxby(data: Path = DATA) -> Scans:
    """Twelve runs of one person, as twelve subjects. The onsets already include the haemodynamic lag."""
    folder = data / "haxby/sub-01/func"
    volumes = [_values(path) for path in sorted(folder.glob("*_bold.nii.gz"))]
    mask = np.all([volume.std(-1) > 0 for volume in volumes], 0)
    tasks = [read_task(path, volumes[0].shape[-1], 2.5, convolve=False) for path in sorted(folder.glob("*_events.tsv"))]
    stimulus = np.array([task.design.sum(axis=1) for task in tasks])
    return Scans([volume[mask].T for volume in volumes], mask, 2.5, 10, stimulus)


def templates(fit: Fit, rest: Scans) -> float:
    """The mean correlation of the templates with the group maps that they are matched to."""
    return float(match(rest.reference, fit(rest.cleaned(), rest.K1, rest.mask).group.maps)[1].mean())


def split_half(fit: Fit, rest: Scans, splits: int = 5, seed: int = 0) -> list[float]:
    """For each random split of the people, the mean correlation of one half's group maps with the other's.

    A component that was left empty counts as 0.
    """
    runs, scores = rest.cleaned(), []
    for rng in np.random.default_rng(seed).spawn(splits):
        halves = np.array_split(rng.permutation(len(runs)), 2)
        first, second = (fit([runs[m] for m in half], rest.K1, rest.mask).group.maps for half in halves)
        scores.append(float(match(first, second)[1].sum() / rest.K1))
    return scores


def held_out_and_identified(fit: Fit, rest: Scans) -> tuple[float, int]:
    """Fit the first and the second half of every run apart, and give two scores of the subjects' `maps`.

    One is the share of a second half's variance that the first half's maps explain. The other is the number of people
    whose maps from one half are nearest to their own from the other, in the worse of the two directions.
    """
    middle = min(map(len, rest.runs)) // 2
    early, late = rest.cleaned(slice(middle)), rest.cleaned(slice(middle, None))
    first, second = fit(early, rest.K1, rest.mask), fit(late, rest.K1, rest.mask)
    maps = [np.array([subject.maps for subject in result.subjects]) for result in (first, second)]
    explained = [1 - np.sum((Y - courses_for(Y, X) @ X) ** 2) / np.sum(Y**2) for Y, X in zip(late, maps[0])]

    rows = match(first.group.maps, second.group.maps)[0]
    kept, rows = np.flatnonzero(rows >= 0), rows[rows >= 0]
    signs = np.sign(np.diag(correlate(first.group.maps[kept], second.group.maps[rows])))
    likeness = correlate(_departures(maps[0][:, kept]), _departures(maps[1][:, rows] * signs[:, None]))
    identified = min(np.sum(likeness.argmax(axis) == np.arange(len(likeness))) for axis in (0, 1))
    return float(np.mean(explained)), int(identified)


def task(fit: Fit, haxby: Scans) -> float:
    """The best component's correlation with the stimulus, averaged over the runs."""
    subjects = fit(haxby.cleaned(), haxby.K1, haxby.mask).subjects
    r = [correlate(stimulus[None], subject.time_courses.T)[0] for stimulus, subject in zip(haxby.reference, subjects)]
    return float(abs(np.mean(r, 0)).max())


def score_all(fit: Fit, data: Path = DATA, splits: int = 5, seed: int = 0, starts: int = 0) -> dict[str, float]:
    """Every score, and the standard error of the split-half score over its splits.

    With `starts`, `fit` is also given `t_r`, and the scores that rest on one fit are averaged over that many values of
    `random_state`.
    """
    rest, haxby = load_rest(data), load_haxby(data)
    at_rest, at_task = (partial(fit, t_r=scans.t_r) if starts else fit for scans in (rest, haxby))
    seeds = [{"random_state": seed + start} for start in range(starts)] or [{}]
    halves = split_half(at_rest, rest, splits, seed)
    held_out, identified = held_out_and_identified(at_rest, rest)
    return {
        "templates": float(np.mean([templates(partial(at_rest, **start), rest) for start in seeds])),
        "split_half": float(np.mean(halves)),
        "split_half_error": float(np.std(halves) / np.sqrt(max(splits - 1, 1))),
        "held_out": held_out,
        "identified": identified,
        "task": float(np.mean([task(partial(at_task, **start), haxby) for start in seeds])),
    }


def _values(path: Path) -> Array:
    image: Any = nib.load(path)
    return image.get_fdata(dtype=np.float32)


def _departures(maps: Array) -> Array:
    """Subjects × components × voxels, as one row a subject of how its maps' shapes differ from the cohort's."""
    shapes = np.array([unit(own, axis=1).ravel() for own in maps])
    return shapes - shapes.mean(0)
