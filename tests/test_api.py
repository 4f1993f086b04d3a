"""What `fit`, `apply` and the estimator promise, whatever the data."""

import nibabel as nib
import numpy as np
import pytest
from sklearn.base import clone

import tlsdl
from simulation import match, score, simulate, simulate_volumes
from simulation.motor import simulate_motor


@pytest.fixture(scope="module")
def cohort():
    return simulate("gaussian", seed=1001, rho=6, side=30, frames=130, subjects=4, contrast_to_noise=2)


@pytest.fixture(scope="module")
def result(cohort):
    return tlsdl.fit(cohort.runs, cohort.K1, mask=cohort.mask, n_jobs=1)


def assert_same_rows(a, b, least=0.999):
    assert np.array_equal(a.any(1), b.any(1))
    assert min(np.corrcoef(x, y)[0, 1] for x, y in zip(a, b) if x.any()) > least


def test_the_same_call_gives_the_same_answer_and_leaves_the_arrays_alone(cohort, result):
    runs = [Y.astype(np.float32) for Y in cohort.runs]
    first, again = (tlsdl.fit(runs, cohort.K1, mask=cohort.mask, n_jobs=1) for _ in range(2))
    assert np.array_equal(first.group.maps, again.group.maps)
    assert np.array_equal(first.subjects[1].time_courses, again.subjects[1].time_courses)
    assert all(np.array_equal(Y, original.astype(np.float32)) for Y, original in zip(runs, cohort.runs))


def test_threads_order_gain_and_offset_do_not_matter(cohort, result):
    runs = [cohort.runs[0] * 1000 + 5e4, *cohort.runs[1:]][::-1]
    other = tlsdl.fit(runs, cohort.K1, mask=cohort.mask, n_jobs=2)
    assert_same_rows(result.group.maps, other.group.maps)
    assert_same_rows(result.subjects[0].maps, other.subjects[-1].maps)
    assert_same_rows(result.subjects[0].time_courses.T, other.subjects[-1].time_courses.T)
    np.testing.assert_allclose(other.subjects[-1].amplitudes, 1000 * result.subjects[0].amplitudes, rtol=0.02)
    np.testing.assert_allclose(other.components["stability"], result.components["stability"], atol=0.05)


def test_the_order_signs_and_scale_are_as_documented(cohort, result):
    assert result.components["variance"].is_monotonic_decreasing
    assert ((result.group.dense_maps**3).sum(1) > 0).all()
    own, Y = result.subjects[0], cohort.runs[0]
    for courses in (own.time_courses, own.raw_time_courses):
        np.testing.assert_allclose(courses[own.usable].std(0), own.present, atol=1e-4)
    assert not own.maps[~own.present].any() and not own.raw_maps[~own.present].any()
    calm = np.column_stack([own.raw_time_courses, np.ones(len(Y))])[own.usable]
    np.testing.assert_allclose(own.raw_maps, np.linalg.lstsq(calm, Y[own.usable])[0][:-1], atol=1e-3)
    residual = Y[own.usable] - Y[own.usable].mean(0) - (calm[:, :-1] - calm[:, :-1].mean(0)) @ own.raw_maps
    np.testing.assert_allclose(own.residual_sd**2 * own.residual_dof, (residual**2).sum(0), rtol=0.01)
    assert np.array_equal(own.outliers.any(1), own.frames["outlier"])


def test_transform_repeats_the_fit_and_serves_new_people(cohort, result):
    again = result.transform(cohort.runs[:1], n_jobs=1).subjects[0]
    assert_same_rows(result.subjects[0].maps, again.maps, 0.99)
    assert_same_rows(result.subjects[0].raw_time_courses.T, again.raw_time_courses.T, 0.99)
    strangers = simulate("gaussian", seed=1002, rho=6, side=30, frames=130, subjects=4, contrast_to_noise=2)
    applied = result.transform(strangers.runs, n_jobs=1)
    assert score(strangers, applied).maps > 0.93
    assert applied.subjects[0].frames["outlier"].sum() == len(strangers.outlier_frames)
    alone = result.transform(strangers.runs[2:3], n_jobs=1).subjects[0]
    assert np.array_equal(alone.time_courses, applied.subjects[2].time_courses)


def test_a_fixed_atlas_keeps_its_order_and_signs(cohort):
    atlas = cohort.group.maps[::-1] * np.where(np.arange(cohort.K1) == 5, -1, 1)[:, None]
    own = tlsdl.apply(atlas, cohort.runs, mask=cohort.mask, n_jobs=1).subjects[0]
    assert own.present.tolist() == [False] * 3 + [True] * 7
    assert_same_rows(atlas[3:], own.maps[3:], 0.75)


