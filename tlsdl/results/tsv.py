"""TSV files that R, MATLAB and spreadsheets open, and that read back exactly."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tlsdl.compute.arrays import unit
from tlsdl.errors import InputError, listing

_MISSING = "n/a"
_TRUTH = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}


def write_table(path: Path, table: pd.DataFrame) -> dict[str, str]:
    """Write `table` without its index, and return the column types that `read_table` needs."""
    table = table.infer_objects()
    columns = [cells.tolist() for _, cells in table.items()]
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        file.writelines(map(_line, [map(str, table.columns), *zip(*columns)]))
    return {str(name): str(dtype) for name, dtype in table.dtypes.items()}


def read_table(path: Path, types: dict[str, str]) -> pd.DataFrame:
    """What `write_table` wrote. A column that someone has added since is text."""
    names, rows = read_rows(path)
    if not types.keys() <= set(names) or any(len(row) != len(names) for row in rows):
        raise InputError(f"{path} must have the columns {listing(types)} in every row, between tabs.")
    columns = zip(*rows) if rows else [()] * len(names)
    return pd.DataFrame({name: _column(cells, types.get(name, "object")) for name, cells in zip(names, columns)})


def write_matrix(path: Path, values: np.ndarray, names: Iterable[str]) -> str:
    """Write frames × columns under a header, and return the type that `read_matrix` needs."""
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        file.write(_line(names))
        np.savetxt(file, values, "%.9g" if values.dtype == np.float32 else "%.17g", "\t")
    return str(values.dtype)


def read_matrix(path: Path, dtype: str) -> np.ndarray:
    names, rows = read_rows(path)
    return np.array(rows, dtype).reshape(len(rows), len(names))


def read_rows(path: Path) -> tuple[list[str], list[list[str]]]:
    """The header and the rows, without the rows of empty cells that a spreadsheet may add."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        header, *rows = (row for row in csv.reader(file, "excel-tab") if any(row) or len(row) == 1)
    return list(map(_unescape, header)), rows


def order_check(values: np.ndarray) -> list[float]:
    """For each column, a number up to 1 that changes when its rows are sorted, and not when they are rounded."""
    return (np.cos(np.arange(len(values)) ** 2) @ unit(values.astype(float)) / np.sqrt(len(values))).round(6).tolist()


def _line(values: Iterable[Any]) -> str:
    return ("\t".join(map(_cell, values)) or '""') + "\n"


def _escape(text: str) -> str:
    """A leading apostrophe keeps text from being a spreadsheet's formula, or BIDS's mark of a missing value."""
    if text == _MISSING or text.startswith(("=", "+", "-", "@", "\t", "\r", "'")):
        text = f"'{text}"
    # The csv module would leave a lone carriage return unquoted.
    return '"' + text.replace('"', '""') + '"' if set(text) & set('"\t\r\n') else text


def _unescape(text: str) -> str:
    return text.removeprefix("'")


def _cell(value: Any) -> str:
    if isinstance(value, str):
        return _escape(value)
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    return _MISSING if pd.isna(value) is True else str(value)


def _column(cells: Sequence[str], dtype: str) -> pd.Series:
    kind = dtype.lower()
    parse: Any = _unescape
    if kind.startswith("bool"):
        parse = _truth
    elif kind.startswith(("int", "uint", "float")):
        parse = float if kind.startswith("float") else int
    else:  # pandas 2 and 3 mean different things by "str", so plain text takes this version's default.
        dtype = "object" if kind in ("str", "object") else dtype
    values = pd.Series([None if cell == _MISSING else parse(cell) for cell in cells], dtype=dtype)
    return values.astype(str) if kind == "str" and values.notna().all() else values.infer_objects()


def _truth(cell: str) -> bool:
    if cell.strip().lower() not in _TRUTH:
        raise ValueError(f"{cell!r} is neither true nor false")
    return _TRUTH[cell.strip().lower()]
