"""A subject never gets another's row, table or name."""

import json
import shutil

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

import tlsdl
from tlsdl import InputError, stats
from tlsdl.inputs.subjects import open_subjects

PEOPLE = pd.DataFrame({"participant_id": [f"sub-0{n}" for n in range(1, 7)], "group": ["patient", "control"] * 3})


@pytest.fixture(scope="module")
def by_group(tmp_path_factory, write_run):
    root = tmp_path_factory.mktemp("groups")
    for seed, (person, group) in enumerate(PEOPLE.to_numpy()):
        write_run(root / group / person / "rest.nii", seed)
    return sorted(root.glob("*/*/rest.nii"))


def test_names_that_were_made_up_match_no_row(by_group):
    result = tlsdl.fit([nib.load(path).get_fdata().reshape(-1, 70).T for path in by_group], 3)
    for labels in PEOPLE["participant_id"], range(1, 7), [f"0{n}" for n in range(1, 7)]:
        with pytest.raises(InputError, match="Fit with names"):
            stats.compare(result, PEOPLE.assign(participant_id=labels), "group")
    assert stats.compare(result, PEOPLE.assign(participant_id=result.subjects.names), "group").people == 6


def test_the_command_line_takes_names(by_group, tlsdl_command, tmp_path):
    assert (
        tlsdl_command("fit", *by_group[:3], "-o", tmp_path, "-k", 3, "--t-r", 2, "--names", "a,b", "--names", "a")[0]
        == 0
    )
    assert tlsdl.load(tmp_path).quality["frames"].to_list() == [140, 70]


@pytest.mark.parametrize(("version", "expected"), [(2, "246135"), (3, "123456")])
def test_people_whom_an_earlier_release_numbered_get_their_names(by_group, tmp_path, version, expected):
    result = tlsdl.fit(by_group, 3, t_r=2, names=[f"0{n}" for n in range(1, 7)])
    manifest = result.save(tmp_path) / "decomposition.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": version, "notes": []}))
    loaded, names = tlsdl.load(tmp_path), [f"0{n}" for n in expected]
    assert loaded.subjects.names == list(loaded.quality["name"]) == [each.name for each in loaded.subjects] == names
    np.testing.assert_array_equal(stats.amplitudes(loaded), stats.amplitudes(result))
    assert len(loaded.denoise(None, [0], tmp_path / "clean")) == 6


def test_lists_in_different_orders_are_refused(by_group):
    subjects, tables = open_subjects(by_group), [path.with_name("motion.txt") for path in by_group]
    assert subjects.spread(tables, "confounds") == tables
    assert subjects.spread([tables[0]] * 6, "events") == [tables[0]] * 6
    with pytest.raises(InputError, match="another subject's"):
        subjects.spread(sorted(tables, key=lambda path: path.parent.name), "confounds")


def test_an_age_that_was_capped(tmp_path, by_group):
    ages = ["34", "89+", "61", "70", "45", "28"]
    PEOPLE.assign(age=ages).to_csv(tmp_path / "participants.tsv", sep="\t", index=False)
    result = tlsdl.fit(by_group, 3, t_r=2)
    exact = PEOPLE.assign(age=[34, 89, 61, 70, 45, 28])
    found, right = (stats.compare(result, table, "age") for table in (tmp_path / "participants.tsv", exact))
    np.testing.assert_array_equal(found.t, right.t)


def test_a_folder_of_a_sub_study_is_no_person(tmp_path, write_run):
    paths = [tmp_path / f"sub-study{number}/{name}.nii" for number, name in [(1, "ann"), (2, "bob"), (2, "cy")]]
    for seed, path in enumerate(paths):
        write_run(path, seed)
    assert open_subjects(paths).names == ["ann", "bob", "cy"]


@pytest.mark.parametrize("order", [[0, 2, 1, 3], [1, 0, 2, 3]])
def test_a_run_never_gets_another_runs_table(tmp_path, write_run, order):
    stems = [f"sub-{person}_task-x_run-{run}" for person in "ab" for run in (2, 10)]
    for stem in stems:
        write_run(tmp_path / f"{stem}_bold.nii", 0)
    subjects, tables = open_subjects(tmp_path / "*.nii"), [tmp_path / f"{stem}_motion.tsv" for stem in stems]
    assert subjects.spread(tables, "confounds") == tables
    with pytest.raises(InputError, match="Check the lists' order"):
        subjects.spread([tables[position] for position in order], "confounds")


def test_a_copy_of_one_run_is_named(by_group, tmp_path):
    copy = shutil.copy(by_group[0], tmp_path / "copy.nii")
    for runs, names in [
        ({"a": [by_group[0], copy], "b": by_group[1]}, ["a"]),
        ({"a": by_group[:2], "b": [by_group[2], copy], "c": by_group[3]}, ["a", "b"]),
    ]:
        assert [note.subjects for note in tlsdl.fit(runs, 3, t_r=2).notes if note.kind == "copies"] == [names]
