"""Checked access to the columns of a table, from a file, a DataFrame or an array."""

import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd

from tlsdl.errors import InputError, listing
from tlsdl.inputs.delimited import MISSING, read_delimited
from tlsdl.inputs.sources import describe, is_path, one_path


def key(name: object) -> str:
    """A column's name without case, spaces and punctuation, so that "Trial Type" is trial_type."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", str(name)).casefold())


def origin(table: pd.DataFrame) -> str:
    """What to call the table in a message."""
    return str(table.attrs.get("origin", "The table"))


def has_header(table: pd.DataFrame) -> bool:
    """Columns of arrays and of files without a header are numbered from 0."""
    return not pd.api.types.is_integer_dtype(table.columns)


def is_blank(source: Any) -> bool:
    """Whether `source` is a file with nothing in it, which is how tools write an empty list."""
    return is_path(source) and one_path(source).is_file() and not one_path(source).read_bytes().strip()


def read_cells(source: Any, what: str = "The table") -> pd.DataFrame:
    """A file's cells as text, indexed by line number; or a copy of a DataFrame or array. Messages call it `what`."""
    if is_path(source):
        table, what = read_delimited(one_path(source)), describe(source, what)
    else:
        try:
            table = pd.DataFrame(source, copy=True)
        except (ValueError, TypeError) as error:
            raise InputError(f"{what} must be a file, a DataFrame or a 2-D array ({error}).") from error
    repeated = table.columns[table.columns.duplicated()]
    if len(repeated):
        raise InputError(f"{what} has two columns named {repeated[0]!r}. Rename or remove one.")
    table.attrs = {"origin": what}
    return table


def read_table(source: Any) -> pd.DataFrame:
    """Read a DataFrame, an array, or a UTF-8 file separated by tabs, semicolons, commas or spaces.

    Columns of numbers are float64, the others stay text, and missing cells are NaN. Blank rows, # comments and
    titles above the header are skipped. Use `column` to take a column that an analysis depends on.
    """
    return typed(read_cells(source)).reset_index(drop=True)


def find_column(table: pd.DataFrame, *names: str) -> Any:
    """The table's own spelling of the first of `names` that it has, or None."""
    for name in names:
        if name in table.columns:
            return name
        found = [label for label in table.columns if key(label) == key(name)]
        if len(found) > 1:
            raise InputError(f"{origin(table)}: both {found[0]!r} and {found[1]!r} could be {name}. Rename one.")
        if found:
            return found[0]
    return None


def require_column(table: pd.DataFrame, *names: str) -> Any:
    """Like `find_column`, with an error that lists the columns where there is none."""
    label = find_column(table, *names)
    if label is None:
        columns = f"Its columns are {listing(table.columns)}" if has_header(table) else "It has no header"
        raise InputError(f"{origin(table)} has no column {names[0]!r}. {columns}.")
    return label


def numbers(table: pd.DataFrame, label: Any, missing: bool = False) -> np.ndarray:
    """One column as finite float64. A missing cell is NaN if `missing`, and otherwise an error."""
    cells = table[label]
    values, bad = _as_numbers(cells)
    bad |= np.isinf(values) if missing else ~np.isfinite(values)
    if bad.any():
        row = int(bad.argmax())
        name = repr(label) if has_header(table) else label + 1
        raise InputError(
            f"{origin(table)}, {table.index.name or 'row'} {table.index[row]}, column {name}: "
            f"{str(cells.iloc[row])!r} is not a finite number. Write one such as 1234.5, with no unit."
        )
    return values


def categories(table: pd.DataFrame, label: Any) -> pd.Series:
    """One column as text, NaN where missing. Two spellings of one value are an error, not two categories."""
    cells = table[label].map(cell_text).astype(object)
    cells = cells.mask(cells.isin(MISSING))
    spellings: dict[str, str] = {}
    for value in cells.dropna().unique():
        if value.count('"') % 2:
            raise InputError(f"{origin(table)}, column {label!r}: {value!r} has an unmatched quote. Remove it.")
        plain = " ".join(unicodedata.normalize("NFKC", value).casefold().split()).rstrip(".")
        if spellings.setdefault(plain, value) != value:
            raise InputError(
                f"{origin(table)}, column {label!r}: {spellings[plain]!r} and {value!r} may or may not be the same. "
                "Spell them alike, or give them clearly different names."
            )
    return cells


def column(table: pd.DataFrame, name: str) -> pd.Series:
    """A column for an analysis, found in any letter case: float64 or text, with NaN where missing.

    A slip that would turn numbers into categories ("31 years"), or one category into two, is an error.
    """
    label = require_column(table, name)
    cells = table[label].dropna().map(cell_text)
    cells = cells[~cells.isin(MISSING)]
    # Codes such as 1a and 2b repeat; measurements with a unit or a thousands mark rarely do.
    measured = cells.str.match(r"[-+−(<>~]?\d").all() and cells.nunique() > len(cells) / 2 if len(cells) else True
    if measured or (~_as_numbers(cells)[1]).mean() >= 0.5:
        return pd.Series(numbers(table, label, missing=True), table.index, name=label)
    return categories(table, label)


def cell_text(cell: Any) -> str:
    if not isinstance(cell, str) and pd.isna(cell):
        return ""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()


def _as_numbers(cells: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """The values, NaN where missing, and which cells are neither a number nor missing."""
    if pd.api.types.is_numeric_dtype(cells):
        return cells.to_numpy(np.float64, na_value=np.nan, copy=True), np.zeros(len(cells), bool)
    words = np.array([cell_text(cell).replace("−", "-") for cell in cells.tolist()], object)
    values = pd.to_numeric(words, errors="coerce").astype(float)
    values[np.isfinite(values)] = words[np.isfinite(values)].astype(float)  # pandas may be off in the last digit.
    return values, ~np.isfinite(values) & ~np.isin(words, [*MISSING])


def typed(table: pd.DataFrame) -> pd.DataFrame:
    columns = {}
    for label, cells in table.items():
        values, bad = _as_numbers(cells)
        columns[label] = cells.astype(object).mask(cells.isin(MISSING)).array if bad.any() else values
    converted = pd.DataFrame(columns, table.index)
    converted.attrs = table.attrs
    return converted
