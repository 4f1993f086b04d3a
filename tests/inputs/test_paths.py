"""Every option finds its files as the runs do, and a file that is there is used or named."""

import errno
import gzip
import os
import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

import tlsdl
from tlsdl import InputError
from tlsdl.inputs.bids import sidecar
from tlsdl.inputs.dataset import open_dataset
from tlsdl.inputs.events import read_task
from tlsdl.inputs.subjects import open_run


@pytest.fixture
def home(study, tmp_path, monkeypatch):
    """A copy of the study as the home folder, with the hidden twin that macOS leaves for every file."""
    shutil.copytree(study, tmp_path, dirs_exist_ok=True)
    for path in [path for path in tmp_path.rglob("*") if path.is_file()]:
        path.with_name(f"._{path.name}").write_bytes(b"\0\5\26\7")
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path


def test_patterns_the_home_folder_and_hidden_files(home, tlsdl_command):
    func = "derivatives/fmriprep/sub-*/func"
    given = {"mask": f"~/{func}/sub-01*mask.nii.gz", "confounds": f"~/{func}/*.tsv", "events": "~/*/func/*events.tsv"}
    result = tlsdl.fit(f"~/{func}/*bold.nii.gz", 3, spatial_priors=f"~/{func}/*mask.nii.gz", **given)
    assert [subject.events["onset"][0] for subject in result.subjects] == [20, 21, 22]
    assert len(result.priors) == 3 and "trans_x" in result.settings["inputs"][0]["confound_names"][0]
    lists = {name: sorted(home.glob(pattern[2:])) for name, pattern in given.items() if name != "mask"}
    listed = tlsdl.fit(sorted(home.glob(f"{func}/*bold.nii.gz")), 3, mask=given["mask"], **lists)
    assert listed.settings["inputs"] == result.settings["inputs"]

    words = [word for name, pattern in given.items() for word in (f"--{name}", pattern)]
    assert tlsdl_command("fit", f"~/{func}/*bold.nii.gz", "-o", "~/out", "-k", 3, *words)[0] == 0
    np.testing.assert_allclose(tlsdl.load("~/out").group.maps, listed.group.maps)
    assert tlsdl_command("apply", "~/out", f"~/{func}/*bold.nii.gz", "-o", "~/new", *words[2:])[0] == 0
    assert tlsdl_command("report", "~/out", report=True)[0] == 0
    with pytest.raises(InputError, match="one file is needed"):
        tlsdl.fit(f"~/{func}/*bold.nii.gz", 3, mask=f"~/{func}/*mask.nii.gz")


def test_a_repeated_option_loses_nothing(home, tlsdl_command):
    command = "bids", home / "derivatives/fmriprep", home / "out", "group", "-k", 3
    assert tlsdl_command(*command, "--confound-strategy", "motion", "--confound-strategy", "csf")[0] == 0
    assert tlsdl.load(home / "out").settings["inputs"][0]["confounds"] == [7]
    assert "Error: --raw-dir takes one value" in tlsdl_command(*command, "--raw-dir", "a", "--raw-dir", "b")[1]
    assert "The last is used" in tlsdl_command(*command, "-k", 2)[1]
    mask = next(home.rglob("sub*mask.nii.gz"))
    assert "mask has 2 images" in tlsdl_command(*command, "--overwrite", "--mask", mask, "--mask", mask)[1]


@pytest.mark.parametrize(
    "name",
    [
        "task-tap_bold.json",
        "dataset_description.json",
        "sub-01/func/sub-01_task-tap_events.tsv",
        "sub-03",
        "sub-01/ses-2",
    ],
)
def test_a_dead_link_is_an_error(home, tlsdl_command, name):
    link = home / "derivatives/fmriprep" / name
    link.unlink(missing_ok=True)
    link.symlink_to(home / "annex/absent")
    status, output = tlsdl_command("bids", home / "derivatives/fmriprep", home / "out", "group", "-k", 3)
    assert status == 1 and f"{name} is a link" in output


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("desc-confounds_timeseries.tsv", "bold_confounds.tsv"),
        ("timeseries.tsv", "timeseries.csv"),
        ("events.tsv", "events.csv"),
        ("events.tsv", "Event.tsv"),
        ("desc-brain_mask", "brainmask"),
        ("10_task-tap_run-1_space-MNI152Lin_desc-preproc_bold", "10_task-tap_BOLD"),
    ],
)
def test_a_file_that_is_not_read_is_named(home, old, new):
    for path in list(home.rglob(f"sub*{old}*")):
        path.rename(path.with_name(path.name.replace(old, new)))
    with pytest.warns(UserWarning) as warned:
        dataset = open_dataset(home / "derivatives/fmriprep")
        dataset.confounds(), dataset.events(), dataset.mask()
    assert any(new in note for note in dataset.notes)
    assert [str(each.message) for each in warned] == dataset.notes


