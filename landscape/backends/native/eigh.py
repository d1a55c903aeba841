"""Eigenpairs of a small symmetric matrix, by Jacobi's rotations, which all lanes can take together."""

from functools import reduce
from itertools import combinations, combinations_with_replacement
from operator import or_

import numpy as np

from landscape.backends.native.elementary import with_sign_of
from landscape.backends.native.graph import BOOL, Scalar, apply, loop, where

_MAX_SWEEPS = 14  # it converges quadratically, in about five


def eigh(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From the lower triangle: the eigenvectors as columns, and the eigenvalues in ascending order."""
    size, corner = len(matrix), matrix[0, 0]
    pairs, scope = list(combinations_with_replacement(range(size), 2)), corner.scope
    largest = reduce(Scalar.max, (abs(matrix[j, i]) for i, j in pairs), corner.like(np.finfo(corner.dtype).tiny))
    # Neighbours are rotated together, and then all move on round a table, until each has met every other.
    ring = [*range(0 if size % 2 else 2, size, 2), *reversed(range(1, size, 2))]
    seat = {0: 0} | dict(zip(ring, ring[1:] + ring[:1], strict=True))
    order = [seat[i] for i in range(size)]

    def unpacked(carries: list[Scalar]) -> tuple[np.ndarray, np.ndarray]:
        entries = np.empty((size, size), object)
        for (i, j), entry in zip(pairs, carries, strict=False):
            entries[i, j] = entries[j, i] = entry
        return entries, np.array(carries[len(pairs) :], object).reshape(size, size)

    def turn(count: Scalar, carries: list[Scalar]) -> tuple[Scalar, list[Scalar]]:
        entries, vectors = unpacked(carries)
        for p in range(0, size - 1, 2):
            _rotate(entries, vectors, p, p + 1)
        return count < len(ring), [*(entries[seat[i], seat[j]] for i, j in pairs), *vectors[:, order].flat]

    def sweep(count: Scalar, carries: list[Scalar]) -> tuple[Scalar, list[Scalar]]:
        entries = unpacked(carries)[0]
        coupled = (_is_coupled(entries, *pair) for pair in combinations(range(size), 2))
        return reduce(or_, coupled, scope.constant(False, BOOL)) & (count < _MAX_SWEEPS), loop(scope, carries, turn)

    first = [*(matrix[j, i] / largest for i, j in pairs), *map(corner.like, np.eye(size).flat)]
    entries, vectors = unpacked(loop(scope, first, sweep))
    ordered = _sorted(np.vstack([np.diagonal(entries) * largest, vectors]))
    return ordered[1:], ordered[0]


def _is_coupled(entries: np.ndarray, p: int, q: int) -> Scalar:
    """Whether a rotation would move an eigenvalue by more than rounding does. It moves them by the entry's square."""
    one, other, tiny = abs(entries[p, p]), abs(entries[q, q]), float(np.finfo(entries[p, p].dtype).eps)
    return entries[p, q] * entries[p, q] > tiny**1.5 * (one + tiny**2 * other) * (other + tiny**2 * one)


def _rotate(entries: np.ndarray, vectors: np.ndarray, p: int, q: int) -> None:
    ratio = (entries[q, q] - entries[p, p]) / (2 * entries[p, q])
    tangent = where(_is_coupled(entries, p, q), 1 / (ratio + with_sign_of(apply("sqrt", ratio * ratio + 1), ratio)), 0)
    cosine = 1 / apply("sqrt", tangent * tangent + 1)
    sine, shift = tangent * cosine, tangent * entries[p, q]
    diagonal = entries[p, p] - shift, entries[q, q] + shift
    for table in (entries, vectors):
        table[:, p], table[:, q] = table[:, p] * cosine - table[:, q] * sine, table[:, p] * sine + table[:, q] * cosine
    entries[[p, q]] = entries[:, [p, q]].T
    entries[p, p], entries[q, q] = diagonal
    entries[p, q] = entries[q, p] = shift.like(0)


def _sorted(table: np.ndarray) -> np.ndarray:
    """The columns in the order of their first entries, by swapping neighbours."""
    size = table.shape[1]

    def swaps(count: Scalar, carries: list[Scalar]) -> tuple[Scalar, list[Scalar]]:
        columns = np.array(carries, object).reshape(table.shape)
        for p in (*range(0, size - 1, 2), *range(1, size - 1, 2)):
            swap = columns[0, p] > columns[0, p + 1]
            for line in columns:
                line[p], line[p + 1] = where(swap, line[p + 1], line[p]), where(swap, line[p], line[p + 1])
        return count < (size + 1) // 2, list(columns.flat)

    return np.array(loop(table[0, 0].scope, list(table.flat), swaps), object).reshape(table.shape)
