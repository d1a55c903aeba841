"""Bringing a result with far more cells than a figure has pixels down to size."""

import math

import numpy as np
import xarray as xr

from landscape.results import schema
from landscape.results.boxes import PIECE, lowest_cell
from landscape.results.kinds import kind_of


def reduced(result: xr.Dataset) -> xr.Dataset:
    """One cell from each block of neighbours, read a chunk at a time.

    A mean of labels would be another label, and a block's commonest one would make a tangle look smooth.
    """
    if not kind_of(result).can_thin or "sampled" in result:
        return result
    sizes = dict(schema.per_run(result).sizes)
    strides = dict.fromkeys(sizes, 1)
    while math.prod(kept := [math.ceil(sizes[name] / strides[name]) for name in sizes]) > PIECE:
        longest = list(sizes)[kept.index(max(kept))]
        strides[longest] += 1 + strides[longest] // 16
    if max(strides.values(), default=1) == 1:
        return result
    picks = {name: np.arange(0, sizes[name], stride) for name, stride in strides.items()}
    if "loss" in result and "start" not in sizes and (lowest := lowest_cell(result)) is not None:
        picks = {name: np.union1d(pick, (result[name] == lowest[name]).values.argmax()) for name, pick in picks.items()}
    smaller = result.drop_vars(["path_params", "path_loss"], errors="ignore").isel(picks).load().drop_encoding()
    return schema.with_settings(smaller, {"reduced": list(strides.values())})
