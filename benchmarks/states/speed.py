"""CPU seconds and peak memory on one core, beside hmmlearn."""

import resource
from collections.abc import Callable
from functools import partial
from time import process_time
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.states.cohorts import from_time_courses, with_noise, wrong_share
from simulation.switching import Switching
from tlsdl import stats
from tlsdl.stats.states.fitting import TOLERANCE
from tlsdl.stats.states.series import Series, prewhitened


def _timed(task: Callable[[], Any]) -> tuple[Any, float]:
    with threadpool_limits(1):
        start = process_time()
        return task(), process_time() - start


def _cohort(design: Switching, seed: int) -> tuple[Any, list[np.ndarray]]:
    courses, truth = design.time_courses(seed)
    return from_time_courses(with_noise(courses, 0.2, np.random.default_rng(seed))), truth


def warm_up() -> None:
    stats.dynamics(_cohort(Switching(subjects=4), 0)[0], 2, n_jobs=1)


def scaling(people: int, n_states: Any, seed: int) -> list[str]:
    """The memory is the whole process's peak so far, the time courses included; so go from small to large."""
    result, truth = _cohort(Switching(states=5, networks=50, subjects=people, frames=1200, coupling=0.3), seed)
    found, seconds = _timed(lambda: stats.dynamics(result, n_states, n_jobs=1))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return [str(found.n_states), f"{seconds:.1f}", f"{peak:.2f}", f"{wrong_share(found.sequences, truth):.1%}"]


def against_hmmlearn(design: Switching, seeds: range) -> list[list[str]]:
    """Rows of a method, its seconds, their ratio to tlsdl's, and its wrong frames. hmmlearn gets prewhitened input."""
    names, rows = ["tlsdl", "hmmlearn", "hmmlearn, set up for this model"], []
    for seed in seeds:
        result, truth = _cohort(design, seed)
        white = [prewhitened(Series.of(each, np.arange(design.networks))).values for each in result.subjects]
        X, lengths = np.vstack(white).astype(float), list(map(len, white))
        found, seconds = _timed(partial(stats.dynamics, result, design.states, n_jobs=1))
        rows.append([(seconds, wrong_share(found.sequences, truth))])
        for model in _peers(X, design.states, seed):
            path, seconds = _timed(partial(_decoded, model, X, lengths))
            rows[-1].append((seconds, wrong_share(np.split(path, design.subjects), truth)))
    means = np.mean(rows, 0)
    return [[name, f"{s:.2f}", f"{s / means[0, 0]:.1f}", f"{wrong:.1%}"] for name, (s, wrong) in zip(names, means)]


def _decoded(model: Any, X: np.ndarray, lengths: list[int]) -> np.ndarray:
    return model.fit(X, lengths).predict(X, lengths)


def _peers(X: np.ndarray, states: int, seed: int) -> list[Any]:
    """With its own start and tolerance; and with means held at 0, a sticky start and tlsdl's looser tolerance."""
    from hmmlearn.hmm import GaussianHMM

    peer = partial(GaussianHMM, states, "full", n_iter=100, random_state=seed, implementation="scaling")
    tuned = peer(tol=TOLERANCE * len(X), init_params="s", means_weight=1e12)
    # Its own start has one covariance for all states, which fixed means could never tell apart.
    pieces = np.random.default_rng(seed).choice(len(X) // 30, states, replace=False)
    tuned.covars_ = [(np.cov(X.T) + np.cov(X[30 * piece : 30 * piece + 30].T)) / 2 for piece in pieces]
    tuned.means_ = np.zeros((states, X.shape[1]))
    tuned.transmat_ = 0.95 * np.eye(states) + 0.05 / states
    return [peer(), tuned]
