"""Complex arithmetic on pairs of real arrays, so that kernels hold only real numbers."""

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import jax.numpy as jnp


class Pair(NamedTuple):
    real: Any
    imag: Any


def lifted(value: Any) -> Pair:
    if isinstance(value, Pair | complex):
        return Pair(value.real, value.imag)
    return Pair(value, 0.0)


def _times(one: Any, other: Any) -> Any:
    """A part that is known to be zero costs nothing, and stays zero beside an infinity."""
    return 0.0 if any(isinstance(item, float) and not item for item in (one, other)) else one * other


def _multiply(a: Pair, b: Pair) -> Pair:
    return Pair(_times(a.real, b.real) - _times(a.imag, b.imag), _times(a.real, b.imag) + _times(a.imag, b.real))


def _divide(a: Pair, b: Pair) -> Pair:
    inverse = 1 / (b.real * b.real + b.imag * b.imag)
    return _multiply(a, Pair(_times(b.real, inverse), -_times(b.imag, inverse)))


def _exp(z: Pair) -> Pair:
    return _multiply(Pair(jnp.exp(z.real), 0.0), Pair(jnp.cos(z.imag), jnp.sin(z.imag)))


def _log(z: Pair) -> Pair:
    return Pair(jnp.log(z.real * z.real + z.imag * z.imag) / 2, jnp.arctan2(z.imag, z.real))


def _power(z: Pair, exponent: Pair) -> Pair:
    count, rest = exponent
    if isinstance(count, float) and isinstance(rest, float) and not rest and count.is_integer() and abs(count) <= 16:
        product = reduce(_multiply, [z] * int(abs(count)), Pair(1.0, 0.0))
        return product if count >= 0 else _divide(Pair(1.0, 0.0), product)
    return _exp(_multiply(exponent, _log(z)))


def _sinh(z: Pair) -> Pair:
    return Pair(jnp.sinh(z.real) * jnp.cos(z.imag), jnp.cosh(z.real) * jnp.sin(z.imag))


def _cosh(z: Pair) -> Pair:
    return Pair(jnp.cosh(z.real) * jnp.cos(z.imag), jnp.sinh(z.real) * jnp.sin(z.imag))


def _tanh(z: Pair) -> Pair:
    """With the cosh divided out, which would overflow."""
    ratio, cosine, sine = jnp.tanh(z.real), jnp.cos(z.imag), jnp.sin(z.imag)
    return _divide(Pair(ratio * cosine, sine), Pair(cosine, ratio * sine))


def _turned(z: Pair, sign: int = 1) -> Pair:
    return Pair(-sign * z.imag, sign * z.real)


TO_REAL: dict[str, Callable[..., Any]] = {
    "real": lambda z: z.real,
    "imag": lambda z: z.imag,
    "abs": lambda z: jnp.sqrt(z.real * z.real + z.imag * z.imag),
    "angle": lambda z: jnp.arctan2(z.imag, z.real),
    "component": lambda is_imaginary, z: jnp.where(is_imaginary.real != 0, z.imag, z.real),
}
ON_PAIRS: dict[str, Callable[..., Any]] = TO_REAL | {
    "add": lambda a, b: Pair(a.real + b.real, a.imag + b.imag),
    "subtract": lambda a, b: Pair(a.real - b.real, a.imag - b.imag),
    "negative": lambda z: Pair(-z.real, -z.imag),
    "conj": lambda z: Pair(z.real, -z.imag),
    "where": lambda holds, a, b: Pair(*(jnp.where(holds.real != 0, *parts) for parts in zip(a, b, strict=True))),
    "multiply": _multiply,
    "divide": _divide,
    "power": _power,
    "sqrt": lambda z: _power(z, Pair(0.5, 0.0)),
    "exp": _exp,
    "log": _log,
    "sinh": _sinh,
    "cosh": _cosh,
    "tanh": _tanh,
    "sin": lambda z: _turned(_sinh(_turned(z)), -1),
    "cos": lambda z: _cosh(_turned(z)),
    "tan": lambda z: _turned(_tanh(_turned(z)), -1),
}
