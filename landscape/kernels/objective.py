"""A problem's loss and its derivatives at one point: the part of a problem that is compiled."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations_with_replacement
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from landscape.numerics.sums import mean_over_points
from landscape.problems.curves import LeastSquares, tree_of
from landscape.problems.expression import Formula
from landscape.problems.isolation import IsolatedLoss
from landscape.problems.layout import Layout
from landscape.problems.penalty import Penalty
from landscape.problems.problem import Problem

Derivatives = tuple[jax.Array, jax.Array, jax.Array]

# The tuned path writes out every derivative, so its compile time grows with the square of this.
_MOST_TUNED_PARAMETERS = 12

# With 512-bit vectors, JAX 0.10's arctangent returns wrong values. So only the commonest operations get them.
_SAFE_WHEN_WIDE = {"number", "name", "add", "subtract", "multiply", "divide", "negative", "power", "sqrt", "abs"}
_SAFE_WHEN_WIDE |= {"sin", "cos", "exp", "log", "tanh", "sigmoid"}


@dataclass(frozen=True)
class Objective:
    """Holds no numbers, so that problems which differ only in their data or their start are compiled once."""

    loss: Callable[[Any, Any], jax.Array]
    penalty: Penalty | None
    layout: Layout
    fixed: tuple[int, ...]
    bounds: tuple[tuple[int, float, float], ...]
    tuned: bool
    """Whether to use polynomial sines and a loop over the points. Only formulas on a CPU do."""
    quick_sines: bool = False
    """Whether to use polynomial sines with no such loop. Either way, they give NaN beyond their range."""

    @staticmethod
    def of(problem: Problem) -> "Objective":
        tuned = (
            tree_of(problem.loss) is not None
            and problem.layout.size <= _MOST_TUNED_PARAMETERS
            and jax.default_backend() == "cpu"
        )
        loss = problem.loss
        try:
            hash(loss)
        except TypeError:  # an object that holds arrays: it is told from others by identity instead
            loss = partial(loss)
        loss = loss if isinstance(loss, LeastSquares) else IsolatedLoss(loss)
        fixed = tuple(sorted(map(problem.index_of, problem.fixed)))
        bounds = tuple(sorted((problem.index_of(name), *span) for name, span in problem.bounds.items()))
        return Objective(loss, problem.penalty, problem.layout, fixed, bounds, tuned)

    @property
    def plain(self) -> "Objective":
        return replace(self, tuned=False, quick_sines=False)

    @property
    def has_limited_range(self) -> bool:
        return self.tuned or self.quick_sines

    @property
    def _untuned_loss(self) -> Callable[[Any, Any], jax.Array]:
        tree = tree_of(self.loss)
        return LeastSquares(Formula(tree, fast_trig=True)) if tree and self.quick_sines else self.loss

    @cached_property
    def compiler_options(self) -> tuple[tuple[str, Any], ...]:
        if not self.tuned or (tree := tree_of(self.loss)) is None:
            return ()
        # XLA would split even a microsecond's loop between threads, though each core has a tile of its own.
        unsplit = ("xla_disable_hlo_passes", "cpu-parallel-task-assigner")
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

    def value(self, params: Any, batch: Any) -> jax.Array:
        loss = self.data_loss(params, batch)
        return loss + self.penalty(self.layout, params) if self.penalty else loss

    def data_loss(self, params: Any, batch: Any) -> jax.Array:
        own = self.layout.own(params)
        if not self.tuned:
            return self._untuned_loss(own, batch)
        return mean_over_points(lambda row: [self._one_point(own, row)], batch, group=4)[0]

    def gradient(self, params: Any, batch: Any) -> Any:
        if not self.tuned:
            return self.without_fixed(jax.grad(self.value)(params, batch))
        names = self._free_names

        def terms(row: Any) -> list[jax.Array]:
            gradient = jax.grad(self._one_point)(self.layout.own(params), row)
            return [gradient[name] for name in names]

        means = dict(zip(names, mean_over_points(terms, batch, group=5), strict=True))
        values = self.layout.pick(params, self.layout.names)
        leaves = [means.get(name, jnp.zeros_like(value)) for name, value in values.items()]
        gradient = jax.tree.unflatten(self.layout.structure, leaves)
        if self.penalty is None:
            return gradient
        return jax.tree.map(jnp.add, gradient, self.without_fixed(jax.grad(self.penalty, 1)(self.layout, params)))

    def derivatives(self, vector: jax.Array, batch: Any) -> Derivatives:
        """The loss at a flat vector, with its gradient and Hessian over the free parameters."""
        if not self.tuned:
            return self._derivatives_of(lambda params: self.value(params, batch), vector)
        fit = self._tuned_derivatives(self.layout.own(self.layout.unflatten(vector)), batch)
        if self.penalty is None:
            return fit
        return jax.tree.map(jnp.add, fit, self._derivatives_of(partial(self.penalty, self.layout), vector))

    def gauss_newton(self, vector: jax.Array, batch: Any) -> jax.Array:
        """A curve's Hessian over all parameters, without the terms that vanish with the residuals."""
        slopes = jacobian(self, vector, batch)
        hessian = 2 / len(slopes) * slopes.T @ slopes
        if self.penalty is None:
            return hessian
        of_penalty = self._derivatives_of(partial(self.penalty, self.layout), vector)[2]
        return hessian.at[np.ix_(self.free, self.free)].add(of_penalty)

    def _derivatives_of(self, function: Callable[[Any], jax.Array], vector: jax.Array) -> Derivatives:
        def value(free: jax.Array) -> jax.Array:
            return function(self.layout.unflatten(vector.at[self.free].set(free)))

        def gradient(free: jax.Array) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
            loss, slope = jax.value_and_grad(value)(free)
            return slope, (loss, slope)

        hessian, (loss, slope) = jax.jacfwd(gradient, has_aux=True)(vector[self.free])
        return loss.astype(vector.dtype), slope, (hessian + hessian.T) / 2

    def _tuned_derivatives(self, params: dict[str, jax.Array], batch: Any) -> Derivatives:
        names = self._free_names
        pairs = list(combinations_with_replacement(range(len(names)), 2))

        def terms(row: Any) -> list[jax.Array]:
            # One parameter at a time, so that JAX drops the terms that are zero by the formula's structure.
            def gradient_at(name: str, value: jax.Array) -> dict[str, jax.Array]:
                return jax.grad(self._one_point)({**params, name: value}, row)

            loss, gradient = jax.value_and_grad(self._one_point)(params, row)
            rows = [jax.jvp(partial(gradient_at, n), [params[n]], [jnp.ones_like(params[n])])[1] for n in names]
            return [loss, *(gradient[name] for name in names), *(rows[i][names[j]] for i, j in pairs)]

        loss, *means = mean_over_points(terms, batch, group=2)
        upper = dict(zip(pairs, means[len(names) :], strict=True))
        hessian = [[upper[min(i, j), max(i, j)] for j in range(len(names))] for i in range(len(names))]
        return loss, jnp.array(means[: len(names)]), jnp.array(hessian)

    @property
    def _free_names(self) -> list[str]:
        return [self.layout.names[index] for index in self.free]

    def _one_point(self, params: Any, row: Any) -> jax.Array:
        tree = tree_of(self.loss)
        assert tree is not None
        return LeastSquares(Formula(tree, fast_trig=True)).residuals(params, row) ** 2


