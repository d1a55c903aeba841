"""Fitting a sweep of any number of axes onto a page of two."""

import numpy as np
import xarray as xr

from landscape.errors import InputError
from landscape.results import schema

REST = "(the rest)"  # no axis is likely to have this name


def shown_axes(result: xr.Dataset) -> tuple[list[str], list[str]]:
    """The axes that are drawn, horizontal first, and the others."""
    names = schema.axis_names(result)
    varying = [name for name in names if np.ptp(result[name].values)]
    drawn = [name for name in varying if name != "seed"][:2] or varying or names[:1]
    if not drawn:
        raise InputError("The result has no axis to draw along.")
    return drawn[::-1], [name for name in varying if name not in drawn]


def arranged(values: xr.DataArray, drawn: list[str]) -> xr.DataArray:
    """Ascending along the drawn axes, vertical first, with all the rest flattened into a last one, `REST`."""
    if "start" in values.dims:
        return values.expand_dims(REST, axis=-1)
    ordered = values.sortby(drawn).transpose(*drawn[::-1], ...)
    flattened = ordered.values.reshape(*ordered.shape[: len(drawn)], -1)
    return xr.DataArray(flattened, {name: ordered[name].values for name in drawn}, (*drawn[::-1], REST))


def lowest(values: xr.DataArray, drawn: list[str]) -> xr.DataArray:
    return arranged(values, drawn).reduce(np.fmin.reduce, REST)


def median(values: xr.DataArray) -> xr.DataArray:
    """Along `REST`, over the values that there are."""
    return values.isel({REST: 0}).copy(data=np.ma.median(np.ma.masked_invalid(values.values), axis=-1).filled(np.nan))


def commonest(outcome: xr.DataArray) -> xr.DataArray:
    """The mode along `REST`."""
    ordered, places = np.sort(outcome.values, axis=-1), np.arange(outcome.shape[-1])
    is_first = np.diff(ordered, axis=-1, prepend=ordered[..., :1] - 1) != 0
    run_length = places - np.maximum.accumulate(np.where(is_first, places, 0), axis=-1)
    return outcome.isel({REST: 0}).copy(
        data=np.take_along_axis(ordered, run_length.argmax(axis=-1)[..., None], -1)[..., 0]
    )
