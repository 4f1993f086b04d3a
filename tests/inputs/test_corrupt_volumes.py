import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from simulation import simulate
from tlsdl.inputs.corruption import corrupt_frames

EVERYWHERE = slice(None)


@pytest.mark.parametrize(
    ("frames", "slices", "gain"),
    [
        ([20], EVERYWHERE, 0.5),
        ([20], EVERYWHERE, 0.92),
        ([20], EVERYWHERE, 1.2),
        ([0], EVERYWHERE, 0),
        ([0], EVERYWHERE, 0.7),
        ([3], EVERYWHERE, np.nan),
        (list(range(15, 40)), EVERYWHERE, 0),
        ([39], slice(4, None), 0),
        ([0, 39], slice(4, None), np.nan),
        ([7, 30], slice(3, 4), 0.3),
        ([20], slice(None, None, 2), 0.65),
        ([20], slice(3, 4), 2),
    ],
)
def test_a_volume_that_is_not_data_is_as_good_as_censored(head, prepare, frames, slices, gain):
    spoiled = head.volumes.copy()
    spoiled[:, :, slices, frames] *= gain
    events = pd.DataFrame({"onset": [10], "duration": [20]})
    found = prepare([[head.image(spoiled), head.image()]], events=events)
    right = prepare([[head.image(), head.image()]], events=events, censor=[[frames, None]])
    np.testing.assert_array_equal(found.space.mask, head.inside)
    np.testing.assert_allclose(found.data[0], right.data[0], atol=1e-3)
    np.testing.assert_array_equal(found.people[0].scan.regressors, right.people[0].scan.regressors)
    pd.testing.assert_frame_equal(found.people[0].frames, right.people[0].frames)
    assert found.people[0].scan.dof == right.people[0].scan.dof
    assert f"censored: {len(frames)} in" in str(found.study.notes)


def test_afni_leaves_zeros_for_the_frames_that_it_censored(head, prepare, tmp_path):
    residuals = (head.volumes - head.volumes.mean(3, keepdims=True)) * head.inside[..., None]
    residuals[..., [0, 11, 12]] = 0
    for _ in range(2):  # The second time from the work folder.
        found = prepare(head.image(residuals), work_dir=tmp_path)
        assert np.flatnonzero(found.people[0].frames["censored"]).tolist() == [0, 11, 12]


def test_a_volume_that_was_spoilt_before_the_run_was_centred(head):
    Y = head.volumes[head.inside].T.copy()
    Y[20] *= 0.5
    assert np.flatnonzero(corrupt_frames((Y - Y.mean(0)) / Y.std(0))).tolist() == [20]


def test_rare_events_in_nearly_noiseless_data_are_data():
    rng = np.random.default_rng(0)
    courses = np.eye(20)[np.arange(200) % 20, :3]
    assert not corrupt_frames(courses @ np.eye(3).repeat(50, 1) + 1e-3 * rng.normal(size=(200, 150))).any()


def test_an_edge_that_often_leaves_the_field_of_view_costs_no_frames(head):
    volumes = head.volumes.copy()
    volumes[:, :, 1, 25:] = 0
    assert not corrupt_frames(volumes[head.inside].T).any()


@pytest.mark.parametrize("offset", [0, 100, 1000])
def test_outliers_of_the_networks_are_left_to_the_method(offset):
    assert not any(corrupt_frames(Y + offset).any() for Y in simulate("bursts").runs)


def test_real_scans_lose_no_volume(shared):
    paths = [*shared("data/rest").glob("sub-*"), *shared("data/haxby").rglob("*.nii.gz")]
    runs = [nib.load(path).get_fdata().reshape(-1, nib.load(path).shape[3]).T for path in paths]
    assert sum(corrupt_frames(Y).sum() for Y in [*runs, *np.load(shared("data/hcp_parcels/people.npz"))["rest"]]) == 0
