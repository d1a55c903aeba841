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
    recomputing what they share, so several sums are packed into one complex number.
    """
    points, terms = len(jax.tree.leaves(data)[0]), jax.jit(terms)  # traced once, and not for each row
    looped = points - points % group
    one_row = jax.eval_shape(terms, jax.tree.map(lambda column: column[0], data))
    dtype = jnp.result_type(*one_row)

    def add_rows(packed: list[jax.Array], rows: Any) -> tuple[list[jax.Array], None]:
        count = len(jax.tree.leaves(rows)[0])
        each = [terms(jax.tree.map(lambda column, i=i: column[i], rows)) for i in range(count)]
        columns = zip(_unpacked(packed, dtype), *each, strict=False)
        return _packed([total + sum(others, first) for total, first, *others in columns]), None

    packed = _packed([jnp.zeros((), dtype)] * len(one_row))
    if looped:
        groups = jax.tree.map(lambda column: column[:looped].reshape(-1, group), data)
        packed, _ = lax.scan(add_rows, packed, groups)
    if looped < points:
        packed, _ = add_rows(packed, jax.tree.map(lambda column: column[looped:], data))
    packed = lax.optimization_barrier(packed)  # or XLA unpacks them where there is no loop
    return [total / points for total in _unpacked(packed, dtype)[: len(one_row)]]


def computed_once(terms: Callable[[], list[jax.Array]], always: jax.Array) -> list[jax.Array]:
    """XLA would compute these afresh for each of their uses, but it cannot see into a branch.

    `always` must be true, and known only at run time.
    """
    shapes = jax.eval_shape(terms := jax.jit(terms))
    dtype = jnp.result_type(*shapes)
    packed = lax.cond(always, lambda: _packed(terms()), lambda: _packed([jnp.zeros((), dtype)] * len(shapes)))
    return _unpacked(packed, dtype)[: len(shapes)]


def _packed(values: list[jax.Array]) -> list[jax.Array]:
    """Two to a complex number or, for float32 where JAX has 64-bit types, four."""
    if values[0].dtype == jnp.float32 and len(values) > 2 and jax.config.read("jax_enable_x64"):
        bits = [lax.bitcast_convert_type(value, jnp.uint32).astype(jnp.uint64) for value in values]
        values = [lax.bitcast_convert_type(low | high << 32, jnp.float64) for low, high in _pairs(bits)]
    return [lax.complex(*pair) for pair in _pairs(values)]


def _unpacked(packed: list[jax.Array], dtype: Any) -> list[jax.Array]:
    values = [part for item in packed for part in (item.real, item.imag)]
    if values[0].dtype == dtype:
        return values
    bits = [lax.bitcast_convert_type(value, jnp.uint64) for value in values]
    return [lax.bitcast_convert_type((both >> shift).astype(jnp.uint32), dtype) for both in bits for shift in (0, 32)]


def _pairs(values: list[jax.Array]) -> list[tuple[jax.Array, jax.Array]]:
    return list(zip(values[::2], [*values[1::2], jnp.zeros_like(values[0])], strict=False))
