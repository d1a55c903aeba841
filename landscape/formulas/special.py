"""Special functions, written in arithmetic that both back ends compile and that JAX can differentiate to any order."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

_SPACING = 0.5  # of the trapezoid rule, whose error is then exp(−π²/0.25) = 7e-18
_NODES = _SPACING * np.arange(13)  # the weight beyond them is under 1e-17
_FAR = 30.0  # |z|, beyond which four Lorentzians are right to 2e-11
_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360)  # B₂ₖ / (2k(2k − 1))
_SHIFT = 10  # from which on those terms give every digit


def voigt(x: Any, sigma: Any, gamma: Any) -> jax.Array:
    """A Gaussian of deviation |sigma|, convolved with a Lorentzian of half-width |gamma|. Its area is 1."""
    width, gamma = math.sqrt(2) * jnp.abs(sigma), jnp.abs(gamma)
    is_near = x * x + gamma * gamma < (_FAR * width) ** 2
    # Each form is given harmless values where the other is used, or its NaN would spoil the slopes.
    unit, away = jnp.where(is_near, width, 1), jnp.where(is_near, width * _FAR, x)
    near = _faddeeva(*(jnp.where(is_near, part / unit, 1) for part in (x, gamma)))[0] / (math.sqrt(math.pi) * unit)
    nodes = zip(*(part.tolist() for part in np.polynomial.hermite.hermgauss(4)), strict=True)
    far = sum(weight / ((away - node * width) ** 2 + gamma * gamma) for node, weight in nodes) * gamma
    return jnp.where(is_near, near, far / math.pi**1.5)


@jax.custom_jvp
def _faddeeva(x: jax.Array, y: jax.Array) -> tuple[jax.Array, jax.Array]:
    """w(x + iy) for y ≥ 0, by the trapezoid rule with the correction for its pole (Chiarella and Reichel, 1968).

    Of two grids, it takes that whose nodes keep clear of x. The real part is a sum of positive terms, and so keeps its
    digits far into the wings.
    """
    is_shifted = jnp.abs(x / _SPACING - jnp.round(x / _SPACING)) < 0.25
    square, real, imaginary = x * x + y * y, jnp.zeros_like(x), jnp.zeros_like(x)
    for plain, shifted in zip(_NODES.tolist(), (_NODES + _SPACING / 2).tolist(), strict=True):
        node = jnp.where(is_shifted, shifted, plain)
        weight = jnp.where(is_shifted, math.exp(-(shifted**2)), math.exp(-(plain**2)) / (1 if plain else 2))
        pair = weight / (((x - node) ** 2 + y * y) * ((x + node) ** 2 + y * y))
        real, imaginary = real + pair * (square + node * node), imaginary + pair * (square - node * node)
    # The pole gives 2·exp(−z²)·q / (q ± 1), with q = exp(2πiz / spacing), until it has left the strip.
    turn, low = 2 * math.pi / _SPACING, jnp.minimum(y, math.pi / _SPACING)
    size, sign = jnp.exp(-turn * low), jnp.where(is_shifted, 1, -1)
    u, v = size + sign * jnp.cos(turn * x), sign * jnp.sin(turn * x)
    height = 2 * jnp.exp(low * (low - turn) - x * x) / (u * u + v * v) * (y < math.pi / _SPACING)
    cosine, sine, factor = jnp.cos(2 * x * y), jnp.sin(2 * x * y), 2 * _SPACING / math.pi
    return factor * y * real + height * (u * cosine + v * sine), factor * x * imaginary + height * (
        v * cosine - u * sine
    )


@_faddeeva.defjvp
def _faddeeva_slopes(at: tuple[jax.Array, jax.Array], moves: tuple[jax.Array, jax.Array]) -> Any:
    """w′ = 2i/√π − 2zw."""
    (x, y), (dx, dy), (real, imaginary) = at, moves, _faddeeva(*at)
    u, v = 2 * (y * imaginary - x * real), 2 / math.sqrt(math.pi) - 2 * (x * imaginary + y * real)
    return (real, imaginary), (u * dx - v * dy, v * dx + u * dy)


def gamma(x: Any) -> jax.Array:
    """By Stirling's series, after a shift. Below a half it is reflected."""
    is_low = x < 0.5
    z = jnp.where(is_low, 1 - x, x)
    far = z + _SHIFT
    series = sum(term / far ** (2 * k + 1) for k, term in enumerate(_STIRLING))
    rising = math.prod(1 + (k - _SHIFT) / far for k in range(_SHIFT))
    value = math.sqrt(2 * math.pi) * jnp.exp((z - 0.5) * jnp.log(far) - far + series) / rising
    whole = jnp.round(x)
    sine = jnp.where(is_low, jnp.sin(math.pi * (x - whole)) * (1 - 2 * (whole - 2 * jnp.floor(whole / 2))), 1)
    return jnp.where(is_low, math.pi / (sine * value), value)
