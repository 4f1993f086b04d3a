"""What XCP-D, FEAT, AFNI and the HCP leave: every frame counts once, at its true time."""

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

import tlsdl
from tlsdl import InputError
from tlsdl.inputs.dataset import open_dataset
from tlsdl.inputs.events import read_task
from tlsdl.inputs.subjects import open_subjects

EVENTS = "onset\tduration\ttrial_type\n60\t20\ttap\n"
REMOVED = [8, 9, 10, 40]


@pytest.fixture
def raw(tmp_path, write_run):
    write_run(path := tmp_path / "sub-1/func/sub-1_task-x_bold.nii.gz", 0)
    path.with_name("sub-1_task-x_events.tsv").write_text(EVENTS)
    return path


def save_frames(raw, frames, path):
    image = nib.load(raw)
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.Nifti1Image(image.get_fdata()[..., frames], image.affine).to_filename(path)
    return path


def xcp_d(raw, dummies=0, interpolated=False):
    folder = raw.parents[2] / "derivatives/xcp_d/sub-1/func"
    removed = np.isin(np.arange(70), REMOVED)[dummies:]
    frames = np.arange(dummies, 70)[~removed | interpolated]
    path = save_frames(raw, frames, folder / "sub-1_task-x_space-MNI_desc-denoised_bold.nii.gz")
    pd.DataFrame({"framewise_displacement": removed * 1}).to_csv(folder / "sub-1_task-x_outliers.tsv", index=False)
    return path


@pytest.mark.parametrize(("dummies", "interpolated"), [(0, False), (3, False), (3, True)])
def test_xcp_d_gives_what_censoring_the_original_does(raw, dummies, interpolated, tmp_path):
    options = {"K1": 3, "t_r": 2, "events": raw.with_name("sub-1_task-x_events.tsv"), "mask": np.ones((9, 8, 4), bool)}
    result = tlsdl.fit(xcp_d(raw, dummies, interpolated), **options)
    found, right = result.subjects[0], tlsdl.fit(raw, censor=REMOVED, dummy_frames=dummies, **options).subjects[0]
    np.testing.assert_array_equal(found.frames["censored"], right.frames["censored"][dummies:])
    np.testing.assert_allclose(found.design, right.design[dummies:], atol=1e-9)
    np.testing.assert_allclose(found.raw_time_courses, right.raw_time_courses[dummies:], atol=0.05)
    again = tlsdl.fit(result.denoise(None, [0], tmp_path / "clean"), 2, t_r=2).subjects[0]
    np.testing.assert_array_equal(again.frames["censored"], found.frames["censored"])


def test_xcp_ds_confounds_may_have_either_length(raw):
    run, values = xcp_d(raw), np.random.default_rng(0).normal(size=(70, 2))
    fits = [tlsdl.fit(run, 3, t_r=2, confounds=table) for table in (values, np.delete(values, REMOVED, 0))]
    np.testing.assert_allclose(fits[0].group.maps, fits[1].group.maps, atol=1e-4)


def test_frames_that_are_gone_without_a_record_cannot_be_timed(raw, tmp_path):
    run, events = (
        save_frames(raw, slice(4, None), tmp_path / "sub-1_task-x_reg-a_bold.nii"),
        raw.with_name("sub-1_task-x_events.tsv"),
    )
    with pytest.raises(InputError, match="4 fewer frames"):
        tlsdl.fit(run, 3, t_r=2, events=events)
    run = xcp_d(raw)
    raw.unlink()
    assert "dummy scans" in " ".join(tlsdl.fit(run, 3, t_r=2, events=events).notes)


def test_feat_deletes_volumes_from_bids_clock_but_not_from_its_own(raw, tmp_path):
    run = save_frames(raw, slice(4, None), tmp_path / "x.feat/filtered_func_data.nii.gz")
    run.with_name("design.fsf").write_text("# Delete volumes\nset fmri(ndelete) 4\n")
    run.with_name("tap.txt").write_text("52 20 1\n")
    for events in raw.with_name("sub-1_task-x_events.tsv"), run.with_name("tap.txt"):
        assert tlsdl.fit(run, 3, t_r=2, events=events).subjects[0].events["onset"].to_list() == [52]


def test_a_missing_file_of_a_series_is_a_missing_frame(raw, tmp_path):
    for frame in set(range(70)) - {33}:
        save_frames(raw, frame, tmp_path / f"series/vol{frame}.nii")
    frames = tlsdl.fit(tmp_path / "series/vol*.nii", 3, t_r=2).subjects[0].frames
    assert (len(frames), np.flatnonzero(frames["censored"]).tolist()) == (70, [33])


def test_afnis_censor_file_marks_the_frames_to_keep(raw, tmp_path):
    np.savetxt(path := tmp_path / "motion_censor.1D", ~np.isin(np.arange(70), REMOVED), "%d")
    assert np.flatnonzero(tlsdl.fit(raw, 3, t_r=2, censor=path).subjects[0].frames["censored"]).tolist() == REMOVED


