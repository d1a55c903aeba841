"""The loss and the user's other metrics at a few points, on one batch."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from landscape.kernels.hoisting import over_slice
from landscape.kernels.objective import Objective
from landscape.problems.capture import Captured


@dataclass(frozen=True)
class Metrics:
    """Those that share their data. In one program they also share the network's forward pass."""

    objective: Objective
    functions: tuple[Captured | None, ...]
    """None stands for the loss."""

    def __call__(self, vector: jax.Array, batch: Any) -> jax.Array:
        objective, tree = self.objective, self.objective.layout.unflatten(vector)
        values = [
            function(objective.layout.own(tree), batch) if function else objective.value(tree, batch)
            for function in self.functions
        ]
        return jnp.array(values, vector.dtype)


def measure(metrics: Metrics, points: jax.Array, rows: jax.Array, basis: jax.Array | None, batch: Any) -> jax.Array:
    """At the first `rows` of the points, which are by row, lane and coordinate. With no basis they are the weights."""
    at: Callable[[jax.Array], jax.Array] = partial(metrics, batch=batch)
    if basis is not None:
        at = over_slice(at, basis)

    def add_row(row: jax.Array, values: jax.Array) -> jax.Array:
        return values.at[row].set(jax.vmap(at)(points[row]) if points.shape[1] > 1 else at(points[row, 0]))

    return lax.fori_loop(0, rows, add_row, jnp.zeros((*points.shape[:2], len(metrics.functions)), points.dtype))
