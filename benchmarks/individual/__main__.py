"""Each person's own maps on real scans: python -m benchmarks.individual [--tables scores new frames steps]."""

import argparse
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import baselines
import tlsdl
from benchmarks.individual import studies
from benchmarks.individual.gig_ica import gig_ica
from benchmarks.individual.scores import cell
from benchmarks.individual.steps import steps_taken_out
from benchmarks.individual.studies import Scores, Study
from benchmarks.markdown import markdown
from benchmarks.peers import dual_regression
from benchmarks.real_methods import fit
from benchmarks.real_scores import DATA
from benchmarks.sweep.methods import TITLES

Tables = Iterator[tuple[str, str]]
OURS = TITLES["default"]


def compare(study: Study, rivals: Sequence[str] = ()) -> dict[str, Scores]:
    """The default preset, two other ways from its group maps to a subject's, and `rivals` with their own."""
    result = tlsdl.fit(study.runs, study.K1, mask=study.mask)
    group = result.group.dense_maps
    found: dict[str, tuple[Any, Any]] = {
        OURS: (group, result.subjects),
        "Dual regression": (group, [dual_regression(Y, group) for Y in study.runs]),
        "GIG-ICA": (group, [gig_ica(Y, group) for Y in study.runs]),
    }
    for name in rivals:
        other = fit(name, study.runs, study.K1, study.mask)
        found[TITLES[name]] = other.group.dense_maps, other.subjects
    return {name: study.score(maps, subjects, group) for name, (maps, subjects) in found.items()}


def tabulate(trials: Sequence[dict[str, Scores]], corner: str = "Method") -> str:
    """Several trials add the same people's scores, so their error is taken between the trials' means."""
    rows = []
    for name, scores in trials[0].items():
        means = {key: np.array([trial[name][key].mean() for trial in trials]) for key in scores}
        rows.append([name, *map(cell, (means if len(trials) > 1 else scores).values())])
    return markdown([corner, *scores], rows)


def score_tables(data: Path, seeds: range, rivals: Sequence[str]) -> Tables:
    cohorts: dict[str, Callable[[], list[Any]]] = {
        "Rest, 74 frames": lambda: [studies.rest(data)],
        "HCP, 150 frames": lambda: [studies.hcp(data, 150)],
        "HCP, 300 frames": lambda: [studies.hcp(data, 300)],
        **{f"ABIDE, {site}": lambda site=site: [studies.abide(data, site)] for site in ("NYU", "USM")},  # type: ignore[misc]
        "Planted in rest": lambda: [studies.planted_in_rest(data, seed) for seed in seeds],
        "Planted at 3 mm": lambda: [studies.planted_at_3_mm(data, seed) for seed in seeds[:2]],
        "Connectivity of a planted pair": lambda: [studies.planted_in_rest(data, seed, paired=True) for seed in seeds],
    }
    for title, load in cohorts.items():
        yield title, tabulate([compare(study, rivals) for study in load()])


def new_people_tables(data: Path, seeds: range, rivals: Sequence[str]) -> Tables:
    """Models of the first eight people's 300 frames, applied to each of the other seven alone."""
    cohort = studies.hcp(data, 300)
    model = tlsdl.fit(cohort.runs[:8], cohort.K1, mask=cohort.mask)
    group, bare = model.group.dense_maps, replace(model, group=replace(model.group, subject_prior=None))
    for frames in 150, 300, 600:
        study = studies.hcp(data, frames)
        study = replace(study, runs=study.runs[8:], later=study.later[8:], tasks=np.asarray(study.tasks)[8:])
        found: dict[str, Any] = {
            "`apply`": model.transform(study.runs).subjects,
            "`apply`, without a saved prior": bare.transform(study.runs).subjects,
            "Dual regression": [dual_regression(Y, group) for Y in study.runs],
        }
        scores = {name: study.score(group, subjects, group) for name, subjects in found.items()}
        yield f"New people from HCP, {frames} frames", tabulate([scores])


def frames_tables(data: Path, seeds: range, rivals: Sequence[str]) -> Tables:
    """Dual regression keeps the default preset's group maps, and is given ever more of each person's frames."""
    lengths = range(75, 601, 75)
    cohorts, rows = {frames: studies.hcp(data, frames) for frames in lengths}, []
    for frames in 75, 150, 300:
        study = cohorts[frames]
        result = tlsdl.fit(study.runs, study.K1, mask=study.mask)
        group = result.group.dense_maps
        ours = study.score(group, result.subjects, group)
        theirs = [each.score(group, [dual_regression(Y, group) for Y in each.runs], group) for each in cohorts.values()]
        needed = [frames_needed(lengths, [each[key].mean() for each in theirs], ours[key].mean()) for key in ours]
        rows.append([str(frames), *needed])
    yield "Frames of HCP that dual regression needs to equal the default preset", markdown(["Ours", *ours], rows)


def frames_needed(lengths: Sequence[int], scores: Sequence[float], goal: float) -> str:
    best = np.maximum.accumulate(scores)
    return f"over {lengths[-1]}" if goal > best[-1] else f"{np.interp(goal, best, lengths):.0f}"


def steps_tables(data: Path, seeds: range, rivals: Sequence[str]) -> Tables:
    yield from steps_taken_out(data, seeds)


TABLES = {"scores": score_tables, "new": new_people_tables, "frames": frames_tables, "steps": steps_tables}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--rivals", nargs="*", choices=["paper", *baselines.METHODS], default=list(baselines.METHODS))
    parser.add_argument("--data", type=Path, default=DATA, help="the folder with rest/, hcp_parcels/, abide/, faces/")
    parser.add_argument("--seed", type=int, default=1000, help="the first of five, for the planted networks")
    parser.add_argument("-o", "--output", type=Path, default=Path("results/individual"))
    args = parser.parse_args(arguments)
    if not (args.data / "rest").is_dir():
        parser.error(f"{args.data} has no rest/. Give --data; docs/benchmark-real.md says where the scans are from.")
    args.output.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore", tlsdl.ConvergenceWarning)  # A fit is scored as it stands.
    for name in args.tables:
        parts = []
        for title, table in TABLES[name](args.data, range(args.seed, args.seed + 5), args.rivals):
            parts.append(f"### {title}\n\n{table}\n")
            print(parts[-1], flush=True)
        (args.output / f"{name}.md").write_text("\n".join(parts), encoding="utf-8")


if __name__ == "__main__":
    main()
