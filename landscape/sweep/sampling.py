"""Tables of starts and settings, drawn at random or from a Sobol sequence."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import scipy

from landscape.errors import InputError, listing, whole_number
from landscape.sweep.axes import WHOLE_NUMBER_AXES, axis_values, check_memory

METHODS = ("random", "sobol")


def sample(space: Mapping[str, Any], count: int, *, method: str = "random", seed: int = 0) -> pd.DataFrame:
    """Starts and settings drawn at random, for use as the axes of any sweep.

    Args:
        space: By name, a tuple `(low, high)` for a range, `(low, high, "log")` for one of logarithms, or a list to pick
            from.
        count: How many to draw.
        method: "random", or "sobol" to spread them more evenly.
        seed: For either method.

    Returns:
        A DataFrame with `count` rows.

    >>> table = sample({"learning_rate": (1e-4, 1, "log"), "momentum": [0.8, 0.9]}, 64, method="sobol")
    >>> int((table.learning_rate < 0.01).sum()), int((table.momentum == 0.9).sum())
    (32, 32)
    """
    count, seed = whole_number("The number of samples", count), whole_number("seed", seed, 0)
    if method not in METHODS:
        raise InputError(f"There is no sampling method {method!r}. Choose from {listing(METHODS)}.")
    if not isinstance(space, Mapping) or not space:
        raise InputError("Give what to sample as a dict, with a range or a list for each name.")
    check_memory(count, 40 * len(space))
    rng = np.random.default_rng(seed)
    if method == "random":
        shares = rng.random((count, len(space)))
    elif len(space) > scipy.stats.qmc.Sobol.MAXDIM:
        raise InputError(f"A Sobol sequence has up to {scipy.stats.qmc.Sobol.MAXDIM:,} dimensions, not {len(space):,}.")
    else:
        shares = scipy.stats.qmc.Sobol(len(space), seed=rng).random_base2(math.ceil(math.log2(count)))[:count]
    table = pd.DataFrame(
        {name: _values(str(name), space[name], share) for name, share in zip(space, shares.T, strict=True)}
    )
    table.attrs["sampling"] = {"method": method, "seed": seed}
    return table


def _values(name: str, given: Any, share: np.ndarray) -> np.ndarray:
    if not isinstance(given, tuple):
        choices = axis_values(name, given)
        return choices[(share * len(choices)).astype(int)]
    logarithmic = len(given) == 3 and isinstance(given[2], str) and given[2] == "log"
    if len(given) != 2 + logarithmic:
        raise InputError(f"The range of {name} must be (low, high) or (low, high, 'log'). For values, give a list.")
    low, high = axis_values(name, given[:2])
    if low >= high or (logarithmic and low <= 0):
        raise InputError(f"The range of {name} must rise, and a log range lie above 0. It is {low:g} to {high:g}.")
    whole = name in WHOLE_NUMBER_AXES
    end = high + whole  # so that the highest whole number is as likely as the rest
    values = low * (end / low) ** share if logarithmic else low * (1 - share) + end * share
    return np.clip(values, low, high).astype(np.int64 if whole else float)
