"""How often each start reaches each outcome, over seeds."""

from statistics import NormalDist

import numpy as np
import xarray as xr

from landscape.errors import InputError
from landscape.results import schema
from landscape.results.status import outcome_name, outcomes

CONFIDENCE = 0.95


def wilson_interval(share: np.ndarray, trials: int | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Wilson's score interval, which stays honest at shares of 0 and 1.

    >>> np.round(wilson_interval(np.array(0.5), 100), 3).tolist()
    [0.404, 0.596]
    """
    weight = NormalDist().inv_cdf((1 + CONFIDENCE) / 2) ** 2 / trials
    middle, half = share + weight / 2, np.sqrt(weight * share * (1 - share) + weight**2 / 4)
    return np.clip((middle - half) / (1 + weight), 0, share), np.clip((middle + half) / (1 + weight), share, 1)


def tally(outcome: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The outcomes that occur, minima first, and the share of each along the last axis."""
    kinds = np.unique(outcome)
    kinds = np.concatenate([kinds[kinds >= 0], kinds[kinds < 0][::-1]])
    return kinds, np.stack([(outcome == kind).mean(axis=-1) for kind in kinds], axis=-1)


def shares(result: xr.Dataset) -> xr.Dataset:
    """How often each start reaches each outcome.

    Args:
        result: Labelled runs with a `seed` axis.

    Returns:
        A Dataset with each start's `share` of the seeds by `outcome`, and its 95% interval `share_low` to `share_high`.

    >>> import landscape as ls
    >>> runs = ls.basins(ls.sinusoid(), {"b": [1.2], "seed": [0, 1]}, ls.Descent(learning_rate=0.01, momentum=0.9))
    >>> shares(runs).share.sel(outcome="minimum 0").item()
    1.0
    """
    if "basin" not in result or "seed" not in result.dims:
        raise InputError("Shares need a result of basins or boundary that has a seed axis.")
    if "missing" in result:
        schema.check_whole(result)
    basin, status = (result[name].transpose(..., "seed") for name in ("basin", "status"))
    kinds, share = tally(outcomes(basin.values, status.values))
    low, high = wilson_interval(share, result.sizes["seed"])
    dims = (*basin.dims[:-1], "outcome")
    coords = {name: result[name] for name in dims[:-1]} | {"outcome": [outcome_name(kind) for kind in kinds]}
    return xr.Dataset({"share": (dims, share), "share_low": (dims, low), "share_high": (dims, high)}, coords)
