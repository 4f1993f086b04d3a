"""The report as a file: what it holds, how large it grows, and how it is written."""

import base64
import json
import re
import zlib
from dataclasses import replace
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

import tlsdl
from tlsdl.cli import main
from tlsdl.inputs.spaces import Bare, Grid
from tlsdl.report import content, summaries, write_report
from tlsdl.report.methods import describe_methods
from tlsdl.report.page import run_labels
from tlsdl.results.records import Subjects


def embedded(path, part="content"):
    return json.loads(re.search(f'<script id="{part}" [^>]*>(.*?)</script>', path.read_text("utf-8"))[1])


def unpacked(packed):
    return np.frombuffer(base64.b64decode(packed["bytes"]), np.int8) * packed["step"]


def test_a_saved_result_gives_the_same_page(fitted, tmp_path):
    folder = fitted.save(tmp_path / "out", report=True)
    again = tlsdl.load(folder).report(tmp_path)
    assert again == tmp_path / "report.html"
    assert embedded(again) == embedded(folder / "report.html")


def test_each_subject_is_loaded_once(fitted, tmp_path):
    loaded = []
    subjects = Subjects(fitted.subjects.names, lambda index: loaded.append(index) or fitted.subjects[index])
    replace(fitted, subjects=subjects).report(tmp_path)
    assert sorted(loaded) == [0, 1, 2]


