"""Accuracy where there are states, and false findings where there are none."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.linalg import expm
from scipy.signal import butter, sosfiltfilt

import tlsdl
from benchmarks.states.cohorts import fitted, from_time_courses, with_noise, wrong_share
from simulation import simulate
from simulation.switching import Switching
from tlsdl import stats
from tlsdl.results.records import ResultRecord

WIDTHS = (6, 10, 14, 18, 24, 32)
NOISE = 0.2  # Added to time courses that go through no fit.
SWITCHING = {
    "3 states": Switching(),
    "2 states": Switching(states=2),
    "5 states": Switching(states=5),
    "People differ in static connectivity": Switching(individuality=0.4),
    "Four times the noise": Switching(noise=0.8),
    "TR 0.72 s, 500 frames, visits of 60": Switching(t_r=0.72, frames=500, dwell=60, noise=0.5),
    "Each network has its own response": Switching(own_responses=True),
    "One pattern at three strengths": Switching(graded=True),
    "Bursts: activity in a fifth of frames": Switching(event_probability=0.2),
}
_STATIONARY = Switching(states=1)


def accuracy(design: Switching, seeds: Sequence[int]) -> list[str]:
    """The share of wrong frames by the default and by windows, the windows' best width, and how often auto is right."""
    default, windows, right = [], [], 0
    for seed in seeds:
        result, truth = fitted(design, seed)
        found = stats.dynamics(result, n_jobs=1)
        right += found.n_states == design.states
        default.append(wrong_share(found.sequences, truth))
        by_width = (stats.dynamics(result, design.states, "windows", window=width, n_jobs=1) for width in WIDTHS)
        windows.append([wrong_share(each.sequences, truth) for each in by_width])
    errors = np.mean(windows, 0)
    return [
        f"{np.mean(default):.1%}",
        f"{errors.min():.1%} ({WIDTHS[errors.argmin()]})",
        f"{np.mean(default) / errors.min():.2f}",
        f"{right} of {len(seeds)}",
    ]


def _unfitted(
    seed: int, design: Switching, band: tuple[float, float] | None = None, gaps: bool = False
) -> ResultRecord:
    rng = np.random.default_rng([seed, 2])
    courses = with_noise(design.time_courses(seed)[0], NOISE, rng)
    if band:
        courses = [sosfiltfilt(butter(3, band, "band", fs=1 / design.t_r, output="sos"), own, 0) for own in courses]
    if gaps:
        courses = [own * (rng.random(design.networks) > 0.15) for own in courses]
    frames = [{"censored": _censored(len(own), 0.15 * gaps, rng)} for own in courses]
    return from_time_courses(courses, design.t_r, frames)


def _censored(frames: int, share: float, rng: np.random.Generator) -> np.ndarray:
    """In gaps of three frames."""
    return np.convolve(rng.random(frames) < share / 3, np.ones(3), "same") > 0


def _scenario(seed: int, name: str) -> ResultRecord:
    cohort = simulate(name, seed=seed, side=30, rho=6, voxel_noise="gaussian")
    return tlsdl.fit(cohort.runs, cohort.K1, mask=cohort.mask, t_r=cohort.t_r, resamples=0, n_jobs=1)


STATIONARY: dict[str, Callable[[int], ResultRecord]] = {
    "Alike people": partial(_unfitted, design=_STATIONARY),
    "People differ in static connectivity": partial(_unfitted, design=replace(_STATIONARY, individuality=0.5)),
    "The same, band-passed to 0.01 to 0.1 Hz": partial(
        _unfitted, design=replace(_STATIONARY, individuality=0.5), band=(0.01, 0.1)
    ),
    "The same, 15% of frames and networks missing": partial(
        _unfitted, design=replace(_STATIONARY, individuality=0.5), gaps=True
    ),
    "Bursts, TR 1 s": partial(_unfitted, design=replace(_STATIONARY, event_probability=0.1, t_r=1)),
    "Bursts, TR 1 s, 100 people": partial(
        _unfitted, design=replace(_STATIONARY, event_probability=0.2, t_r=1, subjects=100)
    ),
    "One person": partial(_unfitted, design=replace(_STATIONARY, subjects=1, frames=600)),
}
STATIONARY_FITTED: dict[str, Callable[[int], ResultRecord]] = {
    "Fitted: people differ in static connectivity": lambda seed: fitted(replace(_STATIONARY, individuality=0.4), seed)[
        0
    ],
    "Fitted: the simulator's `rest`": partial(_scenario, name="rest"),
    "Fitted: the simulator's `paper`, with shared events": partial(_scenario, name="paper"),
}


def false_states(make: Callable[[int], ResultRecord], seeds: Sequence[int]) -> int:
    return sum(stats.dynamics(make(seed), random_state=seed, n_jobs=1).n_states > 1 for seed in seeds)


GROUP_DIFFERENCES = ("nothing", "size (6 and 18)", "length of scan", "censoring", "noise", "static connectivity")


def two_groups(seed: int, difference: str) -> tuple[ResultRecord, pd.DataFrame]:
    """24 people, whose groups differ in this way. Only "occupancy" changes the time that they spend in each state."""
    rng, design = np.random.default_rng([seed, 3]), Switching(subjects=24, individuality=0.2)
    in_b = np.arange(24) % (4 if difference.startswith("size") else 2) == 0
    courses, truth = design.time_courses(seed)
    frames: list[dict] = [{} for _ in courses]
    mixing = rng.standard_normal((10, 10)) * 0.2 / np.sqrt(20)  # As large as people's own departures.
    for index in np.flatnonzero(in_b):
        match difference:
            case "length of scan":
                courses[index] = courses[index][:150]
            case "censoring":
                frames[index] = {"censored": _censored(300, 0.25, rng)}
            case "noise":
                courses[index] = with_noise([courses[index]], 2 * NOISE, rng)[0]
            case "static connectivity":
                courses[index] = courses[index] @ expm(mixing + mixing.T)
            case "occupancy":
                courses[index] = courses[index][(truth[index] != 0) | (np.arange(300) < 100)]
    result = from_time_courses(with_noise(courses, NOISE, rng), design.t_r, frames)
    return result, pd.DataFrame({"group": np.where(in_b, "b", "a")}, result.subjects.names)


def rejections(difference: str, seeds: Sequence[int]) -> Iterator[list[bool]]:
    """For each study, whether occupancy and whether dwell differed in any state, at a family-wise p of 0.05."""
    for seed in seeds:
        result, people = two_groups(seed, difference)
        found = stats.dynamics(result, 3, n_jobs=1)
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            test = partial(stats.compare, result, people, "group", dynamics=found, n_perm=199, n_jobs=1)
            tests = test(measure="occupancy"), test(measure="dwell")
        yield [bool(np.nanmin(each.p_fwe) <= 0.05 + 1e-6) for each in tests]
