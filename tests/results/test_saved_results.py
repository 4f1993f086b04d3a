import json
import os
import pickle
from dataclasses import fields, replace
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tlsdl
from tlsdl import InputError
from tlsdl.cohort import SubjectPrior
from tlsdl.inputs.spaces import Bare, Cifti, Gifti, Grid
from tlsdl.results.saving import reserve
from tlsdl.results.tsv import read_table, write_table


def assert_same(first, second):
    if isinstance(first, pd.DataFrame):
        pd.testing.assert_frame_equal(first, second, check_exact=True)
    elif isinstance(first, np.ndarray):
        np.testing.assert_array_equal(first, second, strict=True)
    else:
        assert first == second


def assert_same_result(first, second):
    assert first.subjects.names == second.subjects.names
    for ours, theirs in [(first.group, second.group), *zip(first.subjects, second.subjects)]:
        for field in fields(ours):
            assert_same(getattr(ours, field.name), getattr(theirs, field.name))
    for field in fields(first):
        if field.name not in ("group", "subjects", "space"):
            assert_same(getattr(first, field.name), getattr(second, field.name))
    assert type(first.space) is type(second.space)
    for name in "mask", "affine":
        assert_same(getattr(first.space, name, None), getattr(second.space, name, None))


@pytest.mark.parametrize(
    ("space", "file"),
    [
        (None, "group_components.nii.gz"),
        (Bare(7), "group_components.npy"),
        (Grid(np.eye(3, dtype=bool)), "group_components.npy"),
        (Gifti({"CortexLeft": 4, "CortexRight": 3}), "group_hemi-L_components.func.gii"),
        (Cifti(nib.cifti2.BrainModelAxis.from_surface([0, 2, 3], 5, "CortexLeft")), "group_components.dscalar.nii"),
    ],
)
def test_a_result_comes_back_whole(made, tmp_path, space, file):
    result = made(space=space)
    assert (result.save(tmp_path / "out") / file).is_file()
    assert_same_result(tlsdl.load(tmp_path / "out"), result)


def test_the_priors_file_numbers_components_as_the_networks_file_does(made, tmp_path):
    result = made()
    result.priors = pd.concat([result.priors, result.priors.assign(component=1)], ignore_index=True)
    assert_same_result(tlsdl.load(result.save(tmp_path)), result)
    lines = (tmp_path / "group_priors.tsv").read_text().splitlines()
    assert [line.split("\t")[2] for line in lines] == ["component", "n/a", "2"]


@pytest.mark.parametrize("version", [1, 2, 3])
def test_every_format_still_opens(made, version):
    """Each folder was written by the first release of its format. Never write one again."""
    saved, expected = tlsdl.load(Path(__file__).parent / f"format{version}"), made(learned=version >= 3)
    for ours, theirs in [(saved.group, expected.group), *zip(saved.subjects, expected.subjects, strict=True)]:
        for field in fields(ours):
            found, wanted = getattr(ours, field.name), getattr(theirs, field.name)
            if isinstance(wanted, pd.DataFrame):
                pd.testing.assert_frame_equal(found, wanted)
            elif isinstance(wanted, SubjectPrior):
                assert all(vars(found)[name] == pytest.approx(values) for name, values in vars(wanted).items())
            else:
                assert found == (pytest.approx(wanted) if isinstance(wanted, np.ndarray) else wanted)
    for name in "components", "quality", "priors", "settings", "convergence", "notes":
        assert_same(getattr(saved, name), getattr(expected, name))
    assert_same(saved.space.affine, expected.space.affine)


def test_a_newer_format_says_to_upgrade(made, tmp_path):
    manifest = made().save(tmp_path) / "decomposition.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 99}))
    with pytest.raises(InputError, match="Upgrade"):
        tlsdl.load(tmp_path)


@given(st.lists(st.text("a1 é=-'\"\t\r\n/") | st.sampled_from(["n/a", "'", "=1"])))
def test_any_text_stays_text(tmp_path_factory, words):
    path = tmp_path_factory.getbasetemp() / "words.tsv"
    assert read_table(path, write_table(path, pd.DataFrame({"=a": words})))["=a"].to_list() == words


