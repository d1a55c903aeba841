"""What can be read off a problem at one flat vector of parameters."""

from typing import Any

import jax
import jax.numpy as jnp

from landscape.kernels.objective import Objective
from landscape.optimisers.linalg import triangular_factor
from landscape.problems.curves import LeastSquares


def evaluate(objective: Objective, vector: jax.Array, data: Any) -> jax.Array:
    """The data's loss, with no penalty, at a flat vector of parameters."""
    return objective.data_loss(objective.layout.unflatten(vector), data)


def differentiate(objective: Objective, vector: jax.Array, data: Any) -> jax.Array:
    """The gradient at a flat vector of parameters."""
    return objective.layout.flatten(objective.gradient(objective.layout.unflatten(vector), data))


def factor(objective: Objective, vector: jax.Array, shared: tuple[Any, jax.Array]) -> jax.Array:
    """For parameters v that enter linearly, at these places, the triangular R for which the loss is |R·(v, 1)|²."""
    data, places = shared

    def residuals(values: jax.Array) -> jax.Array:
        return objective.residuals(vector.at[places].set(values), data)

    zero = jnp.zeros(len(places), vector.dtype)
    columns = jnp.vstack([jax.jacfwd(residuals)(zero).T, residuals(zero)])
    return triangular_factor(columns) / jnp.sqrt(jnp.asarray(columns.shape[1], vector.dtype))


def project(objective: Objective, vector: jax.Array, shared: tuple[Any, jax.Array]) -> jax.Array:
    """A curve's residuals, projected onto a few directions."""
    data, directions = shared
    assert isinstance(objective.loss, LeastSquares)
    return objective.loss.misfit.signature(*objective.loss.compared(objective.own(vector), data)) @ directions


def predict(objective: Objective, vector: jax.Array, shared: tuple[Any, jax.Array]) -> jax.Array:
    """A curve's values at some rows of x."""
    x, rows = shared
    assert isinstance(objective.loss, LeastSquares)
    values = objective.loss.model(objective.own(vector), x)
    return jnp.broadcast_to(values, jax.tree.leaves(x)[0].shape[:1])[rows]


def fit_and_slopes(objective: Objective, vector: jax.Array, data: Any) -> tuple[jax.Array, jax.Array]:
    """A curve's values, and the Jacobian of its residuals."""
    assert isinstance(objective.loss, LeastSquares)
    fit, y, _ = objective.loss.compared(objective.own(vector), data)
    return jnp.broadcast_to(fit, y.shape), objective.jacobian(vector, data)


def prediction_change(objective: Objective, vectors: tuple[jax.Array, jax.Array], x_and_sigma: Any) -> jax.Array:
    """The loss that a curve would have at one vector of parameters, if its data were the predictions at another."""
    assert isinstance(objective.loss, LeastSquares)
    x, *sigma = x_and_sigma
    before, after = (objective.loss.model(objective.own(vector), x) for vector in vectors)
    return jnp.mean(objective.loss.misfit.change(before, after, sigma[0] if sigma else None))


def hvp(objective: Objective, vector: jax.Array, direction: jax.Array, batch: Any) -> jax.Array:
    """The Hessian at a flat vector of parameters, times a direction."""
    params, tangent = map(objective.layout.unflatten, (vector, direction))
    with jax.default_matmul_precision("highest"):  # even if the user has asked for less
        _, product = jax.jvp(lambda at: jax.grad(objective.value)(at, batch), (params,), (tangent,))
    return objective.layout.flatten(product)
