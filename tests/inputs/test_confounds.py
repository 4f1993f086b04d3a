import json
import shutil

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from tlsdl import InputError
from tlsdl.inputs.confounds import read_confounds
from tlsdl.inputs.motion import MOTION

REAL = "data/fmriprep_tables/sub-104_task-trust_run-1_desc-confounds_regressors.tsv"
HEAD = np.cumsum(np.random.default_rng(0).normal(size=(40, 6)), 0) * np.repeat([0.05, 0.001], 3)
AFNI = np.c_[np.degrees(HEAD[:, 3:]), HEAD[:, :3]]
MOVED = np.r_[0, abs(np.diff(HEAD[:, :3], axis=0)).sum(1) + 50 * abs(np.diff(HEAD[:, 3:], axis=0)).sum(1)]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("strategy", ["simple", "scrubbing", "compcor"])
def test_strategies_match_nilearns(shared, tmp_path, strategy):
    from nilearn.interfaces.fmriprep import load_confounds_strategy

    for path in shared(REAL), shared(REAL).with_suffix(".json"):
        shutil.copy(path, tmp_path)
    image = tmp_path / "sub-104_task-trust_run-1_space-MNI152Lin_desc-preproc_bold.nii.gz"
    nib.Nifti1Image(np.zeros((1, 1, 1, 217)), np.eye(4)).to_filename(image)
    theirs, kept = load_confounds_strategy(str(image), strategy, demean=False)
    ours = read_confounds(shared(REAL), 217, strategy)
    assert sorted(ours.names) == sorted(theirs)
    np.testing.assert_allclose(ours.values, theirs[list(ours.names)])
    np.testing.assert_array_equal(np.flatnonzero(~ours.censored), np.arange(217) if kept is None else kept)


def test_a_whole_fmriprep_table_gets_a_safe_default(shared):
    table = pd.read_csv(shared(REAL), sep="\t")
    for source in shared(REAL), table:
        confounds = read_confounds(source, 217)
        assert confounds.values.shape == (217, 26)
        assert not confounds.censored.any()
    derived = read_confounds(table[list(MOTION)], 217, "motion24")
    np.testing.assert_allclose(derived.values, confounds.values[:, :24], atol=1e-12)
    np.testing.assert_allclose(derived.displacement, confounds.displacement, atol=1e-6)
    spikes = read_confounds(table, 217, "csf, motion_outlier*")
    assert spikes.names == ("csf",)
    assert spikes.censored.sum() == 55


def test_old_fmriprep_names(tmp_path):
    table = pd.DataFrame(HEAD, columns=["X", "Y", "Z", "RotX", "RotY", "RotZ"])
    for column in "WhiteMatter", "CSF", "GlobalSignal", "stdDVARS", "tCompCor00", "aCompCor00", "aCompCor01":
        table[column] = np.sin(np.arange(40) * len(table.columns))
    table["NonSteadyStateOutlier00"] = np.eye(40)[0]
    table["FramewiseDisplacement"] = [np.nan, *MOVED[1:]]
    table.to_csv(tmp_path / "old.tsv", sep="\t", index=False, na_rep="n/a")
    confounds = read_confounds(tmp_path / "old.tsv", 40)
    assert confounds.values.shape == (40, 26)
    assert np.flatnonzero(confounds.censored).tolist() == [0]
    np.testing.assert_allclose(confounds.displacement, MOVED)
    chosen = read_confounds(table, 40, ["trans_x", "a_comp_cor_0[0-5]"])
    np.testing.assert_array_equal(chosen.values, table[["X", "aCompCor00", "aCompCor01"]])


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("rp_run.txt", HEAD),
        ("run.par", np.roll(HEAD, 3, 1)),
        ("spm.txt", HEAD),
        ("dfile_rall.1D", AFNI),
        ("sub-1_desc-movementParameters_motion.1D", AFNI),
        ("fsl.txt", np.roll(HEAD, 3, 1)),
        ("Movement_Regressors.txt", np.tile(np.c_[HEAD[:, :3], np.degrees(HEAD[:, 3:])], 2)),
    ],
)
def test_motion_files(tmp_path, name, values):
    np.savetxt(tmp_path / name, values, " %15.9e")
    confounds = read_confounds(tmp_path / name, 40)
    assert confounds.values.shape == values.shape
    np.testing.assert_allclose(confounds.displacement, MOVED, atol=1e-7)


def test_motion_in_unknown_units_gives_no_displacement(tmp_path):
    np.savetxt(tmp_path / "motion.txt", np.c_[np.degrees(HEAD[:, 3:]), HEAD[:, :3]])
    assert read_confounds(tmp_path / "motion.txt", 40).displacement is None
    with pytest.raises(InputError, match="known units"):
        read_confounds(tmp_path / "motion.txt", 40, "scrub")


def test_arrays_are_used_whole_and_not_changed():
    given = HEAD[:, :2].copy()
    given[0, 1] = np.nan
    values = read_confounds(given, 40).values
    np.testing.assert_array_equal(values[1:], given[1:])
    assert values[0, 1] == given[1, 1]
    assert np.isnan(given[0, 1])
    assert read_confounds(HEAD[:, 0], 40).values.shape == (40, 1)


