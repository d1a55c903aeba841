"""Data cut into batches that fit in memory, where a mean over those is the value on the whole."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import psutil

from landscape.backends.devices import Copies, current_backend
from landscape.errors import InputError, whole_number
from landscape.problems.programs import footprint_of
from landscape.problems.trees import cast, rows_in
from landscape.sweep.tiles import rows_of

_PROBED_ROWS = 32
_SAME = 1e-4  # relative, which allows for float32
_SAME_NEAR_ZERO = 1e-6  # of the largest value
_DOUBLED = 1.5  # a sum over twice the rows is twice as large, and a mean is the same


@dataclass(frozen=True, eq=False)
class DataBatches:
    data: Any
    size: int | None
    """None if the data is taken whole."""
    dtype: np.dtype
    numbers: int
    """Those in all the arrays that one batch gives rise to."""
    convolves: bool
    _copies: Copies = field(default_factory=Copies, init=False)

    def each(self) -> list[tuple[float, Any]]:
        """Each one's share of the rows, and its copy on this thread's device."""
        if (size := self.size) is None:
            return [(1.0, self._copies.get(current_backend(), self.dtype, lambda: cast(self.data, self.dtype)))]
        firsts = range(0, rows := rows_in(self.data) or 0, size)
        batches = self._copies.get(
            current_backend(),
            self.dtype,
            lambda: [cast(rows_of(self.data, slice(first, first + size)), self.dtype) for first in firsts],
        )
        return [(min(size, rows - first) / rows, batch) for first, batch in zip(firsts, batches, strict=True)]


def batches_for(
    function: Callable[[jax.Array, Any], jax.Array],
    names: list[str],
    vector: np.ndarray,
    data: Any,
    dtype: np.dtype,
    batch_size: int | None,
    overhead: int = 1,
) -> DataBatches:
    """For `function(vector, batch)`, which gives a value for each name. A derivative's `overhead` takes more room.

    With no `batch_size`, the data is cut only if it is large, and only if a trial shows that this changes no value.
    """
    rows, (sizes, convolves) = rows_in(data), footprint_of(function, dtype, vector, data)
    whole = DataBatches(data, None, dtype, int(sizes.sum()), convolves)
    if batch_size is not None and rows is None:
        raise InputError(f"Batches need data whose arrays all have one row for each point, and {names[0]} has none.")
    if rows is None:
        return whole
    each = max(sizes[sizes % rows == 0].sum() / rows, 1)
    fitting = math.ceil(rows / math.ceil(overhead * each * rows / current_backend().batch_limit()))
    if (size := fitting if batch_size is None else whole_number("batch_size", batch_size)) >= rows:
        return whole
    cut = replace(whole, size=size, numbers=int(whole.numbers - each * (rows - size)))
    together, apart = _together_and_apart(function, vector, data, dtype, strict=batch_size is not None)
    if batch_size is not None:
        for name, grows in zip(names, _are_sums(together, apart), strict=True):
            if grows:
                raise InputError(f"{name} grows with the rows, as a sum does. In batches it must be a mean over them.")
        return cut
    if _are_means(together, apart):
        return cut
    if (needed := overhead * dtype.itemsize * sizes.max()) > psutil.virtual_memory().available:
        raise InputError(
            f"{names[0]} is not a plain mean over rows, and all {rows:,} at once need over {needed / 1e9:,.0f} GB. "
            "Give a batch_size, to take the mean over batches."
        )
    return whole


def _are_means(together: np.ndarray, apart: np.ndarray) -> bool:
    largest = np.where(np.isfinite(together), np.abs(together), 0).max(axis=0)
    return bool((np.isclose(together, apart, _SAME, _SAME_NEAR_ZERO * largest, equal_nan=True) & (largest > 0)).all())


def _are_sums(together: np.ndarray, apart: np.ndarray) -> np.ndarray:
    telling = np.isfinite(together) & (together != 0)
    return ((np.abs(together) > _DOUBLED * np.abs(apart)) | ~telling).all(axis=0) & telling.any(axis=0)


def _together_and_apart(
    function: Callable[[jax.Array, Any], jax.Array], vector: np.ndarray, data: Any, dtype: np.dtype, strict: bool
) -> np.ndarray:
    """By point and name: the values on a few rows, and the mean of those on their two halves.

    Two points are off the problem's own, where a perfect fit may give every row the same value.
    """
    rng, rows = np.random.default_rng(0), rows_in(data) or 0
    sample = rows_of(data, rng.choice(rows, min(_PROBED_ROWS, rows - rows % 2), replace=False))
    points = np.stack([vector, *(vector * rng.uniform(least, 2, len(vector)) for least in (0, -2))])
    try:
        trial = current_backend().compile(_split_trial, function, dtype)
        return np.stack([trial(*cast((point, sample), dtype)) for point in points], axis=1)
    except (TypeError, ValueError, IndexError) as error:  # how JAX says that shapes do not match
        if strict:
            raise InputError("The loss or a metric works on all the data, and not on a batch of its rows.") from error
        return np.full((2, 1, 1), np.nan)


def _split_trial(function: Callable[[jax.Array, Any], jax.Array], vector: jax.Array, sample: Any) -> jax.Array:
    halves = jax.tree.map(lambda leaf: leaf.reshape(2, len(leaf) // 2, *leaf.shape[1:]), sample)
    return jnp.stack([function(vector, sample), jax.lax.map(lambda half: function(vector, half), halves).mean(axis=0)])
