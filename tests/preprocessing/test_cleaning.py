import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.fft import dct, idct
from scipy.ndimage import gaussian_filter, gaussian_filter1d

from tlsdl.errors import InputError
from tlsdl.preprocessing.cleaning import make_cleaner

FWHM = np.sqrt(8 * np.log(2))


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def test_arrays_are_only_centred_and_never_modified(prepare):
    Y = (noise(30, 200) * np.arange(1, 201) + 5).astype(np.float32)
    before = Y.copy()
    found = prepare([Y])
    np.testing.assert_array_equal(Y, before)
    np.testing.assert_allclose(found.data[0], Y - Y.mean(0), atol=1e-3)
    assert found.people[0].scan.dof == 29
    assert np.ptp(prepare([Y], standardize=False).caches[0]["scale"]) == 0


def test_the_high_pass_removes_exactly_the_slow_cosines(prepare):
    Y = noise(200, 300)
    spectrum = dct(Y, axis=0)
    spectrum[:6] = 0  # Cosine k has the frequency k / (2 × 200 × 2 s), which passes 1/150 Hz after k = 5.
    found = prepare(Y, t_r=2, high_pass=1 / 150)
    np.testing.assert_allclose(found.data[0], idct(spectrum, axis=0), atol=1e-5)
    assert found.people[0].scan.dof == 194


def test_the_low_pass_is_a_gaussian_of_that_width(prepare):
    Y = noise(100, 3000)
    difference = prepare(Y, t_r=0.5, low_pass_fwhm=1).data[0] - gaussian_filter1d(Y, 2 / FWHM, axis=0)
    assert np.ptp(difference[5:-5], axis=0).max() < 1e-3


def test_images_get_the_papers_cleaning(head, prepare):
    as_array = prepare(head.volumes[head.inside].T, t_r=2, high_pass=1 / 150, low_pass_fwhm=1, standardize=True)
    np.testing.assert_allclose(prepare(head.image()).caches[0]["Y"], as_array.caches[0]["Y"], atol=1e-5)


@given(st.integers(0, 1000), st.floats(0, 0.03), st.floats(0, 5), st.floats(0, 0.4))
def test_no_step_puts_back_what_another_removed(seed, high_pass, low_pass_fwhm, share_censored):
    rng = np.random.default_rng(seed)
    kept, confounds, signal = rng.random(120) >= share_censored, rng.normal(size=(120, 4)), rng.normal(size=(120, 50))
    drift = np.cos(np.pi * np.outer(np.arange(120) + 0.5, np.arange(int(240 * high_pass) + 1)) / 120)
    nuisance = np.hstack([confounds, drift])
    cleaner = make_cleaner(kept, confounds * [1e-8, 1, 1e8, 1] + [0, 0, 0, 1e4], high_pass, low_pass_fwhm)
    Y = (signal + 30 * nuisance @ rng.normal(size=(nuisance.shape[1], 50)))[kept].astype(np.float32)
    energy, _ = cleaner.clean(Y)
    np.testing.assert_allclose(Y, cleaner.clean_regressors(signal[kept]), atol=1e-3)
    np.testing.assert_allclose(energy, (Y.astype(float) ** 2).sum(0))
    np.testing.assert_allclose((cleaner.low_pass @ nuisance[kept]).T @ Y, 0, atol=1e-2)


def test_regression_matches_least_squares_on_the_kept_frames(prepare):
    Y, confounds = noise(60, 100), noise(60, 3, seed=1)
    kept = np.setdiff1d(np.arange(2, 60), [10, 11, 59])
    design = np.c_[np.ones(60), confounds][kept]
    found = prepare(Y, confounds=np.c_[confounds, confounds[:, 0]], censor=[10, 11, 59], dummy_frames=2)
    np.testing.assert_allclose(found.data[0], Y[kept] - design @ np.linalg.lstsq(design, Y[kept])[0], atol=1e-5)
    scan, frames = found.people[0].scan, found.people[0].frames
    assert scan.dof == 55 - 4
    np.testing.assert_array_equal(scan.frame, kept)
    np.testing.assert_array_equal(frames["frame"][frames["censored"]], [0, 1, 10, 11, 59])


def test_censored_frames_leave_no_trace_in_their_neighbours(prepare):
    Y = noise(80, 100)
    spiked = Y.copy()
    spiked[[0, 40]] = 1e9
    options = {"t_r": 0.5, "low_pass_fwhm": 2, "high_pass": 0.02, "censor": np.isin(np.arange(80), [0, 40])}
    np.testing.assert_array_equal(prepare(spiked, **options).data[0], prepare(Y, **options).data[0])


