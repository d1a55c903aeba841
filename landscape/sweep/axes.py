"""The points of a sweep. Coordinates are worked out from flat indices on demand, and never stored whole."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
import psutil
import xarray as xr

from landscape.errors import InputError, option
from landscape.results.schema import RESERVED_NAMES, axis_for, further_dimensions

Columns = dict[str, np.ndarray]

# Runs that differ in these cannot share a tile, so a sweep visits them one value at a time.
WHOLE_NUMBER_AXES = {"batch_size": 1, "seed": 0}


@dataclass(frozen=True, eq=False)
class Axes:
    """Every combination of the named values or, if `paired`, the rows of a table of them."""

    values: Columns
    paired: bool = False
    sampling: dict[str, Any] | None = None
    """How the rows were drawn, if `sample` drew them."""

    @property
    def dims(self) -> tuple[str, ...]:
        return ("start",) if self.paired else tuple(self.values)

    @property
    def shape(self) -> tuple[int, ...]:
        lengths = tuple(map(len, self.values.values()))
        return lengths[:1] if self.paired else lengths

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def at(self, index: np.ndarray) -> Columns:
        """Each axis's value at these flat indices."""
        if self.paired or not self.values:
            return {name: values[index] for name, values in self.values.items()}
        places = np.unravel_index(index, self.shape)
        return {name: values[place] for (name, values), place in zip(self.values.items(), places, strict=True)}

    def block(self, first: int, last: int, slowest: Collection[str] = ()) -> np.ndarray:
        """Flat indices of a stretch of the sweep, in an order in which the `slowest` axes change least often."""
        visited = np.arange(first, last)
        leading = [name for name in slowest if name in self.values]
        if not leading:
            return visited
        if self.paired:
            return self._rows_by_seed[visited]
        order = leading + [name for name in self.values if name not in leading]
        places = dict(zip(order, np.unravel_index(visited, [len(self.values[name]) for name in order]), strict=True))
        return np.ravel_multi_index([places[name] for name in self.values], self.shape)

    @cached_property
    def _rows_by_seed(self) -> np.ndarray:
        return np.lexsort([self.values[name] for name in reversed(WHOLE_NUMBER_AXES) if name in self.values])

    def sample(self, count: int) -> Columns:
        """`count` points spread over the sweep, the same ones in whatever order the values were given."""
        if self.paired:
            rows = np.lexsort([self.values[name] for name in sorted(self.values)])
            return self.at(rows[np.linspace(0, self.size - 1, count).round().astype(int)])
        rng = np.random.default_rng(0)
        return {
            name: rng.permutation(np.quantile(self.values[name], np.linspace(0, 1, count), method="nearest"))
            for name in sorted(self.values)
        }

    def dataset(self, variables: Mapping[str, np.ndarray], **further: Any) -> xr.Dataset:
        """A Dataset from a result's variables, each with one row for each point, and any `further` coordinates."""
        coords = {name: ("start" if self.paired else name, values) for name, values in self.values.items()}
        shaped = {
            name: ((*self.dims, *further_dimensions(name)), rows.reshape(self.shape + rows.shape[1:]))
            for name, rows in variables.items()
        }
        return xr.Dataset(shaped, coords | further)


def as_axes(given: Mapping[str, Any] | pd.DataFrame) -> Axes:
    """A dict stands for the product of its values, and a DataFrame for its rows."""
    if not isinstance(given, Mapping | pd.DataFrame):
        raise InputError(f"Axes are a dict of values by name, or a DataFrame of starts, not {type(given).__name__}.")
    paired = isinstance(given, pd.DataFrame)
    if paired and not len(given.columns):  # type: ignore[union-attr]
        raise InputError("The table of starts has no columns.")
    values = {str(name): axis_values(str(name), column) for name, column in given.items()}
    return Axes(values, paired, getattr(given, "attrs", {}).get("sampling"))


def axis_values(name: str, given: Any) -> np.ndarray:
    if name in RESERVED_NAMES:
        raise InputError(
            f"An axis cannot be called {name!r}: results use that name. A parameter's is {axis_for(name)}."
        )
    try:
        values = np.atleast_1d(np.asarray(given).astype(float, casting="same_kind"))
    except TypeError, ValueError:
        raise InputError(f"The axis {name!r} must hold real numbers.") from None
    if values.ndim != 1:
        raise InputError(f"The axis {name!r} must be one-dimensional, and has shape {values.shape}.")
    if not values.size:
        raise InputError(f"The axis {name!r} is empty.")
    if not np.isfinite(values).all():
        raise InputError(f"The axis {name!r} holds {values[~np.isfinite(values)][0]}, and its values must be finite.")
    if name not in WHOLE_NUMBER_AXES:
        return values
    least = WHOLE_NUMBER_AXES[name]
    if (wrong := (values != values.round()) | (values < least) | (values > 2**53)).any():
        raise InputError(f"The axis {name!r} takes whole numbers from {least}, not {values[wrong][0]:g}.")
    return values.astype(np.int64)


def spacing_of(values: np.ndarray) -> Literal["linear", "log"] | None:
    """The scale on which the values are evenly spaced, give or take rounding, if there is one."""

    def matches(even: np.ndarray) -> bool:
        slack = 1e-3 * np.abs(np.gradient(even)) + 8 * np.spacing(np.abs(even))
        return bool((np.abs(values - even) <= slack).all())

    if len(values) < 3 or matches(np.linspace(values[0], values[-1], len(values))):
        return "linear"
    return "log" if values.min() > 0 and matches(np.geomspace(values[0], values[-1], len(values))) else None


def range_of(values: np.ndarray) -> dict[str, Any]:
    """The even range that is most like these values."""
    ascending = np.unique(values)
    low, high = ascending[[0, -1]].tolist()
    return {"low": low, "high": high, "count": len(ascending), "log": spacing_of(ascending) == "log"}


def even_values(name: str, low: float, high: float, count: int, log: bool) -> np.ndarray:
    values = np.geomspace(low, high, count) if log else np.linspace(low, high, count)
    return np.unique(values.round()) if name in WHOLE_NUMBER_AXES else values


def check_memory(points: int, bytes_each: int) -> None:
    """Refuse a sweep whose result would take over half of the free memory: saving or drawing it needs the rest."""
    if points * bytes_each > (free := psutil.virtual_memory().available) // 2:
        raise InputError(
            f"The sweep is too large for memory: {points:,} points need {points * bytes_each // 10**6 / 1e3:,.1f} GB, "
            f"and the limit is half of the {free / 1e9:.1f} GB that is free. Use fewer points. "
            f"grid and basins can also write to a {option('store')}."
        )
