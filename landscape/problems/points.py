"""A curve's data, from what the user gave to rows of real numbers."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from landscape.errors import InputError
from landscape.formulas.expression import PART, is_label
from landscape.formulas.groups import coded
from landscape.problems.misfits import scatter_of
from landscape.problems.problem import Series

_AROUND = 4  # rows to each side, whose median a few outliers do not move


class Points(NamedTuple):
    """One row for each point, of all the series together."""

    columns: dict[str, np.ndarray]
    y: np.ndarray
    sigma: np.ndarray | None
    series: np.ndarray | None
    """The number of each row's series, if there are several."""

    def take(self, rows: Any) -> Points:
        return jax.tree.map(lambda column: column[rows], self)._replace(
            columns={name: column[rows] for name, column in self.columns.items()}
        )

    def twice(self) -> Points:
        """The real parts, and then the imaginary ones."""
        both, is_imaginary = self.take(np.tile(np.arange(len(self.y)), 2)), np.repeat([0.0, 1.0], len(self.y))
        return both._replace(columns=both.columns | {PART: is_imaginary}, y=np.concatenate([self.y.real, self.y.imag]))

    @property
    def x(self) -> Any:
        return self.columns["x"] if list(self.columns) == ["x"] else self.columns

    @property
    def data(self) -> tuple[Any, ...]:
        return (self.x, self.y) if self.sigma is None else (self.x, self.y, self.sigma)


def by_name(x: Any) -> dict[str, Any]:
    """The columns that were given as a dict or a DataFrame, or the one that is x."""
    return {str(key): column for key, column in x.items()} if isinstance(x, Mapping | pd.DataFrame) else {"x": x}


def numbers(given: Any, called: str, may_be_complex: bool = False, may_lack: bool = False) -> np.ndarray:
    try:
        kind = np.asarray(given).dtype.kind
        if kind in "mM" or (kind == "c" and not may_be_complex):
            raise TypeError
        values: np.ndarray = np.ma.filled(np.ma.asarray(given, complex if kind == "c" else float), np.nan)
    except TypeError, ValueError:
        raise InputError(f"{called} must hold real numbers.") from None
    if (wrong := np.isinf(values) if may_lack else ~np.isfinite(values)).any():
        place = ", ".join(map(str, np.argwhere(np.atleast_1d(wrong))[0][: 1 + may_lack]))
        raise InputError(f"{called}[{place}] is NaN or infinite. Remove that point.")
    return values


def points_from(columns: Mapping[str, np.ndarray], y: Any, sigma: Any, each: Any) -> tuple[Points, Series | None]:
    """Several series lie end to end, without their missing values. Complex ones have each row twice."""
    if is_table := np.asarray(y, object).ndim == 2 if isinstance(y, list | tuple) else np.ndim(y) == 2:
        if each is not None:
            raise InputError("A two-dimensional y has a series in each row already, so leave out each.")
        points, series = _unstacked(columns, y, sigma)
    else:
        values = numbers(y, "y", may_be_complex=True)
        for column in columns.values():
            if values.ndim != 1 or column.shape[:1] != values.shape or not values.size:
                raise InputError(
                    f"x and y need one value for each point, and have shapes {column.shape} and {values.shape}."
                )
        points, series = Points(dict(columns), values, _checked_sigma(sigma, values), None), None
        if each is not None:
            codes, labels = coded(each, "each", len(values))
            points, series = (
                points._replace(series=codes),
                Series(str(getattr(each, "name", "") or "series"), _as_given(labels)),
            )
    if np.iscomplexobj(points.y):
        points = points.twice()
    if series is None or points.series is None:
        return points, None
    ends = np.cumsum(np.bincount(points.series, minlength=len(series.labels)))
    is_sorted = is_table and PART not in points.columns
    return points if is_sorted else points.take(np.argsort(points.series, kind="stable")), series._replace(ends=ends)


def _as_given(labels: list[str]) -> Any:
    values = pd.to_numeric(pd.Series(labels), errors="coerce")
    return values.to_numpy() if np.isfinite(values).all() else labels


def _unstacked(columns: Mapping[str, np.ndarray], y: Any, sigma: Any) -> tuple[Points, Series]:
    values, first = numbers(y, "y", may_be_complex=True, may_lack=True), next(iter(columns.values()))
    rows, width = values.shape
    fits_across = first.shape == values.shape or first.shape[:1] == (width,)
    is_upright = first.shape[:1] == (rows,) and (isinstance(y, pd.DataFrame) or not fits_across)
    if not values.size or not (is_upright or fits_across):
        raise InputError(f"x and y need one value for each point, and have shapes {first.shape} and {values.shape}.")
    if is_upright and np.ndim(sigma) == 1:
        sigma = np.asarray(sigma)[:, None]
    sigma = _checked_sigma(sigma, values)
    turned: Any = np.transpose if is_upright else np.asarray
    series, point = np.nonzero(is_given := ~np.isnan(turned(values)))

    def long(column: np.ndarray) -> np.ndarray:
        if column.shape == values.shape:
            return turned(column)[is_given]
        if column.shape[:1] != is_given.shape[1:]:
            raise InputError(f"x and y need one value for each point, and have shapes {column.shape} and {y.shape}.")
        return column[point]

    names = (y.columns if is_upright else y.index) if isinstance(y, pd.DataFrame) else range(len(is_given))
    inputs = {name: long(column) for name, column in columns.items()}
    return Points(inputs, long(values), None if sigma is None else long(sigma), series), Series("series", names)


def _checked_sigma(sigma: Any, y: np.ndarray) -> np.ndarray | None:
    if sigma is None:
        return None
    values = numbers(sigma, "sigma", may_lack=y.ndim == 2)
    suits = values.shape in ((), y.shape) or (y.ndim == 2 and values.shape in (y.shape[1:], (len(y), 1)))
    if not suits or not (np.broadcast_to(values, y.shape) > 0)[~np.isnan(y)].all():
        raise InputError("sigma needs one value above zero for each point.")
    return np.broadcast_to(values, y.shape)


def in_order(columns: Mapping[str, np.ndarray]) -> np.ndarray:
    """The rows by group, and then along x. Where there is no one x, they stay as they were given."""
    inputs = [column for name, column in columns.items() if not is_label(name)]
    along = columns.get("x", inputs[0] if len(inputs) == 1 else np.zeros((0, 0)))
    keys = [along if along.ndim == 1 else np.arange(len(next(iter(columns.values()))))]
    # An input with few values, as a distance or a temperature may be, sets apart curves as a group does.
    keys += [item for item in inputs if item is not along and item.ndim == 1 and 4 * len(np.unique(item)) < len(item)]
    return np.lexsort([*keys, *(column for name, column in columns.items() if is_label(name))])


def roughness(columns: Mapping[str, np.ndarray], y: np.ndarray, sigma: np.ndarray | None) -> float:
    """The deviation of the noise, in units of sigma, from how far each row lies off its neighbours' mean."""
    if len(y) < 3:
        return 0.0
    order = in_order(columns)
    y, variance = y[order], np.ones(len(y)) if sigma is None else sigma[order] ** 2
    smooth = np.median(sliding_window_view(np.pad(y / np.sqrt(variance), _AROUND - 1, "edge"), 2 * _AROUND + 1), axis=1)
    return scatter_of(np.diff(y, 2) / np.sqrt(np.convolve(variance, [1, 4, 1], "valid")), smooth)
