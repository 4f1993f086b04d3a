"""How often each statistical test rejects in null studies, and how often it finds a planted effect.

python -m benchmarks.calibration [--studies 200] [--planted 20] [--clinical 1000]
"""

import argparse
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from rich.progress import track
from scipy.stats import binom

import tlsdl
from benchmarks import clinical_studies
from benchmarks.real_scores import DATA, load_rest
from simulation import Simulation, match, simulate
from tlsdl import Result, stats
from tlsdl.inputs.events import read_task
from tlsdl.quality.labelling import label
from tlsdl.results.records import Subjects

LEVEL = 0.05
_SOURCES, _SUBJECTS, _FRAMES, _T_R = (3, 8, 22, 26), 16, 120, 2.0
_DESIGNS: dict[str, dict[str, Any]] = {
    "groups": {"by": "group"},
    "paired": {"by": "group", "pair": "person"},
    "slope": {"by": "score"},
}
_MEASURES: tuple[stats.comparison.Measure, ...] = ("amplitudes", "connectivity", "partial", "maps")


@dataclass(frozen=True)
class Study:
    """A fitted cohort, its participants, and each source's row in the result."""

    result: Result
    participants: pd.DataFrame
    rows: np.ndarray


def random_blocks(rng: np.random.Generator, name: str, seconds: float, length: float) -> pd.DataFrame:
    """Blocks of this length, in about half of the run's slots."""
    slots = np.arange(0, seconds - length, length)
    onsets = np.sort(rng.choice(slots, len(slots) // 2, replace=False))
    return pd.DataFrame({"onset": onsets, "duration": length, "trial_type": name})


def fit_study(seed: int, planted: bool = False) -> Study:
    """Two groups that differ in scanner gain and in age, which strengthens a network; and in nothing else.

    Everyone shares their neural events, and is given two conditions that have nothing to do with them: "own" is timed
    anew for each person, and "common" is not. If `planted`, group b's first network is stronger and has a new lobe, its
    second follows its third, and everyone's fourth follows "own".
    """
    rng = np.random.default_rng([seed, 1])
    noise = ("autocorrelated", "smooth")[seed % 2]
    cohort = simulate(
        seed=seed, common=_SOURCES, own=(), subjects=_SUBJECTS, frames=_FRAMES, t_r=_T_R, side=28, rho=9, noise=0.3,
        voxel_noise=noise, outlier_frames=(37, 91),
    )  # fmt: skip
    in_b = np.arange(_SUBJECTS) % 2
    person = np.arange(_SUBJECTS) // 2
    age = 40 + 10 * rng.standard_normal(_SUBJECTS // 2)[person] + 3 * in_b + 4 * rng.standard_normal(_SUBJECTS)
    common = random_blocks(rng, "common", _FRAMES * _T_R, 16)
    # Everyone's blocks start after the run does. Random signs keep that likeness from making "own" a shared regressor.
    owns = [random_blocks(rng, "own", _FRAMES * _T_R, (4, 20)[m % 2]) for m in person]
    events = [pd.concat([own.assign(modulation=rng.choice([-1, 1])), common.assign(modulation=1)]) for own in owns]
    runs = []
    for m, (Y, truth) in enumerate(zip(cohort.runs, cohort.subjects)):
        Y = Y + 0.02 * (age[m] - 40) * np.outer(truth.time_courses[:, 0], truth.maps[0])
        if planted:
            Y += _planted(cohort, m, events[m], in_b[m])
        runs.append((Y + 100) * (1 + in_b[m]) * rng.uniform(0.8, 1.2))
    named = {f"{number:02}": Y for number, Y in enumerate(runs, 1)}
    result = tlsdl.fit(named, len(_SOURCES), mask=cohort.mask, t_r=_T_R, high_pass=1 / 150, events=events, n_jobs=1)
    result.subjects = Subjects(result.subjects.names, list(result.subjects).__getitem__)  # Load them only once.
    columns = {"group": np.array(["a", "b"])[in_b], "age": age, "person": person}
    participants = pd.DataFrame(columns, result.subjects.names)
    return Study(result, participants, match(cohort.group.maps, result.group.maps)[0])


def _planted(cohort: Simulation, m: int, events: pd.DataFrame, in_b: int) -> np.ndarray:
    D, X = cohort.subjects[m].time_courses, cohort.subjects[m].maps
    response = read_task(events, _FRAMES, _T_R).design["own"].to_numpy()
    lobe = np.roll(X[0].reshape(cohort.mask.shape), 4, axis=1).ravel()
    difference = np.outer(D[:, 0], 0.8 * X[0] + 0.7 * lobe) + np.outer(1.2 * D[:, 2] - 0.6 * D[:, 1], X[1])
    return np.outer(1.5 * response, X[3]) + in_b * difference


def comparisons(
    study: Study, n_perm: int, designs: Sequence[str] = ("groups", "paired")
) -> dict[str, stats.Comparison]:
    """These designs on every measure, and with the groups, the mean task effect."""
    warnings.filterwarnings("ignore", "The people who are compared differ")  # As some must, by chance.
    compare = partial(stats.compare, study.result, n_perm=n_perm, n_jobs=1)
    found = {
        f"{measure}, {name}": compare(study.participants, measure=measure, covariates="age", **_DESIGNS[name])
        for measure in _MEASURES
        for name in designs
    }
    if "groups" in designs:
        found["task, mean"] = compare(measure="task", contrasts={"own": {"own": 1}})
    return found


def false_positives(seeds: Iterable[int], n_perm: int = 199, scores: int = 5) -> pd.DataFrame:
    """Whether each test rejected anything, or if it is uncorrected, the share that it rejected.

    Each study has one row, and one more for each of `scores` skewed scores, whose slopes are tested.
    """
    rows = []
    for seed in seeds:
        study = fit_study(seed)
        row = _rejections(comparisons(study, n_perm))
        glm = stats.task_glm(study.result, {"own": {"own": 1}})
        row["task, each subject", "uncorrected"] = (glm["p"].dropna() <= LEVEL).mean()
        row["task label (level 0.01)", "family-wise"] = label(study.result)["supported"].mean()
        rows.append(row)
        for score in np.random.default_rng([seed, 2]).exponential(size=(scores, _SUBJECTS)):
            study.participants["score"] = score
            rows.append(_rejections(comparisons(study, n_perm, ["slope"])))
    table = pd.DataFrame(rows, dtype=float)
    return table.set_axis(pd.MultiIndex.from_tuples(table.columns), axis=1)


def _rejections(found: dict[str, stats.Comparison]) -> dict[tuple[str, str], float]:
    row = {}
    for name, each in found.items():
        row[name, "family-wise"] = np.nanmin(each.p_fwe) <= LEVEL + 1e-6
        row[name, "false discovery"] = np.nanmin(each.q) <= LEVEL
        row[name, "uncorrected"] = np.mean(each.p[~np.isnan(each.p)] <= LEVEL)
    return row


def power(seeds: Iterable[int], n_perm: int = 199) -> pd.Series:
    """The share of planted studies in which each test found the effect, in the right networks and direction."""
    rows = []
    for seed in seeds:
        study, row = fit_study(seed, planted=True), {}
        first, second, third, fourth = study.rows
        places = {"amplitudes": first, "maps": first, "task": (0, fourth)}
        for name, found in comparisons(study, n_perm).items():
            place = places.get(found.measure, (second, third))
            row[name] = np.any((found.p_fwe[place] <= LEVEL + 1e-6) & (found.effect[place] > 0))
        glm = stats.task_glm(study.result, {"own": {"own": 1}}).query(f"component == {fourth}")
        row["task, each subject"] = ((glm["p"] <= LEVEL) & (glm["effect"] > 0)).mean()
        own = label(study.result).set_index("name").loc["own"]
        row["task label (level 0.01)"] = own["supported"] and own["component"] == fourth
        rows.append(row)
    return pd.DataFrame(rows, dtype=float).mean()


def false_positives_at_rest(seed: int, lengths: Iterable[float] = (2, 10, 30), data: Path = DATA) -> pd.DataFrame:
    """The task model's rejections when real resting scans are given blocks that never happened."""
    rest, rng, rates = load_rest(data), np.random.default_rng(seed), {}
    for length in lengths:
        events = [random_blocks(rng, "none", len(Y) * rest.t_r, length) for Y in rest.runs]
        result = tlsdl.fit(
            rest.runs, rest.K1, mask=rest.mask, t_r=rest.t_r, high_pass=1 / 150, standardize=True, events=events
        )
        p = stats.task_glm(result)["p"].dropna()
        rates[f"{length:g} s blocks"] = {"p ≤ 0.05": (p <= 0.05).mean(), "p ≤ 0.01": (p <= 0.01).mean()}
    return pd.DataFrame(rates).T


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--studies", type=int, default=200, help="null studies")
    parser.add_argument("--planted", type=int, default=20, help="studies with planted effects")
    parser.add_argument("--clinical", type=int, default=1000, help="studies of each clinical design")
    parser.add_argument("--seed", type=int, default=2000, help="the first study's seed")
    parser.add_argument("--jobs", type=int, default=-1, help="processes; by default one for each core")
    args = parser.parse_args()
    if args.studies:
        _print_fitted(range(args.seed, args.seed + args.studies), args.planted, args.jobs)
    if args.clinical:
        _print_clinical(range(args.seed, args.seed + args.clinical), args.jobs)


def _print_fitted(seeds: range, planted: int, jobs: int) -> None:
    rows = Parallel(jobs, return_as="generator")(delayed(false_positives)([seed]) for seed in seeds)
    null = pd.concat(track(rows, "Null studies", len(seeds), transient=True))
    table = null.mean().unstack(sort=False).sort_index()
    table["planted effect found"] = power(track(range(seeds[0], seeds[0] + planted), "Planted", transient=True))
    print(table.round(3).to_string())
    most = binom.ppf(0.975, len(seeds), LEVEL) / len(seeds)
    print(f"\nA test at level {LEVEL} stays at or below {most:.3f} in 39 of 40 runs of {len(seeds)} studies.")
    if (DATA / "rest").exists():
        print(false_positives_at_rest(seeds[0]).round(3).to_string())


def _print_clinical(seeds: range, jobs: int) -> None:
    designs = clinical_studies.SIMULATED | (clinical_studies.REAL if (DATA / "rest").exists() else {})
    parallel = Parallel(jobs, return_as="generator")
    for name, rate in zip(
        designs, parallel(delayed(clinical_studies.false_findings)(d, seeds) for d in designs.values())
    ):
        print(f"{name:50}{rate:.3f}", flush=True)
    effects = clinical_studies.EFFECTS
    for effect, found in zip(effects, parallel(delayed(clinical_studies.power)(*each, seeds) for each in effects)):
        print(
            "Power, {0} and {0}: {2}".format(*effect),
            *(f"{test} {share:.3f}" for test, share in found.items()),
            flush=True,
        )


if __name__ == "__main__":
    main()
