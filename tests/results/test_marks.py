import json
import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

import tlsdl
from simulation import simulate
from tlsdl import InputError
from tlsdl.cli import main
from tlsdl.inputs.spaces import Gifti
from tlsdl.quality.description import COLUMNS
from tlsdl.results import relabelling
from tlsdl.results.marks import marks_header
from tlsdl.results.selection import noise_rows, typed_noise


def run(*words):
    with pytest.raises(SystemExit) as stop:
        main([str(word) for word in words])
    return stop.value.code


def contents(folder):
    return {path: (path.stat().st_ino, path.read_bytes()) for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A saved fit of files, in which one source flickers from frame to frame."""
    folder = tmp_path_factory.mktemp("marks")
    cohort = simulate(rho=6, subjects=2, frames=80, side=24, common=(3, 6, 8), own=(), outlier_frames=())
    flicker = np.outer(np.sin(2.6 * np.arange(80)), np.pad(np.ones((4, 4)), ((0, 20), (0, 20))))
    for number, frames in enumerate(cohort.runs):
        np.save(folder / f"sub-{number}.npy", frames + 6 * frames.std() * flicker)
    return tlsdl.fit(sorted(folder.glob("*.npy")), 4, mask=cohort.mask, t_r=2.0).save(folder / "result", report=True)


@pytest.fixture
def saved(original, tmp_path):
    return Path(shutil.copytree(original, tmp_path / "result"))


def test_auto_removes_the_artefact_and_marks_nothing(saved, tmp_path):
    assert run("denoise", saved, "-o", tmp_path / "clean", "--noise", "auto") == 0
    result = tlsdl.load(saved)
    before, after = np.load(result.settings["inputs"][0]["files"][0][0]), np.load(min(tmp_path.glob("clean/*/*.npy")))
    assert len(noise_rows(result, "auto")) == 1 and not result.components["noise"].any()
    assert after[:, 0].var() < 0.1 * before[:, 0].var() and after[:, 200:].var() > 0.95 * before[:, 200:].var()


def test_auto_without_artefacts_copies_the_runs_and_says_so(saved, tmp_path):
    result = tlsdl.load(saved)
    result.components["artefact"] = 0.5
    with pytest.warns(UserWarning, match="unchanged"):
        files = result.denoise(components="auto", folder=tmp_path / "clean")
    np.testing.assert_allclose(np.load(files[0]), np.load(result.settings["inputs"][0]["files"][0][0]), atol=1e-5)


def test_choices_of_noise_combine(saved, tmp_path):
    result, path = tlsdl.load(saved), tmp_path / "my, marks.json"
    result.components["artefact"] = [0, 0, 0.9, 0]
    path.write_text(json.dumps(marks_header(result) | {"noise": [1]}))
    assert typed_noise(result, ["auto,4", str(path)]) == [0, 2, 3] and typed_noise(result, ["none"]) == []
    assert noise_rows(result, path) == [0] and noise_rows(result, ["component 2", 3]) == [1, 3]


@pytest.mark.parametrize(
    ("change", "message"),
    [({"result": "0"}, "another result"), ({"format": 1}, "not a marks file"), ({"noise": [0]}, "from 1 to 4")],
)
def test_a_wrong_marks_file_is_refused_and_changes_nothing(saved, tmp_path, capsys, change, message):
    path, before = tmp_path / "marks.json", contents(saved)
    path.write_text(json.dumps(marks_header(tlsdl.load(saved)) | {"noise": [1]} | change))
    for command in ("label", saved), ("denoise", saved, "-o", tmp_path / "clean"):
        assert run(*command, "--noise", path) == 1 and message in capsys.readouterr().err
    assert contents(saved) == before and not (tmp_path / "clean").exists()


def test_label_marks_and_names_without_touching_the_maps(saved, tmp_path):
    before, earlier = contents(saved), tlsdl.load(saved)
    courses = earlier.subjects[1].time_courses
    np.save(tmp_path / "mine.npy", earlier.group.maps[1])
    assert run("label", saved, "--templates", tmp_path / "mine.npy", "--noise", "1,3") == 0
    after, result = contents(saved), tlsdl.load(saved)
    assert after.keys() == before.keys() and all(after[path] == before[path] for path in after if path.suffix == ".npy")
    assert list(result.components["noise"]) == [True, False, True, False] and result.components["name"][1] == "mine"
    assert (
        "mine" in pd.read_csv(saved / "sub-1/sub-1_mixing.tsv", sep="\t") and b"mine" in after[saved / "report.html"][1]
    )
    assert np.array_equal(result.subjects[1].time_courses, courses) and result.subjects[1].present.any()
    assert run("label", saved, "--noise", "none") == 0 and not tlsdl.load(saved).components["noise"].any()
    listed = json.loads((saved / "decomposition.json").read_text())["files"]
    assert {saved / name for name in [*listed, "decomposition.json"]} == after.keys()


def test_a_failed_relabelling_changes_nothing(saved):
    before, result = contents(saved), tlsdl.load(saved)
    result.components.loc[0, "name"] = "new"

    def full(path):
        raise OSError(28, "No space left on device")

    with pytest.raises(OSError, match="Nothing there was changed"):
        relabelling.save_labels(result, saved, full)
    result.quality["variance_explained"] /= 2
    with pytest.raises(InputError, match="no longer holds the fit"):
        relabelling.save_labels(result, saved, result.report)
    assert contents(saved) == before


def test_surface_files_hold_names_and_so_follow_them(planted, tmp_path):
    result = tlsdl.Result(**vars(planted(Gifti({"CortexLeft": 50}), np.eye(2, 50))))
    result = tlsdl.load(result.save(tmp_path / "out"))
    result.components.loc[0, "name"] = "new"
    relabelling.save_labels(result, tmp_path / "out", result.report)
    assert nib.load(tmp_path / "out/sub-01/sub-01_hemi-L_components.func.gii").darrays[0].meta["Name"] == "new"


@pytest.mark.parametrize("version", [1, 2, 3])
def test_earlier_results_gain_the_columns_through_label(version, tmp_path):
    folder = shutil.copytree(Path(__file__).with_name(f"format{version}"), tmp_path / "old")
    before = tlsdl.load(folder)
    maps = before.subjects[0].raw_maps
    with pytest.raises(InputError, match="tlsdl label"):
        noise_rows(before, "auto")
    assert run("label", folder, "--no-task") == 0
    after = tlsdl.load(folder)
    pd.testing.assert_frame_equal(after.components.drop(columns=COLUMNS), before.components)
    assert after.components["artefact"].between(0, 1).all() and np.array_equal(after.subjects[0].raw_maps, maps)


def test_apply_keeps_the_models_description(saved):
    model = tlsdl.load(saved)
    applied = model.transform([model.settings["inputs"][0]["files"][0][0]], t_r=2.0)
    pd.testing.assert_frame_equal(applied.components[COLUMNS], model.components[COLUMNS])


def test_label_describes_an_image_of_maps(shared, tmp_path, capsys):
    folder, out = shared("data/components"), tmp_path / "table.tsv"
    words = "label", folder / "melodic_IC.nii.gz", "--time-courses", folder / "melodic_mix", "--t-r", 2, "-o", out
    assert run(*words) == 0 and "right frontoparietal" in capsys.readouterr().out
    table = pd.read_csv(out, sep="\t")
    assert list(table) == ["number", "name", *COLUMNS] and table["system"][19] == "visual"
    assert run(*words) == 1 and run(*words[:2], "--noise", "auto") == 1
