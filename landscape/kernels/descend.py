"""One run of an optimiser, advanced a segment at a time."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import lax

from landscape.kernels.objective import Objective
from landscape.kernels.scaled import ScaledObjective
from landscape.optimisers.batches import Batching
from landscape.optimisers.spec import NOISE_SEED, OptimizerSpec


@dataclass(frozen=True)
class Method:
    """What is compiled."""

    objective: Objective
    spec: OptimizerSpec
    batching: Batching | None


class Setting(NamedTuple):
    """What all runs share. The optimiser sees `loss / loss_scale` as a function of `params / scale`."""

    data: Any
    scale: Any
    loss_scale: Any
    steps: Any


class Run(NamedTuple):
    position: Any
    state: Any
    arguments: dict[str, jax.Array]
    finite_steps: jax.Array
    """How many steps had a finite gradient."""
    trials: jax.Array | None
    """How many gradients its line searches have tried, if it has any."""


def begin(method: Method, start: tuple[jax.Array, dict[str, jax.Array]], setting: Setting) -> Run:
    vector, arguments = start
    position = method.objective.layout.unflatten(vector)
    state = jax.tree.map(jnp.asarray, method.spec.build(arguments, setting.steps).init(position))
    if NOISE_SEED in arguments:
        state = jax.tree.map(
            lambda leaf: _reseeded(leaf, arguments[NOISE_SEED]) if is_random_key(leaf) else leaf, state
        )
    zero = jnp.zeros((), jnp.int32)
    return Run(position, typed_like(state, state), arguments, zero, zero if _line_searches(state) else None)


def advance(
    method: Method, run: Run, page: jax.Array | None, shared: tuple[Setting, jax.Array]
) -> tuple[Run, jax.Array, jax.Array]:
    """Take the steps from `first` to `last` of a page of batches, in a run of `total`.

    Also give the flat position, and whether further steps would change nothing.
    """
    setting, (first, last, total) = shared
    take_step = partial(step, method, setting, page)
    if (is_done := method.spec.family.is_done) is None:
        run = lax.fori_loop(first, last, take_step, run)
    else:
        taken, run = lax.while_loop(
            lambda at: (at[0] < last) & ~is_done(at[1].state), lambda at: (at[0] + 1, take_step(*at)), (first, run)
        )
        # The steps that it has no need to take count as finite.
        has_just_ended = is_done(run.state) & (taken > first) & (run.finite_steps > 0)
        run = run._replace(finite_steps=run.finite_steps + jnp.where(has_just_ended, total - taken, 0))
    position = method.objective.layout.flatten(run.position)
    return run, position, jnp.isnan(position).any() | (is_done(run.state) if is_done else False)


def step(method: Method, setting: Setting, page: jax.Array | None, index: jax.Array, run: Run) -> Run:
    """One step. If there are minibatches, the page lists their rows end to end, and this is the one of that index."""
    if (batching := method.batching) is None or page is None:
        return _step_on(method, setting, setting.data, run)

    def with_rows(count: int) -> Run:
        rows = lax.dynamic_slice_in_dim(page, index * batching.size, count, allow_negative_indices=False)
        batch = jax.tree.map(
            lambda column: column.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False), setting.data
        )
        return _step_on(method, setting, batch, run)

    if batching.last_size == batching.size:
        return with_rows(batching.size)
    ends_epoch = (index + 1) % batching.steps_per_epoch == 0
    return lax.cond(ends_epoch, lambda: with_rows(batching.last_size), lambda: with_rows(batching.size))


def _step_on(method: Method, setting: Setting, batch: Any, run: Run) -> Run:
    objective, spec, layout = method.objective, method.spec, method.objective.layout
    optimizer = spec.build(run.arguments, setting.steps)
    loss = ScaledObjective(objective, setting.scale, setting.loss_scale, batch)
    updates, state, is_finite = spec.family.step(optimizer, spec.extras, loss, run.position, run.state)
    position = optax.apply_updates(run.position, objective.without_fixed(updates))
    if objective.bounds:
        scale = layout.flatten(setting.scale)
        low, high = map(layout.unflatten, jnp.asarray(objective.limits, scale.dtype) / scale)
        position = jax.tree.map(jnp.clip, position, low, high)
    tried = sum(search.num_linesearch_steps.astype(jnp.int32) for search in _line_searches(state))
    trials = None if run.trials is None else run.trials + tried
    return Run(position, typed_like(state, run.state), run.arguments, run.finite_steps + is_finite, trials)


def is_random_key(leaf: Any) -> bool:
    """In either of JAX's forms."""
    return jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key) or (leaf.dtype == jnp.uint32 and leaf.shape == (2,))


def _reseeded(key: jax.Array, seed: jax.Array) -> jax.Array:
    """Seed 0 leaves the key as the user gave it."""
    return lax.select(seed == 0, key, jax.random.fold_in(key, seed))


def _line_searches(state: Any) -> list[Any]:
    """The records of the line searches in an optimiser's state that take a gradient at each trial."""

    def is_record(node: Any) -> bool:
        return isinstance(node, optax.ZoomLinesearchInfo)

    return list(filter(is_record, jax.tree.leaves(state, is_leaf=is_record)))


def typed_like(tree: Any, model: Any) -> Any:
    """A loop needs its state to keep its types, and a weakly typed one would be compiled twice."""

    def convert(leaf: jax.Array, like: jax.Array) -> jax.Array:
        return leaf if jnp.issubdtype(like.dtype, jax.dtypes.prng_key) else lax.convert_element_type(leaf, like.dtype)

    return jax.tree.map(convert, tree, model)
