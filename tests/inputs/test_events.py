import numpy as np
import pandas as pd
import pytest

from tlsdl import InputError
from tlsdl.inputs.events import read_task

EVENTS = pd.DataFrame({"onset": [4.0, 30.0, 60.0], "duration": [10.0, 6.0, 2.0], "trial_type": ["01", "null", "01"]})


def test_convolution_matches_nilearns_spm_hrf():
    from nilearn.glm.first_level import compute_regressor

    design = read_task(EVENTS.assign(onset=EVENTS["onset"] + 0.3, modulation=[1, 2, -1]), 50, 2.0).design
    theirs, _ = compute_regressor([[4.3, 60.3], [10, 2], [1, -1]], "spm", np.arange(50) * 2.0, oversampling=200)
    assert list(design) == ["01", "null"]
    np.testing.assert_allclose(design["01"], theirs[:, 0], atol=0.01)


def test_every_form_gives_the_same_design(tmp_path):
    expected = read_task(EVENTS, 50, 2.0).design
    (tmp_path / "events.csv").write_text("Duration;Onset (s);Trial Type\n10,0;4;01\n\n6;30;null\n2;60;01\n")
    (tmp_path / "01.txt").write_text("60 2 1\n4 10 1\n")
    (tmp_path / "null.txt").write_text("30\t6\t1\n0\t0\t0\n")
    boxcars = read_task(EVENTS, 50, 2.0, convolve=False).design
    assert np.flatnonzero(boxcars["01"]).tolist() == [2, 3, 4, 5, 6, 30]
    by_name = {"01": tmp_path / "01.txt", "null": [[30, 6, 1]]}
    for source in tmp_path / "events.csv", tmp_path, by_name, boxcars:
        pd.testing.assert_frame_equal(read_task(source, 50, 2.0).design, expected)
    pd.testing.assert_frame_equal(read_task(tmp_path, 50, 2.0).events, EVENTS)
    pd.testing.assert_frame_equal(read_task(tmp_path / "01.txt", 50, 2.0).design, expected[["01"]])


def test_three_regressors_are_not_taken_for_fsl_events(tmp_path):
    values = np.eye(3)[np.arange(50) // 5 % 3]
    np.savetxt(tmp_path / "design.txt", values)
    task = read_task(tmp_path / "design.txt", 50, None, convolve=False)
    assert task.events is None
    np.testing.assert_array_equal(task.design, values)
    with pytest.raises(InputError, match="51 frames; it has 50"):
        read_task(tmp_path / "design.txt", 51, 2.0)


def test_an_instant_weighs_as_much_as_a_second():
    instant, second = (read_task(pd.DataFrame({"onset": [5], "duration": [d]}), 60, 1.0).design for d in (0, 1))
    assert instant["task"].sum() == pytest.approx(second["task"].sum(), abs=1e-3)
    assert instant["task"].argmax() == 10


def test_start_time_moves_the_frames():
    late, plain = read_task(EVENTS, 50, 2.0, start_time=2.0), read_task(EVENTS, 51, 2.0)
    np.testing.assert_allclose(late.design, plain.design[1:])


def test_rows_that_bids_marks_unavailable_are_counted(tmp_path):
    (tmp_path / "events.tsv").write_text("onset\tduration\ttrial_type\n1\tn/a\tgo\nn/a\t1\tgo\n9\t1\tn/a\n")
    with pytest.warns(UserWarning, match="2 rows"):
        assert read_task(tmp_path / "events.tsv", 50, 2.0).events.to_numpy().tolist() == [[1, 0, "go"]]
    (tmp_path / "events.tsv").write_text("onset\tduration\n")
    assert read_task(tmp_path / "events.tsv", 50, 2.0).design.shape == (50, 0)


@pytest.mark.parametrize(
    ("events", "t_r", "cause"),
    [
        (EVENTS.assign(onset=EVENTS["onset"] * 1000), 2.0, "in seconds"),
        (EVENTS.assign(duration=2000), 2.0, "in seconds"),
        (EVENTS.assign(duration=-1), 2.0, "negative"),
        (EVENTS.assign(trial_type=["Go", "go", "go"]), 2.0, "'Go' and 'go'"),
        (EVENTS.drop(columns="duration"), 2.0, "no column 'duration'"),
        (EVENTS, None, "t_r"),
        (np.ones(50), None, "convolve=False"),
    ],
)
def test_bad_events_are_refused(events, t_r, cause):
    with pytest.raises(InputError, match=cause):
        read_task(events, 50, t_r)


def test_real_events(shared):
    path = shared("data/fmriprep_tables/sub-104_task-trust_run-01_events.tsv")
    task, reference = read_task(path, 217, 2.02, convolve=False), pd.read_csv(path, sep="\t")
    np.testing.assert_allclose(task.design.sum() * 2.02, reference.groupby("trial_type")["duration"].sum())


def test_columns_that_are_not_used_cannot_change_the_events(tmp_path):
    rows = [
        "onset duration trial_type word keys rt modulation",
        '1.250 1 a "Hello, 1,2 512 n/a',
        "11.500 1 a there 1 612.250 n/a",
        '21.125 1 "b" friend" 2 700 2',
        '31.750 1 b "Hi,"_she_said 1 n/a 3',
    ]
    (path := tmp_path / "task-x_events.tsv").write_text("\n".join(rows).replace(" ", "\t"))
    events = read_task(path, 50, 2.0).events
    assert events["onset"].to_list() == [1.25, 11.5, 21.125, 31.75]
    assert (events["trial_type"].to_list(), events["modulation"].to_list()) == (list("aabb"), [1, 1, 2, 3])
    with pytest.raises(InputError, match="only some '01' events"):
        read_task(EVENTS.assign(modulation=[np.nan, 1, 2]), 50, 2.0)


def test_afnis_rows_of_onsets_are_not_taken_for_fsls_columns(tmp_path):
    (tmp_path / "faces.1D").write_text("10 40 70\n15 45 75\n")
    with pytest.raises(InputError, match="neither events nor regressors"):
        read_task(tmp_path / "faces.1D", 50, 2.0)
