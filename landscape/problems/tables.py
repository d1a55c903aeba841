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
_MISSING = re.compile(r"|-?inf|nan|n/?a|#n/a|null|none|-|\?", re.IGNORECASE)
_GROUPED = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True)
class Table:
    path: Path
    names: list[str]
    cells: pd.DataFrame
    """The text of each cell, indexed by its line in the file."""
    separator: str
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
    separator = _separator(list(lines.values())[-50:], path)
    rows = {number: row for number, line in lines.items() if any(row := _split(line, separator))}
    width = Counter(map(len, rows.values())).most_common(1)[0][0]
    first = _first_row_of_data(rows, width, path)
    body = {number: row for number, row in rows.items() if number >= first}
    width = Counter(map(len, body.values())).most_common(1)[0][0]
    for number, row in body.items():
        if any(row[width:]) or len(row) < width:
            raise InputError(f"{path}, line {number}: it has {len(row)} value(s), where other rows have {width}.")
    cells = pd.DataFrame([row[:width] for row in body.values()], index=list(body), dtype=object)
    header = _header([row for number, row in rows.items() if number < first])
    # A separator at the end of each line leaves a column with no name and no values.
    while width > len(header) and not cells[width - 1].any():
        width -= 1
    misfit = f"its header has {len(header)} names over {width} columns" if len(header) > width else ""
    if header and len(header) < width:
        misfit = f"its header has only {len(header)} names over {width} columns"
    names = [name or f"column {i + 1}" for i, name in enumerate(header if header and not misfit else [""] * width)]
    return Table(path, names, cells.iloc[:, :width], separator, misfit)


def _lines(path: Path) -> dict[int, str]:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise InputError(f"{path} is over the limit of {MOST_BYTES // 10**6} MB for a table.")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"Cannot read {path}: it is not UTF-8 text. Save it as CSV UTF-8.") from error
    return {number: line for number, line in enumerate(text.split("\n"), 1) if line.strip() and line.lstrip()[0] != "#"}


def _split(line: str, separator: str) -> list[str]:
    if separator == " ":
        line = line.strip().replace("\t", " ")
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    except csv.Error:
        return [line]


def _separator(lines: list[str], path: Path) -> str:
    """The first separator that splits most lines, and leaves numbers in them."""

    def fit(separator: str) -> int:
        rows = [_split(line, separator) for line in lines]
        return sum(len(row) > 1 and any(map(_NUMBER.fullmatch, row)) and not any(map(_has_two, row)) for row in rows)

    best = max(_SEPARATORS, key=fit)
    if not fit(best):
        raise InputError(f"{path} has no rows of numbers in two or more columns.")
    return best


def _has_two(cell: str) -> bool:
    """Whether a cell is several numbers, as when `1,5 2,5` is split at its commas."""
    parts = re.split(r"[\s;]+", cell)
    return len(parts) > 1 and all(map(_NUMBER.fullmatch, parts)) and len(parts[-1].split(",")[0].split(".")[0]) != 3


def _first_row_of_data(rows: dict[int, list[str]], width: int, path: Path) -> int:
    """The line of the first row that has numbers where the table has them. Titles and the header come before it."""
    last = [row for row in rows.values() if len(row) == width][-50:]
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


def _header(above: list[list[str]]) -> list[str]:
    """The names among the lines above the data: the last of the widest, passing over a row of units."""
    trimmed = [row[: max(i for i, cell in enumerate(row) if cell) + 1] for row in above]
    named = [row for row in trimmed if len(row) > 1 and not all(cell[:1] in "([" for cell in row)]
    return named[-1] if named else []
