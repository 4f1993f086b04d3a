"""Studies as clinics run them, with no true difference: unequal groups, sites, sessions, families and single cases.

A fit never sees the labels, so each study draws its people from a cohort that was fitted once. Simulated people's
networks are then made stronger or weaker, afresh for each study.
"""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

import tlsdl
from benchmarks.real_scores import load_rest
from simulation import simulate
from tlsdl import Result, stats
from tlsdl.compute.arrays import Array
from tlsdl.results.records import Subjects

LEVEL = 0.05
_POOL, _SPREAD = 200, 0.1  # Simulated people, and the standard deviation of their networks' strengths.
Study = tuple[Result, dict[str, Any], dict[str, Any]]  # The people, their table's columns, and `compare`'s options.
Rng = np.random.Generator


def _held(result: Result) -> Result:
    result.subjects = Subjects(result.subjects.names, list(result.subjects).__getitem__)
    return result


@cache
def _simulated() -> Result:
    options: dict[str, Any] = {"common": (3, 8, 22, 26), "own": (), "shared_events": False, "outlier_frames": ()}
    cohort = simulate("smooth", seed=3000, subjects=_POOL, frames=120, side=20, rho=6, noise=0.3, **options)
    return _held(tlsdl.fit(cohort.runs, 4, mask=cohort.mask, n_jobs=1))


