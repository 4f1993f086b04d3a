"""Systems and artefacts in published maps, and `--noise auto` on planted ones: `python -m benchmarks.labelling`."""

import time
import warnings
from collections.abc import Iterator
from itertools import pairwise, product
from pathlib import Path
from typing import Annotated, NamedTuple

import nibabel as nib
import numpy as np
import pandas as pd
import typer
from scipy.ndimage import gaussian_filter
from sklearn.metrics import roc_auc_score

import tlsdl
from benchmarks.markdown import markdown
from benchmarks.real_scores import DATA
from simulation.courses import hrf
from tlsdl.compute.arrays import Array
from tlsdl.inputs.images import load
from tlsdl.inputs.spaces import Volume
from tlsdl.quality import atlas
from tlsdl.quality.description import describe_result
from tlsdl.results.denoising import regress_out
from tlsdl.results.selection import noise_rows

# For each published network, the systems that its name supports. These readings are model-labelled.
PUBLISHED = {
    "smith2009_rsn10": [
        "visual", "visual", "visual", "default mode", "cerebellar", "somatomotor", "auditory",
        "salience|frontoparietal", "frontoparietal", "frontoparietal",
    ],
    "shirer2012": [
        "salience", "auditory", "subcortical", "default mode", "visual", "language", "frontoparietal", "salience",
        "default mode", "visual", "frontoparietal", "somatomotor", "default mode", "dorsal attention",
    ],
}  # fmt: skip
KINDS = ("motion", "ventricles", "vessels")
_T_R = 2.0


class Scans(NamedTuple):
    space: Volume
    runs: list[Array]


def published(data: Path) -> pd.DataFrame:
    tables = []
    for name, systems in PUBLISHED.items():
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Nearly every map")  # Shirer's file is displaced.
            table = tlsdl.describe(data / f"templates/{name}.nii.gz")
        agrees = [found in supported.split("|") for found, supported in zip(table["system"], systems)]
        tables.append(table.assign(source=name, expected=systems, agrees=agrees))
    return pd.concat(tables, ignore_index=True)


def against_aroma(data: Path, with_courses: bool = True) -> tuple[pd.DataFrame, float]:
    folder = data / "components"
    table = tlsdl.describe(folder / "melodic_IC.nii.gz", folder / "melodic_mix" if with_courses else None, _T_R)
    table["aroma"] = np.isin(table.index + 1, np.loadtxt(folder / "classified_motion_ICs.txt", delimiter=","))
    return table, roc_auc_score(table["aroma"], table["artefact"])


def real_scans(data: Path, name: str) -> Scans:
    if name == "faces":
        with np.load(data / "faces/run.npz") as run:
            frames = (run["mean"] + run["steps"] * run["step_size"]).astype(np.float32)
            return Scans(Volume(run["mask"], run["affine"]), [frames])
    mask = load(data / "rest/mask.nii.gz")
    space = Volume(mask.get_fdata() > 0, mask.affine)
    paths = sorted((data / "rest").glob("sub-*.nii.gz"))[:10]
    return Scans(space, [load(path).get_fdata(dtype=np.float32)[space.mask].T for path in paths])


def artefact_maps(scans: Scans, rng: np.random.Generator) -> Array:
    """One for each of KINDS, made without the atlas that will judge them, with a peak of about 1."""
    space = scans.space
    places = nib.affines.apply_affine(space.affine, space.voxels)
    head = space.to_image(np.mean([run.mean(0) for run in scans.runs], 0)).get_fdata()
    motion = rng.standard_normal(3) @ np.array(np.gradient(gaussian_filter(head, 2 / space.voxel_sizes)))[:, space.mask]

    def tube(points: list[tuple[int, int, int]], radius: float, jitter: float) -> Array:
        corners = points + rng.normal(0, jitter, (len(points), 3))
        path = np.vstack([np.linspace(start, stop, 12) for start, stop in pairwise(corners)])
        distance = np.min([np.linalg.norm(places - point, axis=1) for point in path], 0)
        return np.exp(-0.5 * distance**2 / (radius**2 + space.voxel_sizes.mean() ** 2 / 12))

    ventricles = sum(tube([(7 * side, 16, 8), (9 * side, -10, 23), (23 * side, -40, 14)], 4, 1.5) for side in (-1, 1))
    vessels = [
        [(0, 40, 56), (0, -5, 76), (0, -55, 72), (0, -88, 40), (0, -100, 0)],  # The sagittal sinus.
        [(0, -38, 5), (0, -60, 0), (0, -92, -20), (int(rng.choice([-45, 45])), -78, -25)],  # Straight and transverse.
        [(-38, 10, -15), (-12, 0, -20), (0, -10, -22), (12, 0, -20), (38, 10, -15)],  # The large arteries.
    ]
    maps = np.array([motion, ventricles, tube(vessels[rng.integers(3)], 3.5, 1.5)])
    return maps / np.quantile(abs(maps), 0.998, axis=1, keepdims=True)


