"""Small least-squares problems, solved by sums over their rows, so that no Jacobian need be kept."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

_ROUNDINGS = 64  # of its diagonal entry, below which a pivot has no digits
_MAX_UNROLLED = 24
_WELL_CONDITIONED = 0.65  # the share of the digits that the normal equations may lose


class Whitening(NamedTuple):
    """A triangular `basis` in which a symmetric matrix is the identity, as far as rounding lets it be seen."""

    basis: jax.Array
    is_sound: jax.Array
    """For each of its rows, whether that stood clear of the earlier ones."""

    def solve(self, target: jax.Array) -> jax.Array:
        """An unknown that depends on earlier ones gets 0."""
        return lax.select(self.is_sound, self.basis @ target, jnp.zeros_like(target)) @ self.basis

    def is_ill_conditioned(self, diagonal: jax.Array) -> jax.Array:
        return (self.basis**2 * diagonal).max() > float(jnp.finfo(diagonal.dtype).eps) ** -_WELL_CONDITIONED


def whitening(matrix: jax.Array, diagonal: jax.Array) -> Whitening:
    """By Cholesky's elimination. A pivot's rounding is that of its entry of `diagonal`."""
    size, info = len(matrix), jnp.finfo(matrix.dtype)
    floors, places = jnp.maximum(_ROUNDINGS * info.eps * diagonal, info.tiny), np.arange(size, dtype=np.int32)

    def eliminate(state: tuple[jax.Array, jax.Array], k: Any) -> tuple[Any, jax.Array]:
        row, mix, floor = (
            lax.dynamic_index_in_dim(item, k, 0, False, allow_negative_indices=False) for item in (*state, floors)
        )
        pivot = lax.dynamic_index_in_dim(row, k, 0, False, allow_negative_indices=False)
        shares = (row * (places > k) * jnp.where(pivot > floor, 1 / pivot, 0))[:, None]
        return (state[0] - shares * row, state[1] - shares * mix), pivot

    (_, mixes), pivots = lax.scan(
        eliminate, (matrix, jnp.eye(size, dtype=matrix.dtype)), places, unroll=size <= _MAX_UNROLLED
    )
    return Whitening(
        mixes * jnp.where(diagonal > 0, lax.rsqrt(jnp.maximum(pivots, floors)), 0)[:, None], pivots > floors
    )


def refined_solution(
    columns: jax.Array, target: jax.Array, damping: jax.Array, basis: jax.Array, weakest: Any = 0.0
) -> jax.Array:
    """The x that minimises |x @ columns − target|² + damping·|x|², from a basis that whitens its normal equations.

    Those square the condition number. Formed again in that basis, they give as small a residual as a QR factorisation.
    """
    turned = basis @ columns
    sizes = jnp.maximum((weakest * jnp.diag(basis)) ** 2 / (_ROUNDINGS * jnp.finfo(basis.dtype).eps), 1)
    again = whitening(turned @ turned.T + damping * basis @ basis.T, sizes)
    return again.solve(turned @ target) @ basis


def triangular_factor(columns: jax.Array) -> jax.Array:
    """The R of a QR factorisation, by modified Gram–Schmidt."""
    size, lines = jnp.maximum(abs(columns).max(axis=1), jnp.finfo(columns.dtype).tiny), []
    columns = columns / size[:, None]  # or their squares could vanish
    for k in range(len(columns)):
        products = columns @ columns[k] * (np.arange(len(columns)) >= k)
        lines.append(jnp.where(products[k] == 0, 0, products * lax.rsqrt(products[k])))
        columns = columns - jnp.where(products[k] == 0, 0, products / products[k])[:, None] * columns[k]
    return jnp.stack(lines) * size


def least_squares(columns: jax.Array, target: jax.Array, weakest: Any = 0.0) -> jax.Array:
    """The x that minimises |x @ columns − target|².

    A column gets 0 if it depends on earlier ones, or stands clear of them by less than the length `weakest`.
    """
    sizes = jnp.maximum((columns * columns).sum(axis=1), weakest**2 / (_ROUNDINGS * jnp.finfo(columns.dtype).eps))
    basis = whitening(columns @ columns.T, sizes).basis
    return refined_solution(columns, target, jnp.zeros((), basis.dtype), basis, weakest)
