"""The same cohort, given in different ways, through a whole fit."""

import nibabel as nib
import numpy as np
import pytest

import tlsdl
from simulation import simulate

UNCLEANED = {"high_pass": None, "low_pass_fwhm": None, "n_jobs": 1}


def assert_same_sparse(found, expected):
    """Rounding may carry the odd voxel across a threshold."""
    assert np.quantile(abs(found - expected), 0.999) < 0.002 * expected.max()


@pytest.fixture(scope="module")
def runs():
    return simulate(rho=3, subjects=3, frames=100).runs


@pytest.fixture(scope="module")
def plain(runs):
    return tlsdl.fit(runs, K1=9, n_jobs=1)


@pytest.mark.parametrize("gains", [(1e-20,) * 3, (1e20,) * 3, (1, 1000, 1)])
def test_units_and_offsets_change_only_the_scale_of_the_maps(gains, runs, plain):
    found = tlsdl.fit([(run.astype(float) + 1e7) * gain for run, gain in zip(runs, gains)], K1=9, n_jobs=1)
    for ours, theirs, gain in zip(found.subjects, plain.subjects, gains):
        np.testing.assert_allclose(ours.raw_maps / gain, theirs.raw_maps, atol=0.01 * theirs.maps.max())
        assert_same_sparse(ours.maps / gain, theirs.maps)
        np.testing.assert_allclose(ours.amplitudes / gain, theirs.amplitudes, rtol=0.01)


def test_flawed_voxels_and_uneven_runs_leave_no_nan(runs):
    first, second = runs[0].copy(), runs[1].copy()
    first[3, :40], second[:, 1200:1300] = np.nan, 5
    found = tlsdl.fit([first, [second[:45], second[45:]], runs[2][:70]], K1=9, mask=np.ones((50, 50)), dummy_frames=2)
    assert np.isfinite(found.group.dense_maps).all()
    for subject in found.subjects:
        for values in subject.maps, subject.raw_maps, subject.time_courses, subject.amplitudes, subject.residual_sd:
            assert np.isfinite(values).all()
    assert not found.subjects[0].maps[:, :40].any() and not found.subjects[1].raw_maps[:, 1200:1300].any()
    assert [len(subject.time_courses) for subject in found.subjects] == [100, 100, 70]


@pytest.mark.parametrize("suffix", ["dscalar.nii", "func.gii"])
def test_surfaces_go_out_as_they_came_in(suffix, runs, plain, tmp_path):
    def as_surface(run):
        sides = "CortexLeft", "CortexRight"
        if suffix == "dscalar.nii":
            left, right = (nib.cifti2.BrainModelAxis.from_surface(np.arange(1250), 1250, side) for side in sides)
            return nib.Cifti2Image(run, (nib.cifti2.SeriesAxis(0, 1, len(run)), left + right))
        return [
            nib.GiftiImage(
                meta=nib.gifti.GiftiMetaData(AnatomicalStructurePrimary=side),
                darrays=[nib.gifti.GiftiDataArray(frame, datatype="float32") for frame in half],
            )
            for side, half in zip(sides, np.hsplit(run, 2))
        ]

    tlsdl.fit([as_surface(run) for run in runs], K1=9, **UNCLEANED).save(tmp_path / "out")
    assert list((tmp_path / "out").glob(f"sub-unnamed01/*components.{suffix}"))
    loaded = tlsdl.load(tmp_path / "out")
    assert_same_sparse(loaded.group.maps, plain.group.maps)
    assert_same_sparse(loaded.subjects[2].maps, plain.subjects[2].maps)
