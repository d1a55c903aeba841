"""Finding the header and the rows in a text file or a workbook, as people and spreadsheets save them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from bs4 import UnicodeDammit

from landscape.errors import InputError, listing
from landscape.io.cells import DECIMAL_COMMA, MISSING, NUMBER, SHEET_ERROR, VALUE, Column

MAX_BYTES = 100_000_000
MAX_ROWS = 1_000_000
MAX_CELLS = 20_000_000

Rows = dict[int, list[str]]
"""The rows that are not empty, by line."""

_SEPARATORS = ("\t", ";", ",", "|", " ")
_COMMENT = re.compile(rf"\s*(?!{SHEET_ERROR}|#+[,;\t])(#|%|//)", re.IGNORECASE)
_TWO_NUMBERS = re.compile(rf"{NUMBER.pattern}([\s;]+{NUMBER.pattern})+")  # as when `1,5 2,5` is split at commas
_UNIT = re.compile(r"[(\[].*[)\]]|-?|\S{1,3}/\S{1,3}")
_SYMBOL = re.compile(
    r"[pnµμumckMG]?(s|m|g|V|A|K|Hz|W|J|N|Pa|Ω|[Oo]hm|mol|[LlTFCM]|eV|bar|rad)([\^²³-].{0,2})?"
    r"|°.?|deg.?|%|min|h|d|sec|days?|yr|a\.?u\.?|counts?|pp[mb]|dB|mag|rpm|"
)
_DAMAGED = re.compile(r"[<>~≈≤≥].*\d.*|[\W_]*\d[\W\d_]*")  # a number that has gone wrong, and no name
_SUMMARY = re.compile(
    r"(grand |sub-?)?(total|sum|summe|gesamt|mean|average|avg|median|std|stdev|sd)s?\W*", re.IGNORECASE
)
_LAST_ROWS = 4  # where totals and the like stand


@dataclass(frozen=True)
class Table:
    path: Path
    names: list[str]
    cells: pd.DataFrame
    """The text of each cell, indexed by its line in the file."""
    misfit: str = ""
    """Why the header's names cannot be trusted, if they cannot."""
    notes: tuple[str, ...] = ()
    """Of lines that look like rows, and were not read as such."""

    @property
    def filled(self) -> list[int]:
        """The columns that hold anything."""
        return [place for place in range(len(self.names)) if self.cells[place].any()]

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

    def columns(self, places: dict[str, int]) -> tuple[dict[str, Column], tuple[str, ...]]:
        """These columns over the rows that have a value in each, and notes of the lines that were left out."""
        totals = self._totals(list(places.values()))
        text = {role: self.cells[place].drop(totals) for role, place in places.items()}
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
        dropped = _noted(missing.index[missing].tolist(), "with a missing value dropped")
        return found, (*dropped, *_noted(totals, "of totals or means left out"), *self.notes)

    def _totals(self, places: list[int]) -> list[int]:
        """The last lines, if a word says so that no other row has, or the very last if it is the sum of the others."""
        last, rest = self.cells.tail(min(_LAST_ROWS, len(self.cells) - 2)), self.cells.head(-_LAST_ROWS).tail(1000)
        named = [
            line
            for line, row in last.iterrows()
            if any(_SUMMARY.fullmatch(cell) and not rest[place].eq(cell).any() for place, cell in row.items())
        ]
        if (
            named
            or len(self.cells) <= _LAST_ROWS
            or not all(NUMBER.fullmatch(last[place].iloc[-1]) for place in places)
        ):
            return named
        for place in places:
            *others, total = pd.to_numeric(self.cells[place].str.replace(",", "."), errors="coerce").to_numpy(float)
            # In a series that doubles, each value is nearly the sum of those before it.
            if not (total and np.isclose(np.nansum(others), total, 1e-9, 0) and not np.isclose(2 * others[-1], total)):
                return []
        return [self.cells.index[-1]]

    def _has_decimal_commas(self) -> bool:
        return bool(self.cells.head(1000).stack().str.fullmatch(DECIMAL_COMMA).any())


def _noted(lines: list[int], what: str) -> tuple[str, ...]:
    return (f"{len(lines):,} row{'s' * (len(lines) > 1)} {what}, at line {listing(lines, 6)}",) * bool(lines)