@cache
def _real(model: int | None = None, halves: bool = False) -> Result:
    """The 20 resting scans, and with `halves` their first halves. A `model` is fitted on 8, for the other 12."""
    rest = load_rest()
    options: dict[str, Any] = {"t_r": rest.t_r, "high_pass": 1 / 150, "n_jobs": 1}
    if model is None:
        runs = rest.runs + [Y[: len(Y) // 2] for Y in rest.runs if halves]
        return _held(tlsdl.fit(runs, rest.K1, mask=rest.mask, **options))
    runs = [rest.runs[person] for person in np.random.default_rng(model).permutation(len(rest.runs))]
    return _held(tlsdl.fit(runs[:8], rest.K1, mask=rest.mask, **options).transform(runs[8:], **options))


def _subset(result: Result, people: Sequence[int] | Array, gains: Array | None = None) -> Result:
    """`gains` are people × networks."""
    subjects = [result.subjects[int(person)] for person in people]
    for place, gain in enumerate([] if gains is None else gains):
        own = subjects[place]
        subjects[place] = replace(own, amplitudes=own.amplitudes * gain, raw_maps=own.raw_maps * gain[:, None])
    return replace(
        result,
        subjects=Subjects([f"p{place}" for place in range(len(subjects))], subjects.__getitem__),
        quality=result.quality.iloc[people].reset_index(drop=True),
        settings=result.settings | {"inputs": [result.settings["inputs"][person] for person in people]},
    )


def _drawn(rng: Rng, spread: Array, shift: Array | float = 0) -> Result:
    """Simulated people whose networks vary `spread` times as much as usual, and are `shift` spreads stronger."""
    pool = _simulated()
    departures = rng.standard_normal((len(spread), 4)) * spread[:, None] + shift
    return _subset(pool, rng.permutation(_POOL)[: len(spread)], 1 + _SPREAD * departures)


def _groups(*sizes: int) -> Array:
    return np.repeat(list("abcd")[: len(sizes)], sizes)


def varied_group(rng: Rng, **options: Any) -> Study:
    return _drawn(rng, np.repeat([4.0, 1], [8, 32])), {"group": _groups(8, 32)}, options


def short_scans(rng: Rng, **options: Any) -> Study:
    people = rng.permutation(20) + 20 * (np.arange(20) < 5)
    return _subset(_real(halves=True), people), {"group": _groups(5, 15)}, options


def missing_voxels(rng: Rng) -> Study:
    result = _drawn(rng, np.ones(50))
    covered = np.arange(result.space.size) < result.space.size // 2
    subjects = [replace(own, raw_maps=own.raw_maps * (covered | (m < 20))) for m, own in enumerate(result.subjects)]
    result.subjects = Subjects(result.subjects.names, subjects.__getitem__)
    return result, {"group": _groups(10, 40)}, {"measure": "maps"}


def sites(rng: Rng, **options: Any) -> Study:
    """The second of three has most of the patients, and stronger and more varied networks."""
    code = np.repeat([1, 2, 3], 10)
    group = np.concatenate([_groups(patients, 10 - patients) for patients in (2, 8, 2)])
    return _drawn(rng, 1.0 + (code == 2), 8.0 * (code[:, None] == 2)), {"group": group, "code": code}, options


def shuffled_labels(rng: Rng, patients: int, **options: Any) -> Study:
    return _subset(_real(), rng.permutation(20)), {"group": _groups(patients, 20 - patients)}, options


def three_groups(rng: Rng) -> Study:
    return _drawn(rng, np.repeat([3.0, 1.5, 1], [8, 14, 26])), {"group": _groups(8, 14, 26)}, {}


def group_by_age(rng: Rng) -> Study:
    """The groups differ, and so do the old and the young, but alike in both groups."""
    group, age = _groups(12, 28), rng.uniform(20, 70, 40)
    result = _drawn(rng, 1 + 2.0 * (group == "a"), (age / 20 + (group == "a"))[:, None])
    columns = {"group": group, "age": age, "sex": rng.choice(["f", "m"], 40)}
    return result, columns, {"by": "group:age", "formula": "group * age + sex"}


def sessions(rng: Rng, by: str) -> Study:
    """Three visits, of which a sixth are missed. Where the interaction is tested, everyone changes with time."""
    person, visit = np.divmod(np.flatnonzero(rng.random(24 * 3) > 1 / 6), 3)
    shift = 2 * rng.standard_normal((24, 4))[person] + visit[:, None] * (by != "session")
    result = _drawn(rng, (1 + 1.5 * (person < 8)) * (1 + visit / 2), shift)
    columns = {"group": _groups(8, 16)[person], "person": person, "session": visit}
    return result, columns, {"by": by, "pair": "person"}


def families(rng: Rng) -> Study:
    family = np.repeat(np.arange(24), rng.integers(1, 4, 24))
    result = _drawn(rng, np.ones(len(family)), 2 * rng.standard_normal((24, 4))[family])
    return result, {"group": _groups(9, 15)[family], "family": family}, {"blocks": "family"}


def one_person(rng: Rng, applied: bool, **options: Any) -> Study:
    cohort = _real(int(rng.integers(10))) if applied else _real()
    return _subset(cohort, rng.permutation(len(cohort.subjects))[:12]), {"group": _groups(1, 11)}, options


_FEW: dict[str, Any] = {"measure": "maps", "tfce": True, "components": [0, 5]}
SIMULATED: dict[str, Callable[[Rng], Study]] = {
    "8 who vary 4 times as much as 32: amplitudes": varied_group,
    "8 who vary 4 times as much as 32: maps": partial(varied_group, measure="maps"),
    "Voxels that 30 of 40 controls lack": missing_voxels,
    "Site as a covariate, coded 1, 2, 3": partial(sites, covariates="code"),
    "Sites as blocks": partial(sites, blocks="code"),
    "Three unequal groups, and their pairs": three_groups,
    "Group by age": group_by_age,
    "Three sessions, some missed": partial(sessions, by="session"),
    "Group by session, some missed": partial(sessions, by="group:session"),
    "Families as blocks": families,
}
REAL: dict[str, Callable[[Rng], Study]] = {
    "Real, 10 and 10: maps": partial(shuffled_labels, patients=10, measure="maps"),
    "Real, 5 and 15: amplitudes": partial(shuffled_labels, patients=5),
    "Real, 5 and 15: connectivity": partial(shuffled_labels, patients=5, measure="connectivity"),
    "Real, 5 with half the frames: maps": partial(short_scans, measure="maps"),
    "Real, 5 with half the frames: connectivity": partial(short_scans, measure="connectivity"),
    "Real, 5 with half the frames: partial": partial(short_scans, measure="partial"),
    "Real, 5 with half the frames: TFCE": partial(short_scans, **_FEW),
    "Real, one against 11, all applied: maps": partial(one_person, applied=True, measure="maps"),
    "Real, one against 11, all applied: amplitudes": partial(one_person, applied=True),
    "Real, one against 11, all fitted: connectivity": partial(one_person, applied=False, measure="connectivity"),
}
# The size of each group, a shift that plain permutation finds about 60% of the time, and the measure.
EFFECTS = [(12, 2.0, "amplitudes"), (30, 1.12, "amplitudes"), (12, 3.1, "maps"), (30, 1.7, "maps")]


def _compare(study: Study, seed: int, n_perm: int, **changes: Any) -> stats.Comparison:
    result, columns, given = study
    with warnings.catch_warnings(action="ignore"):
        options: Any = {"by": "group", "n_perm": n_perm, "random_state": seed, "n_jobs": 1} | given | changes
        return stats.compare(result, pd.DataFrame(columns, result.subjects.names), **options)


def false_findings(make: Callable[[Rng], Study], seeds: Sequence[int], n_perm: int = 199, **changes: Any) -> float:
    """The share of studies in which anything has a family-wise p of 0.05 or less; in the term or its pairs, if more."""
    rejected = []
    for seed in seeds:
        found = _compare(make(np.random.default_rng(seed)), seed, n_perm, **changes)
        least = [np.nanmin(each.p_fwe) for each in (found, *found.pairs.values())]
        rejected.append(np.array([least[0], min(least[1:], default=1)]) <= LEVEL + 1e-6)
    return float(np.mean(rejected, 0).max())


def power(size: int, shift: float, measure: str, seeds: Sequence[int], n_perm: int = 999) -> dict[str, float]:
    """How often a stronger first network in one of two equal groups is found, and by the plain permutation test."""
    found = []
    for seed in seeds:
        group = _groups(size, size)
        result = _drawn(np.random.default_rng(seed), np.ones(2 * size), shift * np.outer(group == "b", np.eye(4)[0]))
        study = result, {"group": group}, {"measure": measure}
        tests = _compare(study, seed, n_perm), _compare(study, seed, n_perm, classical=True, whole_brain=False)
        found.append([np.nanmin(test.p_fwe[0]) <= LEVEL + 1e-6 for test in tests])
    return dict(zip(("default", "classical"), np.mean(found, 0)))
