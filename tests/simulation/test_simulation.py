from types import SimpleNamespace

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simulation import SCENARIOS, hrf, match, score, simulate, simulate_volumes, source_map


def test_maps_match_simtb(shared):
    reference = np.load(shared("reference/simtb.npz"))
    for (dx, dy, rotation, spread), maps in zip(reference["poses"], reference["maps"]):
        ours = [source_map(source, maps.shape[-1], (dx, dy), rotation, spread) for source in range(1, 31)]
        np.testing.assert_allclose(ours, maps, atol=1e-6)


def test_hrf_matches_simtb(shared):
    reference = np.load(shared("reference/simtb.npz"))
    for case, (parameters, t_r) in enumerate(zip(reference["hrf_params"], reference["hrf_tr"])):
        np.testing.assert_allclose(hrf(t_r, parameters), reference[f"hrf_{case}"].ravel(), atol=1e-6)


def test_the_papers_cohort_has_rank_seven_and_its_outliers():
    cohort = simulate(rho=8, noise=0.6, seed=1)
    assert cohort.K1 == 12
    assert [run.shape for run in cohort.runs] == [(300, 2500)] * 6
    for run, truth in zip(cohort.runs, cohort.subjects):
        assert np.linalg.matrix_rank(run) == 7
        extra = np.linalg.lstsq(truth.maps.T, run.T)[0].T - truth.time_courses
        assert sorted(np.argsort(-abs(extra).mean(1))[:4]) == [59, 119, 179, 239]
        assert np.delete(extra, cohort.outlier_frames, 0).var() == pytest.approx(0.6, rel=0.25)


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_a_seed_fixes_each_scenario(scenario):
    first, again, other = (simulate(scenario, seed=seed, side=20, subjects=2).runs[1] for seed in (3, 3, 4))
    assert np.isfinite(first).all()
    assert np.array_equal(first, again)
    assert not np.allclose(first, other)


def test_the_truth_scores_one_and_a_missed_source_zero():
    cohort = simulate(side=20)
    perfect = score(cohort, cohort)
    assert (perfect.maps, perfect.time_courses, perfect.group_maps, perfect.correspondence) == pytest.approx((1,) * 4)
    short = [SimpleNamespace(maps=s.maps[:6], time_courses=s.time_courses[:, :6]) for s in cohort.subjects]
    partial = score(cohort, SimpleNamespace(subjects=short, group=cohort.group))
    assert (partial.maps, partial.time_courses) == pytest.approx((6 / 7, 6 / 7))


@given(st.permutations(range(5)), st.floats(0.1, 100))
def test_matching_ignores_order_sign_and_scale(order, scale):
    maps = np.random.default_rng(0).standard_normal((5, 40))
    rows, values = match(maps, -scale * maps[order])
    assert [order[row] for row in rows] == list(range(5))
    np.testing.assert_allclose(values, 1)


def test_volumes_hold_their_truth(tmp_path):
    cohort = simulate_volumes(tmp_path, subjects=1, frames=80, voxel_size=12, sources=4, contrast_to_noise=5)
    image = nib.load(cohort.runs[0])
    Y = image.get_fdata()[nib.load(cohort.mask).get_fdata() > 0].T
    design = np.column_stack([cohort.subjects[0].time_courses, np.ones(80), np.arange(80)])
    assert match(cohort.subjects[0].maps, np.linalg.lstsq(design, Y)[0][:4])[1].min() > 0.95
    assert image.header.get_zooms() == pytest.approx((12, 12, 12, 0.72))
