import numpy as np
import pytest

import tlsdl
from simulation import simulate
from tlsdl import stats


@pytest.fixture(scope="module")
def cohort():
    options = {"common": (3, 8, 22, 26), "own": (), "shared_events": False, "outlier_frames": ()}
    return simulate("gaussian", **options, subjects=4, side=30, rho=6, frames=120, noise=0.3)


@pytest.fixture(scope="module")
def model(cohort):
    return tlsdl.fit(cohort.runs, 4, mask=cohort.mask)


def cropped(model, share):
    """The columns that are left once this share of the first network's energy is cut off."""
    energy = model.group.maps[0] ** 2
    return np.cumsum(energy) > share * energy.sum()


def test_a_fitted_person_keeps_their_amplitudes(cohort, model):
    np.testing.assert_allclose(stats.amplitudes(model.transform(cohort.runs)), stats.amplitudes(model), rtol=0.02)


def test_a_cropped_network_is_as_strong_as_a_whole_one(cohort, model):
    part = model.transform([Y * cropped(model, 0.35) for Y in cohort.runs])
    assert np.median(stats.amplitudes(part) / stats.amplitudes(model), 0)[0] == pytest.approx(1, abs=0.1)


def test_a_network_that_lies_mostly_outside_the_scan_has_no_amplitude(cohort, model, tmp_path):
    part = model.transform([cohort.runs[0] * cropped(model, 0.8), *cohort.runs[1:]])
    part.save(tmp_path / "out")
    assert stats.amplitudes(tlsdl.load(tmp_path / "out")).iloc[:, 0].isna().tolist() == [True, False, False, False]
    assert part.report(tmp_path).exists()


def test_the_global_signal_does_not_connect_an_atlas_s_networks(cohort):
    rng, Y = np.random.default_rng(0), cohort.runs[0]
    runs = [Y, Y + Y.std() * rng.standard_normal((len(Y), 1))]
    result = tlsdl.apply(cohort.group.maps, runs, mask=cohort.mask)
    calm, breathing = stats.connectivity(result)
    assert abs(breathing - calm).max() < 0.15
    assert not result.group.maps[cohort.group.maps == 0].any()


def test_an_atlas_of_labels_gives_each_region_s_mean():
    rng, labels = np.random.default_rng(0), np.repeat([0, 1, 2], 100)
    Y = rng.standard_normal((80, 1)) + rng.standard_normal((80, 3))[:, labels] + rng.standard_normal((80, 300))
    means = np.transpose([Y[:, labels == label].mean(1) for label in (1, 2)])
    assert stats.connectivity(tlsdl.apply(labels, [Y]))[0] == pytest.approx(np.corrcoef(means.T), abs=0.01)


@pytest.mark.parametrize("atlas", ["smith2009_rsn10", "shirer2012"])
def test_an_atlas_does_not_make_sound_scans_look_misregistered(shared, atlas):
    runs = sorted(shared("data/rest").glob("sub-*"))
    result = tlsdl.apply(shared(f"data/templates/{atlas}.nii.gz"), runs, mask=shared("data/rest/mask.nii.gz"), t_r=2)
    assert np.count_nonzero(result.quality["warning"]) <= 1
