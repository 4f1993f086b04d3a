from dataclasses import replace

import numpy as np
import pytest
from scipy import stats as reference
from scipy.signal import lfilter

import tlsdl
from benchmarks.peers import dual_regression
from simulation import match, simulate
from tlsdl import stats
from tlsdl.compute.arrays import courses_for
from tlsdl.stats.thresholds import t_to_z

SMALL = {"common": (3, 8, 22, 26), "own": (), "side": 30, "rho": 6, "frames": 120, "shared_events": False}


@pytest.fixture(scope="module")
def cohort():
    return simulate("gaussian", **SMALL, subjects=4, outlier_frames=())


def fit(cohort, runs):
    return tlsdl.fit(runs, 4, mask=cohort.mask, n_jobs=1)


def test_connectivity_is_correlation_on_the_usable_frames(planted_study):
    subject = planted_study.result.subjects[0]
    frames = subject.frames.assign(outlier=np.arange(120) % 7 == 0, censored=np.arange(120) < 5)
    subject = replace(subject, frames=frames)
    courses = subject.raw_time_courses[subject.usable].astype(float)
    assert stats.subject_connectivity(subject) == pytest.approx(np.corrcoef(courses.T))
    others = np.column_stack([np.ones(len(courses)), courses[:, 2:]])
    rest = courses[:, :2] - others @ np.linalg.lstsq(others, courses[:, :2])[0]
    assert stats.subject_connectivity(subject, "partial")[0, 1] == pytest.approx(np.corrcoef(rest.T)[0, 1])


@pytest.mark.parametrize("kind", ["full", "partial"])
def test_an_absent_network_has_no_connectivity_and_a_copy_breaks_nothing(planted_study, kind):
    subject = planted_study.result.subjects[0]
    courses = subject.raw_time_courses[:, [0, 1, 2, 2]] * [1, 0, 1, 1]
    r = stats.subject_connectivity(replace(subject, raw_time_courses=courses), kind)
    assert np.isnan(r[1]).all() and np.isnan(r[:, 1]).all() and np.isnan(r).sum() == 7
    assert r[2, 3] > 0.99


def test_amplitudes_do_not_depend_on_scanner_gain(cohort):
    runs, gains = [Y + 100 for Y in cohort.runs], np.array([1, 1.5, 1000, 0.7])
    plain, scaled = fit(cohort, runs), fit(cohort, [Y * gain for Y, gain in zip(runs, gains)])
    percent = stats.amplitudes(scaled)
    assert percent.attrs["units"] == "percent"
    assert percent.to_numpy() == pytest.approx(stats.amplitudes(plain, "data").to_numpy(), rel=0.02)
    assert stats.amplitudes(scaled, "data").to_numpy() == pytest.approx(percent.to_numpy() * gains[:, None], rel=0.01)
    assert stats.group_z(scaled).z == pytest.approx(stats.group_z(plain).z, abs=0.1)


def test_centred_data_keep_their_units_unless_those_plainly_differ(cohort):
    plain, scaled = fit(cohort, cohort.runs), fit(cohort, [1000 * cohort.runs[0], *cohort.runs[1:]])
    assert [stats.common_units(result)[0] for result in (plain, scaled)] == ["data", "sd"]
    assert stats.amplitudes(scaled).to_numpy() == pytest.approx(stats.amplitudes(plain, "sd").to_numpy(), rel=0.02)
    with pytest.raises(tlsdl.InputError, match="no baseline"):
        stats.amplitudes(plain, "percent")


def test_subject_z_is_that_of_a_voxelwise_regression(cohort):
    result = fit(cohort, cohort.runs)
    subject = result.subjects[1]
    D = np.column_stack([subject.raw_time_courses, np.ones(120)])[subject.usable]
    X, squares, *_ = np.linalg.lstsq(D, cohort.runs[1][subject.usable])
    dof = len(D) - 5
    t = X[:4] / np.sqrt(np.outer(np.diag(np.linalg.inv(D.T @ D))[:4], squares / dof))
    maps = stats.subject_z(result, 1)
    assert stats.subject_z(result, replace(subject, residual_spectrum=[1] * 24)).z == pytest.approx(
        t_to_z(t, dof), abs=0.01
    )
    assert maps.z == pytest.approx(t_to_z(t, dof), rel=0.05)  # This noise is white.
    truth, row = cohort.subjects[1].maps[0], match(cohort.subjects[1].maps, subject.maps)[0][0]
    strict, lenient = (maps.thresholded(correction)[row] != 0 for correction in ("rft", "fdr"))
    assert strict[truth > 0.7].all() and strict[truth < 0.01].mean() < 0.15 and lenient.sum() > strict.sum()


