"""The spectrum of a symmetric matrix that is known only by its products with vectors."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh_tridiagonal
from scipy.sparse.linalg import ArpackNoConvergence, LinearOperator, eigsh

Product = Callable[[np.ndarray], np.ndarray]

MAX_PRODUCTS = 5000
_TOLERANCE = 1e-5  # relative, which is about what float32 products allow
_MIN_PRODUCTS = 10  # a lone outlier among a million equal eigenvalues hardly shows in the first few
_MAX_FOR_DENSE = 40  # parameters: for so few, ARPACK takes more products
_BREAKDOWN = 1e-13  # of the matrix's size, when the vectors so far span all that they can


class NoAnswerError(ArithmeticError):
    """The products were not finite, or never settled."""


class Top(NamedTuple):
    value: float
    radius: float
    """About the greatest magnitude of any eigenvalue."""


def tridiagonal(product: Product, start: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Lanczos's diagonal and off-diagonal after each step. The last of the latter is what is left over.

    Only two vectors are kept. They drift from right angles, which repeats eigenvalues but does not move them.
    """
    diagonal, beside = list[float](), list[float]()
    before, vector, length = np.zeros_like(start), start / np.linalg.norm(start), 0.0
    while True:
        rest = _finite(product(vector)) - length * before
        diagonal.append(float(vector @ rest))
        rest -= diagonal[-1] * vector
        beside.append(length := float(np.linalg.norm(rest)))
        yield np.array(diagonal), np.array(beside)
        if length <= _BREAKDOWN * np.abs([*diagonal, *beside]).max():
            return
        before, vector = vector, rest / length


def _finite(vector: np.ndarray) -> np.ndarray:
    if not (np.abs(vector) < 1e150).all():
        raise NoAnswerError("are NaN or infinite")
    return vector


@np.errstate(all="ignore")
def rounding_of(product: Product, start: np.ndarray) -> float:
    """How far the products are from those of any symmetric matrix, as a share of their size."""
    first = product(start)
    if not (length := np.linalg.norm(first)):
        return 0.0
    unscaled = np.linalg.norm(product(0.7 * start) / 0.7 - first)
    lopsided = abs(start @ product(first / length) - length)
    return float(max(unscaled, lopsided) / length)


def top_eigenvalue(product: Product, start: np.ndarray, noise: float) -> Top:
    """The most positive one, whatever the size of the most negative. `noise` is a product's relative error."""
    for diagonal, beside in islice(tridiagonal(product, start), MAX_PRODUCTS):
        last, radius = len(diagonal) - 1, max(np.abs(diagonal).max(), beside.max())
        [value], vectors = eigh_tridiagonal(diagonal, beside[:-1], select="i", select_range=(last, last))
        has_settled = abs(beside[-1] * vectors[-1, 0]) <= max(_TOLERANCE * abs(value), noise * radius)
        if has_settled and len(diagonal) >= _MIN_PRODUCTS:
            break
    if len(diagonal) == MAX_PRODUCTS:
        raise NoAnswerError(f"did not settle in {MAX_PRODUCTS:,} steps")
    return Top(float(value), float(radius))


def top_eigenpairs(
    product: Product, size: int, count: int, noise: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, float]:
    """The most positive eigenvalues, descending, with their vectors as rows, and the spectrum's radius."""
    if size <= max(_MAX_FOR_DENSE, 2 * count + 1):
        values, vectors = np.linalg.eigh([_finite(product(unit)) for unit in np.eye(size)])
        return values[::-1][:count], vectors.T[::-1][:count], np.abs(values).max()
    radius = top_eigenvalue(product, rng.normal(size=size), noise).radius
    if not radius:
        return np.zeros(count), np.eye(count, size), 0.0
    values, vectors = _restarted(product, rng.normal(size=size), count, radius, noise)

    def without_those(vector: np.ndarray) -> np.ndarray:
        return product(vector) - (values - values[-1] + radius) * (vectors @ vector) @ vectors

    # One start sees a repeated eigenvalue once, and layers with several outputs repeat theirs. So look again.
    margin = max(_TOLERANCE * abs(values[-1]), 10 * noise * radius)
    while top_eigenvalue(without_those, start := rng.normal(size=size), noise).value > values[-1] + margin:
        missed, vector = _restarted(without_those, start, 1, radius, noise)
        order = np.argsort(-np.append(values, missed))[:count]
        values, vectors = np.append(values, missed)[order], np.vstack([vectors, vector])[order]
    return values, vectors, radius


def _restarted(
    product: Product, start: np.ndarray, count: int, radius: float, noise: float
) -> tuple[np.ndarray, np.ndarray]:
    """By ARPACK, whose tolerance is relative to each eigenvalue. The shift keeps them all away from zero."""
    shift, shape = 4 * radius, (len(start), len(start))
    operator = LinearOperator(
        shape, lambda vector: _finite(product(vector.ravel())) + shift * vector.ravel(), dtype=float
    )
    try:
        values, vectors = eigsh(operator, count, which="LA", v0=start, tol=noise, maxiter=MAX_PRODUCTS // 10)
    except ArpackNoConvergence:
        raise NoAnswerError(f"did not settle in {MAX_PRODUCTS // 10:,} restarts") from None
    order = np.argsort(-values)
    return values[order] - shift, vectors.T[order]


def quadrature(product: Product, start: np.ndarray, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights for which Σ w·f(node) is near startᵀ·f(matrix)·start / |start|². Spare nodes weigh nothing."""
    *_, (diagonal, beside) = islice(tridiagonal(product, start), steps)
    nodes, vectors = eigh_tridiagonal(diagonal, beside[:-1], lapack_driver="stev")
    spare = (0, steps - len(nodes))
    return np.pad(nodes, spare, "edge"), np.pad(vectors[0] ** 2, spare)
