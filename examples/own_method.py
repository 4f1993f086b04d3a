"""Put your own method in the synthetic benchmark. From the checkout, for the whole sweep:

    python -m benchmarks.synthetic --methods all,examples.own_method:group_ica

or, for a quick look, `python -m examples.own_method`.
"""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import ClassVar

import numpy as np
from sklearn.decomposition import FastICA

from benchmarks import synthetic
from benchmarks.peers import Networks, PeerResult, dual_regression, mean_courses
from tlsdl.cohort import Decomposition, Estimate


def independent_maps(runs, K1, seed):
    ica = FastICA(K1, whiten_solver="eigh", max_iter=1000, random_state=seed)
    leading = [np.linalg.svd(Y, full_matrices=False)[2][:K1] for Y in runs]
    return ica.fit_transform(np.vstack(leading).T).T


def group_ica(data):
    """FastICA on everyone's frames, then dual regression.

    `data` has `runs` (frames × voxels, one a subject), `K1`, `mask` and `t_r`. Return anything whose `group` and
    `subjects` have `maps` (components × voxels) and `time_courses` (frames × components), in any order and scale.
    """
    maps = independent_maps(data.runs, data.K1, seed=0)
    subjects = [dual_regression(Y, maps) for Y in data.runs]
    return PeerResult(Networks(maps, mean_courses(subjects)), subjects)


@dataclass(frozen=True)
class GroupICA:
    """The same as a `tlsdl.cohort.Method`, which gets tlsdl's reading, cleaning, raw outputs, files and report."""

    name: ClassVar[str] = "group ICA"
    guided: ClassVar[bool] = False

    def __call__(self, cohort, K1, seed):
        maps = independent_maps([scan.data for scan in cohort.scans], K1, seed)
        return Decomposition(maps, maps, partial(subject_networks, maps=maps))


def subject_networks(scan, maps):
    found = dual_regression(scan.data, maps)
    return Estimate(found.maps, found.time_courses)


def compare_on_one_cohort(folder):
    """Print the benchmark's tables, and leave its scores.csv in `folder`."""
    methods = "default,examples.own_method:group_ica,examples.own_method:GroupICA"
    synthetic.main(rho="9", noise="0.9", methods=methods, jobs=1, out=folder, figures=False)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        compare_on_one_cohort(Path(scratch))
