"""The cells of a text table, as pipelines, spreadsheets and people write them."""

import csv
import io
import re
from pathlib import Path

import numpy as np
import pandas as pd

from tlsdl.errors import InputError

MISSING = frozenset({"", "n/a", "N/A", "N/a", "NA", "NaN", "nan", "NAN", "#N/A"})
_NUMBER = re.compile(r"[-+−]?(\d+[.,]?\d*|[.,]\d+)([eE][-+−]?\d+)?")
_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")


def read_delimited(path: Path, keep_empty: bool = False) -> pd.DataFrame:
    """The cells as text, indexed by line number. Without a header, the columns are numbered from 0.

    With `keep_empty`, a row of empty cells is a row, unless it is a blank line or only pads the table's end.
    """
    rows = _split(path)
    if not (last := max((line for line, row in rows.items() if any(row)), default=0)):
        raise InputError(f"{path} is empty.")
    rows = {line: row for line, row in rows.items() if any(row) or (keep_empty and len(row) > 1 and line < last)}
    lines, lengths = pd.Index(rows, name="line"), np.array(list(map(len, rows.values())))
    cells = np.array([row + [""] * (lengths.max() - len(row)) for row in rows.values()], object)
    extents = ((cells != "") * np.arange(1, cells.shape[1] + 1)).max(1)
    top, has_header = _find_header(cells, extents)
    if (ragged := ((lengths < extents[top]) | (extents > lengths[top]))[top:]).any():
        row = top + ragged.argmax()
        raise InputError(
            f"{path}, line {lines[row]}: {lengths[row]} cells, but the first row has {extents[top]}. "
            "Check that the file is whole, and that every row has the same separators."
        )
    header, body = cells[top] if has_header else np.full(cells.shape[1], ""), cells[top + has_header :]
    # A nameless column may be empty, or hold the row numbers that pandas and R add.
    counts = [np.arange(start, start + len(body)).astype(str)[:, None] for start in (0, 1) if has_header]
    kept = (header != "") | ~np.any([(body == filler).all(0) for filler in ("", *counts)], axis=0)
    labels = [name or f"Unnamed: {place}" for place, name in enumerate(header.tolist()) if kept[place]]
    table = pd.DataFrame(body[:, kept], lines[top + has_header :], dtype=object)
    return _with_decimal_points(table, path).set_axis(labels if has_header else range(len(labels)), axis=1)


def _split(path: Path) -> dict[int, list[str]]:
    """Each row's cells, by line number."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        if "\0" in text:
            raise UnicodeError
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8' or as a UTF-8 TSV file.") from error
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    # C-PAC and numpy.savetxt write the header as the last comment before the numbers.
    text = re.sub(r"\A((?:#.*\n)*)# (?=(?:[^\s,]+\t)+\S+\n[-+\d.e]+\t)", r"\1", text)
    lines = ["" if re.match(r"#( |$)|sep=.$", line) else line for line in text.split("\n")]
    filled = [re.sub('"[^"]*"', "", line) for line in lines if line.strip()][:50]
    separator = next((mark for mark in "\t;," if 2 * sum(mark in line for line in filled) > len(filled)), " ")
    lines = [line.strip() for line in lines] if separator == " " else lines
    if separator == "\t" and len({line.count("\t") for line in lines if line.strip()}) == 1:
        # BIDS quotes only text that holds a tab, so here a lone quotation mark is part of its cell.
        lines = ["\t".join(map(_quoted, line.split("\t"))) if '"' in line else line for line in lines]
    reader = csv.reader(io.StringIO("\n".join(lines)), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        return {reader.line_num: list(map(str.strip, row)) for row in reader}  # noqa: B035
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}. Look for an unmatched quote.") from error


def _quoted(cell: str) -> str:
    return cell.strip() if re.fullmatch(r'\s*"([^"]|"")*"\s*', cell) else '"' + cell.replace('"', '""') + '"'


def _find_header(cells: np.ndarray, extents: np.ndarray) -> tuple[int, bool]:
    """The table's first row, below any titles, and whether it holds names."""
    numbered = cells[:3, 0].tolist() == ["", "0", "1"]  # By pandas, which may have numbered the columns too.
    for place in np.flatnonzero(extents).tolist():
        if all(cell in MISSING or _NUMBER.fullmatch(cell) for cell in cells[place]):
            return 0, numbered or bool(extents[:place].any())
        if extents[place] >= min(np.bincount(extents).argmax(), 3):
            return place, True
    return 0, True


def _with_decimal_points(table: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Read 0,5 as 0.5 where the table shows that its commas are decimal. A lone 1,234 stays text."""
    columns = table.to_numpy().T.tolist()
    commas = [[cell for cell in cells if "," in cell and _NUMBER.fullmatch(cell)] for cells in columns]
    decimal = [not all(map(_THOUSANDS.fullmatch, cells)) for cells in commas]
    has_points = any("." in cell and _NUMBER.fullmatch(cell) for cells in columns for cell in cells)
    for place, cells in enumerate(columns):
        points = (cell for cell in cells if "." in cell and _NUMBER.fullmatch(cell))
        if all(map(_THOUSANDS.fullmatch, points)) and (grouped := list(filter(_THOUSANDS.fullmatch, cells))):
            # A program that pads 1.2 to 1.200 would not write 800 for 800.000.
            padded = any(cell.endswith("0") for cell in grouped) and any(re.fullmatch(r"\d{3}", c) for c in cells)
            is_bids = path.name.endswith("_events.tsv")  # Its points are decimal by rule.
            if "." in grouped[0] and (padded or any(decimal)) and not is_bids:
                raise InputError(
                    f"{path}, line {table.index[cells.index(grouped[0])]}: the point in {grouped[0]!r} may mark "
                    "decimals or thousands. Save the table with decimal points and no thousands separators."
                )
        if decimal[place] or (commas[place] and any(decimal) and not has_points):
            table.iloc[:, place] = [cell.replace(",", ".") if _NUMBER.fullmatch(cell) else cell for cell in cells]
    return table
