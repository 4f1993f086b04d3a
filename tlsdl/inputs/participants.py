"""A table with a row for each person, and which row is which subject's."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from tlsdl.errors import InputError, listing
from tlsdl.inputs.bids import sidecar
from tlsdl.inputs.naming import UNNAMED
from tlsdl.inputs.sources import is_path, one_path
from tlsdl.inputs.tables import cell_text, find_column, key, origin, read_cells, require_column, typed

_MISSING_CODES = (-9999, -999)
ID_COLUMNS = ("participant_id", "participant", "subject_id", "sub_id", "subject", "sub", "id")


def read_participants(source: Any, id_column: str | None = None) -> pd.DataFrame:
    """A table with a row for each person, indexed by their label as text, without "sub-" and with its leading zeros.

    The labels are in `id_column`, by default the first of `ID_COLUMNS` that is there, or in a DataFrame's index.
    `attrs["categories"]` has the keys of the columns that are pandas categories, or have Levels in the JSON sidecar.
    """
    table = read_cells(source, "The participants table")
    label = find_column(table, *ID_COLUMNS) if id_column is None else require_column(table, id_column)
    if label is None and not is_path(source) and not isinstance(table.index, pd.RangeIndex):
        cells = table.index.to_series()
    else:
        cells = table.pop(require_column(table, *ID_COLUMNS) if label is None else label)
    labels = pd.Index([participant_label(cell) for cell in cells], name="participant")
    if not len(labels):
        raise InputError(f"{origin(table)} has a header but no people.")
    for row, name, repeated in zip(table.index, labels, labels.duplicated()):
        if repeated or name in ("", "n/a"):
            cause = f"participant {name!r} is listed twice" if repeated else "the participant is not named"
            raise InputError(f"{origin(table)}, {table.index.name or 'row'} {row}: {cause}. Give each person one row.")
    for age in (label for label in table if key(label).startswith("age")):  # Older BIDS hid great ages as 89+.
        table[age] = table[age].map(lambda cell: cell.removesuffix("+") if isinstance(cell, str) else cell)
    about = sidecar(one_path(source)) if is_path(source) else {}
    declared = [name for name, column in about.items() if isinstance(column, dict) and "Levels" in column]
    declared = [name for name in declared if not key(name).startswith("age")]  # Its levels explain codes such as 89+.
    table.attrs["categories"] = [key(name) for name in (*declared, *table.select_dtypes("category"))]
    return typed(table.set_axis(labels))


def participant_label(name: object) -> str:
    """A subject's name without "sub-"."""
    return re.sub("(?i)^sub-", "", cell_text(name))


def align_participants(table: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """The rows of `read_participants`' table for these subjects, in their order and indexed by `names`.

    A name matches with or without "sub-". Failing that, it matches the one label that is the same but for letter
    case or for the leading zeros that spreadsheets drop; and sub-01_ses-2 falls back on the row of sub-01.
    """
    rows = []
    people: dict[int, str] = {}
    for name, (label, found) in zip(names, _candidates(table, names)):
        if len(found) != 1 or people.setdefault(found[0], label) != label:
            raise InputError(
                f"{origin(table)} has no row that is clearly for subject {name!r}. Its participants are "
                f"{listing(table.index)}. Spell the label as the subject's name, fit with names (--names), or add "
                "the row: with n/a in it, the subject is left out."
            )
        rows.append(found[0])
    return table.iloc[rows].set_axis(pd.Index(names, name="participant"))


def is_listed(table: pd.DataFrame, names: Sequence[str]) -> list[bool]:
    """For each subject, whether any row could be theirs."""
    return [bool(found) for _, found in _candidates(table, names)]


def _candidates(table: pd.DataFrame, names: Sequence[str]) -> Iterator[tuple[str, list[int]]]:
    exact = {label: [row] for row, label in enumerate(table.index)}
    loose: dict[str, list[int]] = {}
    for row, label in enumerate(table.index):
        loose.setdefault(loosely(label), []).append(row)
    for label in map(participant_label, names):
        if label not in exact and loosely(label) not in loose:
            label = label.partition("_ses-")[0]
        if label.startswith(UNNAMED) and label not in exact:
            raise InputError(
                f"The subjects have no names, since their runs did not say who is who, so {origin(table)} cannot be "
                "matched to them. Fit with names (--names), in the order of the runs."
            )
        yield label, exact.get(label) or loose.get(loosely(label), [])


def loosely(label: str) -> str:
    """Without letter case, and the leading zeros that spreadsheets drop."""
    return re.sub(r"^0*(\d+)(\.0+)?$", r"\1", unicodedata.normalize("NFKC", label).casefold())


def without_codes(table: pd.DataFrame) -> pd.DataFrame:
    """With NaN for the numbers that phenotype tables use to mean missing."""
    return table.mask(table.isin([*_MISSING_CODES, *map(str, _MISSING_CODES)]))
