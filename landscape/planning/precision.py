"""Whether float32 is good enough for a descent, judged from a sample of its starts."""

from typing import Any

import jax
import numpy as np
from numpy.typing import DTypeLike

from landscape.errors import InputError, listing

_PRECISIONS = ("auto", "float32", "float64")
_EPSILON = float(np.finfo(np.float32).eps)


def check_precision(precision: str) -> None:
    if precision not in _PRECISIONS:
        raise InputError(f"There is no precision {precision!r}. Choose from {listing(_PRECISIONS)}.")


def cast(tree: Any, dtype: DTypeLike) -> Any:
    """The tree with its floating-point arrays in `dtype`. Labels and counts stay as they are."""
    with np.errstate(over="ignore"):
        return jax.tree.map(lambda leaf: leaf.astype(dtype) if leaf.dtype.kind == "f" else leaf, tree)


def data_survives(data: Any) -> bool:
    """False where rounding is not small against the spread of a column, as with Julian dates, or integers wrap."""
    if not _integers_fit(data):
        return False
    columns = [leaf for leaf in jax.tree.leaves(data) if leaf.dtype.kind == "f" and leaf.size > 1]
    return all(_EPSILON * np.abs(column).max() <= 1e-4 * np.ptp(column) for column in columns if np.ptp(column))


def _integers_fit(data: Any) -> bool:
    wide = [leaf for leaf in jax.tree.leaves(data) if leaf.dtype.kind in "iu" and leaf.dtype.itemsize > 4]
    return all((leaf.astype(f"{leaf.dtype.kind}4") == leaf).all() for leaf in wide)


def check_integers_fit(data: Any) -> None:
    if not _integers_fit(data):
        raise InputError(
            "The data holds integers that need 64 bits, and would wrap in float32. Leave the precision out."
        )


def gradients_survive(exact: np.ndarray, rounded: np.ndarray) -> bool:
    """False unless nine in ten of the gradients, one to a row, are right to a part in a thousand."""
    usable = np.isfinite(exact).all(axis=1)
    if not usable.any():
        return True
    with np.errstate(all="ignore"):
        length = np.abs(exact[usable]).max(axis=1)
        error = np.abs(rounded[usable] - exact[usable]).max(axis=1)
        return bool(np.mean(error <= 1e-3 * (length + np.median(length))) >= 0.9)


def updates_survive(positions: np.ndarray, updates: np.ndarray) -> bool:
    """False where most first updates of some parameter would be largely lost in rounding it."""
    lost = (updates != 0) & (np.abs(updates) < 30 * _EPSILON * np.abs(positions))
    return bool((lost.mean(axis=0) <= 0.5).all())
