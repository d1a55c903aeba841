"""A problem's loss and its derivatives at one point: the part of a problem that is compiled."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from landscape.formulas.expression import has_kinks
from landscape.formulas.harmonic import Harmonic, as_harmonic
from landscape.formulas.waves import degree
from landscape.kernels.scalar_forms import MAX_PARAMETERS, Derivatives, RowSum, ScalarForm
from landscape.kernels.spectral import SpectralTables
from landscape.problems.curves import LeastSquares, formula_of, tree_of
from landscape.problems.layout import Layout
from landscape.problems.penalty import Penalty
from landscape.problems.planes import Plane
from landscape.problems.problem import Problem
from landscape.runtime import on_cpu

# With 512-bit vectors, JAX 0.10's arctangent returns wrong values. So only the commonest operations get them.
_SAFE_WHEN_WIDE = {"number", "name", "add", "subtract", "multiply", "divide", "negative", "power", "sqrt", "abs"}
_SAFE_WHEN_WIDE |= {"sin", "cos", "exp", "log", "tanh", "sigmoid"}

# Tracing costs nearly as much as compiling, and many kernels call the same few methods.
_traced_once: Any = partial(jax.jit, static_argnums=0)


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
        fixed = tuple(sorted(map(problem.index_of, problem.fixed)))
        bounds = tuple(sorted((problem.index_of(name), *span) for name, span in problem.bounds.items()))
        return Objective(problem.captured, problem.penalty, problem.layout, fixed, bounds, Way.PLAIN).direct

    @property
    def plain(self) -> "Objective":
        return replace(self, way=Way.PLAIN)

    @property
    def direct(self) -> "Objective":
        """The quickest way that visits each point."""
        loops = tree_of(self.loss) and self.layout.size <= MAX_PARAMETERS and on_cpu()
        return replace(self, way=Way.LOOPED if loops else Way.PLAIN)

    @property
    def harmonic(self) -> Harmonic | None:
        """The model's parts, if its loss can be spectral."""
        tree = tree_of(self.loss)
        return as_harmonic(tree) if tree and self.layout.size <= MAX_PARAMETERS else None

    @property
    def is_scalar(self) -> bool:
        return self._written is not None

    @cached_property
    def _written(self) -> ScalarForm | None:
        if self.way == Way.SPECTRAL and self.harmonic:
            return SpectralTables(self.harmonic)
        return (
            RowSum(self._whole_loss) if self.way == Way.LOOPED and isinstance(self._whole_loss, LeastSquares) else None
        )

    @property
    def _whole_loss(self) -> Callable[[Any, Any], jax.Array]:
        formula = None if self.way == Way.PLAIN else formula_of(self.loss)
        return LeastSquares(replace(formula, fast_trig=True)) if formula else self.loss

    @cached_property
    def compiler_options(self) -> tuple[tuple[str, Any], ...]:
        if not self.is_scalar or (tree := tree_of(self.loss)) is None:
            return ()
        # XLA would split even a microsecond's loop between threads, though each core has a tile of its own.
        # It would also hand a sum of four numbers to a library.
        unsplit = ("xla_disable_hlo_passes", "cpu-parallel-task-assigner,dot-library-rewriter")
        nodes = [*tree.walk(), *(self.penalty.tree.walk() if self.penalty else [])]
        if all(node.operation in _SAFE_WHEN_WIDE for node in nodes):
            return unsplit, ("xla_cpu_prefer_vector_width", 512)
        return (unsplit,)

    @property
    def numbers_held(self) -> int:
        """The parameters, and for a slice those of the whole problem too."""
        return self.layout.size + (self.loss.whole.layout.size if isinstance(self.loss, Plane) else 0)

    @cached_property
    def free(self) -> np.ndarray:
        """The indices of the parameters that are trained."""
        return np.delete(np.arange(self.layout.size), self.fixed)

    @cached_property
    def linear(self) -> np.ndarray:
        """The indices of free parameters that enter a formula linearly, and that no bound or penalty holds."""
        held = {
            *(index for index, *_ in self.bounds),
            *map(self.layout.index.get, self.penalty.names if self.penalty else ()),
        }
        tree, names, chosen = tree_of(self.loss), self.layout.names, list[int]()
        for index in self.free.tolist():
            if tree and index not in held and degree(tree, *(names[other] for other in (*chosen, index))) == 1:
                chosen.append(index)
        return np.array(chosen, int)

    @cached_property
    def may_have_kinks(self) -> bool:
        """Only a formula is known to be smooth."""
        if (tree := tree_of(self.loss)) is None:
            return True
        return has_kinks(tree) or (self.penalty is not None and has_kinks(self.penalty.tree))

    @property
    def is_free(self) -> np.ndarray:
        return np.isin(np.arange(self.layout.size), self.free)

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
        trained = self.layout.unflatten(self.is_free)
        return jax.tree.map(lambda mask, leaf: jnp.where(mask, leaf, 0), trained, tree)

    def over_all(self, derivative: jax.Array) -> jax.Array:
        """A gradient or a Hessian over the free parameters, with zeros put in for the fixed ones."""
        whole = jnp.zeros((self.layout.size,) * derivative.ndim, derivative.dtype)
        return whole.at[np.ix_(*[self.free] * derivative.ndim)].set(derivative) if self.fixed else derivative

    def value(self, params: Any, batch: Any) -> jax.Array:
        return self._with_penalty(self.data_loss(params, batch), params)

    @_traced_once
    def data_loss(self, params: Any, batch: Any) -> jax.Array:
        return (self._written.value if self._written else self._whole_loss)(self.layout.own(params), batch)

    def rough_value(self, params: Any, batch: Any) -> tuple[jax.Array, jax.Array]:
        """The loss even where tables leave it no digits, and its error beyond that of its last digit."""
        if not isinstance(self._written, SpectralTables):
            return (loss := self.value(params, batch)), jnp.zeros_like(loss)
        loss, error = self._written.rough_value(self.layout.own(params), batch)
        return self._with_penalty(loss, params), error

    @_traced_once
    def gradient(self, params: Any, batch: Any) -> Any:
        if self._written is None:
            return self.without_fixed(jax.grad(self.value)(params, batch))
        names = self._free_names
        means = dict(zip(names, self._written.gradient(self.layout.own(params), names, batch), strict=True))
        values = self.layout.pick(params, self.layout.names)
        leaves = [means.get(name, jnp.zeros_like(value)) for name, value in values.items()]
        gradient = jax.tree.unflatten(self.layout.structure, leaves)
        if self.penalty is None:
            return gradient
        return jax.tree.map(jnp.add, gradient, self.without_fixed(jax.grad(self.penalty, 1)(self.layout, params)))

    @partial(_traced_once, static_argnums=(0, 3), static_argnames="gauss_newton")
    def derivatives(self, vector: jax.Array, batch: Any, gauss_newton: bool = False) -> Derivatives:
        """The loss at a flat vector, with its gradient and Hessian over the free parameters.

        Gauss–Newton's Hessian of a curve leaves out the terms that vanish with the residuals.
        """
        if self._written:
            own = self.layout.own(self.layout.unflatten(vector))
            fit = self._written.derivatives(own, self._free_names, batch, gauss_newton)
        elif gauss_newton:
            slopes, residuals = self.jacobian(vector, batch), self.residuals(vector, batch)
            fit = (jnp.mean(residuals**2), 2 / len(slopes) * residuals @ slopes, 2 / len(slopes) * slopes.T @ slopes)
        else:
            fit = self._derivatives_of(lambda params: self.data_loss(params, batch), vector)
        if self.penalty is None:
            return fit
        return jax.tree.map(jnp.add, fit, self._derivatives_of(partial(self.penalty, self.layout), vector))

    @_traced_once
    def residuals(self, vector: jax.Array, data: Any) -> jax.Array:
        assert isinstance(self._whole_loss, LeastSquares)
        return self._whole_loss.residuals(self.layout.own(self.layout.unflatten(vector)), data)

    def jacobian(self, vector: jax.Array, data: Any) -> jax.Array:
        """The slopes of a curve's residuals, by point and free parameter."""
        return jax.jacfwd(lambda free: self.residuals(vector.at[self.free].set(free), data))(vector[self.free])

    def _with_penalty(self, loss: jax.Array, params: Any) -> jax.Array:
        return loss + self.penalty(self.layout, params) if self.penalty else loss

    def _derivatives_of(self, function: Callable[[Any], jax.Array], vector: jax.Array) -> Derivatives:
        def value(free: jax.Array) -> jax.Array:
            return function(self.layout.unflatten(vector.at[self.free].set(free)))

        def gradient(free: jax.Array) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
            loss, slope = jax.value_and_grad(value)(free)
            return slope, (loss, slope)

        hessian, (loss, slope) = jax.jacfwd(gradient, has_aux=True)(vector[self.free])
        return loss.astype(vector.dtype), slope, (hessian + hessian.T) / 2

    @property
    def _free_names(self) -> list[str]:
        return [self.layout.names[index] for index in self.free]