def test_a_tidy_dataset_has_no_notes(home):
    dataset = open_dataset(home / "derivatives/fmriprep")
    assert dataset.confounds() and dataset.events() and dataset.mask() and not dataset.notes


def test_confounds_beside_a_run_are_named_if_not_given(home):
    runs = home / "derivatives/fmriprep/sub-*/func/*bold.nii.gz"
    assert "desc-confounds" in " ".join(tlsdl.fit(runs, 3).notes)
    assert "desc-confounds" not in " ".join(tlsdl.fit(runs, 3, confound_strategy="none").notes)


def test_companions_with_other_endings(tmp_path):
    (tmp_path / "run.nii.json").write_text('{"RepetitionTime": 2}')
    assert sidecar(tmp_path / "run.nii.gz") == {"RepetitionTime": 2}
    for name in "go.TXT", "stop.1D", "._go.txt", ".DS_Store":
        (tmp_path / name).write_text("4 2 1\n")
    with pytest.warns(UserWarning, match=r"not run\.nii\.json, stop\.1D\.$"):
        assert list(read_task(tmp_path, 50, 2.0).design) == ["go"]


def test_a_name_that_is_not_utf_8(tmp_path, write_run, tlsdl_command):
    for seed, name in enumerate([b"m\xfcller.nii", b"m\xf6ller.nii"]):
        write_run(tmp_path / os.fsdecode(name), seed)
    out = tmp_path / os.fsdecode(b"r\xe9sultat")
    assert tlsdl_command("fit", tmp_path / "*.nii", "-o", out, "-k", 3, "--t-r", 2, report=True)[0] == 0
    assert tlsdl.load(out).subjects.names == [r"m\xf6ller", r"m\xfcller"]
    assert (
        tlsdl_command("stats", out)[0] == tlsdl_command("denoise", out, "-o", tmp_path / "clean", "--noise", 1)[0] == 0
    )


@pytest.mark.parametrize("number", [errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP])
def test_a_file_system_without_locks(made, tmp_path, monkeypatch, number):
    def refuse(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refuse)
    assert len(tlsdl.load(made().save(tmp_path)).subjects) == 2
    assert not list(tmp_path.glob(".tlsdl*"))


def test_formats_that_nibabel_ships():
    data = Path(nib.__file__).parent / "tests/data"
    for name in "minc2_4d.mnc", "minc1_4d.mnc":
        with pytest.raises(InputError, match="MINC"):
            tlsdl.fit(data / name, 1)
    assert open_run(data / "phantom_EPI_asc_CLEAR_2_1.PAR").header_t_r == 2


def test_a_tilde_that_is_no_home_folder(tmp_path, write_run, tlsdl_command, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_run(tmp_path / "~run.nii", 0)
    assert tlsdl_command("fit", "~run.nii", "-o", "~new", "-k", 3, "--t-r", 2, "--work-dir", "~scratch")[0] == 0
    assert tlsdl.load("~new").subjects.names == ["~run"]


def test_a_pattern_for_a_saved_result(tmp_path, write_run, tlsdl_command):
    write_run(tmp_path / "run.nii", 0)
    tlsdl.fit(tmp_path / "run.nii", 3, t_r=2).save(tmp_path / "out")
    assert tlsdl_command("stats", tmp_path / "o*")[0] == tlsdl_command("report", tmp_path / "o*", report=True)[0] == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "run.nii"]


@pytest.mark.parametrize("options", [{"mask": []}, {"confound_strategy": 5}])
def test_odd_options_get_a_message(tmp_path, write_run, options):
    write_run(tmp_path / "run.nii", 0)
    with pytest.raises(InputError, match=r"mask has 0|no confound"):
        tlsdl.fit(tmp_path / "run.nii", 3, t_r=2, confounds=np.sin(np.arange(70)), **options)


@pytest.mark.parametrize("text", ['{"StartTime": "soon"}', '{"StartTime": [1]}', '{"VolumeTiming": 2}'])
def test_a_sidecar_of_the_wrong_types_gets_a_message(tmp_path, write_run, text):
    write_run(tmp_path / "run.nii", 0)
    (tmp_path / "run.json").write_text(text)
    with pytest.raises(InputError, match="sidecar"):
        tlsdl.fit(tmp_path / "run.nii", 3, t_r=2, events={"go": np.array([[4, 2, 1]])})


@pytest.mark.parametrize("ending", [".mgz", ".mgh", ".HEAD", ".PAR", ".nii.bz2", ".npy", ".func.gii", ".ptseries.nii"])
@pytest.mark.parametrize("content", [b"", bytes(range(256)) * 4, gzip.compress(bytes(400))], ids=len)
def test_a_file_that_is_no_image_gets_a_message(tmp_path, ending, content):
    (tmp_path / f"run{ending}").write_bytes(content)
    with pytest.raises(InputError, match="run"):
        tlsdl.fit(tmp_path / f"run{ending}", 3, t_r=2)
