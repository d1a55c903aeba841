"""Tables from which a sinusoid's loss is read at the same cost for any number of points.

With x scaled to u in [−1, 1], the loss of `P·cos(βu) + Q·sin(βu) + D` sees the data only through the means of
`w·y·e^{iβu}`, `w·e^{iβu}` and `w·e^{2iβu}`. Each is kept as a Taylor polynomial in β for every cell of a range.
"""

import math
from functools import partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import DTypeLike

from landscape.problems.trees import cast

_CELL = 1 / 8  # of β
# The terms of a polynomial, and the parts that a cell is split into, that leave little more than rounding.
_SHAPES = {np.dtype(np.float32): (4, 4), np.dtype(np.float64): (10, 1)}
_SIZES = (2**11, 2**14, 2**17)  # few, since each is compiled
_MARGIN = 50  # of β: room for a run to cross some sixteen wells beyond the starts


class Spectrum(NamedTuple):
    coefficients: Any
    """By cell and power, the real and imaginary parts of the three means."""
    first_cell: Any
    cells_per_omega: Any
    centre: Any
    weight: Any
    moments: Any
    """The weighted means of x − centre, and of its square."""
    level: Any
    """The weighted mean of y, which is taken out of it."""
    spread: Any
    """The loss of that constant."""


class FourierSums:
    """Σ strength·exp(iωx) for so many rows of strengths, at `size` frequencies that are a `step` apart."""

    def __init__(self, x: np.ndarray, rows: int, step: float, size: int, eps: float, oversampling: float = 2) -> None:
        import finufft  # slow to import, and only sinusoids need it

        options: dict[str, Any] = {"nthreads": 1, "upsampfac": oversampling, "allow_tol_too_small": 1, "showwarn": 0}
        self._x, self._plan = x, finufft.Plan(1, (size,), rows, eps, **options)
        self._plan.setpts(step * x - 2 * np.pi * np.round(step * x / (2 * np.pi)))

    def around(self, middle: float, strengths: np.ndarray) -> np.ndarray:
        turned = np.ascontiguousarray(strengths * np.exp(1j * middle * self._x))
        return np.reshape(self._plan.execute(turned), (len(strengths), -1))


def cells_over(x: np.ndarray, omega: np.ndarray) -> range | None:
    """The cells for these angular frequencies and their surroundings, or None if there would be too many."""
    with np.errstate(all="ignore"):
        beta = omega * np.ptp(x) / 2
    beta = beta[np.isfinite(beta)]
    if not beta.size or not np.ptp(x) or np.abs(beta).max() > 1e6:
        return None
    middle = round((beta.min() + beta.max()) / 2 / _CELL)
    sizes = [size for size in _SIZES if size * _CELL >= np.ptp(beta) + 2 * _MARGIN]
    return range(middle - sizes[0] // 2, middle + sizes[0] // 2) if sizes else None


def tabulate(data: tuple[np.ndarray, ...], cells: range, dtype: DTypeLike) -> Spectrum:
    x, y, *sigma = data
    weights = (sigma[0] ** -2.0 if sigma else np.ones_like(y)) / len(y)
    centre, reach, level = (x.min() + x.max()) / 2, np.ptp(x) / 2, np.average(y, weights=weights)
    u, (terms, parts), middle = (x - centre) / reach, _SHAPES[np.dtype(dtype)], cells[len(cells) // 2] * _CELL
    cells, width = range(cells.start * parts, cells.stop * parts), _CELL / parts

    table = np.empty((len(cells), terms, 3), complex)
    at_once = max(1, 2**19 // max(len(x), len(cells)))
    for place, (strength, v) in enumerate([(weights * (y - level), u), (weights, u), (weights, 2 * u)]):
        for first in range(0, terms, at_once):
            powers = range(first, min(first + at_once, terms))
            strengths = np.array([strength * (1j * width * v) ** k / math.factorial(k) for k in powers])
            eps = max(np.finfo(dtype).eps / 10, 1e-15)
            table[:, powers, place] = (
                FourierSums(v, len(powers), width, len(cells), float(eps)).around(middle, strengths).T
            )
    moments = tuple(weights @ (x - centre) ** power for power in (1, 2))
    numbers = (cells[0], reach / width, centre, weights.sum(), moments, level, weights @ (y - level) ** 2)
    return cast(Spectrum(*jax.tree.map(lambda item: np.asarray(item, float), (table.view(float), *numbers))), dtype)


def means_at(spectrum: Spectrum, omega: jax.Array) -> list[jax.Array]:
    """The real and imaginary parts of the three means. They are NaN beyond the table."""
    place = omega * spectrum.cells_per_omega
    nearest = jax.lax.stop_gradient(jax.lax.round(place, jax.lax.RoundingMethod.TO_NEAREST_EVEN))
    cell = nearest - spectrum.first_cell
    inside = (cell >= 0) & (cell < jnp.asarray(spectrum.coefficients.shape[0], cell.dtype))
    index = jnp.where(inside, cell, 0).astype(jnp.int32)
    row = spectrum.coefficients.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)
    return _polynomials(0, row, place - jnp.where(inside, nearest, jnp.nan))


@partial(jax.jit, static_argnums=0)  # so that it is traced once, however often it is used
def _derivatives(order: int, row: jax.Array, offset: jax.Array) -> list[jax.Array]:
    terms = [[math.perm(k, order) * item for item in row[k]] for k in range(order, len(row))]
    return [reduce(lambda total, term: total * offset + term, column[::-1]) for column in zip(*terms, strict=True)]


# A polynomial's slope is another one, so JAX need not differentiate Horner's rule step by step.
_polynomials = jax.custom_jvp(_derivatives, nondiff_argnums=(0,))


@_polynomials.defjvp
def _polynomials_jvp(order: int, primals: Any, tangents: Any) -> tuple[list[jax.Array], list[jax.Array]]:
    return _polynomials(order, *primals), [slope * tangents[1] for slope in _polynomials(order + 1, *primals)]