def test_added_columns_keep_their_types(made, tmp_path):
    result = made()
    result.components = result.components.assign(
        kind=pd.Categorical(["b", "a"]), count=pd.array([None, 3], "Int64"), label=["x", None], size=[np.inf, -1e-300]
    )
    assert_same_result(tlsdl.load(result.save(tmp_path)), result)


def test_names_stay_inside_the_folder_and_out_of_formulas(made, tmp_path):
    result = made(["../../x", "X", "x", "=1+1", "日本", "sub-01_ses-a", "01", "a" * 300])
    assert_same_result(tlsdl.load(result.save(tmp_path / "deep/out")), result)
    assert os.listdir(tmp_path) == ["deep"]
    assert os.listdir(tmp_path / "deep") == ["out"]
    assert (tmp_path / "deep/out/sub-01/ses-a/sub-01_ses-a_mixing.tsv").is_file()
    assert len({path.name.lower() for path in (tmp_path / "deep/out").rglob("*_frames.tsv")}) == 8
    assert "\n'=1+1\t" in (tmp_path / "deep/out/group_quality.tsv").read_text()


def test_time_courses_are_read_without_the_maps(made, tmp_path):
    subject = tlsdl.load(made().save(tmp_path)).subjects["007"]
    assert_same(replace(subject, name="copy").maps, pickle.loads(pickle.dumps(subject)).maps)
    (tmp_path / "sub-007/sub-007_components.nii.gz").unlink()
    subject = tlsdl.load(tmp_path).subjects["007"]
    assert_same(subject.time_courses, made().subjects[0].time_courses)
    with pytest.raises(InputError, match="sub-007_components"):
        _ = subject.maps


def test_noise_can_be_marked_in_a_sorted_spreadsheet(made, tmp_path):
    path = made().save(tmp_path) / "group_networks.tsv"
    table = pd.read_csv(path, sep="\t", dtype=str, keep_default_na=False).assign(noise=["TRUE", "0"])
    table[::-1].to_csv(path, sep="\t", index=False, encoding="utf-8-sig")
    assert_same(tlsdl.load(tmp_path).components, made().components.assign(noise=[True, False]))
    table.assign(noise="perhaps").to_csv(path, sep="\t", index=False)
    with pytest.raises(InputError, match=r"group_networks\.tsv.*perhaps"):
        tlsdl.load(tmp_path)


def test_overwriting_replaces_our_files_and_no_others(made, tmp_path, contents):
    made().save(tmp_path)
    (tmp_path / "sub-007/notes.txt").write_text("mine")
    (tmp_path / "report.html").write_text('<meta name="generator" content="tlsdl 0.1">')
    before = contents(tmp_path)
    with pytest.raises(InputError, match="--overwrite"):
        made(["a"]).save(tmp_path)
    assert contents(tmp_path) == before
    made(["a"], seed=1).save(tmp_path, overwrite=True)
    assert_same_result(tlsdl.load(tmp_path), made(["a"], seed=1))
    assert os.listdir(tmp_path / "sub-007") == ["notes.txt"]
    assert not (tmp_path / "sub-NA").exists()
    assert not (tmp_path / "report.html").exists()


