"""Small linear systems and least squares, written so that they vectorise under vmap."""

import jax
import jax.numpy as jnp
from jax import lax

_MAX_ROWS = 6  # for more, the written-out elimination takes too long to compile
_DEPENDENT = 1e-14  # of a column's length: what is left of it below this is rounding


def damped_solution(columns: jax.Array, target: jax.Array, damping: jax.Array) -> jax.Array:
    """The x that minimises |x @ columns − target|² + Σ damping·x², by modified Gram–Schmidt.

    The normal equations would square the condition number.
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


def solve(matrix: jax.Array, target: jax.Array) -> jax.Array:
    """Written out in scalars, which vectorises under vmap where LAPACK does not. Such a matrix needs no pivoting."""
    if (size := len(target)) > _MAX_ROWS:
        return jnp.linalg.solve(matrix, target)
    rows = [[*matrix[i], target[i]] for i in range(size)]
    for k in range(size):
        for i in range(k + 1, size):
            ratio = rows[k][i] / rows[k][k]
            rows[i][i:] = [own - ratio * above for own, above in zip(rows[i][i:], rows[k][i:], strict=True)]
    found: dict[int, jax.Array] = {}
    for i in reversed(range(size)):
        found[i] = (rows[i][size] - sum(rows[i][k] * value for k, value in found.items())) / rows[i][i]
    return jnp.stack([found[i] for i in range(size)])
