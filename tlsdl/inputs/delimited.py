"""The cells of a text table, as pipelines, spreadsheets and people write them."""

import csv
import io
import re
from collections import Counter
from pathlib import Path

import pandas as pd

from tlsdl.errors import InputError

MISSING = frozenset({"", "n/a", "N/A", "N/a", "NA", "NaN", "nan", "NAN", "#N/A"})
NUMBER = re.compile(r"[-+−]?(\d+\.?\d*|\.\d+)([eE][-+−]?\d+)?")
_COMMA_NUMBER = re.compile(r"[-+−]?\d*,\d+([eE][-+−]?\d+)?")
_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")


def read_delimited(path: Path) -> pd.DataFrame:
    """The cells as text, indexed by line number. Without a header, the columns are numbered from 0."""
    rows = _rows(path)
    header = _take_header(rows)
    if header is None and not rows:
        raise InputError(f"{path} is empty.")
    first = header or next(iter(rows.values()))
    needed = _extent(first)
    for line, row in rows.items():
        if len(row) < needed or _extent(row) > len(first):
            raise InputError(
                f"{path}, line {line}: {len(row)} cells, but the first row has {needed}. "
                "Check that the file is whole, and that every row has the same separators."
            )
    cells = [row[: len(first)] + [""] * (len(first) - len(row)) for row in rows.values()]
    table = pd.DataFrame(cells, pd.Index(list(rows), name="line"), range(len(first)), dtype=object)
    unnamed = [place for place in table if not (header and header[place])]
    table = table.drop(columns=[place for place in unnamed if _is_filler(table[place].tolist(), header is not None)])
    labels = [header[place] or f"Unnamed: {place}" for place in table] if header else range(table.shape[1])
    return _with_decimal_points(table, path).set_axis(labels, axis=1)


def _rows(path: Path) -> dict[int, list[str]]:
    """The stripped cells of each line that holds something, by line number."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8' or as a UTF-8 TSV file.") from error
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    if "\0" in text:
        raise InputError(f"{path} holds NUL characters, so it is not a UTF-8 table. Save it again as one.")
    # C-PAC and numpy.savetxt write the header as the last comment before the numbers.
    text = re.sub(r"\A((?:#.*\n)*)# (?=(?:[^\s,]+\t)+\S+\n[-+\d.e]+\t)", r"\1", text)
    lines = ["" if re.match(r"#( |$)|sep=.$", line) else line for line in text.split("\n")]
    filled = [re.sub('"[^"]*"', "", line) for line in lines if line.strip()][:50]
    separator = next((mark for mark in "\t;," if 2 * sum(mark in line for line in filled) > len(filled)), " ")
    if separator == " ":
        lines = [line.strip() for line in lines]
    if separator == "\t" and len({line.count("\t") for line in lines if line.strip()}) == 1:
        # BIDS quotes only text that holds a tab, so here a lone quotation mark is part of its cell.
        lines = ["\t".join(map(_quoted, line.split("\t"))) if '"' in line else line for line in lines]
    reader = csv.reader(io.StringIO("\n".join(lines)), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}. Look for an unmatched quote.") from error
    return {line: row for line, row in rows if any(row)}


def _quoted(cell: str) -> str:
    return cell.strip() if re.fullmatch(r'\s*"([^"]|"")*"\s*', cell) else '"' + cell.replace('"', '""') + '"'


def _take_header(rows: dict[int, list[str]]) -> list[str] | None:
    """Remove the header, and any titles above it, from `rows`. None where the table starts with numbers."""
    width = Counter(map(_extent, rows.values())).most_common(1)[0][0] if rows else 0
    lines = list(rows)
    for place, line in enumerate(lines):
        row = rows[line]
        if all(cell in MISSING or NUMBER.fullmatch(cell) or _COMMA_NUMBER.fullmatch(cell) for cell in row):
            break
        if _extent(row) >= min(width, 3):
            return [rows.pop(above) for above in lines[: place + 1]][-1]
    else:
        place = len(lines)
    return rows.pop(lines[0]) if place else None


def _extent(row: list[str]) -> int:
    """The number of cells up to the last that holds something."""
    return next(place for place in range(len(row), 0, -1) if row[place - 1])


def _is_filler(cells: list[str], may_count: bool) -> bool:
    """Whether a nameless column is empty, or only the row numbers that pandas and R add."""
    counts = ([str(start + row) for row in range(len(cells))] for start in (0, 1))
    return not any(cells) or (may_count and cells in counts)


def _with_decimal_points(table: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Read 0,5 as 0.5 where the table shows that its commas are decimal. A lone 1,234 stays text."""
    columns = table.to_numpy().T.tolist()
    commas = [[cell for cell in cells if "," in cell and _COMMA_NUMBER.fullmatch(cell)] for cells in columns]
    decimal = [not all(map(_THOUSANDS.fullmatch, cells)) for cells in commas]
    for place, cells in enumerate(columns):
        points = (cell for cell in cells if "." in cell and NUMBER.fullmatch(cell))
        if all(map(_THOUSANDS.fullmatch, points)) and (grouped := list(filter(_THOUSANDS.fullmatch, cells))):
            # A program that pads 1.2 to 1.200 would not write 800 for 800.000.
            padded = any(cell.endswith("0") for cell in grouped) and any(re.fullmatch(r"\d{3}", c) for c in cells)
            is_bids = path.name.endswith("_events.tsv")  # Its points are decimal by rule.
            if "." in grouped[0] and (padded or any(decimal)) and not is_bids:
                raise InputError(
                    f"{path}, line {table.index[cells.index(grouped[0])]}: the point in {grouped[0]!r} may mark "
                    "decimals or thousands. Save the table with decimal points and no thousands separators."
                )
        if decimal[place] or (commas[place] and any(decimal) and not any(map(_has_point, columns))):
            table.iloc[:, place] = [cell.replace(",", ".") if _COMMA_NUMBER.fullmatch(cell) else cell for cell in cells]
    return table


def _has_point(cells: list[str]) -> bool:
    return any("." in cell and NUMBER.fullmatch(cell) for cell in cells)
