"""The forms in which a loss can be computed, and the plainest of them.

All give the same numbers, but for rounding. A form that has a `fallback` gives NaN where it cannot be trusted.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from numpy.typing import DTypeLike

from landscape.kernels.space import Derivatives, ParameterSpace
from landscape.problems.curves import LeastSquares
from landscape.problems.trees import cast


@dataclass(frozen=True)
class LossForm(ABC):
    """The data's loss, with no penalty. `params` is the whole tree of a `space`."""

    loss: Callable[[Any, Any], jax.Array]

    is_approximate: ClassVar[bool] = False
    """Whether it stands in for the rows. Then it has no digits left near a loss of zero, and takes no minibatch."""

    @property
    @abstractmethod
    def fallback(self) -> LossForm | None: ...

    @abstractmethod
    def value(self, space: ParameterSpace, params: Any, batch: Any) -> jax.Array: ...

    @abstractmethod
    def gradient(self, space: ParameterSpace, params: Any, batch: Any) -> Any:
        """Like `params`, with zeros for those that are fixed."""

    @abstractmethod
    def derivatives(self, space: ParameterSpace, vector: jax.Array, batch: Any, gauss_newton: bool) -> Derivatives:
        """Gauss–Newton's Hessian of a curve leaves out the terms that vanish with the residuals."""

    def rough_value(self, space: ParameterSpace, params: Any, batch: Any) -> tuple[jax.Array, jax.Array]:
        """The loss even where it has no digits left, and its error beyond that of its last digit."""
        return (loss := self.value(space, params, batch)), jnp.zeros_like(loss)

    def prepare(self, data: Any, dtype: DTypeLike) -> Any:
        """What it takes as its batch, in place of all the data."""
        return cast(data, dtype)

    def rows_visited(self, rows: int) -> int:
        """The cost of one evaluation, for data of so many rows."""
        return self.loss.rows_visited(rows) if isinstance(self.loss, LeastSquares) else rows

    def residuals(self, space: ParameterSpace, vector: jax.Array, data: Any) -> jax.Array:
        assert isinstance(self.loss, LeastSquares)
        return self.loss.residuals(space.own(vector), data)

    def jacobian(self, space: ParameterSpace, vector: jax.Array, data: Any) -> jax.Array:
        """The slopes of a curve's residuals, by point and free parameter."""
        return jax.jacfwd(lambda free: self.residuals(space, space.with_free(vector, free), data))(
            space.free_part(vector)
        )


@dataclass(frozen=True)
class WholeBatch(LossForm):
    """The loss as it is written, differentiated by JAX."""

    @property
    def fallback(self) -> None:
        return None

    def value(self, space: ParameterSpace, params: Any, batch: Any) -> jax.Array:
        return self.loss(space.layout.own(params), batch)

    def gradient(self, space: ParameterSpace, params: Any, batch: Any) -> Any:
        return space.without_fixed(jax.grad(self.value, 1)(space, params, batch))

    def derivatives(self, space: ParameterSpace, vector: jax.Array, batch: Any, gauss_newton: bool) -> Derivatives:
        if not gauss_newton:
            return space.derivatives_of(lambda params: self.value(space, params, batch), vector)
        slopes, residuals = self.jacobian(space, vector, batch), self.residuals(space, vector, batch)
        weight = 2 / jnp.asarray(slopes.shape[0], vector.dtype)
        return Derivatives(jnp.mean(residuals**2), weight * residuals @ slopes, weight * slopes.T @ slopes)
