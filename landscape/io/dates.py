"""A column of dates or times, in whichever way it is written."""

from collections.abc import Callable

import numpy as np
import pandas as pd

Refuse = Callable[[pd.Series, str], None]

_CLOCKS = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p")
_DAYS = (
    *(f"%{first}{mark}%{second}{mark}%{year}" for first, second in ("dm", "md") for mark in "/-" for year in "Yy"),
    *("%d.%m.%Y", "%d.%m.%y", "%Y/%m/%d", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y"),
    *("%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%b %Y", "%B %Y", "%b-%y", "%m/%Y", "%Y/%m"),
)
# Rarer ways to read the same text, in which what looks like a short year is the day.
_DAY_LAST = ("%y-%m-%d", "%y/%m/%d", "%y.%m.%d", "%b-%d")
_DAY = pd.Timedelta(days=1)
_NO_YEAR = 1896  # stands in where there is none. It has a leap day, and no short year is read as it


def as_days(text: pd.Series, refuse: Refuse) -> tuple[np.ndarray, str] | None:
    """Days since the midnight before the first, and that midnight in words. None if these are no dates."""
    if clocks := _readings(text, _CLOCKS):
        times = clocks[0].combine_first(clocks[-1])  # seconds may be left out where they are zero
        refuse(times.isna(), "is not a time like those in the other rows")
        if ((steps := times.diff().dropna()) < 0 * _DAY).equals(steps < -_DAY / 2):
            refuse(steps < -_DAY / 2, "may be on the next day. Save the times with their dates")
        return ((times - times.min().normalize()) / _DAY).to_numpy(float), "midnight"
    usual, rare = (_readings(text, _with_clocks(layouts)) for layouts in (_DAYS, _DAY_LAST))
    usual, rare = _readings(text, ["ISO8601"]) + usual, [dates for dates in rare if dates.notna().all()]
    if not usual and not rare:
        return None
    dates = max(usual or rare, key=pd.Series.count)
    for other in rare:
        is_closer = 5 * (other.max() - other.min()) < dates.max() - dates.min()
        if other.dt.year.min() > _NO_YEAR and (
            dates.isna().any() or (is_closer and _is_sorted(other) > _is_sorted(dates))
        ):
            dates, usual = other, []
        elif is_closer:
            refuse(other != dates, "may end with the day or with the year. Save dates as YYYY-MM-DD")
    refuse(dates.isna(), "is not a date like those in the other rows")
    if dates.dt.year.eq(_NO_YEAR).all() and not text.str.contains(str(_NO_YEAR)).any():
        refuse(dates.notna(), "has no year. Save dates as YYYY-MM-DD")
    for other in usual:
        if other.notna().all():
            refuse(other != dates, "may have the day or the month first. Save dates as YYYY-MM-DD")
    origin = dates.min().normalize()
    return ((dates - origin) / _DAY).to_numpy(float), origin.date().isoformat()


def _with_clocks(layouts: tuple[str, ...]) -> list[str]:
    return [f"{day} {clock}".strip() for clock in ("", *_CLOCKS) for day in layouts]


def _readings(text: pd.Series, layouts: list[str] | tuple[str, ...]) -> list[pd.Series]:
    def read(part: pd.Series, layout: str) -> pd.Series:
        if "%d" in layout and "%y" not in layout.lower():
            part, layout = f"{_NO_YEAR} " + part, f"%Y {layout}"
        return pd.to_datetime(part, format=layout, errors="coerce", utc=True)

    fitting = [layout for layout in layouts if read(text.head(5), layout).notna().any()]
    return [_in_one_run(read(text, layout)) if "%y" in layout else read(text, layout) for layout in fitting]


def _in_one_run(dates: pd.Series) -> pd.Series:
    """Short years are read as 1969 to 2068. The century is to turn where the series has its longest gap instead."""
    years = np.unique(dates.dt.year.dropna())
    first = years[(np.diff(years, prepend=years[-1] - 100) + (years == years[0]) / 2).argmax()]
    return dates if first == years[0] else dates.mask(dates.dt.year >= first, dates - pd.DateOffset(years=100))


def _is_sorted(dates: pd.Series) -> bool:
    return bool(dates.is_monotonic_increasing or dates.is_monotonic_decreasing)