def artefact_courses(frames: int, rng: np.random.Generator) -> Array:
    """Small movements with a few jerks; and two pulses, which the scan aliases, each with some slow change."""
    jerks = rng.laplace(0, 1, frames + 2) * (1 + 4 * (rng.random(frames + 2) < 0.05))
    beats = 2 * np.pi * np.cumsum(rng.uniform(0.9, 1.3, 2) + rng.normal(0, 0.04, (frames, 2)), 0) * _T_R
    pulses = np.sqrt(2) * np.sin(beats) + 0.5 * slow_courses(frames, 2, rng)
    return _standard(np.column_stack([np.convolve(jerks, [1, 0.5, 0.2], "valid"), pulses]))


def slow_courses(frames: int, count: int, rng: np.random.Generator) -> Array:
    response = hrf(_T_R)
    noise = rng.standard_normal((count, frames + len(response) - 1))
    return _standard(np.array([np.convolve(row, response, "valid") for row in noise]).T)


def _standard(courses: Array) -> Array:
    return (courses - courses.mean(0)) / courses.std(0)


def planted_trial(data: Path, scans: Scans, seed: int, strength: float) -> dict[str, float]:
    """The share of each planted artefact's variance that "auto" removes, and of the planted networks' that it keeps.

    At their peaks, artefacts have `strength` times the median voxel's standard deviation, and networks twice it.
    """
    rng, space = np.random.default_rng(seed), scans.space
    networks = space.sample(data / "templates/smith2009_rsn10.nii.gz")[0][rng.permutation(10)[:5]]
    networks = networks.clip(0) / np.quantile(networks, 0.998, axis=1, keepdims=True)
    maps = np.vstack([artefact_maps(scans, rng), networks]).astype(np.float32)
    courses = []
    for run in scans.runs:
        size = np.median(run.std(0)) * np.array([strength] * len(KINDS) + [2] * len(networks))
        courses.append(np.hstack([artefact_courses(len(run), rng), slow_courses(len(run), len(networks), rng)]) * size)
    runs = [space.to_image(run + own @ maps) for run, own in zip(scans.runs, courses)]
    result = tlsdl.fit(runs, 30, mask=space.to_image(np.ones(space.size)), t_r=_T_R, resamples=0)
    before, after, noise = np.zeros(len(maps)), np.zeros(len(maps)), noise_rows(result, "auto")
    for subject, own in zip(result.subjects, courses):
        # Denoising does the same to every voxel, so what it leaves of a source is what it leaves of its time course.
        left = own.astype(np.float32)
        regress_out(left, subject.raw_time_courses, np.ones(len(own), bool), noise, aggressive=False)
        before, after = before + own.var(0), after + left.var(0)
        # A network is kept only as far as it is unchanged: adding other things to it does not make up for a loss.
        after[len(KINDS) :] += (own.var(0) - (own - left).var(0) - left.var(0))[len(KINDS) :]
    before, after = (values * np.square(maps).sum(1) for values in (before, after))
    first = len(KINDS)
    shares = {
        "artefacts removed": 1 - after[:first].sum() / before[:first].sum(),
        **dict(zip(KINDS, 1 - after / before)),
    }
    return shares | {"networks kept": after[first:].sum() / before[first:].sum()}


def planted(data: Path, seeds: range) -> Iterator[list[str]]:
    for name, strength in product(("faces", "rest"), (2, 4)):
        scans = real_scans(data, name)
        trials = pd.DataFrame([planted_trial(data, scans, seed, strength) for seed in seeds])
        yield [
            f"{name}, strength {strength}",
            *(f"{trials[column].mean():.1%} ({trials[column].min():.0%})" for column in trials),
        ]


def cost(folder: Path) -> str:
    """The description's share of a whole-brain fit's CPU time, with its first reading of the atlas."""
    from benchmarks.speed import SEED, Size, prepare

    runs = prepare(Size(8, 279, 2, 40), folder, SEED)
    started = time.process_time()
    result = tlsdl.fit(sorted(runs.glob("sub-*")), 40, mask=runs.parent / "mask.nii.gz")
    fitted = time.process_time()
    atlas._volumes.cache_clear()
    describe_result(result)
    seconds, whole = time.process_time() - fitted, fitted - started
    return f"Describing takes {seconds:.2f} of the fit's {whole:.1f} CPU seconds: {seconds / (whole - seconds):.1%}."


def main(
    parts: Annotated[str, typer.Option(help="Any of published, aroma, planted, cost.")] = "published,aroma,planted",
    first_seed: Annotated[int, typer.Option(help="Seeds below 200 served to choose the limits.")] = 200,
    trials: int = 8,
    data: Path = DATA,
    out: Annotated[Path, typer.Option(help="Holds the simulated cohort for cost.")] = Path("results/speed"),
) -> None:
    if "published" in parts:
        table = published(data)
        print(table[["source", "expected", "system_detail", "artefact"]].round(2).to_string())
        print(f"{table['agrees'].sum()} of {len(table)} agree. The highest score is {table['artefact'].max():.2f}.")
    if "aroma" in parts:
        table, auc = against_aroma(data)
        print(pd.crosstab(table["aroma"], table["artefact"] > 0.5))
        print(f"AUC {auc:.3f}, and {against_aroma(data, with_courses=False)[1]:.3f} without time courses.")
    if "planted" in parts:
        header = ["Mean (worst)", "Artefacts removed", *map(str.capitalize, KINDS), "Networks kept"]
        print(markdown(header, planted(data, range(first_seed, first_seed + trials))))
    if "cost" in parts:
        print(cost(out))


if __name__ == "__main__":
    typer.run(main)
