"""Time TFCE permutations of one whole-brain network, beside nilearn: `python -m benchmarks.enhancement`."""

import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Annotated

import nibabel as nib
import numpy as np
import pandas as pd
import typer
from nilearn.maskers import NiftiMasker
from nilearn.mass_univariate import permuted_ols
from scipy.ndimage import gaussian_filter

import tlsdl
from simulation.brain import brain, draw, random_network
from tlsdl import Result, stats
from tlsdl.results.records import Subjects


def one_network(people: int, voxel_size: float, rng: np.random.Generator) -> tuple[Result, nib.Nifti1Image]:
    """Each person's map is the network plus noise of 6 mm FWHM."""
    mask, affine, places = brain(voxel_size)
    image, network = nib.Nifti1Image(mask.astype(np.uint8), affine), draw(places, *random_network(rng))[None]
    run = rng.standard_normal((40, 1)) @ network + 0.1 * rng.standard_normal((40, len(places)))
    result = tlsdl.apply(network, [run], mask=image)
    noise = (gaussian_filter(rng.standard_normal(mask.shape, np.float32), 2.55 / voxel_size) for _ in range(people))
    first = result.subjects[0]
    subjects = [replace(first, raw_maps=network + own[mask]) for own in noise]
    return replace(
        result,
        subjects=Subjects([f"p{person}" for person in range(people)], subjects.__getitem__),
        quality=result.quality.iloc[[0] * people].reset_index(drop=True),
        settings=result.settings | {"inputs": result.settings["inputs"] * people},
    ), image


def _seconds(test: Callable[..., object], n_perm: int) -> float:
    started = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        test(n_perm=n_perm)
    return time.perf_counter() - started


def main(
    people: int = 100,
    voxel_size: float = 2,
    permutations: int = 5000,
    nilearn_permutations: Annotated[int, typer.Option(help="Its time is extrapolated from this many.")] = 40,
    jobs: int = 2,
) -> None:
    rng = np.random.default_rng(2000)
    result, mask = one_network(people, voxel_size, rng)
    table = pd.DataFrame({"group": np.arange(people) % 2, "age": rng.uniform(20, 70, people)}, result.subjects.names)
    ours = partial(stats.compare, result, table, "group", covariates="age", measure="maps", tfce=True, n_jobs=jobs)
    maps = np.array([subject.raw_maps[0] for subject in result.subjects])
    options = {"masker": NiftiMasker(mask).fit(), "tfce": True, "n_jobs": jobs, "random_state": 0}
    theirs = partial(permuted_ols, table[["group"]].to_numpy(float), maps, table[["age"]].to_numpy(), **options)
    _seconds(theirs, jobs)  # Starts its processes.
    fixed = _seconds(theirs, jobs)
    each = (_seconds(theirs, jobs + nilearn_permutations) - fixed) / nilearn_permutations
    seconds = {
        "nilearn": fixed + each * (permutations - jobs),
        "tlsdl": _seconds(ours, permutations),
        "tlsdl, classical": _seconds(partial(ours, classical=True), permutations),
    }
    print(f"{people} people, {maps.shape[1]:,} voxels, {permutations:,} permutations")
    for name, own in seconds.items():
        print(f"{name:18}{own:8.0f} s{seconds['nilearn'] / own:8.1f} ×")


if __name__ == "__main__":
    typer.run(main)