def test_one_subject_and_unequal_runs(cohort):
    alone = tlsdl.fit(cohort.runs[0], 7, mask=cohort.mask, n_jobs=1)
    assert match(cohort.subjects[0].maps, alone.subjects[0].maps)[1].mean() > 0.85
    runs = [[cohort.runs[0][:50], cohort.runs[0][50:]], cohort.runs[1][:90], *cohort.runs[2:]]
    mixed = tlsdl.fit(runs, cohort.K1, mask=cohort.mask, n_jobs=1)
    assert [len(own.time_courses) for own in mixed.subjects] == [130, 90, 130, 130]
    assert mixed.group.time_courses is None
    assert match(cohort.group.maps, mixed.group.maps)[1].mean() > 0.93


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"K1": 0}, "whole number from 1"),
        ({"K1": 2.5}, "whole number from 1"),
        ({"K1": 200}, "at most 128 networks"),
        ({"preset": "best"}, '"default" or "paper"'),
        ({"method": "swsdl"}, "baselines.fit"),
        ({"smoothing": 6}, "smoothing is no option"),
        ({"threshold": -1}, "threshold must be a number from 0"),
        ({"random_state": None}, "random_state"),
    ],
)
def test_bad_settings_are_refused(cohort, options, message):
    with pytest.raises(tlsdl.InputError, match=message):
        tlsdl.fit(cohort.runs, **{"K1": 4} | options)


def test_the_estimator_is_a_shell_over_fit(cohort, result):
    estimator = clone(tlsdl.TLSDL(K1=3, mask=cohort.mask, n_jobs=1)).set_params(K1=cohort.K1)
    courses = estimator.fit_transform(cohort.runs)
    assert np.array_equal(estimator.components_, result.group.maps)
    assert_same_rows(courses[0].T, estimator.transform(cohort.runs[:1])[0].T, 0.99)


def test_a_large_brain_is_seen_through_cells(tmp_path):
    cohort = simulate_volumes(tmp_path, subjects=3, frames=100, voxel_size=4, sources=8, t_r=2, seed=1000)
    scores = score(cohort, tlsdl.fit(cohort.runs, 8, mask=cohort.mask, n_jobs=1))
    assert scores.group_maps > 0.93 and scores.maps > 0.93


def test_resting_scans_give_the_known_networks_and_misplaced_ones_are_named(shared):
    images = [nib.load(path) for path in sorted(shared("data/rest").glob("sub-*.nii.gz"))]
    options = {"K1": 20, "t_r": 2, "mask": shared("data/rest/mask.nii.gz"), "n_jobs": 1}
    result = tlsdl.fit(images, **options)
    templates = result.space.sample(shared("data/templates/smith2009_rsn10.nii.gz"))[0]
    assert match(templates, result.group.maps)[1].mean() > 0.58
    assert not result.quality["warning"].any() and result.group.time_courses is None
    assert result.components["stability"].median() > 0.6

    volumes = [image.get_fdata(dtype=np.float32) for image in images]
    volumes[3], volumes[8], volumes[15] = volumes[3][::-1], volumes[8][:, ::-1], np.roll(volumes[15], 2, 1)
    spoiled = tlsdl.fit([nib.Nifti1Image(volume, images[0].affine) for volume in volumes], **options)
    assert np.flatnonzero(spoiled.quality["warning"]).tolist() == [3, 8, 15]
    assert match(templates, spoiled.group.maps)[1].mean() > 0.57


def test_white_time_courses_survive_denoising():
    rng = np.random.default_rng(0)
    courses = rng.standard_normal((12, 100, 3))
    runs = list(courses @ np.kron(np.eye(3, 6), np.ones(40)) + 0.5 * rng.standard_normal((12, 100, 240)))
    for truth, own in zip(courses, tlsdl.fit(runs, 3, n_jobs=1).subjects):
        assert own.present.all() and match(truth.T, own.time_courses.T)[1].mean() > 0.75


def test_an_applied_model_still_names_its_unstable_networks():
    cohort = simulate(rho=6, subjects=3, frames=80, side=20, own=())
    model = tlsdl.fit(cohort.runs, 6, n_jobs=1)
    model.components["stability"] = [0.9, 0.1, 0.9, 0.9, np.nan, 0.9]
    notes = model.transform(cohort.runs[:1], n_jobs=1).notes
    assert [note.rpartition(": ")[2] for note in notes if "stable" in note] == ["component 2."]


def test_first_frames_that_have_not_settled_do_no_harm(tmp_path):
    study = simulate_motor(tmp_path, subjects=4, voxel_size=10)
    left_in, dropped = (tlsdl.fit(study.runs, 20, mask=study.mask, dummy_frames=n, n_jobs=1) for n in (0, 5))
    r, best = (match(study.group.maps, result.group.maps)[1].mean() for result in (left_in, dropped))
    assert r > best - 0.015
    assert "had not settled" in left_in.notes[0] and not any("settled" in note for note in dropped.notes)
    assert left_in.subjects[0].frames["outlier"][:3].all()


def test_weak_networks_in_short_noisy_runs_stay_present_and_lean_on_the_group(tmp_path):
    cohort = simulate_volumes(tmp_path, subjects=16, frames=120, voxel_size=8, sources=12, seed=1000)
    result = tlsdl.fit(cohort.runs, 12, mask=cohort.mask, n_jobs=1, resamples=0)
    assert result.components["prevalence"].mean() > 0.97
    own, typical = (
        match(cohort.subjects[0].maps, source.maps)[1].mean() for source in (result.subjects[0], result.group)
    )
    assert own > typical - 0.03
