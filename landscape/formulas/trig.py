"""Sine and cosine as polynomials, which XLA vectorises on CPUs where it does not vectorise its own.

Beyond `limit(dtype)` they return NaN rather than a wrong number. The executor repeats any run that
meets a NaN with `jnp.sin`, so the cost of a full-range reduction is paid only by runs that need it.
"""

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy.polynomial import Chebyshev, Polynomial
from numpy.typing import DTypeLike

_PI = Fraction("3.141592653589793238462643383279502884197169399375")


class _Constants(NamedTuple):
    most_half_turns: float
    pi_parts: tuple[float, ...]
    sine: tuple[float, ...]
    cosine: tuple[float, ...]


def _series(first_factorial: int, terms: int) -> tuple[float, ...]:
    """A Taylor series' tail in r², economised to `terms` coefficients for |r| ≤ π/2. Highest power first."""
    taylor = Polynomial([(-1) ** (k + 1) / math.factorial(first_factorial + 2 * k) for k in range(14)])
    short = taylor.convert(kind=Chebyshev, domain=[0, 1.58**2]).truncate(terms).convert(kind=Polynomial)
    return tuple(short.coef[::-1].tolist())


@cache
def _constants(dtype: np.dtype) -> _Constants:
    digits = np.finfo(dtype).nmant + 1
    turn_bits, sine_terms, cosine_terms = (13, 4, 5) if digits < 53 else (27, 8, 9)
    # The leading parts of π are short enough for their product with a count of half turns to be exact.
    parts, rest = [], _PI
    for _ in range(2):
        mantissa, exponent = math.frexp(rest)
        parts.append(math.ldexp(round(mantissa * 2 ** (digits - turn_bits)), exponent - (digits - turn_bits)))
        rest -= Fraction(parts[-1])
    return _Constants(2.0**turn_bits, (*parts, float(rest)), _series(3, sine_terms), _series(2, cosine_terms))


def limit(dtype: DTypeLike) -> float:
    """The largest argument that the polynomials take: about 25,700 in float32 and 4e8 in float64."""
    return (_constants(np.dtype(dtype)).most_half_turns - 1) * math.pi


def horner(coefficients: Sequence[Any], z: jax.Array) -> jax.Array:
    """A polynomial of two or more coefficients, highest power first."""
    total = coefficients[0] * z + coefficients[1]
    for coefficient in coefficients[2:]:
        total = total * z + coefficient
    return total


@jax.custom_jvp
@jax.jit  # so that it is traced once, however often it is used
def sincos(angle: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Both functions, from one reduction of the angle."""
    dtype = angle.dtype
    constants, bits = _constants(dtype), jnp.finfo(dtype).bits
    half_turns = lax.round(angle * (1 / math.pi), lax.RoundingMethod.TO_NEAREST_EVEN)
    r = angle
    for part in constants.pi_parts:
        r = r - half_turns * part
    r = jnp.where(jnp.abs(half_turns) < constants.most_half_turns, r, jnp.nan)
    z = r * r

    # Adding 1.5 × 2^mantissa leaves the count's parity in the last bit, from where it moves to the sign bit.
    integer = jnp.dtype(f"int{bits}")
    sign = lax.bitcast_convert_type(half_turns + 1.5 * 2.0 ** jnp.finfo(dtype).nmant, integer) << (bits - 1)

    def signed(value: jax.Array) -> jax.Array:
        return lax.bitcast_convert_type(lax.bitcast_convert_type(value, integer) ^ sign, dtype)

    return signed(r + r * z * horner(constants.sine, z)), signed(1 + z * horner(constants.cosine, z))


@sincos.defjvp
def _sincos_jvp(
    primals: tuple[jax.Array], tangents: tuple[jax.Array]
) -> tuple[tuple[jax.Array, jax.Array], tuple[jax.Array, jax.Array]]:
    sine, cosine = sincos(*primals)
    return (sine, cosine), (cosine * tangents[0], -sine * tangents[0])


def sin(angle: jax.Array) -> jax.Array:
    return sincos(angle)[0]


def cos(angle: jax.Array) -> jax.Array:
    return sincos(angle)[1]
