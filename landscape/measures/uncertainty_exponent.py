"""How the share of uncertain starts shrinks with the size of an error."""

from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from landscape.errors import InputError, whole_number
from landscape.measures.labelled_grid import even_labels, size_in_words
from landscape.results import schema, summary
from landscape.results.kinds import UNCERTAINTY
from landscape.results.settings import Settings

_MIN_DISTANCES = 3
_SHORTEST_SIDE = 16


def uncertainty_exponent(labels: xr.Dataset | ArrayLike, distances: tuple[int, int] | None = None) -> xr.Dataset:
    """Fit f ∝ ε^α, where f is the share of starts whose label changes when they move by ε cells along an axis.

    α is 1 at a smooth boundary, and 0 where labels are as good as random. With no boundary, it is NaN.

    Args:
        labels: As for `basin_entropy`.
        distances: The least and the greatest ε to fit. By default, as far as the law can hold.

    Returns:
        A Dataset with the `exponent`, its `error`, the boundary's `dimension`, the `uncertain` share at each
        `distance`, and the range `fitted_from` to `fitted_to`. `ls.plot` draws it.

    >>> fit = uncertainty_exponent(np.add.outer(np.arange(300), np.arange(300)) > 200)
    >>> round(fit.exponent.item(), 1), round(fit.dimension.item(), 1), fit.fitted_to.item()
    (1.0, 1.0, 8)
    """
    cells = even_labels(labels)
    if (side := min(cells.shape)) < _SHORTEST_SIDE:
        raise InputError(
            f"An exponent needs at least {_SHORTEST_SIDE} cells a side, and the map is {size_in_words(cells)}."
        )
    tried = 2 ** np.arange(int(np.log2(side / 4)) + 1)
    if distances is not None:
        low, high = _checked_range(distances, side)
        tried = np.union1d(tried, np.geomspace(low, high, _MIN_DISTANCES).round().astype(int))
    uncertain = np.array([_uncertain_share(cells, distance) for distance in tried.tolist()])
    if distances is None:
        # Far apart, two starts differ as often as any two do, and the law must level off before that.
        by_chance = 1 - ((np.unique(cells, return_counts=True)[1] / cells.size) ** 2).sum()
        scaling = np.logical_and.accumulate((32 * tried <= side) & (uncertain <= 2 / 3 * by_chance))
        low, high = 1, int(tried[max(scaling.sum(), _MIN_DISTANCES) - 1])
    fitted = (low <= tried) & (tried <= high)
    exponent, error, factor = _power_law(tried[fitted], uncertain[fitted])

    numbers = {"exponent": exponent, "error": error, "dimension": cells.ndim - exponent, "factor": factor}
    fit = xr.Dataset({"uncertain": ("distance", uncertain), **numbers, "fitted_from": low, "fitted_to": high})
    source = summary.describe(labels) if isinstance(labels, xr.Dataset) else []
    settings: Settings = {"axes": ["distance"], "shape": list(cells.shape), "source": source}
    return schema.stamped(fit.assign_coords(distance=tried), UNCERTAINTY, settings)


def _checked_range(distances: Any, side: int) -> tuple[int, int]:
    if np.shape(distances) != (2,):
        raise InputError(f"distances is a pair: the least and the greatest to fit, in cells. It is not {distances!r}.")
    low = whole_number("The least distance", distances[0], 1, side - _MIN_DISTANCES)
    return low, whole_number("The greatest distance", distances[1], low + _MIN_DISTANCES - 1, side - 1)


def _uncertain_share(cells: np.ndarray, distance: int) -> float:
    lines = (np.moveaxis(cells, axis, 0) for axis in range(cells.ndim))
    return float(np.mean([(line[distance:] != line[:-distance]).mean() for line in lines]))


def _power_law(distances: np.ndarray, shares: np.ndarray) -> tuple[float, float, float]:
    """The exponent, its error and the factor.

    The shares all come from the same cells, so a regression's own error would be far too small.
    This one is the standard error of the slopes between neighbouring points, which grows if the line bends.
    """
    if not shares.all():
        return np.nan, np.nan, np.nan
    x, y = np.log(distances), np.log(shares)
    slope, intercept = np.polyfit(x, y, 1)
    slopes = np.diff(y) / np.diff(x)
    return float(slope), float(slopes.std(ddof=1) / np.sqrt(len(slopes))), float(np.exp(intercept))
