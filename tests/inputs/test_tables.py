import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tlsdl import InputError
from tlsdl.inputs.participants import align_participants, read_participants
from tlsdl.inputs.tables import column, read_table

CLEAN = "participant_id\tage\tgroup\nsub-01\t21.5\tleft hand\nsub-02\tn/a\tcontrol\nsub-10\t-3\tcontrol\n"


@pytest.fixture
def table_file(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "table.tsv").write_bytes(text.encode(encoding))
        return tmp_path / "table.tsv"

    return write


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\t", ","),
        CLEAN.replace("\t", ", "),
        CLEAN.replace("\t", ";").replace(".", ","),
        "sep=;\n" + CLEAN.replace("\t", ";"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\t\n\n\t\t\n"),
        CLEAN.replace("participant_id\tage", " Participant ID\tAGE ").replace("n/a", ""),
        "My study\t\t\nExported\t2024\t\n\n# a comment\n" + CLEAN,
        '"","participant_id","age","group"\n"1","01",21.5,"left hand"\n"2","02",NA,"control"\n"3","10",-3,"control"',
    ],
)
def test_a_spreadsheets_habits_change_nothing(table_file, text):
    table = read_participants(table_file(text))
    assert table.index.to_list() == ["01", "02", "10"]
    assert table.shape == (3, 2)
    np.testing.assert_array_equal(column(table, "age"), [21.5, np.nan, -3])
    assert column(table, "group").to_list() == ["left hand", "control", "control"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        (CLEAN[:-9], "line 4"),
        (CLEAN.replace("group", "age"), "two columns named 'age'"),
        (CLEAN.replace("sub-10", "01"), "listed twice"),
        (CLEAN.replace("participant_id", "who"), "no column 'participant_id'"),
        (CLEAN.replace("left hand", '"left'), "quote"),
        (CLEAN.replace("21.5", "21 years"), "'21 years' is not a finite number"),
        (CLEAN.replace("21.5", "1,200"), "'1,200' is not a finite number"),
        (CLEAN.replace("21.5", "1.200").replace("-3", "800"), "decimals or thousands"),
        (CLEAN.replace("left hand", "Control"), "'Control' and 'control'"),
    ],
)
def test_what_is_ambiguous_is_named(table_file, text, cause):
    with pytest.raises(InputError, match=cause) as error:
        table = read_participants(table_file(text))
        column(table, "age"), column(table, "group")
    assert "table.tsv" in str(error.value)


def test_other_encodings_are_refused(table_file):
    with pytest.raises(InputError, match="UTF-8"):
        read_table(table_file(CLEAN, "utf-16"))


def test_decimal_commas_in_one_column_are_not_two_columns(table_file):
    with pytest.raises(InputError, match="2 cells"):
        read_table(table_file("fd\n0,5\n0,25\n0,75\n"))


@given(st.lists(st.tuples(*[st.floats(-1e9, 1e9)] * 3), min_size=1, max_size=5), st.sampled_from(["  ", "\t", ","]))
def test_numbers_without_a_header_are_exact(tmp_path_factory, rows, separator):
    path = tmp_path_factory.getbasetemp() / "numbers.txt"
    np.savetxt(path, rows, delimiter=separator)
    np.testing.assert_array_equal(read_table(path), rows)


def test_participants_align_by_label():
    table = read_participants(pd.DataFrame({"subject": [10, 1, 2], "age": [30, 10, 20]}))
    aligned = align_participants(table, ["sub-01", "002", "10_ses-b"])
    assert aligned["age"].to_dict() == {"sub-01": 10, "002": 20, "10_ses-b": 30}
    for names in ["03"], ["01", "001"]:
        with pytest.raises(InputError, match="no row that is clearly"):
            align_participants(table, names)


def test_leading_zeros_tell_people_apart(table_file):
    table = read_participants(table_file("id,age\n01,1\n1,2\nNA,3\n"))
    assert align_participants(table, ["NA", "1", "01"])["age"].to_list() == [3, 2, 1]


def test_abide_phenotypes(shared):
    path = shared("data/abide/phenotypes.csv")
    table, reference = read_participants(path), pd.read_csv(path)
    assert table.index.to_list() == reference["SUB_ID"].astype(str).to_list()
    np.testing.assert_allclose(column(table, "fiq"), reference["FIQ"])
    assert column(table, "site_id").to_list() == reference["SITE_ID"].to_list()
