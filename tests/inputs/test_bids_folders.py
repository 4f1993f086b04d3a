import json
import os

import numpy as np
import pytest

from tlsdl import InputError
from tlsdl.inputs import bids
from tlsdl.inputs.bids import sidecar
from tlsdl.inputs.dataset import BidsRun, open_dataset


@pytest.fixture
def folder(tmp_path):
    """Make empty files, each in the func folder that its name implies, or at the root."""

    def make(*names):
        for name in names:
            levels = [part for part in name.split("_") if part.startswith(("sub-", "ses-"))]
            path = tmp_path.joinpath(*levels, "func" if levels else "", name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
        return tmp_path

    return make


def names(dataset):
    return dataset.each(lambda run: " ".join(file.name for file in run.files))


def test_sidecars_are_inherited_from_general_to_specific(folder):
    root = folder("sub-01_ses-a_task-x_run-1_bold.nii.gz")
    for name, content in {
        "bold.json": {"a": 1, "b": 1, "c": 1, "d": 1},
        "task-x_bold.json": {"b": 2, "c": 2, "d": 2},
        "task-y_bold.json": {"a": "another task"},
        "task-x_events.json": {"a": "another suffix"},
        "sub-01/sub-01_bold.json": {"c": 3, "d": 3},
        "sub-01/ses-a/func/sub-01_ses-a_task-x_run-01_bold.json": {"d": 4},
        "sub-01/ses-a/func/sub-01_ses-a_task-x_run-2_bold.json": {"d": "another run"},
    }.items():
        (root / name).write_text(json.dumps(content))
    image = next(root.rglob("*.nii.gz"))
    image.unlink()
    image.symlink_to(root / "annex/object.nii.gz")
    assert sidecar(image) == {"a": 1, "b": 2, "c": 3, "d": 4}


def test_a_folder_at_rest_is_listed_once_and_a_new_file_is_seen(folder, monkeypatch):
    root, listed, listdir = folder(*(f"sub-{person}_bold.nii" for person in range(5))), [], os.listdir
    runs = sorted(root.rglob("*.nii"))
    with monkeypatch.context() as patch:
        patch.setattr(bids, "_COARSEST_CLOCK", -1)
        patch.setattr(os, "listdir", lambda path: listed.append(path) or listdir(path))
        assert not any(map(sidecar, runs)) and listed.count(root) == 1
    (root / "bold.json").write_text('{"a": 1}')
    assert sidecar(runs[0]) == {"a": 1}


def test_sidecars_outside_bids(tmp_path):
    (tmp_path / "my_scan.v2.json").write_text('\ufeff{"RepetitionTime": 2}')
    assert sidecar(tmp_path / "my_scan.v2.nii.gz") == {"RepetitionTime": 2}
    assert sidecar(tmp_path / "other_scan.v2.nii") == {}
    (tmp_path / "bad.json").write_text("{")
    with pytest.raises(InputError, match=r"bad\.json is not valid JSON"):
        sidecar(tmp_path / "bad.nii")


def test_sessions_and_runs_are_in_order(folder):
    files = [f"sub-1_ses-{session}_task-x_run-{run}_bold.nii" for session in "ab" for run in (2, 10)]
    root = folder(*files, "sub-1_ses-a_task-x_run-2_sbref.nii", "._sub-1_ses-a_task-x_run-3_bold.nii")
    assert names(open_dataset(root)) == {"1": files}
    assert names(open_dataset(root, separate_sessions=True)) == {"1_ses-a": files[:2], "1_ses-b": files[2:]}
    assert names(open_dataset(root, {"sub": ["sub-1"], "ses": ["b"], "run": ["02"]})) == {"1": files[2:3]}
    with pytest.raises(InputError, match="No chosen run has sub-2"):
        open_dataset(root, {"sub": ["1", "2"]})


@pytest.mark.parametrize(
    ("first", "second", "message", "choice"),
    [
        ("task-x_bold.nii", "task-y_bold.nii", "task: x, y.*--task x", {"task": ["x"]}),
        ("task-x_bold.nii", "task-x_space-MNI_bold.nii", "space: MNI, none", {"space": ["none"]}),
        ("task-x_res-2_bold.nii", "task-x_res-3_bold.nii", "--filter res=2", {"res": ["2"]}),
        ("task-x_echo-1_bold.nii", "task-x_echo-2_bold.nii", "echo: 1, 2", {"echo": ["1"]}),
        ("task-x_den-91k_bold.dtseries.nii", "task-x_hemi-L_bold.func.gii", "cifti, gifti", {"format": ["cifti"]}),
    ],
)
def test_an_ambiguous_choice_lists_the_options(folder, first, second, message, choice):
    root = folder(f"sub-1_{first}", f"sub-1_{second}")
    with pytest.raises(InputError, match=message):
        open_dataset(root)
    assert names(open_dataset(root, choice)) == {"1": [f"sub-1_{first}"]}


@pytest.mark.parametrize(
    ("usual", "other"),
    [("desc-preproc", "desc-smoothAROMAnonaggr"), ("desc-preproc", "echo-1_desc-preproc"), ("part-mag", "part-phase")],
)
def test_the_usual_version_needs_no_choice(folder, usual, other):
    root = folder(f"sub-1_task-x_{usual}_bold.nii", f"sub-1_task-x_{other}_bold.nii")
    assert names(open_dataset(root)) == {"1": [f"sub-1_task-x_{usual}_bold.nii"]}
    with pytest.raises(InputError, match="differ in"):  # Now it would drop a subject.
        open_dataset(folder(f"sub-2_task-x_{other}_bold.nii"))


def test_a_choice_that_leaves_someone_out_says_so(folder):
    root = folder("sub-1_task-x_space-A_bold.nii", "sub-2_task-x_space-B_bold.nii")
    (root / "sub-3").mkdir()  # As DataLad leaves a subdataset that was not installed.
    with pytest.warns(UserWarning, match="Left out.*: 2, 3"):
        open_dataset(root, {"space": ["A"]})


def test_hemispheres_pair_and_copies_are_refused(folder):
    halves = [f"sub-1_task-x_hemi-{side}_space-fsaverage5_bold.func.gii" for side in "LR"]
    root = folder(*halves, "sub-1_task-y_bold.nii", "sub-1_task-y_bold.nii.gz")
    assert names(open_dataset(root, {"task": ["x"]})) == {"1": [" ".join(halves)]}
    with pytest.raises(InputError, match="same scan"):
        open_dataset(root, {"task": ["y"]})


def test_each_run_gets_its_own_companions(folder):
    root = folder(
        *(f"sub-1_task-x_run-{run}_space-MNI_desc-preproc_bold.nii.gz" for run in (1, 2)),
        *(f"sub-1_task-x_run-{run}_desc-brain_mask.nii.gz" for run in (1, 2)),
        "sub-1_task-x_run-1_space-MNI_desc-brain_mask.nii.gz",
        "sub-1_task-x_run-1_desc-confounds_regressors.tsv",
        "sub-1_task-x_run-02_events.tsv",
        "task-x_events.tsv",
    )
    dataset = open_dataset(root)
    assert [path.name for path in dataset.events()["1"]] == ["task-x_events.tsv", "sub-1_task-x_run-02_events.tsv"]
    assert dataset.each(BidsRun.mask) == {
        "1": [root / "sub-1/func/sub-1_task-x_run-1_space-MNI_desc-brain_mask.nii.gz", None]
    }
    with pytest.raises(InputError, match=r"run-2.* has no confounds"):
        dataset.confounds()


def test_a_derivative_finds_its_raw_events_and_one_mask(study):
    dataset = open_dataset(study / "derivatives/fmriprep", {"sub": ["10"]})
    assert dataset.events() == {"10": [study / "sub-10/func/sub-10_task-tap_run-01_events.tsv"]}
    assert np.count_nonzero(dataset.mask().dataobj) == 6 * 6 * 4
    with pytest.raises(InputError, match=r"Did you mean .*fmriprep"):
        open_dataset(study / "derivatives")


def test_haxby(shared):
    dataset = open_dataset(shared("data/haxby"))
    assert [path.name[-17:-11] for path in dataset.events()["01"]] == [f"run-{run:02}" for run in range(1, 13)]
    assert sidecar(dataset.subjects["01"][0].files[0])["RepetitionTime"] == 2.5


def test_early_fmripreps_surfaces_have_no_suffix(folder):
    files = [f"sub-01_task-x_space-fsaverage5_hemi-{side}.func.gii" for side in "LR"]
    assert names(open_dataset(folder(*files))) == {"01": [" ".join(files)]}
