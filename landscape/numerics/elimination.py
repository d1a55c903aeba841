"""Solving a small positive definite system."""

import jax
import jax.numpy as jnp

_MOST_ROWS = 6


def solve(matrix: jax.Array, target: jax.Array) -> jax.Array:
    """Written out in scalars, which vectorises under vmap where LAPACK does not. Such a matrix needs no pivoting."""
    if (size := len(target)) > _MOST_ROWS:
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
