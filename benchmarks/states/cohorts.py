"""Results to look for states in, and the score of what is found."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

import tlsdl
from simulation.switching import Switching
from tlsdl.compute.arrays import Array
from tlsdl.results.records import LazySubject, ResultRecord, Subjects

MOST_LAG = 10  # In frames. The signal follows the neural state, and each method is scored at its own best lag.


def fitted(design: Switching, seed: int) -> tuple[ResultRecord, list[Array]]:
    """A simulated cohort, taken through `tlsdl.fit`; and its true states."""
    runs, mask, truth = design.scans(seed)
    return tlsdl.fit(runs, design.networks, mask=mask, t_r=design.t_r, resamples=0, n_jobs=1), truth


def from_time_courses(
    courses: Sequence[Array], t_r: float | None = 2.0, frames: Sequence[dict[str, Any]] | None = None
) -> ResultRecord:
    """A result with these raw time courses and no maps, for studies too many to fit. `frames` are further columns."""
    names, subjects, K = [f"{number:04}" for number in range(len(courses))], [], courses[0].shape[1]
    for name, own, columns in zip(names, courses, frames or [{}] * len(courses)):
        table = pd.DataFrame({"run": 0, "frame": np.arange(len(own)), "censored": False, "outlier": False} | columns)
        subjects.append(LazySubject.of(name, {"raw_time_courses": own, "frames": table, "t_r": t_r}.__getitem__))
    prevalence = np.mean([own.any(0) for own in courses], 0)
    components = pd.DataFrame(
        {"name": [f"network {k + 1}" for k in range(K)], "prevalence": prevalence, "noise": False}
    )
    censored = [int(np.sum(~subject.usable)) for subject in subjects]
    quality = pd.DataFrame({"name": names, "frames": list(map(len, courses)), "censored": censored, "outliers": 0})
    nothing: Any = None
    people = Subjects(names, subjects.__getitem__)
    settings: dict[str, Any] = {"inputs": [{}] * len(names)}
    return ResultRecord(nothing, people, nothing, components, quality, nothing, settings, {}, [])


def with_noise(courses: Sequence[Array], sd: float, rng: np.random.Generator) -> list[Array]:
    return [own + sd * rng.standard_normal(own.shape, np.float32) for own in courses]


def wrong_share(found: Sequence[Array], truth: Sequence[Array]) -> float:
    """Of the frames that have a state, after the best pairing of states and at the best lag."""
    estimate, shares = np.concatenate([own[MOST_LAG:] for own in found]), []
    for lag in range(MOST_LAG + 1):
        true = np.concatenate([own[MOST_LAG - lag : len(own) - lag] for own in truth])
        counts = np.zeros((estimate.max() + 1, true.max() + 1))
        np.add.at(counts, (estimate[estimate >= 0], true[estimate >= 0]), 1)
        shares.append(1 - counts[linear_sum_assignment(counts, maximize=True)].sum() / counts.sum())
    return min(shares)


def with_random_phases(Y: Array, rng: np.random.Generator) -> Array:
    """Frames × anything with the same spectra and cross-spectra, and so stationary."""
    spectrum = np.fft.rfft(Y, axis=0)
    spectrum[1 : (len(Y) + 1) // 2] *= np.exp(2j * np.pi * rng.random(((len(Y) - 1) // 2, 1)))
    return np.fft.irfft(spectrum, len(Y), axis=0).astype(np.float32)