@pytest.mark.parametrize(
    ("source", "strategy", "cause"),
    [
        (HEAD[1:], None, "39 rows, but its run has 40"),
        (HEAD.T, None, "Transpose"),
        (np.where(np.arange(40) == 7, np.nan, HEAD[:, 0]), None, "row 7"),
        (np.full(40, np.nan), None, "not a finite number"),
        (HEAD, "simple", "no confound 'white_matter'"),
        (HEAD, "simpel", "motion24"),
        (HEAD[..., None], None, "2-D array"),
    ],
)
def test_bad_confounds_are_refused(source, strategy, cause):
    with pytest.raises(InputError, match=cause):
        read_confounds(source, 40, strategy)


@pytest.mark.parametrize(
    ("header", "values"),
    [
        ("roll pitch yaw dS dL dP", AFNI),
        ("# C-PAC 1.8\n# Nuisance regressors:\n# RotY\tRotX\tRotZ\tY\tX\tZ", AFNI),
        (" ".join(MOTION), np.roll(AFNI, 3, 1)),
        (" ".join(MOTION), HEAD),
    ],
)
def test_the_unit_of_named_rotations_comes_from_their_size(tmp_path, header, values):
    np.savetxt(tmp_path / "motion.txt", values, delimiter="\t" if "\t" in header else " ", header=header, comments="")
    np.testing.assert_allclose(read_confounds(tmp_path / "motion.txt", 40).displacement, MOVED, atol=1e-7)


def test_rotations_of_doubtful_size_give_no_displacement(tmp_path):
    assert read_confounds(pd.DataFrame(HEAD * np.repeat([1, 9], 3), columns=MOTION), 40).displacement is None
    np.savetxt(tmp_path / "rp_run.txt", np.roll(AFNI, 3, 1))
    assert read_confounds(tmp_path / "rp_run.txt", 40).displacement is None


def test_afnis_long_motion_file_gives_only_its_motion(tmp_path):
    np.savetxt(tmp_path / "dfile.1D", np.c_[np.arange(40), AFNI, HEAD[:, :2] + 9])
    confounds = read_confounds(tmp_path / "dfile.1D", 40)
    np.testing.assert_allclose(confounds.values, AFNI)
    np.testing.assert_allclose(confounds.displacement, MOVED)


def whole_table(**columns):
    names = ["csf", "white_matter", "global_signal", "std_dvars", "framewise_displacement", "cosine00"]
    names += [f"a_comp_cor_{number:02}" for number in range(12)]
    others = dict(zip(names, np.random.default_rng(1).random((len(names), 40))))
    return pd.DataFrame(HEAD, columns=MOTION).assign(**others | columns)


def test_a_table_that_someone_has_cut_down_is_used_whole(tmp_path):
    chosen = whole_table().drop(columns=["std_dvars", "csf"])
    chosen.to_csv(path := tmp_path / "sub-1_desc-confounds_timeseries.tsv", sep="\t", index=False)
    for source in chosen, path:
        assert read_confounds(source, 40).names == tuple(chosen)


def test_the_default_suits_the_run():
    assert len(read_confounds(whole_table(), 40, run_name="sub-1_desc-preproc_bold.nii").names) == 26
    cleaned = read_confounds(whole_table(), 40, run_name="sub-1_desc-smoothAROMAnonaggr_bold.nii")
    assert cleaned.names == ("cosine00", "white_matter", "csf")


@pytest.mark.parametrize("strategy", [None, "scrubbing"])
def test_an_empty_column_is_left_out_and_named(strategy):
    confounds = read_confounds(whole_table(csf=np.nan), 40, strategy)
    assert "white_matter" in confounds.names and not any("csf" in name for name in confounds.names)
    assert "csf" in confounds.notes[0]


def test_compcor_of_the_combined_mask(tmp_path):
    whole_table().to_csv(path := tmp_path / "sub-1_desc-confounds_timeseries.tsv", sep="\t", index=False)
    with pytest.raises(InputError, match="Put the table's JSON"):
        read_confounds(path, 40, "compcor")
    assert len(read_confounds(whole_table(c_comp_cor_00=1.0), 40, "anat_combined").names) == 12
    masks = {f"a_comp_cor_{number:02}": {"Mask": ["CSF", "WM", "combined"][number // 4]} for number in range(12)}
    path.with_suffix(".json").write_text(json.dumps(masks))
    assert read_confounds(path, 40, "anat_combined2").names == ("a_comp_cor_08", "a_comp_cor_09")
    assert "not the combined mask's" in read_confounds(path, 40, "a_comp_cor_0[0-5]").notes[0]


def test_radians_are_not_read_as_degrees_for_afnis_ending(tmp_path):
    np.savetxt(tmp_path / "motion.1D", np.roll(HEAD, 3, 1))
    assert read_confounds(tmp_path / "motion.1D", 40).displacement is None


def test_a_table_that_pandas_numbered(tmp_path):
    pd.DataFrame(HEAD[:, :3]).to_csv(tmp_path / "mine.csv")
    np.testing.assert_array_equal(read_confounds(tmp_path / "mine.csv", 40).values, HEAD[:, :3])
