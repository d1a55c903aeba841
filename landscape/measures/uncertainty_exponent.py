"""How tangled a map's basins are: basin entropy, and the uncertainty exponent."""

from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from landscape.errors import InputError, whole_number
from landscape.results import schema, summary
from landscape.results.scores import changing_constants
from landscape.results.status import outcomes
from landscape.sweep.axes import WHOLE_NUMBER_AXES, check_memory, spacing_of

BOX = 5
_MIN_DISTANCES = 3
_SHORTEST_SIDE = 16
_SELECT = "Pick one value, with --select or result.sel."


class Entropies(NamedTuple):
    basin: float
    boundary: float


def labelled_grid(result: xr.Dataset) -> xr.DataArray:
    """Each cell's outcome, over the axes that vary, once it is sure that neighbouring cells are nearby starts."""
    schema.check_whole(result)
    if "basin" not in result:
        raise InputError("This result has no labels to measure. Make a map with basins.")
    if schema.has_boundaries(result):
        raise InputError("The starts of this result crowd at its boundaries. Make an evenly spaced map with basins.")
    if "start" in result.dims:
        raise InputError("This needs a grid of starts, and the result is a table of them. Make a map with --vary.")
    check_memory(result["basin"].size, 32)
    outcome = result["basin"].copy(data=outcomes(result["basin"].values, result["status"].values)).squeeze()
    for name in map(str, outcome.dims):
        if name in changing_constants(result):
            raise InputError(f"The minima move with {name}, so each of its values has its own basins. {_SELECT}")
        if name == "optimizer" or (name in WHOLE_NUMBER_AXES and name not in result["parameter"].values):
            raise InputError(f"Cells that are side by side along {name} are not nearby starts. {_SELECT}")
        if (np.diff(values := outcome[name].values) > 0).any() and (np.diff(values) < 0).any():
            outcome = outcome.sortby(name)
    if not outcome.ndim:
        raise InputError("This result has one start, and measures need a map of many.")
    return outcome


def _labels(given: xr.Dataset | ArrayLike) -> np.ndarray:
    if isinstance(given, xr.Dataset):
        outcome = labelled_grid(given)
        for name in outcome.dims:
            if not spacing_of(outcome[name].values):
                raise InputError(f"The values of {name} must be evenly spaced, on a linear or a logarithmic scale.")
        return outcome.values
    labels = np.asarray(given)
    if labels.dtype.kind not in "biu" or not labels.ndim:
        raise InputError(f"Labels are a result of basins or an array of integers, not {labels.dtype} {labels.shape}.")
    return labels


def basin_entropy(labels: xr.Dataset | ArrayLike, box: int = BOX) -> Entropies:
    """The basin entropy and the boundary basin entropy of Daza et al. (2016), in natural logarithms.

    They are the mean of −Σ p ln p over boxes of `box` cells a side: all boxes, and those with more than one label.
    Boxes start at index 0 and do not overlap, and partial ones are dropped. If none is mixed, both are 0.
    In a result, each minimum is a label, and so is each way of reaching none.

    >>> np.round(basin_entropy([[0, 0, 0, 1], [0, 0, 0, 1]], box=2) / np.log(2), 6).tolist()
    [0.5, 1.0]
    """
    cells, box = _labels(labels), whole_number("box", box)
    if box > min(cells.shape):
        raise InputError(f"No box of {box} cells a side fits in a map of {_size(cells)}. Give a smaller box.")
    windows = np.lib.stride_tricks.sliding_window_view(cells, (box,) * cells.ndim)[
        (slice(None, None, box),) * cells.ndim
    ]
    boxes = windows.reshape(-1, box**cells.ndim)
    mixed = np.sort(boxes[(boxes != boxes[:, :1]).any(axis=1)], axis=1)
    leads = np.ones(mixed.shape, bool)
    leads[:, 1:] = mixed[:, 1:] != mixed[:, :-1]
    shares = np.diff(np.flatnonzero(leads), append=leads.size) / boxes.shape[1]
    total = float(shares @ np.log(1 / shares))
    return Entropies(total / len(boxes), total / max(len(mixed), 1))


def uncertainty_exponent(labels: xr.Dataset | ArrayLike, distances: tuple[int, int] | None = None) -> xr.Dataset:
    """Fit f ∝ ε^α, where f is the share of starts whose label changes when they move by ε cells along an axis.

    α is 1 at a smooth boundary, and 0 where labels are as good as random. The result has the `exponent`, its `error`,
    the boundary's `dimension`, and the `uncertain` share at each `distance`. `ls.plot` draws it. The fit runs from
    `fitted_from` to `fitted_to` cells, which `distances` can set. With no boundary, the exponent is NaN.

    >>> fit = uncertainty_exponent(np.add.outer(np.arange(300), np.arange(300)) > 200)
    >>> round(fit.exponent.item(), 1), round(fit.dimension.item(), 1), fit.fitted_to.item()
    (1.0, 1.0, 8)
    """
    cells = _labels(labels)
    if (side := min(cells.shape)) < _SHORTEST_SIDE:
        raise InputError(f"An exponent needs at least {_SHORTEST_SIDE} cells a side, and the map is {_size(cells)}.")
    tried = 2 ** np.arange(int(np.log2(side / 4)) + 1)
    if distances is not None:
        low, high = _checked_range(distances, side)
        tried = np.union1d(tried, np.geomspace(low, high, _MIN_DISTANCES).round().astype(int))
    uncertain = np.array([_uncertain_share(cells, distance) for distance in tried.tolist()])
    if distances is None:
        # Far apart, two starts differ as often as any two do, and the law must level off before that.
        by_chance = 1 - ((np.unique(cells, return_counts=True)[1] / cells.size) ** 2).sum()
        scaling = np.logical_and.accumulate((32 * tried <= side) & (uncertain <= 2 / 3 * by_chance))
        low, high = 1, tried[max(scaling.sum(), _MIN_DISTANCES) - 1]
    fitted = (low <= tried) & (tried <= high)
    exponent, error, factor = _power_law(tried[fitted], uncertain[fitted])

    numbers = {"exponent": exponent, "error": error, "dimension": cells.ndim - exponent, "factor": factor}
    fit = xr.Dataset({"uncertain": ("distance", uncertain), **numbers, "fitted_from": low, "fitted_to": high})
    source = summary.describe(labels) if isinstance(labels, xr.Dataset) else []
    settings = {"axes": ["distance"], "shape": list(cells.shape), "source": source}
    return schema.stamped(fit.assign_coords(distance=tried), "uncertainty", settings)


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


def _size(cells: np.ndarray) -> str:
    return " × ".join(f"{length:,}" for length in cells.shape)
