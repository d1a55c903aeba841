"""One column of a table, from text to numbers."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from landscape.errors import InputError
from landscape.io.dates import as_days

_THOUSANDS = {
    ",": r"[-+−]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?",
    ".": r"[-+−]?[1-9]\d{0,2}(\.\d{3})+(,\d+)?",
}
_SPACER = "[\xa0\u202f'\u2019]"
_SPACED = rf"[-+−]?[1-9]\d{{0,2}}({_SPACER}\d{{3}})+([.,]\d+)?"
_PLAIN = r"[-+−]?(\d+[.,]?\d*|[.,]\d+)([eE][-+−]?\d+)?"
NUMBER = re.compile(f"({'|'.join([_PLAIN, _SPACED, *_THOUSANDS.values()])})")
_UNSIGNED = _PLAIN.removeprefix("[-+−]?")
_COMPLEX = re.compile(rf"\(?({_PLAIN}\s*[-+−]\s*|[-+−]?)({_UNSIGNED})?\s*[ijJ]\)?")
VALUE = re.compile(rf"{NUMBER.pattern}|(?=.*\d\s*[-+−].*\d){_COMPLEX.pattern}")
"""A number, or one that is plainly complex."""
SHEET_ERROR = r"#n/a|#[a-z/0]+[!?]"
MISSING = re.compile(rf"|[-+]?inf|na[nt]|n/?a|null|none|-+|[–—.?]|{SHEET_ERROR}", re.IGNORECASE)
_AMBIGUOUS = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")
DECIMAL_COMMA = re.compile(rf"(?!({_THOUSANDS[',']})$)(?=.*,){NUMBER.pattern}")

UNSAVED = "=…"
"""Stands for a workbook's formula that has no saved value."""


@dataclass(frozen=True)
class Column:
    source: str
    name: str
    text: pd.Series
    """Indexed by line, with no missing values."""
    beside_decimal_commas: bool

    def refuse(self, wrong: pd.Series, cause: str) -> None:
        if wrong.any():
            line = wrong.idxmax()
            raise InputError(f"{self.source}, line {line}: {self.text[line]!r} in {self.name!r} {cause}.")

    def numbers(self) -> np.ndarray:
        self.refuse(self.text == UNSAVED, "is a formula with no saved value. Open the workbook, and save it again")
        self.refuse(~self.text.str.fullmatch(NUMBER), "is text, not a plain number")
        text = self.text
        grouped = text[~text.str.fullmatch(_PLAIN)]
        for mark, pattern in _THOUSANDS.items():
            if grouped.str.fullmatch(pattern).any():  # 1,234.5 or 1,234,567 settles what the column's 1,234 means
                text = text.mask(text.str.fullmatch(pattern), text.str.replace(mark, ""))
                self.refuse(text.str.contains(mark, regex=False), f"has a decimal {mark!r}, which others group by")
                return self._finite(text)
        commas, points = text.str.contains(",", regex=False), text.str.contains(".", regex=False)
        if points.any():
            self.refuse(commas, "has a comma where other rows have a decimal point. Save the numbers in one style")
        # 1,234 may be a little over one or over a thousand, and so may 1.234 in a file that has decimal commas.
        marked = commas if commas.any() else points & self.beside_decimal_commas
        if text[marked].str.fullmatch(_AMBIGUOUS).all() and not (commas.any() and self.beside_decimal_commas):
            self.refuse(marked, "may have a decimal mark or a thousands separator. Save it with decimal points alone")
        return self._finite(text)

    def _finite(self, text: pd.Series) -> np.ndarray:
        plain = text.str.replace(",", ".").str.replace("−", "-").str.replace(_SPACER, "", regex=True)
        values = plain.to_numpy().astype(float)
        self.refuse(pd.Series(~np.isfinite(values), text.index), "is too large")
        return values

    def numbers_or_complex(self) -> np.ndarray:
        """As Python writes them, 3-4j, or as spreadsheets do, 3-4i."""
        if not (is_complex := self.text.str.fullmatch(_COMPLEX)).any():
            return self.numbers()
        self.refuse(~is_complex & ~self.text.str.fullmatch(_PLAIN), "is text, not a plain number")
        plain = self.text.str.translate(str.maketrans(",−iJ", ".-jj", " ()"))
        values = np.array([complex(cell) for cell in plain])
        self.refuse(pd.Series(~np.isfinite(values), plain.index), "is too large")
        return values

    def numbers_or_days(self) -> tuple[np.ndarray, str]:
        """Numbers with the column's name, or dates as days since the first, with a name that says so."""
        sample = self.text.head(50)
        if sample.str.fullmatch(NUMBER).mean() >= 0.5:
            return self.numbers(), self.name
        if (dated := as_days(self.text, self.refuse)) is None:
            return self.numbers(), self.name
        return dated[0], f"{self.name} (days since {dated[1]})"
