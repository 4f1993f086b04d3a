"""States in 15 resting people of the Human Connectome Project, and in stationary copies of them."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

import tlsdl
from benchmarks.states.cohorts import from_time_courses, with_random_phases
from tlsdl import stats
from tlsdl.compute.arrays import Array, correlate
from tlsdl.results.records import ResultRecord

T_R, NETWORKS, SPLITS = 0.72, 15, 10


def parcels(data: Path) -> Array:
    with np.load(data / "hcp_parcels/people.npz") as people:
        return people["rest"].astype(np.float32)


def fit(runs: Iterable[Array]) -> ResultRecord:
    return tlsdl.fit(list(runs), NETWORKS, mask=np.ones(360, bool), t_r=T_R, high_pass=1 / 150, resamples=0, n_jobs=1)


def randomised_parcels(seed: int, runs: Array) -> ResultRecord:
    rng = np.random.default_rng([seed, 4])
    return fit([with_random_phases(Y, rng) for Y in runs])


def randomised_networks(seed: int, result: ResultRecord) -> ResultRecord:
    rng = np.random.default_rng([seed, 5])
    return from_time_courses([with_random_phases(each.raw_time_courses, rng) for each in result.subjects], T_R)


def recurrence(result: ResultRecord, count: int, method: str, seed: int) -> Iterator[tuple[str, float]]:
    """Between states that are found in two halves, each by itself, after pairing them."""
    courses, usable = zip(*((each.raw_time_courses, each.usable) for each in result.subjects))

    def half(people: Array, frames: slice = slice(None)) -> stats.Dynamics:
        own = [courses[index][frames] for index in people]
        part = from_time_courses(own, T_R, [{"censored": ~usable[index][frames]} for index in people])
        return stats.dynamics(part, count, method, random_state=seed, n_jobs=1)  # type: ignore[arg-type]

    rng, everyone, middle = np.random.default_rng(seed), np.arange(len(courses)), len(courses[0]) // 2
    splits = [_paired(*map(half, np.array_split(rng.permutation(everyone), 2)))[0] for _ in range(SPLITS)]
    yield "halves of the people", float(np.mean(splits))
    early, late = half(everyone, slice(middle)), half(everyone, slice(middle, None))
    likeness, order = _paired(early, late)
    yield "halves of the scans", likeness
    yield (
        "occupancy",
        float(correlate(early.occupancy.to_numpy().T, late.occupancy.to_numpy().T[order]).trace() / count),
    )


def _paired(one: stats.Dynamics, other: stats.Dynamics) -> tuple[float, Array]:
    """The mean correlation of states' departures from the mean state. Whole matrices would agree in any data."""
    rows, columns = np.triu_indices(one.states.shape[1], 1)
    edges = [each.states[:, rows, columns] for each in (one, other)]
    known = np.isfinite(np.vstack(edges)).all(0)
    departures = [(own - each.occupancy.mean().to_numpy() @ own)[:, known] for own, each in zip(edges, (one, other))]
    r = correlate(*departures)
    pairs = linear_sum_assignment(r, maximize=True)
    return float(r[pairs].mean()), pairs[1]
