"""A sinusoid's loss on all its points, from their spectrum."""

from collections.abc import Mapping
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


def spectral_loss(model: Harmonic, params: Mapping[str, jax.Array], spectrum: Spectrum) -> tuple[jax.Array, jax.Array]:
    """The loss, and the size of the terms that cancel in it. Its error is in proportion to that size."""

    def value(part: Node) -> jax.Array:
        return jnp.asarray(Formula(part)(params, {}), spectrum.weight.dtype)

    omega, offset = value(model.omega), value(model.offset) - spectrum.level
    sine, cosine = trig.sincos(value(model.phase) + omega * spectrum.centre)
    turned = [(model.sine, sine, cosine), (model.cosine, cosine, -sine)]
    parts = [(value(part) * even, value(part) * odd, value(part) ** 2) for part, even, odd in turned if part != ZERO]
    p, q, power = (sum(column[1:], column[0]) for column in zip(*parts, strict=True))

    y_cos, y_sin, w_cos, w_sin, doubled_cos, doubled_sin = means_at(spectrum, omega)
    size = (power / 2 + offset**2) * spectrum.weight + spectrum.spread
    cross = offset * (p * w_cos + q * w_sin) - (p * y_cos + q * y_sin)
    return size + (p * p - q * q) / 2 * doubled_cos + p * q * doubled_sin + 2 * cross, size