@pytest.mark.parametrize("censored", [[], [0, 1, 50, 51, 52, 90]])
def test_subject_z_is_standard_normal_in_slow_noise(censored):
    rng, maps = np.random.default_rng(0), np.repeat(np.eye(4), 300, axis=1)[:3]
    slow = [lfilter([1], [1, -r], rng.normal(size=(150, n)), axis=0) for r, n in ((0.8, 3), (0.5, 1200))]
    result = tlsdl.apply(maps, [slow[0] @ maps + slow[1]], t_r=2, high_pass=1 / 150, censor=censored)
    assert stats.subject_z(result, 0).z[:, 900:].std() == pytest.approx(1, abs=0.07)
    with pytest.warns(UserWarning, match="too large"):
        assert stats.subject_z(result, replace(result.subjects[0], residual_spectrum=None)).z[:, 900:].std() > 1.2


def test_group_z_is_a_one_sample_t_or_a_sum_of_z(planted_study):
    result = planted_study.result
    maps = np.array([s.raw_maps for s in result.subjects]) / result.quality["baseline"].to_numpy()[:, None, None]
    k = result.components["prevalence"].argmax()
    assert stats.group_z(result).z[k] == pytest.approx(t_to_z(reference.ttest_1samp(maps[:, k], 0)[0], 15), abs=1e-3)
    summed = sum(stats.subject_z(result, subject).z[k] for subject in result.subjects)
    assert stats.group_z(result, "fixed").z[k] == pytest.approx(summed / 4, abs=1e-3)


def test_smoother_residuals_lower_the_threshold(cohort):
    options = {"mask": cohort.mask, "n_jobs": 1}
    rough, smooth = (tlsdl.fit(cohort.runs[:1], 4, smoothing_fwhm=fwhm, **options) for fwhm in (None, 6))
    assert stats.group_z(smooth).thresholds()[0] < stats.group_z(rough).thresholds()[0] - 0.05


def test_raw_maps_keep_a_group_difference_as_well_as_dual_regression():
    cohort = simulate("gaussian", **SMALL, subjects=12, outlier_frames=(), seed=1)
    rows, columns = np.mgrid[:30, :30]
    peak = np.unravel_index(cohort.group.maps[0].argmax(), (30, 30))
    lobe = 0.5 * np.exp(-((rows - peak[0] - 3) ** 2 + (columns - peak[1]) ** 2) / 4).ravel()
    kept = []
    for size in (0, 1):  # The same people without the difference show what chance adds.
        runs = [
            Y + size * (m % 2) * np.outer(_carrier(Y, t), lobe)
            for m, (Y, t) in enumerate(zip(cohort.runs, cohort.subjects))
        ]
        result = fit(cohort, runs)
        row = match(cohort.group.maps, result.group.maps)[0][0]
        duals = [dual_regression(Y, result.group.dense_maps) for Y in runs]
        maps = np.array(
            [(s.raw_maps[row], d.maps[row] * d.time_courses[:, row].std()) for s, d in zip(result.subjects, duals)]
        )
        sd = np.mean([_carrier(Y, t).std() for Y, t in zip(cohort.runs, cohort.subjects)])
        kept.append((maps[1::2].mean(0) - maps[::2].mean(0)) @ lobe / (lobe @ lobe) / sd)
    raw, dual = kept[1] - kept[0]
    assert raw > 0.7 and raw > dual - 0.03


def _carrier(Y, truth):
    """The first source's time course as the data carry it, noise and all."""
    return (Y @ np.linalg.pinv(truth.maps))[:, 0]


def test_spikes_do_not_reverse_a_connectivity_difference():
    naive, found, unspoilt, known = np.mean([_connectivity_differences(seed) for seed in range(2, 6)], 0)
    assert naive < 0 and found == pytest.approx(unspoilt, abs=0.05)
    # Overlapping networks leak into each other's time courses, so only the true maps would keep all of it.
    assert found > max(0.25, 0.65 * known)


def _connectivity_differences(seed):
    """Between the groups: from all frames, from the usable ones, without spikes, and given the true maps too."""
    cohort = simulate("gaussian", **SMALL, subjects=12, outlier_frames=(), noise=0.3, seed=seed)
    rng, calm, spiky = np.random.default_rng(0), [], []
    for m, (Y, truth) in enumerate(zip(cohort.runs, cohort.subjects)):
        jolts = np.zeros_like(Y)
        if m % 2:  # Coupled networks.
            Y = Y + np.outer(0.6 * truth.time_courses[:, 0] - 0.2 * truth.time_courses[:, 1], truth.maps[1])
        else:  # Restless people, whose jolts move every network at once.
            jolts[rng.choice(np.arange(5, 115, 10), 4, replace=False)] = 10 * truth.maps.sum(0)
        calm.append(Y)
        spiky.append(Y + jolts)

    def difference(matrices, maps):
        a, b = match(cohort.group.maps, maps)[0][:2]
        r = np.array(matrices)[:, a, b]
        return r[1::2].mean() - r[::2].mean()

    result, unspoilt = fit(cohort, spiky), fit(cohort, calm)
    return [
        difference([np.corrcoef(s.raw_time_courses.T) for s in result.subjects], result.group.maps),
        difference(stats.connectivity(result), result.group.maps),
        difference(stats.connectivity(unspoilt), unspoilt.group.maps),
        difference([np.corrcoef(courses_for(Y, t.maps).T) for Y, t in zip(calm, cohort.subjects)], cohort.group.maps),
    ]
