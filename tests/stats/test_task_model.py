from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from benchmarks.calibration import false_positives_at_rest
from tlsdl import InputError, stats
from tlsdl.results.records import Subjects
from tlsdl.stats.regression import regress


def with_subjects(result, *subjects):
    return replace(result, subjects=Subjects([subject.name for subject in subjects], subjects.__getitem__))


@pytest.mark.parametrize(("r", "missing", "louder"), [(0, 0, 1), (0.8, 0, 1), (0.8, 0.25, 1), (0.5, 0, 5)])
def test_autocorrelated_noise_with_gaps_is_rejected_at_the_nominal_rate(r, missing, louder):
    rng = np.random.default_rng(0)
    runs, usable = np.arange(300) // 150, rng.random(300) >= missing
    Y = lfilter([1], [1, -r], rng.standard_normal((400, 4000)), axis=0)[100:] * np.where(runs, louder, 1)[:, None]
    x = (np.arange(300) // 15 % 2 * runs)[:, None].astype(float)  # A condition of the second run only.
    for run in (0, 1):
        rows = usable & (runs == run)
        Y[rows] -= Y[rows].mean(0)
        x[rows] -= x[rows].mean(0)
    Y[~usable], x[~usable] = 0, 0
    found = regress(Y, np.linalg.pinv(x), x, runs, usable, 0)
    assert 0.025 < np.mean(abs(found.z) > 1.96) < 0.065


def test_real_resting_scans_show_no_task(shared):
    rates = false_positives_at_rest(0, [20], shared("data/rest").parent)
    assert rates["p ≤ 0.05"].item() < 0.09


def test_effects_are_least_squares_on_the_usable_frames(planted_study):
    subject = planted_study.result.subjects[3]
    subject = replace(subject, frames=subject.frames.assign(outlier=np.arange(120) % 9 == 0))
    X = np.column_stack([subject.design[["own", "common"]], np.ones(120)])[subject.usable]
    betas = np.linalg.lstsq(X, subject.raw_time_courses[subject.usable])[0]
    table = stats.task_glm(with_subjects(planted_study.result, subject), {"less": {"own": 1, "common": -1}})
    assert table["effect"].to_numpy() == pytest.approx(betas[0] - betas[1], abs=1e-5)


def test_what_cannot_be_estimated_is_missing(planted_study):
    subject = planted_study.result.subjects[0]
    own, common = subject.design["own"], subject.design["common"]
    design = pd.DataFrame({"a": own, "twin": own, "never": 0.0, "b": common})
    result = with_subjects(planted_study.result, replace(subject, design=design))
    contrasts = {"a": {"a": 1}, "both": {"a": 1, "twin": 1}, "b": {"b": 1}, "gap": {"b": 1, "never": -1}}
    known = stats.task_glm(result, contrasts).groupby("contrast")["p"].count() > 0
    assert known.to_dict() == {"a": False, "both": True, "b": True, "gap": False}


def test_mistakes_are_named(planted_study):
    result = planted_study.result
    with pytest.raises(InputError, match="no condition 'face', only common, own"):
        stats.task_glm(result, {"faces": {"face": 1}})
    with pytest.raises(InputError, match="no task"):
        stats.task_glm(with_subjects(result, replace(result.subjects[0], design=None)))
    with pytest.warns(UserWarning, match="guided the fit"):
        stats.task_glm(replace(result, settings=result.settings | {"temporal_priors": True}))
