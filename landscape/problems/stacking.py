"""Many series as one problem, in which three further, fixed parameters say which rows a run is to fit."""

from collections import OrderedDict
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from landscape.problems.curves import LeastSquares
from landscape.problems.problem import Problem

PLACE = (" first", " count", " weight")
"""A series' first row, its number of rows, and the factor on its loss."""


@dataclass(frozen=True, kw_only=True)
class OfOneSeries(LeastSquares):
    rows: int
    """Those that it visits. A shorter series repeats its last, which then counts for nothing."""
    is_ordered: bool
    """Whether the model takes its parameters as an OrderedDict."""

    def rows_visited(self, rows: int) -> int:
        return self.rows

    def compared(self, params: Any, batch: tuple[Any, ...]) -> tuple[Any, Any, Any]:
        first, count = (params[name].astype(jnp.int32) for name in PLACE[:2])
        rows = first + jnp.minimum(jnp.arange(self.rows, dtype=jnp.int32), count - 1)
        own = (OrderedDict if self.is_ordered else dict)((key, params[key]) for key in params if key not in PLACE)
        taken = jax.tree.map(
            lambda column: column.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False), batch
        )
        return super().compared(own, taken)

    def _weights(self, params: Any) -> jax.Array:
        _, count, weight = (jax.lax.stop_gradient(params[name]) for name in PLACE)
        return jnp.where(
            jnp.arange(self.rows, dtype=jnp.int32) < count.astype(jnp.int32), weight * self.rows / count, 0
        )

    def residuals(self, params: Any, batch: tuple[Any, ...]) -> jax.Array:
        return super().residuals(params, batch) * jnp.sqrt(self._weights(params))

    def __call__(self, params: Any, batch: tuple[Any, ...]) -> jax.Array:
        return jnp.mean(self.misfit.terms(*self.compared(params, batch)) * self._weights(params))


def stacked(problem: Problem, rows: int) -> Problem:
    """For those of its series that have up to so many rows."""
    assert isinstance(problem.loss, LeastSquares)
    is_ordered = isinstance(problem.params, OrderedDict)
    params = OrderedDict(problem.params.items() if is_ordered else sorted(problem.params.items()))
    loss = OfOneSeries(problem.loss.model, problem.loss.misfit, rows=rows, is_ordered=is_ordered)
    params |= dict.fromkeys(PLACE, 1.0)
    return replace(problem, loss=loss, params=params, fixed=problem.fixed | set(PLACE), series=None)


def is_place(problem: Problem) -> np.ndarray:
    return np.isin(problem.layout.names, PLACE)
