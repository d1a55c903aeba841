"""Eigenpairs of a small symmetric matrix, by Jacobi's rotations.

Each entry is a scalar, so under vmap the vector lanes run along the matrices. LAPACK takes them one at a time, and
spends most of each call getting ready.
"""

from functools import reduce
from itertools import combinations, combinations_with_replacement
from operator import or_
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

MAX_ROWS = 6  # for more, it takes too long to compile
_MAX_SWEEPS = 12  # it converges quadratically, in about five

Entries = dict[tuple[int, int], jax.Array]
"""Those on and above the diagonal."""
Columns = list[list[jax.Array]]
State = tuple[Entries, Columns]


def eigh(matrix: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The eigenvalues, in no order, and the eigenvectors as columns."""
    size, largest = len(matrix), jnp.maximum(abs(matrix).max(), jnp.finfo(matrix.dtype).tiny)
    # Neighbours are rotated together, and then all move on round a table, until each has met every other.
    ring = [*range(0 if size % 2 else 2, size, 2), *reversed(range(1, size, 2))]
    seat = {0: 0} | dict(zip(ring, ring[1:] + ring[:1], strict=True))

    def turn(_: Any, state: State) -> State:
        for first in range(0, size - 1, 2):
            state = _rotated(*state, first, first + 1)
        entries, columns = state
        return {(i, j): entries[_key(seat[i], seat[j])] for i, j in entries}, [columns[seat[i]] for i in range(size)]

    def sweep(progress: tuple[Any, State]) -> tuple[Any, State]:
        return progress[0] + 1, lax.fori_loop(0, len(ring), turn, progress[1])

    def unfinished(progress: tuple[Any, State]) -> jax.Array:
        coupled = [_is_coupled(progress[1][0], *pair) for pair in combinations(range(size), 2)]
        return _in_any_lane(reduce(or_, coupled, jnp.array(False))) & (progress[0] < _MAX_SWEEPS)

    entries = {pair: matrix[pair] / largest for pair in combinations_with_replacement(range(size), 2)}
    identity = [list(row) for row in jnp.eye(size, dtype=matrix.dtype)]
    entries, columns = lax.while_loop(unfinished, sweep, (0, (entries, identity)))[1]
    return jnp.stack([entries[i, i] for i in range(size)]) * largest, jnp.array(columns).T


@jax.custom_batching.custom_vmap
def _in_any_lane(holds: jax.Array) -> jax.Array:
    """A further sweep leaves a finished matrix as it is, which is cheaper than masking it out."""
    return holds


@_in_any_lane.def_vmap
def _over_lanes(_count: int, _batched: Any, holds: jax.Array) -> tuple[jax.Array, bool]:
    return holds.any(), False


def _key(i: int, j: int) -> tuple[int, int]:
    return min(i, j), max(i, j)


def _is_coupled(entries: Entries, p: int, q: int) -> jax.Array:
    """Whether a rotation would move an eigenvalue by more than rounding does. It moves them by the entry's square."""
    one, other, tiny = abs(entries[p, p]), abs(entries[q, q]), jnp.finfo(entries[p, p].dtype).eps
    return entries[p, q] ** 2 > tiny / 100 * (one + tiny**2 * other) * (other + tiny**2 * one)


def _rotated(entries: Entries, columns: Columns, p: int, q: int) -> State:
    ratio = (entries[q, q] - entries[p, p]) / (2 * entries[p, q])
    tangent = _is_coupled(entries, p, q) / jnp.where(
        jnp.isnan(ratio), 1, ratio + jnp.copysign(jnp.sqrt(ratio**2 + 1), ratio)
    )
    cosine = lax.rsqrt(tangent**2 + 1)
    sine, shift = tangent * cosine, tangent * entries[p, q]
    new = entries | {(p, p): entries[p, p] - shift, (q, q): entries[q, q] + shift, (p, q): jnp.zeros_like(shift)}
    for k in set(range(len(columns))) - {p, q}:
        one, other = entries[_key(k, p)], entries[_key(k, q)]
        new[_key(k, p)], new[_key(k, q)] = cosine * one - sine * other, sine * one + cosine * other
    pairs = list(zip(columns[p], columns[q], strict=True))
    turned = {p: [cosine * u - sine * v for u, v in pairs], q: [sine * u + cosine * v for u, v in pairs]}
    return new, [turned.get(k, column) for k, column in enumerate(columns)]