def test_a_large_cohort_keeps_its_odd_scans_and_spikes_within_bounds(planted, tmp_path, monkeypatch):
    monkeypatch.setattr(summaries, "MOST_COURSE_BYTES", 12_000)
    monkeypatch.setattr(content, "MOST_PEOPLE", 4)
    monkeypatch.setattr(summaries, "MOST_TRACE_POINTS", 3000)
    spike = np.arange(300) == 127
    person = {"runs": [300], "columns": {"outlier": spike, "dvars": 1 + 8.0 * spike}}
    result = planted(Grid(np.ones((6, 6), bool)), np.eye(2, 36), [person] * 40)
    result.quality.loc[17, "warning"] = "It is noise."
    subjects = embedded(result.report(tmp_path))["subjects"]
    assert [sum(part in subject for subject in subjects) for part in ("maps", "raw", "dvars")] == [4, 10, 40]
    assert {"maps", "raw"} <= subjects[17].keys()
    for subject in subjects:
        dvars, flags = unpacked(subject["dvars"]), unpacked(subject["flags"])
        assert len(dvars) == 75 and dvars.max() == pytest.approx(9)
        assert np.flatnonzero(flags).tolist() == [dvars.argmax()] == [127 // 4]


def test_real_scans_that_are_noise_flipped_or_shifted_stand_out(shared, tmp_path):
    runs = [nib.load(path) for path in sorted(shared("data/rest").glob("sub-*"))[8:]]
    faults = {
        1: lambda values: np.random.default_rng(1000).normal(1000, 10, values.shape),
        4: lambda values: values[:, ::-1],
        9: lambda values: np.roll(values, 2, axis=1),
    }
    for index, spoil in faults.items():
        runs[index] = nib.Nifti1Image(spoil(runs[index].get_fdata()), runs[index].affine)
    result = tlsdl.fit(runs, K1=10, t_r=2, mask=shared("data/rest/mask.nii.gz"))
    subjects = embedded(result.report(tmp_path), "labels")["subjects"]
    assert [index for index, subject in enumerate(subjects) if subject["warning"]] == list(faults)
    lines = tlsdl.plotting.plot_quality(result, "noise_match").lines
    match = np.hstack([line.get_xydata().T for line in lines])
    assert sorted(match[0, match[1].argsort()[:3]]) == list(faults)


def test_a_failed_write_leaves_the_earlier_page(fitted, tmp_path, monkeypatch):
    (tmp_path / "report.html").write_text("earlier")

    def fill_the_disk(path, text, **_):
        path.write_bytes(text[:100].encode())
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_text", fill_the_disk)
    with pytest.raises(OSError, match=r"No space.*report\.html"):
        fitted.report(tmp_path / "report.html")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_data_are_never_replaced_by_a_report(fitted, tmp_path):
    (tmp_path / "bold.nii").write_text("data")
    with pytest.raises(tlsdl.InputError, match="not a web page"):
        fitted.report(tmp_path / "bold.nii")
    assert (tmp_path / "bold.nii").read_text() == "data"


def test_the_methods_state_what_was_done_and_only_that(fitted):
    plain = describe_methods(fitted)
    assert "3 runs from 3 subjects (80 frames a subject; repetition time 2 s; 576 voxels)" in plain.paragraph
    assert not re.search("drift|confound|censored|FWHM", plain.paragraph)
    changes = {"high_pass": 1 / 128, "smoothing_fwhm": 5.0, "max_displacement": 0.3, "dummy_frames": 4}
    settings = fitted.settings | {"method": "codl", "cleaning": fitted.settings["cleaning"] | changes}
    paragraph, _, references = describe_methods(replace(fitted, settings=settings))
    for phrase in "1/128 Hz", "5 voxels FWHM", "[1] above 0.3 mm", "dropped 4 frames", "(CODL) [2]":
        assert phrase in paragraph
    assert [reference.split()[0] for reference in references] == ["Power", "Mensch"]


def test_every_installed_method_is_described(fitted):
    from importlib.metadata import entry_points

    names = [entry.load().name for entry in entry_points(group="tlsdl.methods")]
    for name in [*names, "default", "paper", "apply"]:
        paragraph = describe_methods(replace(fitted, settings=fitted.settings | {"method": name})).paragraph
        assert f"the {name} method" not in paragraph and "[@" not in paragraph


def test_units_too_large_to_square_are_drawn_like_any(planted, tmp_path):
    maps = np.random.default_rng(0).laplace(size=(2, 50))
    small, large = (embedded(planted(Bare(50), maps * gain).report(tmp_path)) for gain in (1, 2.0**70))
    assert small["networks"] == large["networks"]
    small, large = (each["viewer"]["group"][1]["raw"] for each in (small, large))
    assert small["bytes"] == large["bytes"] and large["step"] == small["step"] * 2.0**70


def test_the_page_keeps_within_its_size_and_group_maps_keep_every_voxel(planted, tmp_path, monkeypatch):
    monkeypatch.setattr(content, "MOST_CONTENT", 500_000)
    space = Grid(np.ones((40, 40, 40), bool))
    result = planted(space, np.random.default_rng(0).laplace(size=(4, space.size)), [{}] * 30)
    held = embedded(result.report(tmp_path))
    assert len(json.dumps(held)) < 500_000 and "3 voxels a side" in held["viewer"]["coarseness"]
    stored = held["viewer"]["group"][0]["raw"]
    assert len(zlib.decompress(base64.b64decode(stored["bytes"]))) == space.size * stored["planes"]
    assert 1 <= sum("maps" in subject for subject in held["subjects"]) < 24
    with pytest.raises(tlsdl.InputError, match="Choose fewer"):
        result.report(tmp_path, subjects=range(30))


def test_subjects_chooses_whose_maps_the_page_holds(fitted, tmp_path, capsys):
    folder = fitted.save(tmp_path / "out")
    for names, status in ("unnamed-03,sub-unnamed-01", 0), ("nobody", 1):
        with pytest.raises(SystemExit) as stop:
            main(["report", str(folder), "--subjects", names])
        assert stop.value.code == status
    assert ["maps" in subject for subject in embedded(folder / "report.html")["subjects"]] == [True, False, True]
    assert "There is no subject 'nobody'" in capsys.readouterr().err


def test_an_earlier_page_of_the_same_fit_saves_the_work(fitted, tmp_path):
    earlier = fitted.report(tmp_path / "earlier.html", subjects=[1])
    renamed = replace(fitted, components=fitted.components.assign(name=list("abcd"), noise=[True, False] * 2))
    afresh = write_report(renamed, tmp_path, [1]).read_text("utf-8")
    unreadable = replace(renamed, subjects=Subjects(fitted.subjects.names, None))
    assert write_report(unreadable, tmp_path, earlier=earlier).read_text("utf-8") == afresh
    other = replace(fitted, group=replace(fitted.group, weighted_maps=-fitted.group.weighted_maps))
    assert embedded(write_report(other, tmp_path, earlier=earlier))["chosen"] is None
    earlier.write_bytes(earlier.read_bytes()[:-80_000])
    assert embedded(write_report(fitted, tmp_path, earlier=earlier))["chosen"] is None


@pytest.mark.parametrize(
    ("paths", "labels"),
    [
        (["sub-1_task-a_run-1_bold.nii", "sub-1_task-b_run-1_bold.nii"], ["task-a", "task-b"]),
        (["s/REST1_LR/func.nii.gz", "s/REST1_RL/func.nii.gz"], ["REST1_LR", "REST1_RL"]),
        (["rest.nii", "rest_again.nii"], ["rest", "again"]),
        (["sub-1_bold.nii.gz"], ["sub-1_bold"]),
    ],
)
def test_runs_are_labelled_by_what_tells_them_apart(paths, labels):
    assert run_labels([[path] for path in paths]) == labels and run_labels([[], []]) == []
