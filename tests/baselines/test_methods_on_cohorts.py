"""The paper preset and the baselines, through `fit`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import baselines
import tlsdl
from benchmarks.sweep.measures import aligned
from simulation import match, score, simulate
from tlsdl.compute.arrays import correlate

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
every_method = pytest.mark.parametrize("method", ["paper", *baselines.METHODS])


def fit(method, runs, K1=4, **options):
    if method == "paper":
        return tlsdl.fit(runs, K1, preset="paper", n_jobs=1, **options)
    return baselines.fit(runs, K1, method, n_jobs=1, **options)


@pytest.fixture(scope="module")
def cohorts():
    """Any one fit may lose a source to a local minimum, so scores are averaged over these."""
    return [
        simulate(
            "gaussian", contrast_to_noise=3, rho=3, noise=0.1, common=(3, 8, 22, 26), own=(), subjects=4, frames=120,
            side=30, outlier_frames=(), spatial_noise=1e-4, seed=seed,
        )
        for seed in range(5)
    ]  # fmt: skip


@pytest.fixture(scope="module")
def small(cohorts):
    return cohorts[0]


@pytest.fixture(scope="module")
def paper_cohort():
    cohort = simulate(rho=9, seed=1)
    return cohort, {method: fit(method, cohort.runs, 12) for method in ["paper", *baselines.METHODS]}


@pytest.mark.parametrize(
    ("method", "time_courses", "maps"),
    [("acsd", 0.56, 0.81), ("ssbss", 0.56, 0.79), ("swbdl", 0.65, 0.90), ("swsdl", 0.67, 0.91)],
)
def test_scores_reach_those_of_independent_ports(paper_cohort, method, time_courses, maps):
    cohort, results = paper_cohort
    scores = score(cohort, results[method])
    assert scores.time_courses > time_courses - 0.05 and scores.maps > maps - 0.05


def test_the_paper_preset_has_the_best_time_courses(paper_cohort):
    cohort, results = paper_cohort
    assert max(results, key=lambda method: score(cohort, results[method]).time_courses) == "paper"


def test_the_paper_preset_removes_the_outliers_that_swsdl_keeps(paper_cohort):
    cohort, results = paper_cohort
    planted = np.isin(np.arange(300), cohort.outlier_frames)

    def error_at_outliers(result):
        """As a multiple of the error elsewhere."""
        errors = []
        for truth, subject in zip(cohort.subjects, result.subjects):
            rows, signs = aligned(truth, subject)
            errors.append(subject.time_courses[:, rows] * signs - truth.time_courses)
        return np.std(np.hstack(errors)[planted]) / np.std(np.hstack(errors)[~planted])

    assert error_at_outliers(results["paper"]) < 1.2 < 2.5 < error_at_outliers(results["swsdl"])
    unexplained = []
    for Y, subject in zip(cohort.runs, results["paper"].subjects):
        fitted = (subject.time_courses + subject.outliers) @ subject.maps
        unexplained.append(np.std((Y - fitted)[planted]) / np.std(Y[planted]))
        assert_array_equal(subject.frames["outlier"], planted)
        assert_array_equal(subject.outliers.any(1), planted)
    assert np.mean(unexplained) < 0.25
    assert results["swsdl"].subjects[0].outliers is None


@every_method
def test_results_do_not_depend_on_order_or_units(small, method):
    first = fit(method, small.runs, base_subjects=3)
    assert score(small, first).maps > 0.85 and score(small, first).correspondence >= 0.75
    # A power of two adds no rounding, which the choice of base atoms can amplify.
    second = fit(method, [Y * 2.0**20 for Y in small.runs[::-1]], base_subjects=3)
    assert np.diag(correlate(first.group.maps, second.group.maps)).min() > 0.999
    assert np.diag(correlate(first.subjects[0].maps, second.subjects[-1].maps)).min() > 0.999


@every_method
def test_maps_cover_the_voxels_outside_the_sample(cohorts, method):
    whole, sampled = ([score(c, fit(method, c.runs, sample_voxels=count)) for c in cohorts] for count in (900, 400))
    # Maps that were empty outside the sample would lose about 0.3.
    assert np.mean([part.maps - full.maps for part, full in zip(sampled, whole)]) > -0.05
    assert np.mean([part.group_maps for part in sampled]) > 0.75


@every_method
def test_unequal_and_several_runs_with_censored_frames(cohorts, method):
    censor = [np.arange(120) % 17 == 5, np.zeros(90, bool), [np.zeros(70, bool), np.arange(50) == 3]]
    recovered = []
    for cohort in cohorts:
        A, B, C, _ = cohort.runs
        result = fit(method, [A, B[:90], [C[:70], C[70:]]], censor=censor)
        assert result.group.time_courses is None
        for truth, subject in zip(cohort.subjects, result.subjects):
            rows, maps = match(truth.maps, subject.maps)
            usable = subject.usable
            courses = correlate(truth.time_courses[: len(usable)][usable].T, subject.time_courses[usable].T[rows])
            recovered.append([maps, abs(np.diag(courses))])
    assert np.mean(recovered, (0, 2)).min() > 0.7


@every_method
@pytest.mark.parametrize("K1", [1, 9])
@pytest.mark.filterwarnings("ignore::tlsdl.ConvergenceWarning")
def test_one_subject_of_rank_four_with_too_few_or_too_many_components(method, K1):
    cohort = simulate(rho=3, common=(3, 8, 22, 26), own=(), subjects=1, frames=80, side=30, outlier_frames=())
    result = fit(method, cohort.runs, K1)
    assert np.isfinite(result.subjects[0].raw_maps).all()
    assert match(cohort.group.maps, result.group.maps)[1].max() > 0.6


def test_priors_lead_the_paper_presets_base(small):
    truth = small.subjects[0]
    noisy = [small.runs[0] + np.random.default_rng(0).standard_normal(small.runs[0].shape)]
    plain = fit("paper", noisy).subjects[0]
    spatial = fit("paper", noisy, spatial_priors=truth.maps).subjects[0]
    temporal = fit("paper", noisy, temporal_priors=[truth.time_courses], convolve=False).subjects[0]
    assert match(truth.maps, spatial.maps)[1].mean() > match(truth.maps, plain.maps)[1].mean() + 0.01
    before, after = (match(truth.time_courses.T, each.time_courses.T)[1].mean() for each in (plain, temporal))
    assert after > before + 0.01


@pytest.mark.parametrize(
    "setting",
    [
        {"lambda1": 6}, {"P": 3}, {"K": 4}, {"Kp": 30}, {"zeta1": 10}, {"lambda2": 3}, {"alpha": 3e4}, {"start": "dct"},
        {"lambda3": 30}, {"zeta2": 2}, {"zeta3": 2}, {"lambda4": 0.03}, {"mu": 5}, {"ssbss_iterations": 1},
    ],
    ids=str,
)  # fmt: skip
@pytest.mark.filterwarnings("ignore::tlsdl.ConvergenceWarning")
def test_each_of_the_papers_parameters_has_an_effect(small, setting):
    usual, changed = (fit("paper", small.runs[:3], iterations=3, **extra) for extra in ({}, setting))
    assert changed.settings["method_settings"].items() >= setting.items()
    assert not np.allclose(usual.subjects[0].time_courses, changed.subjects[0].time_courses, atol=1e-3)


@pytest.mark.parametrize(
    ("method", "setting", "message"),
    [
        ("paper", {"iterations": 0}, "iterations must be a whole number"),
        ("paper", {"mu": 0}, "mu must be a number above 0"),
        ("paper", {"lambda4": 0}, "every frame for an outlier"),
        ("swsdl", {"start": "random"}, "'base' or 'dct'"),
        ("swbdl", {"alpha": float("nan")}, "alpha must be a number"),
        ("ssbss", {"K": 2, "P": 4}, "at least P"),
        ("acsd", {"sparsity": 1e9}, "every map"),
        ("codl", {"sparsity": 1e9}, "every map"),
        ("acsd", {"zeta": 3}, "zeta is no option"),
        ("ica", {}, "No baseline is named"),
    ],
)
def test_bad_settings_are_named(small, method, setting, message):
    with pytest.raises(tlsdl.InputError, match=message):
        fit(method, small.runs, **setting)


def test_stopping_early_warns(small):
    with pytest.warns(tlsdl.ConvergenceWarning, match="Raise iterations"):
        fit("acsd", small.runs, iterations=1)


def test_a_cluster_gives_the_same_result(small, tmp_path):
    distributed = pytest.importorskip("dask.distributed")
    with distributed.Client(processes=False, n_workers=2, threads_per_worker=1, dashboard_address=None) as client:
        for method in ("paper", "codl"):
            there = fit(method, small.runs, base_subjects=3, client=client, work_dir=tmp_path)
            here = fit(method, small.runs, base_subjects=3)
            assert_allclose(there.subjects[1].maps, here.subjects[1].maps, atol=1e-3)


@pytest.mark.parametrize("method", ["paper", "swsdl", "acsd", "codl", "sgica"])
def test_defaults_find_the_task_in_real_scans(shared, method):
    runs = sorted(shared("data/haxby/sub-01/func").glob("*_bold.nii.gz"))[:4]
    result = fit(method, dict(zip("abcd", runs)), 10)
    fits = []
    for run, subject in zip(runs, result.subjects):
        events = np.loadtxt(str(run).replace("bold.nii.gz", "events.tsv"), skiprows=1, usecols=(0, 1))
        times = np.arange(len(subject.frames))[:, None] * subject.t_r
        stimulus = ((times >= events[:, 0]) & (times < events.sum(1))).any(1)
        fits.append(correlate(subject.time_courses.T, stimulus[None].astype(float))[:, 0])
    assert abs(np.mean(fits, 0)).max() > 0.6
