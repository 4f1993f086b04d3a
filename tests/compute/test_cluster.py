"""A Dask cluster on this machine gives the one-machine result."""

import os
import signal
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import nibabel as nib
import numpy as np
import pytest

import tlsdl
from simulation import simulate
from tlsdl.compute.store import Cache
from tlsdl.compute.workers import Workers
from tlsdl.layers.preset import Default

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client():
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder, cohort = tmp_path_factory.mktemp("runs"), simulate(rho=6, subjects=4)
    paths = [folder / f"sub-{number}_bold.nii.gz" for number in range(len(cohort.runs))]
    for path, run in zip(paths, cohort.runs):
        nib.Nifti1Image(run.T.reshape(*cohort.mask.shape, 1, -1), np.eye(4)).to_filename(path)
    fit = partial(tlsdl.fit, paths, K1=10, mask=cohort.mask, t_r=cohort.t_r, n_jobs=1)
    return fit, fit()


def assert_same(found, expected):
    np.testing.assert_allclose(found.group.maps, expected.group.maps, atol=1e-4 * expected.group.maps.max())
    for ours, theirs in zip(found.subjects, expected.subjects, strict=True):
        np.testing.assert_allclose(ours.maps, theirs.maps, atol=1e-4 * theirs.maps.max())
        np.testing.assert_allclose(ours.time_courses, theirs.time_courses, atol=1e-3)


def test_a_cluster_gives_the_one_machine_result(client, study, tmp_path):
    fit, expected = study
    assert_same(fit(client=client, work_dir=tmp_path), expected)
    assert len(list((tmp_path / "cache").iterdir())) == 4


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
def test_a_worker_may_be_killed_midway(client, study, tmp_path):
    fit, expected = study
    marker, this_process = tmp_path / "killed", os.getpid()

    def then_die_once(task, item):
        """The task has had its effects by then, so they are all repeated."""
        value = task(item)
        if item.index == 2 and not marker.exists() and os.getpid() != this_process:
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return value

    @dataclass(frozen=True)
    class Sabotaged:
        name: ClassVar[str] = Default.name

        def __call__(self, cohort, K1, seed):
            honest = cohort.workers

            class Killing:
                def map(self, task, items, label):
                    return honest.map(partial(then_die_once, task) if items is cohort.scans else task, items, label)

            return Default()(replace(cohort, workers=Killing()), K1, seed)

    assert_same(fit(client=client, method=Sabotaged()), expected)
    assert marker.exists()


def test_tasks_run_in_other_processes_and_errors_come_back(client, tmp_path):
    with Workers(client=client) as workers:
        assert os.getpid() not in set(workers.map(lambda _: os.getpid(), range(4), ""))
        with pytest.raises(tlsdl.InputError, match="all workers share"):
            list(workers.map(Cache.require_access, [Cache(tmp_path, tmp_path / "elsewhere")], ""))