def read_table(path: Path) -> Table:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over the limit of {MAX_BYTES // 10**6} MB for a table.")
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
    numeric = [place for place, cell in enumerate(cells.iloc[0, :width]) if NUMBER.fullmatch(cell)]

    def like_data(lines: Rows, enough: Callable[[Iterable[object]], bool]) -> list[int]:
        whole = {number: row for number, row in lines.items() if len(row) >= width and not any(row[width:])}
        return [number for number, row in whole.items() if enough(NUMBER.fullmatch(row[place]) for place in numeric)]

    skipped = like_data({number: row for number, row in rows.items() if number < first}, any)
    commented = like_data(comments, all) if numeric else []
    notes = _noted(commented, "commented out") + _noted(skipped, "with numbers taken for a heading")
    return Table(path, names, cells.iloc[:, :width], misfit, notes)


def _text_rows(path: Path) -> tuple[Rows, Rows]:
    """The rows, and apart from them the comments."""
    text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "windows-1252"]).unicode_markup
    lines = io.StringIO(text, newline=None).read().split("\n")
    _check_rows(len(lines) - 1000, path)
    plain = ["" if _COMMENT.match(line) else line for line in lines]
    separator = _separator([line for line in plain if line.strip()][-50:], path)
    remarks = (
        (number, line.lstrip("#%/ ").replace('"', "")) for number, line in enumerate(lines, 1) if _COMMENT.match(line)
    )
    comments = {number: [cell.strip() for cell in line.split(separator.strip(" ") or None)] for number, line in remarks}
    return _rows(plain, separator, path), comments


def _workbook_rows(path: Path) -> tuple[Rows, Rows]:
    from landscape.io.workbooks import workbook_rows  # openpyxl is slow to import

    every = workbook_rows(path, 3 * MAX_BYTES, MAX_CELLS)
    _check_rows(len(every) - 1000, path)
    rows = {line: row for line, row in every.items() if not _COMMENT.match(next(filter(None, row)))}
    if not any(sum(map(bool, row)) > 1 and any(map(NUMBER.fullmatch, row)) for row in rows.values()):
        raise InputError(f"The first visible sheet of {path} has no rows of numbers in two or more columns.")
    return rows, {line: [cell.lstrip("#%/ ") for cell in row] for line, row in every.items() if line not in rows}


def _check_rows(count: int, path: Path) -> None:
    if count > MAX_ROWS:
        raise InputError(f"{path} is over the limit of {MAX_ROWS:,} rows. Thin it, or average neighbouring rows.")


def _rows(lines: list[str], separator: str, path: Path) -> Rows:
    lines = [line.strip().replace("\t", " ") for line in lines] if separator == " " else lines
    # Told of more columns than any line has, pandas shifts nothing, and marks where each row ends.
    widest = 1 + max(len(line.split()) if separator == " " else line.count(separator) for line in lines or [""])
    if widest * len(lines) > MAX_CELLS:
        raise InputError(f"{path} is over the limit of {MAX_CELLS:,} cells. Keep only the columns that you need.")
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
    last = [row for row in rows.values() if len(row) == width and any(map(VALUE.fullmatch, row))][-50:]
    numeric = [i for i in range(width) if 2 * sum(bool(VALUE.fullmatch(row[i])) for row in last) >= len(last)]
    dates = {i: _form(cell) for i, cell in enumerate(last[-1]) if i not in numeric and _form(cell).count("0") > 1}
    after_header = False
    for number, row in rows.items():
        found = [row[i] for i in numeric if i < len(row)]
        numbers = sum(bool(VALUE.fullmatch(cell)) for cell in found)
        words = any(not any(kind.fullmatch(cell) for kind in (VALUE, MISSING, _DAMAGED)) for cell in found)
        is_dated = any(place < len(row) and _form(row[place]) == form for place, form in dates.items())
        # Under a header, a row with any number or date is data, so a damaged first row is reported and not skipped.
        if (numbers or is_dated) if after_header else (numbers and not words):
            return number
        after_header = after_header or (len(row) >= width and all(found) and not numbers)
    raise InputError(f"{path} has no rows of numbers.")


def _form(cell: str) -> str:
    """With 0 for each run of digits and a for each word, which leaves the dates of a column alike."""
    return re.sub(r"[^\W\d]+", "a", re.sub(r"\d+", "0", cell))


def _trimmed(row: list[str]) -> list[str]:
    return row[: max(i for i, cell in enumerate(row) if cell) + 1]


def _header(above: list[list[str]]) -> list[str]:
    """The names among the lines above the data: the last line with several, unless that one is a row of units."""
    named = [row for row in above if len(row) > 1]
    has_units = len(named) > 1 and len(named[-1]) <= len(named[-2]) and _are_units(named[-1], named[-2])
    return named[-1 - has_units] if named else []


def _are_units(row: list[str], above: list[str]) -> bool:
    has_gap = any(upper and not lower for upper, lower in zip(above, row, strict=False))
    return has_gap or any(map(_UNIT.fullmatch, filter(None, row))) or all(map(_SYMBOL.fullmatch, row))
