"""A problem's loss and its derivatives at one point: the part of a problem that is compiled."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from landscape.formulas.expression import has_kinks, on_host
from landscape.formulas.harmonic import as_harmonic
from landscape.formulas.waves import jointly_linear
from landscape.kernels.forms import LossForm, WholeBatch
from landscape.kernels.space import Derivatives, ParameterSpace
from landscape.kernels.spectral import SpectralTables
from landscape.kernels.spectrum import cells_over
from landscape.problems.capture import Captured
from landscape.problems.curves import misfit_of, squared_tree, tree_of
from landscape.problems.penalty import Penalty
from landscape.problems.planes import Plane
from landscape.problems.problem import Problem

_MAX_TABULATED_PARAMETERS = 12  # compile time grows with the square of this
# Tracing costs nearly as much as compiling, and many kernels call the same few methods.
_traced_once: Any = partial(jax.jit, static_argnums=0)


@dataclass(frozen=True)
class Objective(ParameterSpace):
    """Holds no numbers, so that problems which differ only in their data or their start are compiled once."""

    loss: Callable[[Any, Any], jax.Array]
    penalty: Penalty | None
    form: LossForm

    @staticmethod
    def of(problem: Problem) -> Objective:
        """In the plain form."""
        fixed = tuple(sorted(map(problem.index_of, problem.fixed)))
        bounds = tuple(sorted((problem.index_of(name), *span) for name, span in problem.bounds.items()))
        return Objective(problem.layout, fixed, bounds, problem.captured, problem.penalty, WholeBatch(problem.captured))

    def tabulated(self, data: Any, points: np.ndarray) -> Objective:
        """With spectral tables around these points' frequencies. Unchanged, unless it is one sinusoid in x."""
        tree = squared_tree(self.loss) if self.layout.size <= _MAX_TABULATED_PARAMETERS else None
        if tree is None or (model := as_harmonic(tree)) is None or isinstance(data[0], Mapping):
            return self
        omega = on_host(model.omega, dict(zip(self.layout.names, points.T, strict=True)))
        cells = cells_over(data[0], np.atleast_1d(omega))
        return replace(self, form=SpectralTables(self.loss, model, self.form, cells)) if cells else self

    @property
    def numbers_held(self) -> int:
        """The parameters, and for a slice those of the whole problem too."""
        return self.layout.size + (self.loss.whole.layout.size if isinstance(self.loss, Plane) else 0)

    @cached_property
    def may_have_kinks(self) -> bool:
        """Only a formula is known to be smooth."""
        if (tree := tree_of(self.loss)) is None:
            return True
        return (
            has_kinks(tree)
            or misfit_of(self.loss).has_kinks
            or (self.penalty is not None and has_kinks(self.penalty.tree))
        )

    @cached_property
    def has_solver(self) -> bool:
        """Whether it holds a loop that may take thousands of steps, or fail."""
        function = getattr(self.loss, "model", self.loss)
        return isinstance(function, Captured) and function.has_solver

    @cached_property
    def linear(self) -> np.ndarray:
        """The indices of free parameters that enter a formula linearly, and that no bound or penalty holds."""
        held = {*(self.layout.names[index] for index, *_ in self.bounds), *(self.penalty.names if self.penalty else ())}
        names = jointly_linear(squared_tree(self.loss), [name for name in self.free_names if name not in held])
        return np.array([self.layout.index[name] for name in names], int)

    def value(self, params: Any, batch: Any) -> jax.Array:
        return self._with_penalty(self.data_loss(params, batch), params)

    @_traced_once
    def data_loss(self, params: Any, batch: Any) -> jax.Array:
        return self.form.value(self, params, batch)

    @_traced_once
    def rough_value(self, params: Any, batch: Any) -> tuple[jax.Array, jax.Array]:
        loss, error = self.form.rough_value(self, params, batch)
        return self._with_penalty(loss, params), error

    @_traced_once
    def gradient(self, params: Any, batch: Any) -> Any:
        gradient = self.form.gradient(self, params, batch)
        if self.penalty is None:
            return gradient
        return jax.tree.map(jnp.add, gradient, self.without_fixed(jax.grad(self.penalty, 1)(self.layout, params)))

    @partial(_traced_once, static_argnums=(0, 3), static_argnames="gauss_newton")
    def derivatives(self, vector: jax.Array, batch: Any, gauss_newton: bool = False) -> Derivatives:
        fit = self.form.derivatives(self, vector, batch, gauss_newton)
        if self.penalty is None:
            return fit
        return jax.tree.map(jnp.add, fit, self.derivatives_of(partial(self.penalty, self.layout), vector))

    @_traced_once
    def residuals(self, vector: jax.Array, data: Any) -> jax.Array:
        return self.form.residuals(self, vector, data)

    def jacobian(self, vector: jax.Array, data: Any) -> jax.Array:
        return self.form.jacobian(self, vector, data)

    def _with_penalty(self, loss: jax.Array, params: Any) -> jax.Array:
        return loss + self.penalty(self.layout, params) if self.penalty else loss
