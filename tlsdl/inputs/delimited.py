"""The cells of a text table, as pipelines, spreadsheets and people write them. pandas splits them."""

import io
import re
from pathlib import Path

import numpy as np
import pandas as pd

from tlsdl.errors import InputError

MISSING = frozenset({"", "n/a", "N/A", "N/a", "NA", "NaN", "nan", "NAN", "#N/A"})
_NUMBER = re.compile(r"[-+−]?(\d+[.,]?\d*|[.,]\d+)([eE][-+−]?\d+)?")
_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")


def read_delimited(path: Path) -> pd.DataFrame:
    """The cells as text, indexed by line number. Without a header, the columns are numbered from 0."""
    rows = _split(path)
    cells = np.char.strip(rows.fillna("").to_numpy(str))
    extents = ((cells != "") * np.arange(1, cells.shape[1] + 1)).max(1)
    lines, lengths = rows.index[extents > 0] + 1, rows.notna().sum(axis=1).to_numpy()[extents > 0]
    cells, extents = cells[extents > 0], extents[extents > 0]
    if not len(cells):
        raise InputError(f"{path} is empty.")
    top, has_header = _find_header(cells, extents)
    if (ragged := np.flatnonzero((lengths < extents[top]) | (extents > lengths[top]))).size and ragged[-1] > top:
        row = ragged[ragged > top][0]
        raise InputError(
            f"{path}, line {lines[row]}: {lengths[row]} cells, but the first row has {extents[top]}. "
            "Check that the file is whole, and that every row has the same separators."
        )
    header, body = cells[top] if has_header else np.full(cells.shape[1], ""), cells[top + has_header :]
    # A nameless column may be empty, or hold the row numbers that pandas and R add.
    counts = [np.arange(start, start + len(body)).astype(str)[:, None] for start in (0, 1) if has_header]
    kept = (header != "") | ~np.any([(body == filler).all(0) for filler in ("", *counts)], axis=0)
    labels = [name or f"Unnamed: {place}" for place, name in enumerate(header.tolist()) if kept[place]]
    table = pd.DataFrame(body[:, kept], lines[top + has_header :].rename("line"), dtype=object)
    return _with_decimal_points(table, path).set_axis(labels if has_header else range(len(labels)), axis=1)


def _split(path: Path) -> pd.DataFrame:
    """A row for each line, with NaN beyond its last cell."""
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
    names = range(1 + max(line.count(separator) for line in lines))
    options = {"dtype": object, "na_filter": False, "skip_blank_lines": False, "skipinitialspace": True}
    try:
        return pd.read_csv(io.StringIO("\n".join(lines) + "\n"), sep=separator, names=names, engine="python", **options)
    except pd.errors.ParserError as error:
        raise InputError(f"{path}: {error}. Look for an unmatched quote.") from error


def _quoted(cell: str) -> str:
    return cell.strip() if re.fullmatch(r'\s*"([^"]|"")*"\s*', cell) else '"' + cell.replace('"', '""') + '"'


def _find_header(cells: np.ndarray, extents: np.ndarray) -> tuple[int, bool]:
    """The table's first row, below any titles, and whether it holds names."""
    for place, row in enumerate(cells):
        if all(cell in MISSING or _NUMBER.fullmatch(cell) for cell in row):
            return 0, place > 0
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