def test_head_motion_censors_frames(prepare):
    motion = pd.DataFrame(0.0, range(40), ["trans_x", "trans_y", "trans_z", "rot_x", "rot_y", "rot_z"])
    motion.loc[25:, "trans_y"] = 0.7
    frames = prepare(noise(40, 60), confounds=motion, max_displacement=0.5).people[0].frames
    assert frames.query("censored")[["frame", "framewise_displacement"]].to_numpy().tolist() == [[25, 0.7]]


def test_regressors_are_cleaned_like_the_data(prepare):
    Y, confounds = noise(90, 100), noise(90, 2, seed=1)
    events = [pd.DataFrame({"b": Y[:, 0], "a": Y[:, 1]}), None, pd.DataFrame({"c": Y[:, 2], "a": Y[:, 3]})]
    found = prepare(
        [Y] * 3,
        t_r=0.7,
        high_pass=0.02,
        low_pass_fwhm=1,
        confounds=confounds,
        censor=[7],
        events=events,
        convolve=False,
    )
    assert found.study.conditions == ["b", "a", "c"]
    first, second, third = (person.scan.regressors for person in found.people)
    assert second is None
    np.testing.assert_allclose(first, found.data[0][:, :3] * [1, 1, 0], atol=1e-5)
    np.testing.assert_allclose(third, found.data[0][:, [0, 3, 2]] * [0, 1, 1], atol=1e-5)


@pytest.mark.parametrize(("gain", "offset"), [(1e-20, 0), (1e20, 0), (1000, -5e4), (1, 1e11), (1e-20, 1e-10)])
@pytest.mark.parametrize("standardize", [False, True])
def test_units_and_offsets_do_not_matter(gain, offset, standardize, prepare):
    Y = noise(40, 100) * np.linspace(1, 5, 100)
    found = prepare([Y, Y * gain + offset], standardize=standardize)
    np.testing.assert_allclose(found.caches[1]["Y"], found.caches[0]["Y"], atol=1e-4)
    np.testing.assert_allclose(found.data[1] / gain, found.data[0], atol=1e-4)


def test_a_subjects_runs_come_to_one_gain(prepare):
    runs = [noise(30, 400), noise(50, 400, seed=1), noise(20, 400, seed=2)]
    plain, uneven = prepare([runs]), prepare([[runs[0], runs[1] * 1000 + 7, runs[2]]])
    np.testing.assert_allclose(uneven.caches[0]["Y"], plain.caches[0]["Y"], atol=1e-5)
    assert "one gain" in uneven.study.notes[0] and not plain.study.notes
    np.testing.assert_array_equal(np.flatnonzero(plain.caches[0]["dvars"] == 0), [0, 30, 80])
    np.testing.assert_array_equal(np.bincount(plain.people[0].scan.run), [30, 50, 20])


def test_smoothing_is_a_gaussian_in_mm_within_the_mask(head, prepare):
    def blur(volumes):
        return gaussian_filter(volumes, 6 / FWHM / np.array([2, 2, 3]), mode="constant", axes=(0, 1, 2))[head.inside]

    inside = head.inside[..., None] * 1.0
    expected = blur((head.volumes - head.volumes.mean(3, keepdims=True)) * inside) / blur(inside)
    found = prepare(head.image(), smoothing_fwhm=6, high_pass=None, low_pass_fwhm=None)
    np.testing.assert_allclose(found.data[0], expected.T, atol=5e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"high_pass": 128, "t_r": 2}, "remove everything"),
        ({"high_pass": 0.01}, "Give t_r"),
        ({"high_pass": -1}, "high_pass must be a number from 0"),
        ({"smoothing_fwhm": 6}, "Give mask"),
        ({"dummy_frames": 40}, "too short"),
        ({"dummy_frames": -1}, "dummy_frames"),
        ({"standardize": "psc"}, "standardize must be True or False"),
        ({"confounds": noise(39, 2)}, r"runs\[0\].*39 rows"),
        ({"confounds": noise(40, 39)}, "too short"),
        ({"confound_strategy": "simple"}, "no confounds"),
        ({"max_displacement": 0.5}, "head motion"),
        ({"censor": [40]}, "0 to 39"),
        ({"censor": np.ones(39, bool)}, "40 booleans"),
        ({"censor": np.arange(40) % 2}, "not 0s and 1s"),
    ],
)
def test_options_that_cannot_be_met(options, message, prepare):
    with pytest.raises(InputError, match=message):
        prepare([noise(40, 60)], **options)