def test_runs_that_xcp_d_joined_do_not_count_again(raw, tmp_path):
    folder = tmp_path / "derivatives/xcp_d/sub-1/func"
    for run, frames in ("_run-1", slice(30)), ("_run-2", slice(30, None)), ("", slice(None)):
        for version in "denoised", "denoisedSmoothed":
            save_frames(raw, frames, folder / f"sub-1_task-x{run}_desc-{version}_bold.nii")
    with pytest.warns(UserWarning, match="end to end: sub-1_task-x_desc-denoised_bold"):
        dataset = open_dataset(folder.parents[1])
    assert [(run.entities["run"], run.entities["desc"]) for run in dataset.subjects["1"]] == [
        ("1", "denoised"),
        ("2", "denoised"),
    ]
    with pytest.raises(InputError, match="end to end"):
        open_subjects(folder / "*denoised_bold.nii")


@pytest.mark.parametrize(
    "names",
    [
        ("sub-1_desc-preproc_bold", "sub-1_desc-smoothAROMAnonaggr_bold"),
        ("sub-1_echo-1_bold", "sub-1_echo-2_bold"),
        ("rfMRI_REST1_LR", "rfMRI_REST1_LR_hp2000_clean"),
        ("pb03.FT.r01.blur+tlrc", "pb04.FT.r01.scale+tlrc"),
    ],
)
def test_versions_of_one_scan_are_not_two_runs(raw, tmp_path, names):
    paths = [save_frames(raw, slice(None), tmp_path / f"{name}.nii") for name in names]
    for runs in paths, [paths]:
        with pytest.raises(InputError, match="versions of one scan"):
            open_subjects(runs)
    assert open_subjects(dict(zip("ab", paths))).names == ["a", "b"]
    with pytest.raises(InputError, match="same file"):
        open_subjects([[paths[0], paths[0]]])


def test_the_hcps_blocks_and_trials_are_not_one_design(tmp_path):
    (folder := tmp_path / "EVs").mkdir()
    for name, text in {"cue": "5 3 1\n", "win": "8 28 1\n", "loss": "50 28 1\n", "Sync": "12.3\n"}.items():
        (folder / f"{name}.txt").write_text(text)
    assert list(read_task(folder, 100, 1.0).design) == ["cue", "loss", "win"]
    (folder / "win_event.txt").write_text("8 3.5 1\n15 3.5 1\n")
    with pytest.raises(InputError, match="win_event lie inside"):
        read_task(folder, 100, 1.0)
    assert list(read_task({"win": folder / "win.txt"}, 100, 1.0).design) == ["win"]


def censored(run, **options):
    return np.flatnonzero(tlsdl.fit(run, 3, t_r=2, **options).subjects[0].frames["censored"]).tolist()


@pytest.mark.parametrize("interpolated", [False, True])
def test_frames_that_xcp_d_only_kept_out_of_a_correlation_are_data(raw, interpolated):
    run = xcp_d(raw, interpolated=interpolated)
    record = run.with_name("sub-1_task-x_outliers.tsv")
    pd.read_csv(record).assign(exact_50=(np.arange(70) >= 54) * 1).to_csv(record, sep="\t", index=False)
    assert censored(run) == REMOVED


@pytest.mark.parametrize("text", ["frame\n8\n9\n", "share\n" + "0.01\n" * 70, ""])
def test_another_programs_outliers_are_named_and_not_taken_for_xcp_ds(raw, text):
    raw.with_name("sub-1_task-x_outliers.tsv").write_text(text)
    result = tlsdl.fit(raw, 3, t_r=2)
    assert not result.subjects[0].frames["censored"].any() and "_outliers.tsv" in " ".join(result.notes)


def test_xcp_ds_two_versions_differ_in_length(raw):
    denoised = xcp_d(raw)
    whole = save_frames(raw, slice(None), denoised.with_name(denoised.name.replace("denoised", "interpolated")))
    with pytest.raises(InputError, match="versions of one scan"):
        open_subjects([denoised, whole])


@pytest.mark.parametrize("label", ["run-2", "acq-fast"])
def test_a_run_as_long_as_one_other_is_not_joined_from_it(raw, label):
    other = save_frames(raw, slice(None, None, -1), raw.with_name(f"sub-1_task-x_{label}_bold.nii"))
    assert open_subjects([raw, other]).members == [[0, 1]]
    assert len(open_dataset(raw.parents[2]).subjects["1"]) == 2


@pytest.mark.parametrize("name", ["reg_standard/filtered_func_data", "ICA_AROMA/denoised_func_data_nonaggr"])
def test_feats_later_outputs_lack_its_deleted_volumes_too(raw, tmp_path, name):
    run = save_frames(raw, slice(4, None), tmp_path / f"x.feat/{name}.nii.gz")
    (tmp_path / "x.feat/design.fsf").write_text("set fmri(ndelete) 4\n")
    result = tlsdl.fit(run, 3, t_r=2, events=raw.with_name("sub-1_task-x_events.tsv"))
    assert result.subjects[0].events["onset"].to_list() == [52]


def test_afni_drops_first_frames_without_a_record(raw, tmp_path):
    run = save_frames(raw, slice(2, None), tmp_path / "pb04.FT.r01.scale.nii")
    with pytest.raises(InputError, match="2 fewer frames"):
        tlsdl.fit(run, 3, t_r=2, events=raw.with_name("sub-1_task-x_events.tsv"))


def test_spm_numbers_a_series_in_the_middle_of_its_names(raw, tmp_path):
    for frame in set(range(70)) - {33}:
        save_frames(raw, frame, tmp_path / f"series/fS7-0004-{frame + 1:05}-{30 * frame + 1:06}-01.nii")
    assert censored(tmp_path / "series/*.nii") == [33]
