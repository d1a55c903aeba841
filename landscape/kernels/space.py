"""A problem's parameters as a kernel sees them: which are trained, and within what bounds."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from landscape.problems.layout import Layout


@dataclass(frozen=True)
class ParameterSpace:
    layout: Layout
    fixed: tuple[int, ...]
    bounds: tuple[tuple[int, float, float], ...]

    @cached_property
    def free(self) -> np.ndarray:
        """The indices of the parameters that are trained."""
        return np.delete(np.arange(self.layout.size), self.fixed)

    @property
    def is_free(self) -> np.ndarray:
        return np.isin(np.arange(self.layout.size), self.free)

    @property
    def free_names(self) -> list[str]:
        return [self.layout.names[index] for index in self.free]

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

    def free_part(self, vector: Any) -> Any:
        return vector[..., self.free] if self.fixed else vector

    def with_free(self, vector: jax.Array, values: jax.Array) -> jax.Array:
        return vector.at[self.free].set(values) if self.fixed else values

    def own(self, vector: jax.Array) -> Any:
        """What the user's loss takes, from a flat vector."""
        return self.layout.own(self.layout.unflatten(vector))

    def derivatives_of(self, function: Callable[[Any], jax.Array], vector: jax.Array) -> Derivatives:
        """Of a function of the whole tree of parameters."""

        def value(free: jax.Array) -> jax.Array:
            return function(self.layout.unflatten(self.with_free(vector, free)))

        def gradient(free: jax.Array) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
            loss, slope = jax.value_and_grad(value)(free)
            return slope, (loss, slope)

        hessian, (loss, slope) = jax.jacfwd(gradient, has_aux=True)(self.free_part(vector))
        # Mirroring one triangle spares a compiler the other's sums.
        return Derivatives(
            loss.astype(vector.dtype), slope, jnp.where(np.tri(len(slope), dtype=bool), hessian, hessian.T)
        )


class Derivatives(NamedTuple):
    """Over the free parameters."""

    loss: jax.Array
    gradient: jax.Array
    hessian: jax.Array
