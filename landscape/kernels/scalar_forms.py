"""A formula's loss with every derivative written out as a scalar, so that vector lanes run along the runs."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import combinations_with_replacement
from typing import Any

import jax
import jax.numpy as jnp

from landscape.kernels.forms import LossForm, WholeBatch, with_sines
from landscape.kernels.space import Derivatives, ParameterSpace
from landscape.kernels.sums import mean_over_points
from landscape.problems.curves import LeastSquares

Params = Mapping[str, jax.Array]
Pairs = list[tuple[str, str]]
Terms = Callable[[Any], list[jax.Array]]

MAX_SCALAR_PARAMETERS = 12  # compile time grows with the square of this


def slopes_of(function: Callable[[jax.Array], Any], at: jax.Array) -> Any:
    return jax.jvp(function, [at], [jnp.ones_like(at)])[1]


@dataclass(frozen=True)
class ScalarForm(LossForm):
    """The loss is the mean of a term over the rows of a batch."""

    is_scalar = True

    @abstractmethod
    def _slopes(self, params: Params, names: list[str], batch: Any) -> list[jax.Array]: ...

    @abstractmethod
    def _term(self, params: Params, row: Any) -> jax.Array: ...

    @abstractmethod
    def _gauss_newton_terms(self, params: Params, pairs: Pairs, row: Any) -> list[jax.Array]: ...

    @abstractmethod
    def _means(self, terms: Terms, batch: Any) -> list[jax.Array]: ...

    def gradient(self, space: ParameterSpace, params: Any, batch: Any) -> Any:
        layout, names = space.layout, space.free_names
        slopes = dict(zip(names, self._slopes(layout.own(params), names, batch), strict=True))
        leaves = [slopes.get(name, jnp.zeros_like(value)) for name, value in layout.pick(params, layout.names).items()]
        return jax.tree.unflatten(layout.structure, leaves)

    def derivatives(self, space: ParameterSpace, vector: jax.Array, batch: Any, gauss_newton: bool) -> Derivatives:
        params, names = space.own(vector), space.free_names
        pairs = list(combinations_with_replacement(names, 2))

        def terms(row: Any) -> list[jax.Array]:
            loss, gradient = jax.value_and_grad(self._term)(params, row)
            curvatures = (self._gauss_newton_terms if gauss_newton else self._hessian_terms)(params, pairs, row)
            return [loss, *(gradient[name] for name in names), *curvatures]

        loss, *means = self._means(terms, batch)
        upper = dict(zip(pairs, means[len(names) :], strict=True))
        hessian = [[upper.get((one, other), upper.get((other, one))) for other in names] for one in names]
        return Derivatives(loss, jnp.array(means[: len(names)]), jnp.array(hessian))

    def _hessian_terms(self, params: Params, pairs: Pairs, row: Any) -> list[jax.Array]:
        # One parameter at a time, so that JAX drops the terms that are zero by the formula's structure.
        def gradient_at(name: str, value: jax.Array) -> Params:
            return gradient({**params, name: value}, row)

        gradient = jax.jit(jax.grad(self._term))  # traced once
        rows = {name: slopes_of(partial(gradient_at, name), params[name]) for name in dict(pairs)}
        return [rows[one][other] for one, other in pairs]


@dataclass(frozen=True)
class RowSum(ScalarForm):
    """By a loop over the points."""

    loss: LeastSquares

    @property
    def fallback(self) -> LossForm:
        return WholeBatch(with_sines(self.loss, polynomial=False))

    def value(self, space: ParameterSpace, params: Any, batch: Any) -> jax.Array:
        return mean_over_points(lambda row: [self._term(space.layout.own(params), row)], batch, group=4)[0]

    def _slopes(self, params: Params, names: list[str], batch: Any) -> list[jax.Array]:
        def halves(row: Any) -> list[jax.Array]:
            residual, pull_back = jax.vjp(partial(self.loss.residuals, batch=row), params)
            [slopes] = pull_back(residual)
            return [slopes[name] for name in names]

        return [2 * half for half in mean_over_points(halves, batch, group=10)]

    def _term(self, params: Params, row: Any) -> jax.Array:
        return self.loss.residuals(params, row) ** 2

    def _gauss_newton_terms(self, params: Params, pairs: Pairs, row: Any) -> list[jax.Array]:
        slopes = jax.grad(self.loss.residuals)(params, row)
        return [2 * slopes[one] * slopes[other] for one, other in pairs]

    def _means(self, terms: Terms, batch: Any) -> list[jax.Array]:
        return mean_over_points(terms, batch, group=2)
