"""Least squares without the normal equations, which square the condition number."""

import jax
import jax.numpy as jnp
from jax import lax

_DEPENDENT = 1e-14  # of a column's length: what is left of it below this is rounding


def damped_solution(columns: jax.Array, target: jax.Array, damping: jax.Array) -> jax.Array:
    """The x that minimises |x @ columns − target|² + Σ damping·x², by modified Gram–Schmidt.

    A column that depends on earlier ones, and has no damping, gets 0.
    """
    count = len(columns)
    floors = (_DEPENDENT**2 if columns.dtype == jnp.float64 else 1e-12) * (columns**2).sum(axis=1)

    # Each vector's `mix` says which sum of the columns it now is.
    def project_out(k: jax.Array, state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        vectors, mix = state
        pivot = jnp.where((vectors[k] ** 2).sum() > floors[k], vectors[k], 0)
        products = (vectors * pivot).sum(axis=1) + (mix * (damping * mix[k])).sum(axis=1)
        shares = jnp.where((jnp.arange(count + 1) > k) & (products[k] > 0), products / products[k], 0)[:, None]
        return vectors - shares * pivot, mix - shares * mix[k]

    first = jnp.vstack([columns, target]), jnp.eye(count + 1, count, dtype=columns.dtype)
    return -lax.fori_loop(0, count, project_out, first)[1][-1]
