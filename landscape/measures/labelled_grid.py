"""The labels of a map, checked to be fit for measuring."""

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from landscape.errors import InputError, worded
from landscape.results import schema
from landscape.results.scores import changing_constants
from landscape.results.status import outcomes
from landscape.sweep.axes import WHOLE_NUMBER_AXES, check_memory, spacing_of


def labelled_grid(result: xr.Dataset) -> xr.DataArray:
    """Each cell's outcome, over the axes that vary, once it is sure that neighbouring cells are nearby starts."""
    schema.check_whole(result)
    if "basin" not in result:
        raise InputError("This result has no labels to measure. Make a map with basins.")
    if schema.has_boundaries(result):
        raise InputError("The starts of this result crowd at its boundaries. Make an evenly spaced map with basins.")
    if "start" in result.dims:
        axes = worded("a dict of axes", "--vary")
        raise InputError(f"This needs a grid of starts, and the result is a table of them. Make a map with {axes}.")
    pick = f"Pick one value, with {worded('result.sel', '--select')}."
    check_memory(result["basin"].size, 32)
    outcome = result["basin"].copy(data=outcomes(result["basin"].values, result["status"].values)).squeeze()
    for name in map(str, outcome.dims):
        if name in changing_constants(result):
            raise InputError(f"The minima move with {name}, so each of its values has its own basins. {pick}")
        if name == "optimizer" or (name in WHOLE_NUMBER_AXES and name not in result["parameter"].values):
            raise InputError(f"Cells that are side by side along {name} are not nearby starts. {pick}")
        if (np.diff(values := outcome[name].values) > 0).any() and (np.diff(values) < 0).any():
            outcome = outcome.sortby(name)
    if not outcome.ndim:
        raise InputError("This result has one start, and measures need a map of many.")
    return outcome


def even_labels(given: xr.Dataset | ArrayLike) -> np.ndarray:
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


def size_in_words(cells: np.ndarray) -> str:
    return " × ".join(f"{length:,}" for length in cells.shape)
