"""Finding the header and the rows in a text file or a workbook, as people and spreadsheets save them."""

import csv
import io
import re
import warnings
import zipfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from landscape.errors import InputError, brief, listing
from landscape.problems.cells import DECIMAL_COMMA, MISSING, NUMBER, SHEET_ERROR, Column

MOST_BYTES = 100_000_000
MOST_ROWS = 1_000_000
MOST_CELLS = 20_000_000

Rows = dict[int, list[str]]
"""The rows that are not empty, by line."""

_SEPARATORS = ("\t", ";", ",", "|", " ")
_COMMENT = re.compile(rf"\s*(?!{SHEET_ERROR}|#+[,;\t])(#|%|//)", re.IGNORECASE)
_TWO_NUMBERS = re.compile(rf"{NUMBER.pattern}([\s;]+{NUMBER.pattern})+")  # as when `1,5 2,5` is split at commas
_UNIT = re.compile(r"[(\[].*[)\]]|-?|\S{1,3}/\S{1,3}")


@dataclass(frozen=True)
class Table:
    path: Path
    names: list[str]
    cells: pd.DataFrame
    """The text of each cell, indexed by its line in the file."""
    misfit: str = ""
    """Why the header's names cannot be trusted, if they cannot."""

    def find(self, wanted: str) -> int:
        """The column with this name, in any letter case, or with this number, counted from 1."""
        wanted = wanted.strip()
        found = [i for i, name in enumerate(self.names) if name == wanted]
        found = found or [i for i, name in enumerate(self.names) if name.casefold() == wanted.casefold()]
        if len(found) == 1:
            return found[0]
        if found:
            raise InputError(f"{self.path} has {len(found)} columns called {wanted!r}. Give a number, counted from 1.")
        if wanted.isdecimal() and 1 <= int(wanted) <= len(self.names):
            return int(wanted) - 1
        if self.misfit:
            raise InputError(f"{self.path}: {self.misfit}. Give columns by number, from 1 to {len(self.names)}.")
        raise InputError(f"{self.path} has no column {wanted!r}. Its columns are {listing(self.names)}.")

    def columns(self, places: dict[str, int]) -> tuple[dict[str, Column], list[int]]:
        """These columns over the rows that have a value in each, and the lines of the rows that have not."""
        text = {role: self.cells[place] for role, place in places.items()}
        missing = pd.concat([column.str.fullmatch(MISSING) for column in text.values()], axis=1).any(axis=1)
        if missing.all():
            raise InputError(
                f"{self.path} has no row with a value in each of {listing([self.names[p] for p in places.values()])}."
            )
        commas = self._has_decimal_commas()
        found = {
            role: Column(str(self.path), self.names[places[role]], column[~missing], commas)
            for role, column in text.items()
        }
        return found, missing.index[missing].tolist()

    def _has_decimal_commas(self) -> bool:
        return bool(self.cells.head(1000).stack().str.fullmatch(DECIMAL_COMMA).any())


