"""An optimiser's updates for gradients that we choose, with no loss behind them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from landscape.kernels.descend import typed_like
from landscape.optimisers.spec import OptimizerSpec
from landscape.problems.layout import Layout


@dataclass(frozen=True)
class ProbedOptimizer:
    spec: OptimizerSpec
    layout: Layout


class Stimulus(NamedTuple):
    arguments: dict[str, Any]
    steps: Any
    """The length of the run, over which a named schedule decays."""
    counts: Any
    """For each update, the step at which the optimiser is told that it is."""
    gradients: Any
    params: Any


def respond(subject: ProbedOptimizer, stimulus: Stimulus, _: None) -> jax.Array:
    """The flat updates, one to a row, from a fresh state."""
    layout, optimizer = subject.layout, subject.spec.build(stimulus.arguments, stimulus.steps)
    first = jax.tree.map(jnp.asarray, optimizer.init(layout.unflatten(stimulus.params[0])))

    def step(state: Any, given: tuple[jax.Array, ...]) -> tuple[Any, jax.Array]:
        count, gradient, params = given
        state = jax.tree.map(lambda leaf: count.astype(leaf.dtype) if is_counter(leaf) else leaf, state)
        updates, state = optimizer.update(layout.unflatten(gradient), state, layout.unflatten(params))
        return typed_like(state, first), layout.flatten(updates)

    return lax.scan(step, typed_like(first, first), (stimulus.counts, stimulus.gradients, stimulus.params))[1]


def is_counter(leaf: Any) -> bool:
    return not leaf.shape and jnp.issubdtype(leaf.dtype, jnp.signedinteger)
