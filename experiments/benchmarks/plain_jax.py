"""The baseline: the `jit(vmap(scan(...)))` that anyone would write, with optax and `jnp.sin`."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

Model = Callable[[Any, jax.Array], jax.Array]
Job = Callable[[np.ndarray], np.ndarray]


def plain_descents(
    model: Model, data: tuple[np.ndarray, np.ndarray], rate: float, steps: int, rows: np.ndarray | None
) -> list[Job]:
    """The natural ways to write it, whose speeds differ. Each maps starts to end points, one to a row.

    `rows` holds each step's minibatch, shared by all runs, or is None for the full batch.
    """
    x, y = (jnp.asarray(column, jnp.float32) for column in data)
    optimizer = optax.sgd(rate, momentum=0.9)
    batches = None if rows is None else (x[rows], y[rows])

    def loss(params: Any, batch: tuple[jax.Array, jax.Array]) -> jax.Array:
        return jnp.mean((model(params, batch[0]) - batch[1]) ** 2)

    @jax.jit
    @jax.vmap
    def descend(start: Any) -> Any:
        def step(carry: tuple[Any, Any], batch: Any) -> tuple[tuple[Any, Any], None]:
            params, state = carry
            updates, state = optimizer.update(jax.grad(loss)(params, batch or (x, y)), state)
            return (optax.apply_updates(params, updates), state), None

        return jax.lax.scan(step, (start, optimizer.init(start)), batches, length=steps)[0][0]

    def as_one_vector(starts: np.ndarray) -> np.ndarray:
        return np.asarray(descend(starts.astype(np.float32)))

    def as_separate_scalars(starts: np.ndarray) -> np.ndarray:
        return np.column_stack(descend(tuple(starts.T.astype(np.float32))))

    return [as_one_vector, as_separate_scalars]


def plain_grids(model: Model, data: tuple[np.ndarray, np.ndarray]) -> list[Callable[..., np.ndarray]]:
    """The loss over the first two of four parameters: for each cell of a list, all at once or a row at a time."""
    x, y = (jnp.asarray(column, jnp.float32) for column in data)
    row = jax.vmap(lambda a, b: jnp.mean((model((a, b, 0.0, 0.0), x) - y) ** 2))
    ways = [jax.jit(jax.vmap(row)), jax.jit(lambda a, b: jax.lax.map(lambda pair: row(*pair), (a, b)))]
    return [lambda a, b, way=way: np.asarray(way(a, b)) for way in ways]
