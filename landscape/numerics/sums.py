"""Means over data points, shaped for XLA's CPU compiler."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax


def mean_over_points(terms: Callable[[Any], Sequence[jax.Array]], data: Any, group: int) -> list[jax.Array]:
    """The mean over the rows of `data` of each scalar that `terms(row)` returns.

    Everything here is a scalar, so under vmap the vector lanes run along the runs and memory does not
    grow with the data. The loop takes `group` rows at a time. XLA makes a separate pass for each sum,
    recomputing what they share, so sums are paired as complex numbers to halve the passes.
    """
    points = len(jax.tree.leaves(data)[0])
    looped = points - points % group
    one_row = jax.eval_shape(terms, jax.tree.map(lambda column: column[0], data))

    def add_rows(totals: list[jax.Array], rows: Any) -> tuple[list[jax.Array], None]:
        count = len(jax.tree.leaves(rows)[0])
        each = [terms(jax.tree.map(lambda column, i=i: column[i], rows)) for i in range(count)]
        sums = [sum(column[1:], column[0]) for column in zip(*each, strict=True)]
        return [total + pair for total, pair in zip(totals, _paired(sums), strict=True)], None

    totals = _paired([jnp.zeros((), term.dtype) for term in one_row])
    if looped:
        groups = jax.tree.map(lambda column: column[:looped].reshape(-1, group), data)
        totals, _ = lax.scan(add_rows, totals, groups)
    if looped < points:
        totals, _ = add_rows(totals, jax.tree.map(lambda column: column[looped:], data))
    totals = lax.optimization_barrier(totals)  # or XLA unpairs them where there is no loop
    return [part / points for total in totals for part in (total.real, total.imag)][: len(one_row)]


def _paired(values: list[jax.Array]) -> list[jax.Array]:
    padded = [*values, jnp.zeros_like(values[0])]
    return [lax.complex(padded[i], padded[i + 1]) for i in range(0, len(values), 2)]