def evaluate(objective: Objective, vector: jax.Array, data: Any) -> jax.Array:
    """The data's loss, with no penalty, at a flat vector of parameters."""
    return objective.data_loss(objective.layout.unflatten(vector), data)


def differentiate(objective: Objective, vector: jax.Array, data: Any) -> jax.Array:
    """The gradient at a flat vector of parameters."""
    return objective.layout.flatten(objective.gradient(objective.layout.unflatten(vector), data))


def project(objective: Objective, vector: jax.Array, shared: tuple[Any, jax.Array]) -> jax.Array:
    """A curve's residuals, projected onto a few directions."""
    data, directions = shared
    assert isinstance(objective.loss, LeastSquares)
    return objective.loss.residuals(objective.layout.own(objective.layout.unflatten(vector)), data) @ directions


def jacobian(objective: Objective, vector: jax.Array, data: Any) -> jax.Array:
    """The slopes of a curve's residuals, by point and parameter. Those along fixed parameters are zero."""
    loss, layout = objective._untuned_loss, objective.layout
    assert isinstance(loss, LeastSquares)

    def residuals(free: jax.Array) -> jax.Array:
        return loss.residuals(layout.own(layout.unflatten(vector.at[objective.free].set(free))), data)

    slopes = jax.jacfwd(residuals)(vector[objective.free])
    return (
        jnp.zeros((len(slopes), len(vector)), slopes.dtype).at[:, objective.free].set(slopes)
        if objective.fixed
        else slopes
    )


def predict(objective: Objective, vector: jax.Array, shared: tuple[Any, jax.Array]) -> jax.Array:
    """A curve's values at some rows of x."""
    x, rows = shared
    assert isinstance(objective.loss, LeastSquares)
    values = objective.loss.model(objective.layout.own(objective.layout.unflatten(vector)), x)
    return jnp.broadcast_to(values, jax.tree.leaves(x)[0].shape[:1])[rows]


def prediction_change(objective: Objective, vectors: tuple[jax.Array, jax.Array], x_and_sigma: Any) -> jax.Array:
    """The mean squared difference between a curve's predictions at two vectors of parameters."""
    assert isinstance(objective.loss, LeastSquares)
    x, *sigma = x_and_sigma
    before, after = (objective.layout.own(objective.layout.unflatten(vector)) for vector in vectors)
    return objective.loss(after, (x, objective.loss.model(before, x), *sigma))
