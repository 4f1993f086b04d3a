"""Real scans, cut or added to so that each person's maps can be scored."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.ndimage import distance_transform_edt

from benchmarks.individual.scores import agreement, explained, individuality, regressed_maps, shapes
from benchmarks.peers import Networks
from benchmarks.real_scores import Scans, load_rest
from simulation.courses import hrf
from tlsdl.compute.arrays import Array

Scores = dict[str, Array]


@dataclass(frozen=True)
class Retest:
    """A method sees `runs`. It is scored on `later` frames, and on `tasks`: activations from other sessions."""

    runs: list[Array]
    K1: int
    mask: Array
    later: list[Array]
    tasks: Array | None = None

    def score(self, group: Array, subjects: Sequence[Any], reference: Array) -> Scores:
        """Retest gain is over the method's own `group` maps; the other gains are over the `reference` group maps."""
        maps, target = np.array([subject.maps for subject in subjects]), regressed_maps(self.later, group)
        scores = {"Retest gain": agreement(maps, target) - agreement(group[None], target)}
        for name, images in ("Held-out gain", self.later), ("Task gain", self.tasks):
            if images is not None:
                scores[name] = explained(maps, list(images)) - explained(
                    np.array([reference] * len(maps)), list(images)
                )
        return scores | {"Individuality": individuality(maps, target)}


@dataclass(frozen=True)
class Planted:
    """Runs with networks added. In a `paired` study the first two lie closer together in every other person."""

    runs: list[Array]
    K1: int
    mask: Array
    truth: list[Networks]
    paired: bool = False

    def score(self, group: Array, subjects: Sequence[Any], reference: Array) -> Scores:
        true_maps = np.array([person.maps for person in self.truth])
        likeness = shapes(true_maps.mean(0)) @ shapes(group).T
        rows = abs(likeness).argmax(1)
        signs = np.sign(likeness[np.arange(len(rows)), rows])
        if not self.paired:
            maps = np.array([subject.maps[rows] for subject in subjects]) * signs[:, None]
            return {"r": agreement(maps, true_maps), "Individuality": individuality(maps, true_maps)}
        errors = np.array(
            [
                _first_pair(s.time_courses[:, rows] * signs) - _first_pair(t.time_courses)
                for s, t in zip(subjects, self.truth)
            ]
        )
        return {"False difference": errors[::2] - errors[1::2]}


Study = Retest | Planted


def _first_pair(courses: Any) -> float:
    first, second = shapes(courses[:, :2].T)
    return float(first @ second)


def _cleaned(runs: Any, t_r: float, frames: slice = slice(None)) -> list[Array]:
    return Scans([np.asarray(Y, np.float32) for Y in runs], np.empty(0), t_r, 0, np.empty(0)).cleaned(frames)


def rest(data: Path) -> Retest:
    scans = load_rest(data)
    return Retest(scans.cleaned(slice(74)), scans.K1, scans.mask, scans.cleaned(slice(74, None)))


def hcp(data: Path, frames: int) -> Retest:
    """The first `frames`, at most 600, against those after the 600th."""
    with np.load(data / "hcp_parcels/people.npz") as people:
        early, late = (_cleaned(people["rest"], 0.72, part) for part in (slice(frames), slice(600, None)))
        return Retest(early, 15, np.ones(360, bool), late, people["task_maps"].astype(float))


def abide(data: Path, site: str) -> Retest:
    """Half runs of a site's first 25 people whose regions all have a signal."""
    with np.load(data / "abide/harvard_oxford.npz") as people:
        series, ids = np.split(people["timeseries"], people["offsets"][1:-1]), people["subject_ids"]
    sites = pd.read_csv(data / "abide/phenotypes.csv", index_col="SUB_ID")["SITE_ID"].reindex(ids)
    runs = [Y for Y, own in zip(series, sites) if own == site and Y.std(0).all()][:25]
    middle = min(map(len, runs)) // 2
    return Retest(_cleaned(runs, 2, slice(middle)), 10, np.ones(111, bool), _cleaned(runs, 2, slice(middle, None)))


def planted_in_rest(data: Path, seed: int, paired: bool = False) -> Planted:
    scans = load_rest(data)
    return plant(scans.cleaned(), 24, scans.mask, width=1.3, jitter=0.6, seed=seed, paired=paired)


def planted_at_3_mm(data: Path, seed: int, people: int = 10) -> Planted:
    """People are made from one real run: each has its own Fourier phases, and is shifted and perhaps mirrored."""
    with np.load(data / "faces/run.npz") as run:
        mask, spectrum = run["mask"], np.fft.rfft(run["steps"] * run["step_size"].astype(np.float32), axis=0)
    numbers = np.cumsum(mask).reshape(mask.shape) - 1
    nearest = numbers[tuple(distance_transform_edt(~mask, return_distances=False, return_indices=True))]
    runs = []
    for rng in np.random.default_rng(seed).spawn(people):
        voxels = np.roll(nearest[:: rng.choice([-1, 1])], rng.integers(-2, 3, 3), (0, 1, 2))[mask]
        phases = np.exp(2j * np.pi * rng.random((len(spectrum), 1))).astype(np.complex64)
        runs.append(np.fft.irfft(spectrum[:, voxels] * phases, axis=0))
    return plant(_cleaned(runs, 2), 16, mask, width=2.7, jitter=1, seed=seed)


def plant(
    runs: list[Array], K1: int, mask: Array, width: float, jitter: float, seed: int, paired: bool = False
) -> Planted:
    """Add four networks of three Gaussian blobs, as strong as a voxel's own signal, with independent time courses.

    Each person's blobs are displaced. `width` and `jitter` are standard deviations in voxels.
    """
    rng, places = np.random.default_rng(seed), np.argwhere(mask)
    centres = places.mean(0) + 0.8 * (rng.choice(places, (4, 3)) - places.mean(0))
    directions = shapes(rng.standard_normal((3, mask.ndim)))
    truth = []
    for person, Y in enumerate(runs):
        own = centres + rng.normal(0, jitter, centres.shape)
        if paired:
            apart = directions * width * (2 + person % 2) / 2
            own[:2] = centres[0] + np.array([-apart, apart]) + (own - centres)[:2] / 3
        maps = np.exp(-0.5 * ((places - own[:, :, None]) ** 2).sum(-1) / width**2).sum(1)
        courses = np.array([np.convolve(rng.standard_normal(len(Y) + 16), hrf(2), "valid") for _ in maps]).T
        truth.append(Networks(maps.astype(np.float32), _cleaned([courses], 2)[0]))
    return Planted([Y + each.time_courses @ each.maps for Y, each in zip(runs, truth)], K1, mask, truth, paired)
