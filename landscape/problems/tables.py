"""Columns of numbers from a text file, as people and spreadsheets save them."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from landscape.errors import InputError, listing

MOST_BYTES = 100_000_000

_SEPARATORS = ("\t", ";", ",", "|", " ")
_NUMBER = re.compile(r"[-+−]?(\d+[.,]?\d*|[.,]\d+)([eE][-+−]?\d+)?")
_SHEET_ERROR = r"#n/a|#[a-z/0]+[!?]"
_MISSING = re.compile(rf"|-?inf|nan|n/?a|null|none|-|\?|{_SHEET_ERROR}", re.IGNORECASE)
_COMMENT = re.compile(rf"\s*(?!{_SHEET_ERROR}|#+[,;\t])#", re.IGNORECASE)
_TWO_NUMBERS = re.compile(rf"{_NUMBER.pattern}([\s;]+{_NUMBER.pattern})+")  # as when `1,5 2,5` is split at commas
_UNIT = re.compile(r"[(\[].*[)\]]|-?|\S{1,3}/\S{1,3}")
_GROUPED = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")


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

    def numbers(self, column: int) -> np.ndarray:
        text = self.cells[column]

        def refuse(wrong: pd.Series, cause: str) -> None:
            if wrong.any():
                line = wrong.idxmax()
                raise InputError(f"{self.path}, line {line}: {text[line]!r} in {self.names[column]!r} {cause}.")

        refuse(text.str.fullmatch(_MISSING), "is missing, NaN or infinite. Fill it in, or remove the row")
        refuse(~text.str.fullmatch(_NUMBER), "is not a plain number")
        commas, points = text.str.contains(",", regex=False), text.str.contains(".", regex=False)
        if points.any():
            refuse(commas, "has a comma where other rows have a decimal point. Save the numbers in one style")
        # 1,234 may be a little over one or over a thousand, and so may 1.234 in a file that has decimal commas.
        marked = commas if commas.any() else points & self._has_decimal_commas()
        if text[marked].str.fullmatch(_GROUPED).all() and not (commas.any() and self._has_decimal_commas()):
            refuse(marked, "may have a decimal mark or a thousands separator. Save it with decimal points alone")
        values = text.str.replace(",", ".").str.replace("−", "-").to_numpy().astype(float)
        refuse(pd.Series(~np.isfinite(values), text.index), "is too large")
        return values

    def _has_decimal_commas(self) -> bool:
        cells = self.cells.head(1000).stack()
        with_comma = cells[cells.str.contains(",", regex=False)]
        return bool((with_comma.str.fullmatch(_NUMBER) & ~with_comma.str.fullmatch(_GROUPED)).any())


def read_table(path: Path) -> Table:
    lines = _lines(path)
    plain = ["" if _COMMENT.match(line) else line for line in lines]
    separator = _separator([line for line in plain if line.strip()][-50:], path)
    rows = _rows(plain, separator, path)
    first = _first_row_of_data(rows, path)
    body = {number: row for number, row in rows.items() if number >= first}
    width = _usual_width(body)
    for number, row in body.items():
        if any(row[width:]) or len(row) < width:
            raise InputError(f"{path}, line {number}: it has {len(row)} value(s), where other rows have {width}.")
    cells = pd.DataFrame([row[:width] for row in body.values()], index=list(body), dtype=object)

    above = [_trimmed(row) for number, row in rows.items() if number < first]
    if not above and first > 1:  # NumPy writes its header as a comment
        commented = _rows([lines[first - 2].lstrip("# ")], separator, path).values()
        above = [row for row in commented if len(row) == width and not any(map(_NUMBER.fullmatch, row))]
    header = _header(above)
    # A separator at the end of each line leaves a column with no name and no values.
    while width > len(header) and not cells[width - 1].any():
        width -= 1
    misfit = f"its header has {len(header)} names over {width} columns" if len(header) not in (0, width) else ""
    names = [name or f"column {i + 1}" for i, name in enumerate(header if header and not misfit else [""] * width)]
    return Table(path, names, cells.iloc[:, :width], misfit)


def _lines(path: Path) -> list[str]:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise InputError(f"{path} is over the limit of {MOST_BYTES // 10**6} MB for a table.")
        return path.read_text(encoding="utf-8-sig").split("\n")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"Cannot read {path}: it is not UTF-8 text. Save it as CSV UTF-8.") from error


def _rows(lines: list[str], separator: str, path: Path) -> dict[int, list[str]]:
    """The rows that are not empty, by the line on which they end."""
    spaced = (line.strip().replace("\t", " ") for line in lines) if separator == " " else lines
    reader = csv.reader(spaced, delimiter=separator, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}.") from error
    return {line: row for line, row in rows if any(row)}


def _separator(lines: list[str], path: Path) -> str:
    """The first of the separators that leave a number, and no pair of numbers, in the most rows."""

    def fit(separator: str) -> int:
        rows = [row for row in _rows(lines, separator, path).values() if len(row) > 1]
        return sum(any(map(_NUMBER.fullmatch, row)) and not any(map(_TWO_NUMBERS.fullmatch, row)) for row in rows)

    best = max(_SEPARATORS, key=fit)
    if not fit(best):
        raise InputError(f"{path} has no rows of numbers in two or more columns.")
    return best


def _usual_width(rows: dict[int, list[str]]) -> int:
    return Counter(len(row) for row in reversed(rows.values()) if any(map(_NUMBER.fullmatch, row))).most_common(1)[0][0]


def _first_row_of_data(rows: dict[int, list[str]], path: Path) -> int:
    """The line of the first row that has numbers where the table has them. Titles and the header come before it."""
    width = _usual_width(rows)
    last = [row for row in rows.values() if len(row) == width and any(map(_NUMBER.fullmatch, row))][-50:]
    numeric = [i for i in range(width) if 2 * sum(bool(_NUMBER.fullmatch(row[i])) for row in last) >= len(last)]
    after_header = False
    for number, row in rows.items():
        found = [row[i] for i in numeric if i < len(row)]
        numbers = sum(bool(_NUMBER.fullmatch(cell)) for cell in found)
        words = any(not _NUMBER.fullmatch(cell) and not _MISSING.fullmatch(cell) for cell in found)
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
