"""The cells of a workbook's first visible sheet, as text."""

import warnings
import zipfile
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.cell.read_only import EMPTY_CELL

from landscape.errors import InputError, brief
from landscape.io.cells import UNSAVED

Cells = dict[int, dict[int, str]]
"""By line, and then by column from 0."""


def workbook_rows(path: Path, most_bytes: int, most_cells: int) -> dict[int, list[str]]:
    """The rows that are not empty, by line. Columns keep their places, as they do in a CSV file."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > most_bytes:
                raise InputError(f"{path} unpacks to over the limit of {most_bytes // 10**6} MB for a workbook.")
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which do not matter here
            cells = _cells(path, most_cells, formulas=False)
            if any(UNSAVED in row.values() for row in cells.values()):
                written = _cells(path, most_cells, formulas=True)
                for line, row in cells.items():  # a cell that only has a style looks just the same
                    cells[line] = {at: text for at, text in row.items() if written[line].get(at, UNSAVED) != UNSAVED}
    except InputError, OSError:
        raise
    except Exception as error:
        raise InputError(f"Cannot read {path}: it is not a workbook ({brief(error)}).") from error
    # A lone note far to the right is no column.
    uses = Counter(place for row in cells.values() for place in row)
    width = 1 + max((place for place, count in uses.items() if count > 1), default=max(uses, default=0))
    _check_cells(width * len(cells), most_cells, path)
    rows = {line: [row.get(place, "") for place in range(width)] for line, row in cells.items()}
    return {line: row for line, row in rows.items() if any(row)}


def _cells(path: Path, most_cells: int, formulas: bool) -> Cells:
    cells, count = Cells(), 0
    with path.open("rb") as file, closing(openpyxl.load_workbook(file, read_only=True, data_only=not formulas)) as book:
        sheet: Any = next(sheet for sheet in book.worksheets if sheet.sheet_state == "visible")
        sheet.reset_dimensions()  # or every row is padded to the widest
        for line, row in enumerate(sheet.iter_rows(), 1):
            _check_cells(count := count + len(row), most_cells, path)
            texts = {place: _text(cell) for place, cell in enumerate(row) if cell is not EMPTY_CELL}
            if texts := {place: text for place, text in texts.items() if text}:
                cells[line] = texts
    return cells


def _text(cell: Any) -> str:
    if cell.value is None:
        return UNSAVED if cell.data_type == "n" else ""
    return str(cell.value).strip()


def _check_cells(count: int, most: int, path: Path) -> None:
    if count > most:
        raise InputError(f"{path} is over the limit of {most:,} cells. Clear any stray cells far from the table.")