@pytest.mark.parametrize("name", ["dataset_description.json", "mask.nii.gz", "sub-NA/sub-NA_mixing.tsv", "sub-NA"])
def test_a_users_file_in_the_way_stops_the_write(made, tmp_path, contents, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(InputError, match="in the way"):
        made().save(tmp_path, overwrite=True)
    assert contents(tmp_path) == before


def test_a_manifest_cannot_have_outside_files_deleted(made, tmp_path):
    manifest = made().save(tmp_path / "out") / "decomposition.json"
    (tmp_path / "thesis.tex").write_text("mine")
    description = json.loads(manifest.read_text())
    description["files"] += ["../thesis.tex", str(tmp_path / "thesis.tex")]
    manifest.write_text(json.dumps(description))
    made().save(tmp_path / "out", overwrite=True)
    assert (tmp_path / "thesis.tex").exists()


def test_a_loaded_result_can_be_saved_over_itself(made, tmp_path):
    loaded = tlsdl.load(made().save(tmp_path))
    loaded.components["noise"] = True
    loaded.save(tmp_path, overwrite=True)
    assert_same_result(tlsdl.load(tmp_path), loaded)
    assert_same(loaded.subjects[1].maps, made().subjects[1].maps)


def test_two_fits_are_never_mixed(made, tmp_path):
    subject = tlsdl.load(made().save(tmp_path)).subjects[0]
    (tmp_path / "statistics").mkdir()
    with pytest.warns(UserWarning, match="from the earlier fit"):
        made(seed=1).save(tmp_path, overwrite=True)
    with pytest.raises(InputError, match="another fit"):
        _ = subject.maps


def test_a_report_that_fails_does_not_cost_the_fit(made, tmp_path, monkeypatch):
    monkeypatch.setattr(tlsdl.Result, "report", lambda *_: 1 / 0)
    with pytest.warns(UserWarning, match="without its report"), pytest.raises(ZeroDivisionError):
        made().save(tmp_path, report=True)
    assert_same_result(tlsdl.load(tmp_path), made())


def test_one_writer_at_a_time(made, tmp_path):
    with reserve(tmp_path / "out", False), pytest.raises(InputError, match="Another tlsdl process"):
        made().save(tmp_path / "out", overwrite=True)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("moves", [0, 3, 9])
def test_a_write_killed_while_moving_files_is_completed(made, tmp_path, monkeypatch, moves):
    made().save(tmp_path)
    (tmp_path / "sub-007/notes.txt").write_text("mine")
    left, move = iter(range(moves)), Path.replace

    def move_until_killed(source, target):
        if next(left, None) is None:
            raise SystemExit
        return move(source, target)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Path, "replace", move_until_killed)
        made(seed=1).save(tmp_path, overwrite=True)
    assert not (tmp_path / "decomposition.json").exists()
    assert_same_result(tlsdl.load(tmp_path), made(seed=1))


@pytest.mark.parametrize(
    ("space", "limit"),
    # In the last case, only the final bytes of the largest files do not fit.
    [(None, 0), (None, 150), (None, 1500), (Gifti({"CortexLeft": 900}), 2500), (Bare(3000), 9000), (Bare(3000), 24100)],
)
def test_a_full_disk_leaves_the_earlier_result(made, tmp_path, contents, space, limit):
    resource = pytest.importorskip("resource")
    before, usual = contents(made().save(tmp_path)), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, usual[1]))
    try:
        with pytest.raises(OSError, match="Nothing there was changed"):
            made(seed=1, space=space).save(tmp_path, overwrite=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert contents(tmp_path) == before


KEYED = [
    "group_quality",
    "group_priors",
    "sub-007/sub-007_networks",
    "sub-007/sub-007_frames",
    "sub-007/sub-007_trials",
]
UNKEYED = ["group_mixing", "sub-007/sub-007_mixing", "sub-007/sub-007_desc-raw_mixing", "sub-007/sub-007_design"]


def resave(path, change):
    change(pd.read_csv(path, sep="\t", dtype=str, keep_default_na=False)).to_csv(path, sep="\t", index=False)


@pytest.mark.parametrize("name", KEYED)
def test_sorting_a_table_changes_nothing(made, tmp_path, name):
    result = made()
    result.priors = pd.concat([result.priors, result.priors.assign(name="b", component=1)], ignore_index=True)
    resave(result.save(tmp_path) / f"{name}.tsv", lambda table: table[::-1].replace({"007": "7"}))
    assert_same_result(tlsdl.load(tmp_path), result)


@pytest.mark.parametrize(
    ("name", "rows"),
    [*((name, slice(-1)) for name in KEYED + UNKEYED), *((name, slice(None, None, -1)) for name in UNKEYED)],
)
def test_a_table_that_was_cut_or_cannot_be_put_back_in_order_is_named(made, tmp_path, name, rows):
    resave(made().save(tmp_path) / f"{name}.tsv", lambda table: table[rows])
    with pytest.raises(InputError, match=f"{name}.tsv"):
        assert_same_result(tlsdl.load(tmp_path), made())