def read_table(path: Path) -> Table:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise InputError(f"{path} is over the limit of {MOST_BYTES // 10**6} MB for a table.")
        rows, comments = _workbook_rows(path) if path.suffix.lower() in (".xlsx", ".xlsm") else _text_rows(path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    first = _first_row_of_data(rows, path)
    body = {number: row for number, row in rows.items() if number >= first}
    width = _usual_width(body)
    for number, row in body.items():
        if len(row) == 1 and (NUMBER.fullmatch(row[0]) or MISSING.fullmatch(row[0])):
            row += [""] * (width - 1)  # whichever value it is, the rest are missing
        if any(row[width:]) or len(row) < width:
            raise InputError(f"{path}, line {number}: it has {len(row)} value(s), where other rows have {width}.")
    cells = pd.DataFrame([row[:width] for row in body.values()], index=list(body), dtype=object)

    above = [_trimmed(row) for number, row in rows.items() if number < first]
    if not above and (names := comments.get(first - 1)):  # NumPy writes its header as a comment
        above = [names] if len(names) == width and not any(map(NUMBER.fullmatch, names)) else []
    header = _header(above)
    # A separator at the end of each line leaves a column with no name and no values.
    while width > len(header) and not cells[width - 1].any():
        width -= 1
    misfit = f"its header has {len(header)} names over {width} columns" if len(header) not in (0, width) else ""
    names = [name or f"column {i + 1}" for i, name in enumerate(header if header and not misfit else [""] * width)]
    return Table(path, names, cells.iloc[:, :width], misfit)


def _text_rows(path: Path) -> tuple[Rows, Rows]:
    """The rows, and apart from them the first comments."""
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    except UnicodeDecodeError as error:
        raise InputError(f"Cannot read {path}: it is not UTF-8 text. Save it as CSV UTF-8, or as .xlsx.") from error
    _check_rows(len(lines) - 1000, path)
    plain = ["" if _COMMENT.match(line) else line for line in lines]
    separator = _separator([line for line in plain if line.strip()][-50:], path)
    comments = [line.lstrip("#%/ ").replace('"', "") if _COMMENT.match(line) else "" for line in lines[:1000]]
    return _rows(plain, separator, path), _rows(comments, separator, path)


def _workbook_rows(path: Path) -> tuple[Rows, Rows]:
    """Those of the first sheet."""
    try:
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        if unpacked > 3 * MOST_BYTES:
            raise InputError(f"{path} unpacks to over the limit of {3 * MOST_BYTES // 10**6} MB for a workbook.")
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which do not matter here
            sheet = pd.read_excel(path, header=None, dtype=object, engine="openpyxl").fillna("")
    except (InputError, OSError):
        raise
    except Exception as error:
        raise InputError(f"Cannot read {path}: it is not a workbook ({brief(error)}).") from error
    _check_rows(len(sheet) - 1000, path)
    sheet = sheet.loc[:, (sheet != "").any()]
    rows = {line: [str(cell).strip() for cell in row] for line, row in enumerate(sheet.to_numpy().tolist(), 1)}
    rows = {line: row for line, row in rows.items() if any(row) and not _COMMENT.match(row[0])}
    if sheet.shape[1] < 2 or not any(NUMBER.fullmatch(cell) for row in rows.values() for cell in row):
        raise InputError(f"The first sheet of {path} has no rows of numbers in two or more columns.")
    return rows, {}


def _check_rows(count: int, path: Path) -> None:
    if count > MOST_ROWS:
        raise InputError(f"{path} is over the limit of {MOST_ROWS:,} rows. Thin it, or average neighbouring rows.")


def _rows(lines: list[str], separator: str, path: Path) -> Rows:
    lines = [line.strip().replace("\t", " ") for line in lines] if separator == " " else lines
    # Told of more columns than any line has, pandas shifts nothing, and marks where each row ends.
    widest = 1 + max(len(line.split()) if separator == " " else line.count(separator) for line in lines or [""])
    if widest * len(lines) > MOST_CELLS:
        raise InputError(f"{path} is over the limit of {MOST_CELLS:,} cells. Keep only the columns that you need.")
    if not any(lines):
        return {}
    options = {"skipinitialspace": True, "skip_blank_lines": False, "keep_default_na": False, "engine": "python"}
    try:
        table = pd.read_csv(io.StringIO("\n".join(lines)), sep=separator, names=range(widest), dtype=object, **options)
    except (ValueError, csv.Error) as error:
        raise InputError(f"Cannot read {path}: {error}. Look for a quotation mark that is out of place.") from error
    rows = ([cell.strip() for cell in row if isinstance(cell, str)] for row in table.to_numpy().tolist())
    return {line: row for line, row in enumerate(rows, 1) if any(row)}


def _separator(lines: list[str], path: Path) -> str:
    """The first of the separators that leave a number, and no pair of numbers, in the most rows."""

    def fit(separator: str) -> int:
        rows = [
            row
            for row in _rows(
                [re.sub('"[^"]*"', _masked, line).replace('"', "") for line in lines], separator, path
            ).values()
            if len(row) > 1
        ]
        return sum(any(map(NUMBER.fullmatch, row)) and not any(map(_TWO_NUMBERS.fullmatch, row)) for row in rows)

    best = max(_SEPARATORS, key=fit)
    if not fit(best):
        raise InputError(f"{path} has no rows of numbers in two or more columns.")
    return best


def _masked(quoted: re.Match[str]) -> str:
    """Quotation marks are an error to any separator but the right one, so they are taken out of its trial."""
    return "0" if NUMBER.fullmatch(quoted[0].strip('" ')) else "text"


def _usual_width(rows: Rows) -> int:
    return Counter(len(row) for row in reversed(rows.values()) if any(map(NUMBER.fullmatch, row))).most_common(1)[0][0]


def _first_row_of_data(rows: Rows, path: Path) -> int:
    """The line of the first row that has numbers where the table has them. Titles and the header come before it."""
    width = _usual_width(rows)
    last = [row for row in rows.values() if len(row) == width and any(map(NUMBER.fullmatch, row))][-50:]
    numeric = [i for i in range(width) if 2 * sum(bool(NUMBER.fullmatch(row[i])) for row in last) >= len(last)]
    after_header = False
    for number, row in rows.items():
        found = [row[i] for i in numeric if i < len(row)]
        numbers = sum(bool(NUMBER.fullmatch(cell)) for cell in found)
        words = any(not NUMBER.fullmatch(cell) and not MISSING.fullmatch(cell) for cell in found)
        # Under a header, a row with any number in it is data, so that a damaged first row is reported and not skipped.
        if numbers and (after_header or not words):
            return number
        after_header = after_header or (len(row) >= width and all(found) and not numbers)
    raise InputError(f"{path} has no rows of numbers.")


def _trimmed(row: list[str]) -> list[str]:
    return row[: max(i for i, cell in enumerate(row) if cell) + 1]


def _header(above: list[list[str]]) -> list[str]:
    """The names among the lines above the data: the last line with several, unless that one is a row of units."""
    named = [row for row in above if len(row) > 1]
    has_units = len(named) > 1 and len(named[-1]) <= len(named[-2]) and any(map(_UNIT.fullmatch, named[-1]))
    return named[-1 - has_units] if named else []
