"""A sinusoid's loss on all its points, from their spectrum."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from itertools import combinations_with_replacement
from operator import add, mul
from typing import Any

import jax
import jax.numpy as jnp
from numpy.typing import DTypeLike

from landscape.formulas.expression import Formula, Node
from landscape.formulas.harmonic import Harmonic
from landscape.formulas.waves import ZERO
from landscape.kernels.forms import LossForm
from landscape.kernels.space import Derivatives, ParameterSpace
from landscape.kernels.spectrum import Spectrum, means_at, tabulate

Params = Mapping[str, jax.Array]
Pairs = list[tuple[str, str]]

# These are shares of the terms that cancel in the loss. A loss below the first is NaN. The flow and
# Levenberg–Marquardt need it only against the data's spread, so for them the two together must be above theirs.
_TRUSTED = 1e-5
_TRUSTED_BY_FLOW = 1e-4
_TRUSTED_BY_LM = 1e-8
_ERROR = 1e-14
_ROWS_FOR_A_LOOKUP = 4  # the tables cost about as much as a visit to this many points


@dataclass(frozen=True)
class SpectralTables(LossForm):
    """Each derivative is a scalar of its own, so that under vmap the vector lanes run along the runs."""

    model: Harmonic
    direct: LossForm
    cells: range = field(compare=False)
    """Those of the tables. The compiled code is the same for any."""

    is_approximate = True

    @property
    def fallback(self) -> LossForm:
        return self.direct

    def prepare(self, data: Any, dtype: DTypeLike) -> Spectrum:
        return tabulate(data, self.cells, dtype)

    def rows_visited(self, rows: int) -> int:
        return _ROWS_FOR_A_LOOKUP

    def value(self, space: ParameterSpace, params: Any, spectrum: Spectrum) -> jax.Array:
        loss = self._term(own := space.layout.own(params), spectrum)
        return jnp.where(loss > _TRUSTED * self._size(own, spectrum), loss, jnp.nan)

    def rough_value(self, space: ParameterSpace, params: Any, spectrum: Spectrum) -> tuple[jax.Array, jax.Array]:
        own = space.layout.own(params)
        return self._term(own, spectrum), _ERROR * self._size(own, spectrum)

    def gradient(self, space: ParameterSpace, params: Any, spectrum: Spectrum) -> Any:
        return space.without_fixed(jax.grad(lambda at: self._term(space.layout.own(at), spectrum))(params))

    def derivatives(
        self, space: ParameterSpace, vector: jax.Array, spectrum: Spectrum, gauss_newton: bool
    ) -> Derivatives:
        params, names = space.own(vector), space.free_names
        pairs, (loss, gradient) = (
            list(combinations_with_replacement(names, 2)),
            jax.value_and_grad(self._term)(params, spectrum),
        )
        curvatures = (self._gauss_newton_terms if gauss_newton else self._hessian_terms)(params, pairs, spectrum)
        upper = dict(zip(pairs, curvatures, strict=True))
        hessian = [[upper.get((one, other), upper.get((other, one))) for other in names] for one in names]
        least = self._size(params, spectrum) * (_TRUSTED_BY_LM if gauss_newton else _TRUSTED_BY_FLOW)
        trusted = jnp.where(loss + spectrum.spread > least, loss, jnp.nan)
        return Derivatives(trusted, jnp.array([gradient[name] for name in names]), jnp.array(hessian))

    def _hessian_terms(self, params: Params, pairs: Pairs, spectrum: Spectrum) -> list[jax.Array]:
        # One parameter at a time, so that JAX drops the terms that are zero by the formula's structure.
        def gradient_at(name: str, value: jax.Array) -> Params:
            return gradient({**params, name: value}, spectrum)

        gradient = jax.jit(jax.grad(self._term))  # traced once
        rows = {name: slopes_of(partial(gradient_at, name), params[name]) for name in dict(pairs)}
        return [rows[one][other] for one, other in pairs]

    def _term(self, params: Params, spectrum: Spectrum) -> jax.Array:
        p, q, offset, omega = self._centred(params, spectrum)
        y_cos, y_sin, w_cos, w_sin, cos2, sin2 = means_at(spectrum, omega)
        cross = offset * (p * w_cos + q * w_sin) - (p * y_cos + q * y_sin)
        return self._size(params, spectrum) + (p * p - q * q) / 2 * cos2 + p * q * sin2 + 2 * cross

    def _size(self, params: Params, spectrum: Spectrum) -> jax.Array:
        """The terms of the loss that no frequency changes, and that the others can cancel."""
        power = reduce(add, (_value(part, params, spectrum) ** 2 for part in (self.model.sine, self.model.cosine)))
        offset = _value(self.model.offset, params, spectrum) - spectrum.level
        return (power / 2 + offset**2) * spectrum.weight + spectrum.spread

    def _centred(self, params: Params, spectrum: Spectrum) -> tuple[jax.Array, ...]:
        """The model as `p·cos(ωx) + q·sin(ωx) + offset` on centred x and y: p, q, the offset and ω."""
        model, value = self.model, partial(_value, params=params, spectrum=spectrum)
        omega = value(model.omega)
        angle = value(model.phase) + omega * spectrum.centre
        sine, cosine = jnp.sin(angle), jnp.cos(angle)
        turned = [(model.sine, sine, cosine), (model.cosine, cosine, -sine)]
        parts = [(value(part) * even, value(part) * odd) for part, even, odd in turned if part != ZERO]
        p, q = (reduce(add, column) for column in zip(*parts, strict=True))
        return p, q, value(model.offset) - spectrum.level, omega

    def _gauss_newton_terms(self, params: Params, pairs: Pairs, spectrum: Spectrum) -> list[jax.Array]:
        def moved(name: str, value: jax.Array) -> tuple[jax.Array, ...]:
            return self._centred({**params, name: value}, spectrum)

        p, q, _, omega = self._centred(params, spectrum)
        products = _slope_products(spectrum, p, q, omega)
        chain = {name: slopes_of(partial(moved, name), params[name]) for name in dict(pairs)}
        pulled = {name: [_dot(line, slopes) for line in products] for name, slopes in chain.items()}
        return [_dot(pulled[one], chain[other]) for one, other in pairs]


def slopes_of(function: Callable[[jax.Array], Any], at: jax.Array) -> Any:
    return jax.jvp(function, [at], [jnp.ones_like(at)])[1]


def _value(part: Node, params: Params, spectrum: Spectrum) -> jax.Array:
    return jnp.asarray(Formula(part)(params, {}), spectrum.weight.dtype)


def _dot(first: Sequence[jax.Array], second: Sequence[jax.Array]) -> jax.Array:
    return reduce(add, map(mul, first, second, strict=True))


def _slope_products(spectrum: Spectrum, p: jax.Array, q: jax.Array, omega: jax.Array) -> list[list[jax.Array]]:
    """Twice the mean products of the model's slopes along p, q, the offset and ω."""
    means = partial(means_at, spectrum)
    *_, w_cos, w_sin, cos2, sin2 = means(omega)
    *_, w_cos_1, w_sin_1, cos2_1, sin2_1 = slopes_of(means, omega)
    *_, cos2_2, sin2_2 = slopes_of(partial(slopes_of, means), omega)
    weight, (first, second) = spectrum.weight, spectrum.moments
    with_omega = [
        q * (first + sin2_1 / 2) + p * cos2_1 / 2,
        -q * cos2_1 / 2 - p * (first - sin2_1 / 2),
        2 * (q * w_sin_1 + p * w_cos_1),
        (p * p + q * q) * second + (p * p - q * q) * cos2_2 / 4 + p * q * sin2_2 / 2,
    ]
    return [
        [weight + cos2, sin2, 2 * w_cos, with_omega[0]],
        [sin2, weight - cos2, 2 * w_sin, with_omega[1]],
        [2 * w_cos, 2 * w_sin, 2 * weight, with_omega[2]],
        with_omega,
    ]
