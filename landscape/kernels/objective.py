"""A problem's loss and its derivatives at one point: the part of a problem that is compiled."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property, partial
from itertools import combinations_with_replacement
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from landscape.kernels.spectral import spectral_gauss_newton, spectral_loss
from landscape.numerics.sums import computed_once, mean_over_points
from landscape.problems.curves import LeastSquares, tree_of
from landscape.problems.expression import Formula
from landscape.problems.harmonic import Harmonic, as_harmonic
from landscape.problems.isolation import IsolatedLoss
from landscape.problems.layout import Layout
from landscape.problems.penalty import Penalty
from landscape.problems.problem import Problem

Derivatives = tuple[jax.Array, jax.Array, jax.Array]

# Every derivative of a looped or spectral loss is written out, so compile time grows with the square of this.
_MOST_WRITTEN_OUT = 12

# A spectral loss is trusted where it is at least this share of the terms that cancel in it. The flow and
# Levenberg–Marquardt need it only against the data's spread.
_TRUSTED_LOSS = 1e-5
_TRUSTED_BY_FLOW = 1e-4
_TRUSTED_BY_LM = 1e-8
_TABLE_ERROR = 1e-14

# With 512-bit vectors, JAX 0.10's arctangent returns wrong values. So only the commonest operations get them.
_SAFE_WHEN_WIDE = {"number", "name", "add", "subtract", "multiply", "divide", "negative", "power", "sqrt", "abs"}
_SAFE_WHEN_WIDE |= {"sin", "cos", "exp", "log", "tanh", "sigmoid"}


class Way(Enum):
    """How the loss is computed. All but the plain way give NaN where they cannot be trusted."""

    PLAIN = auto()
    QUICK_SINES = auto()
    """With polynomial sines."""
    LOOPED = auto()
    """With those, and a loop over the points, so that vector lanes run along the runs."""
    SPECTRAL = auto()
    """From tables, which take the place of the batch."""


@dataclass(frozen=True)
class Objective:
    """Holds no numbers, so that problems which differ only in their data or their start are compiled once."""

    loss: Callable[[Any, Any], jax.Array]
    penalty: Penalty | None
    layout: Layout
    fixed: tuple[int, ...]
    bounds: tuple[tuple[int, float, float], ...]
    way: Way

    @staticmethod
    def of(problem: Problem) -> "Objective":
        loss = problem.loss
        try:
            hash(loss)
        except TypeError:  # an object that holds arrays: it is told from others by identity instead
            loss = partial(loss)
        loss = loss if isinstance(loss, LeastSquares) else IsolatedLoss(loss)
        fixed = tuple(sorted(map(problem.index_of, problem.fixed)))
        bounds = tuple(sorted((problem.index_of(name), *span) for name, span in problem.bounds.items()))
        return Objective(loss, problem.penalty, problem.layout, fixed, bounds, Way.PLAIN).direct

    @property
    def plain(self) -> "Objective":
        return replace(self, way=Way.PLAIN)

    @property
    def direct(self) -> "Objective":
        """The quickest way that visits each point."""
        loops = tree_of(self.loss) and self.layout.size <= _MOST_WRITTEN_OUT and jax.default_backend() == "cpu"
        return replace(self, way=Way.LOOPED if loops else Way.PLAIN)

    @property
    def harmonic(self) -> Harmonic | None:
        """The model's parts, if its loss can be spectral."""
        tree = tree_of(self.loss)
        return as_harmonic(tree) if tree and self.layout.size <= _MOST_WRITTEN_OUT else None

    @property
    def is_written_out(self) -> bool:
        return self.way in (Way.LOOPED, Way.SPECTRAL)

    @property
    def _whole_loss(self) -> Callable[[Any, Any], jax.Array]:
        tree = tree_of(self.loss)
        return LeastSquares(Formula(tree, fast_trig=True)) if tree and self.way != Way.PLAIN else self.loss

    @cached_property
    def compiler_options(self) -> tuple[tuple[str, Any], ...]:
        if not self.is_written_out or (tree := tree_of(self.loss)) is None or jax.default_backend() != "cpu":
            return ()
        # XLA would split even a microsecond's loop between threads, though each core has a tile of its own.
        # It would also hand a sum of four numbers to a library.
        unsplit = ("xla_disable_hlo_passes", "cpu-parallel-task-assigner,dot-library-rewriter")
        nodes = [*tree.walk(), *(self.penalty.tree.walk() if self.penalty else [])]
        if all(node.operation in _SAFE_WHEN_WIDE for node in nodes):
            return unsplit, ("xla_cpu_prefer_vector_width", 512)
        return (unsplit,)

    @cached_property
    def free(self) -> np.ndarray:
        """The indices of the parameters that are trained."""
        return np.delete(np.arange(self.layout.size), self.fixed)

    @cached_property
    def limits(self) -> np.ndarray:
        """The lowest and the highest value of each parameter, as two flat vectors."""
        limits = np.outer([-np.inf, np.inf], np.ones(self.layout.size))
        for index, *span in self.bounds:
            limits[:, index] = span
        return limits

    def without_fixed(self, tree: Any) -> Any:
        """A gradient or an update, with zeros for the fixed parameters."""
        if not self.fixed:
            return tree
        trained = self.layout.unflatten(np.isin(np.arange(self.layout.size), self.free))
        return jax.tree.map(lambda mask, leaf: jnp.where(mask, leaf, 0), trained, tree)

    def over_all(self, derivative: jax.Array) -> jax.Array:
        """A gradient or a Hessian over the free parameters, with zeros put in for the fixed ones."""
        whole = jnp.zeros((self.layout.size,) * derivative.ndim, derivative.dtype)
        return whole.at[np.ix_(*[self.free] * derivative.ndim)].set(derivative) if self.fixed else derivative

    def value(self, params: Any, batch: Any) -> jax.Array:
        loss = self.data_loss(params, batch)
        return loss + self.penalty(self.layout, params) if self.penalty else loss

    def differentiable_value(self, params: Any, batch: Any) -> jax.Array:
        """The loss, in a form that an optimiser can differentiate for itself."""
        if self.way == Way.SPECTRAL:
            return self.plain.value(params, batch.points)
        return (self.plain if self.way == Way.LOOPED else self).value(params, batch)

    def data_loss(self, params: Any, batch: Any) -> jax.Array:
        own = self.layout.own(params)
        if self.way == Way.SPECTRAL:
            loss, size = self._spectral_loss(own, batch)
            return jnp.where(loss > _TRUSTED_LOSS * size, loss, jnp.nan)
        if self.way == Way.LOOPED:
            return self._means(lambda row: [self._term(own, row)], batch, group=4)[0]
        return self._whole_loss(own, batch)

    def gradient(self, params: Any, batch: Any) -> Any:
        if not self.is_written_out:
            return self.without_fixed(jax.grad(self.value)(params, batch))
        names = self._free_names

        def terms(row: Any) -> list[jax.Array]:
            function = self._residuals if self.way == Way.LOOPED else self._term
            value, pull_back = jax.vjp(lambda own: function(own, row), self.layout.own(params))
            [halves] = pull_back(value if self.way == Way.LOOPED else jnp.full_like(value, 0.5))
            return [halves[name] for name in names]

        means = {name: 2 * half for name, half in zip(names, self._means(terms, batch, group=10), strict=True)}
        values = self.layout.pick(params, self.layout.names)
        leaves = [means.get(name, jnp.zeros_like(value)) for name, value in values.items()]
        gradient = jax.tree.unflatten(self.layout.structure, leaves)
        if self.penalty is None:
            return gradient
        return jax.tree.map(jnp.add, gradient, self.without_fixed(jax.grad(self.penalty, 1)(self.layout, params)))

    def derivatives(self, vector: jax.Array, batch: Any, gauss_newton: bool = False) -> Derivatives:
        """The loss at a flat vector, with its gradient and Hessian over the free parameters.

        Gauss–Newton's Hessian of a curve leaves out the terms that vanish with the residuals.
        """
        if self.is_written_out:
            fit = self._written_derivatives(self.layout.own(self.layout.unflatten(vector)), batch, gauss_newton)
        elif gauss_newton:
            slopes = jacobian(self, vector, batch)[:, self.free]
            residuals = self._residuals(self.layout.own(self.layout.unflatten(vector)), batch)
            fit = (jnp.mean(residuals**2), 2 / len(slopes) * residuals @ slopes, 2 / len(slopes) * slopes.T @ slopes)
        else:
            fit = self._derivatives_of(lambda params: self.data_loss(params, batch), vector)
        if self.penalty is None:
            return fit
        return jax.tree.map(jnp.add, fit, self._derivatives_of(partial(self.penalty, self.layout), vector))

    def rounding(self, params: Any, batch: Any) -> jax.Array | float:
        """The error of the loss, beyond that of its own last digits."""
        return (
            _TABLE_ERROR * self._spectral_loss(self.layout.own(params), batch)[1] if self.way == Way.SPECTRAL else 0.0
        )

    def rough_value(self, params: Any, batch: Any) -> jax.Array:
        """The loss, right to `rounding` even where that leaves it no digits."""
        if self.way != Way.SPECTRAL:
            return self.value(params, batch)
        loss = self._spectral_loss(self.layout.own(params), batch)[0]
        return loss + self.penalty(self.layout, params) if self.penalty else loss

    def _residuals(self, params: Any, batch: Any) -> jax.Array:
        loss = self._whole_loss
        assert isinstance(loss, LeastSquares)
        return loss.residuals(params, batch)

    def _derivatives_of(self, function: Callable[[Any], jax.Array], vector: jax.Array) -> Derivatives:
        def value(free: jax.Array) -> jax.Array:
            return function(self.layout.unflatten(vector.at[self.free].set(free)))

        def gradient(free: jax.Array) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
            loss, slope = jax.value_and_grad(value)(free)
            return slope, (loss, slope)

        hessian, (loss, slope) = jax.jacfwd(gradient, has_aux=True)(vector[self.free])
        return loss.astype(vector.dtype), slope, (hessian + hessian.T) / 2

    def _written_derivatives(self, params: dict[str, jax.Array], batch: Any, gauss_newton: bool) -> Derivatives:
        names = self._free_names
        pairs = list(combinations_with_replacement(names, 2))

        def curvatures(row: Any) -> list[jax.Array]:
            if gauss_newton and self.way == Way.SPECTRAL:
                assert self.harmonic is not None
                return spectral_gauss_newton(self.harmonic, params, row.spectrum, pairs)
            if gauss_newton:
                slopes = jax.grad(self._residuals)(params, row)
                return [2 * slopes[one] * slopes[other] for one, other in pairs]

            # One parameter at a time, so that JAX drops the terms that are zero by the formula's structure.
            def gradient_at(name: str, value: jax.Array) -> dict[str, jax.Array]:
                return jax.grad(self._term)({**params, name: value}, row)

            rows = {n: jax.jvp(partial(gradient_at, n), [params[n]], [jnp.ones_like(params[n])])[1] for n in names}
            return [rows[one][other] for one, other in pairs]

        def terms(row: Any) -> list[jax.Array]:
            loss, gradient = jax.value_and_grad(self._term)(params, row)
            return [loss, *(gradient[name] for name in names), *curvatures(row)]

        loss, *means = self._means(terms, batch, group=2)
        if self.way == Way.SPECTRAL:
            least = self._spectral_loss(params, batch)[1] * (_TRUSTED_BY_LM if gauss_newton else _TRUSTED_BY_FLOW)
            loss = jnp.where(loss + batch.spectrum.spread > least, loss, jnp.nan)
        upper = dict(zip(pairs, means[len(names) :], strict=True))
        hessian = [[upper.get((one, other), upper.get((other, one))) for other in names] for one in names]
        return loss, jnp.array(means[: len(names)]), jnp.array(hessian)

    @property
    def _free_names(self) -> list[str]:
        return [self.layout.names[index] for index in self.free]

    def _means(self, terms: Callable[[Any], list[jax.Array]], batch: Any, group: int) -> list[jax.Array]:
        if self.way == Way.SPECTRAL:
            return computed_once(partial(terms, batch), batch.spectrum.cells_per_omega >= 0)
        return mean_over_points(terms, batch, group)

    def _term(self, params: Any, row: Any) -> jax.Array:
        """One point's loss or, since tables are a batch of one, the whole of it."""
        return self._spectral_loss(params, row)[0] if self.way == Way.SPECTRAL else self._whole_loss(params, row)

    def _spectral_loss(self, params: Any, batch: Any) -> tuple[jax.Array, jax.Array]:
        assert self.harmonic is not None
        return spectral_loss(self.harmonic, params, batch.spectrum)


def jacobian(objective: Objective, vector: jax.Array, data: Any) -> jax.Array:
    """The slopes of a curve's residuals, by point and parameter. Those along fixed parameters are zero."""
    layout = objective.layout

    def residuals(free: jax.Array) -> jax.Array:
        return objective._residuals(layout.own(layout.unflatten(vector.at[objective.free].set(free))), data)

    slopes = jax.jacfwd(residuals)(vector[objective.free])
    return (
        jnp.zeros((len(slopes), len(vector)), slopes.dtype).at[:, objective.free].set(slopes)
        if objective.fixed
        else slopes
    )
