"""A sinusoid's loss on all its points, from their spectrum."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from operator import add, mul
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from landscape.numerics import trig
from landscape.numerics.spectrum import Spectrum, means_at
from landscape.problems.expression import Formula, Node
from landscape.problems.harmonic import Harmonic
from landscape.problems.waves import ZERO


class Tabled(NamedTuple):
    """What a spectral objective takes in place of a batch."""

    spectrum: Spectrum
    points: Any


Params = Mapping[str, jax.Array]


def spectral_loss(model: Harmonic, params: Params, spectrum: Spectrum) -> tuple[jax.Array, jax.Array]:
    """The loss, and the size of the terms that cancel in it. Its error is in proportion to that size."""
    p, q, offset, omega, power = _centred(model, spectrum, params)
    y_cos, y_sin, w_cos, w_sin, doubled_cos, doubled_sin = means_at(spectrum, omega)
    size = (power / 2 + offset**2) * spectrum.weight + spectrum.spread
    cross = offset * (p * w_cos + q * w_sin) - (p * y_cos + q * y_sin)
    return size + (p * p - q * q) / 2 * doubled_cos + p * q * doubled_sin + 2 * cross, size


def spectral_gauss_newton(
    model: Harmonic, params: Params, spectrum: Spectrum, pairs: list[tuple[str, str]]
) -> list[jax.Array]:
    """Twice the mean product of the model's slopes along each pair of parameters."""
    p, q, _, omega, _ = _centred(model, spectrum, params)

    def slopes_of(function: Callable[[jax.Array], Any], at: jax.Array) -> Any:
        return jax.jvp(function, [at], [jnp.ones_like(at)])[1]

    means = partial(means_at, spectrum)
    *_, w_cos, w_sin, cos2, sin2 = means(omega)
    *_, w_cos_1, w_sin_1, cos2_1, sin2_1 = slopes_of(means, omega)
    *_, cos2_2, sin2_2 = slopes_of(partial(slopes_of, means), omega)
    weight, (first, second) = spectrum.weight, spectrum.moments
    # Twice the mean products of the slopes along p, q, the offset and ω.
    with_omega = [
        q * (first + sin2_1 / 2) + p * cos2_1 / 2,
        -q * cos2_1 / 2 - p * (first - sin2_1 / 2),
        2 * (q * w_sin_1 + p * w_cos_1),
        (p * p + q * q) * second + (p * p - q * q) * cos2_2 / 4 + p * q * sin2_2 / 2,
    ]
    products = [
        [weight + cos2, sin2, 2 * w_cos, with_omega[0]],
        [sin2, weight - cos2, 2 * w_sin, with_omega[1]],
        [2 * w_cos, 2 * w_sin, 2 * weight, with_omega[2]],
        with_omega,
    ]

    def moved(name: str, value: jax.Array) -> tuple[jax.Array, ...]:
        return _centred(model, spectrum, {**params, name: value})[:4]

    chain = {name: slopes_of(partial(moved, name), params[name]) for name in dict(pairs)}
    pulled = {name: [_dot(row, slopes) for row in products] for name, slopes in chain.items()}
    return [_dot(pulled[one], chain[other]) for one, other in pairs]


def _dot(first: Sequence[jax.Array], second: Sequence[jax.Array]) -> jax.Array:
    return reduce(add, map(mul, first, second))


def _centred(model: Harmonic, spectrum: Spectrum, params: Params) -> tuple[jax.Array, ...]:
    """The model as `p·cos(ωx) + q·sin(ωx) + offset` on centred x and y: p, q, the offset, ω, and p² + q²."""

    def value(part: Node) -> jax.Array:
        return jnp.asarray(Formula(part)(params, {}), spectrum.weight.dtype)

    omega = value(model.omega)
    sine, cosine = trig.sincos(value(model.phase) + omega * spectrum.centre)
    turned = [(model.sine, sine, cosine), (model.cosine, cosine, -sine)]
    parts = [(value(part) * even, value(part) * odd, value(part) ** 2) for part, even, odd in turned if part != ZERO]
    p, q, power = (reduce(add, column) for column in zip(*parts, strict=True))
    return p, q, value(model.offset) - spectrum.level, omega, power
