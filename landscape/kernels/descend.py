"""One run of an optimiser, advanced a segment at a time."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import lax

from landscape.kernels.objective import Objective, Way
from landscape.optimisers.batches import Batching
from landscape.optimisers.descent import NOISE_SEED, OptimizerSpec
from landscape.optimisers.levenberg_marquardt import LinearModel, LMState


@dataclass(frozen=True)
class Method:
    objective: Objective
    spec: OptimizerSpec
    batching: Batching | None


class Setting(NamedTuple):
    """What all runs share. The optimiser sees `loss / loss_scale` as a function of `params / scale`."""

    data: Any
    scale: Any
    loss_scale: jax.Array
    steps: jax.Array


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
    state = method.spec.build(arguments, setting.steps).init(position)
    state = jax.tree.map(jnp.asarray, state)
    if NOISE_SEED in arguments:
        state = jax.tree.map(
            lambda leaf: _reseeded(leaf, arguments[NOISE_SEED]) if is_random_key(leaf) else leaf, state
        )
    zero = jnp.zeros((), jnp.int32)
    return Run(position, typed_like(state, state), arguments, zero, zero if _line_searches(state) else None)


def is_random_key(leaf: Any) -> bool:
    """In either of JAX's forms."""
    return jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key) or (leaf.dtype == jnp.uint32 and leaf.shape == (2,))


def _reseeded(key: jax.Array, seed: jax.Array) -> jax.Array:
    """Seed 0 leaves the key as the user gave it."""
    return lax.select(seed == 0, key, jax.random.fold_in(key, seed))


def advance(
    method: Method, run: Run, page: jax.Array | None, shared: tuple[Setting, jax.Array]
) -> tuple[Run, jax.Array]:
    """Take the steps `span[0]` to `span[1]` of a page of batches. Also return the position, flat."""
    setting, span = shared
    objective, batching = method.objective, method.batching
    optimizer = method.spec.build(run.arguments, setting.steps)

    layout, scale = objective.layout, objective.layout.flatten(setting.scale)
    low, high = jnp.asarray(objective.limits, scale.dtype) / scale

    def params_at(position: Any) -> Any:
        return jax.tree.map(jnp.multiply, position, setting.scale)

    def by_gradient(batch: Any, position: Any, state: Any) -> tuple[Any, Any, jax.Array]:
        def loss_at(position: Any) -> jax.Array:
            params = params_at(position)
            trained = objective.without_fixed(jax.tree.map(lambda p: p - lax.stop_gradient(p), params))
            loss = objective.value(jax.tree.map(jnp.add, lax.stop_gradient(params), trained), batch)
            return loss / setting.loss_scale

        raw = objective.gradient(params_at(position), batch)
        gradient = jax.tree.map(lambda slope, scale: slope * (scale / setting.loss_scale), raw, setting.scale)
        extras = {"grad": gradient, "value_fn": loss_at, "obj_fn": loss_at}
        extras |= {"grad_fn": lambda at, *_: jax.grad(loss_at)(at)}
        extras |= {"value": loss_at(position)} if "value" in method.spec.extras else {}
        wanted = {name: extras[name] for name in method.spec.extras}
        updates, state = optimizer.update(gradient, state, position, **wanted)
        return updates, state, jnp.isfinite(sum(leaf.sum() for leaf in jax.tree.leaves(raw)))

    def by_least_squares(batch: Any, position: Any, state: LMState) -> tuple[Any, Any, jax.Array]:
        loss, gradient, local = _linearised(objective, layout.flatten(position) * scale, batch)
        updates, state = optimizer.update(
            layout.unflatten(gradient * scale / setting.loss_scale),
            state,
            position,
            value=loss / setting.loss_scale,
            value_fn=lambda trial: objective.rough_value(params_at(trial), batch)[0] / setting.loss_scale,
            local=local.rescaled(scale, setting.loss_scale),
        )
        sound = jnp.isfinite(gradient.sum())
        # The tables' NaN is no verdict on a trial, so the run must be made again without them.
        return updates, state, sound & ~state.met_nan if objective.way == Way.SPECTRAL else sound

    def step_on(batch: Any, run: Run) -> Run:
        position, state = run.position, run.state
        updates, new_state, sound = (by_least_squares if isinstance(state, LMState) else by_gradient)(
            batch, position, state
        )
        moved = optax.apply_updates(position, objective.without_fixed(updates))
        if objective.bounds:
            moved = jax.tree.map(jnp.clip, moved, layout.unflatten(low), layout.unflatten(high))
        tried = sum(search.num_linesearch_steps.astype(jnp.int32) for search in _line_searches(new_state))
        trials = None if run.trials is None else run.trials + tried
        return Run(moved, typed_like(new_state, state), run.arguments, run.finite_steps + sound, trials)

    def step(index: jax.Array, run: Run) -> Run:
        if batching is None or page is None:
            return step_on(setting.data, run)

        def with_rows(count: int) -> Run:
            rows = page[index, :count]
            batch = jax.tree.map(lambda column: column.at[rows].get(mode="promise_in_bounds"), setting.data)
            return step_on(batch, run)

        if batching.last_size == batching.size:
            return with_rows(batching.size)
        ends_epoch = (index + 1) % batching.steps_per_epoch == 0
        return lax.cond(ends_epoch, lambda: with_rows(batching.last_size), lambda: with_rows(batching.size))

    if isinstance(run.state, LMState):  # it knows when it has finished, and the steps left would change nothing
        taken, run = lax.while_loop(
            lambda at: (at[0] < span[1]) & ~at[1].state.finished, lambda at: (at[0] + 1, step(*at)), (span[0], run)
        )
        run = run._replace(finite_steps=run.finite_steps + jnp.where(run.finite_steps > 0, span[1] - taken, 0))
    else:
        run = lax.fori_loop(span[0], span[1], step, run)
    return run, objective.layout.flatten(run.position)


def _linearised(objective: Objective, vector: jax.Array, batch: Any) -> tuple[jax.Array, jax.Array, LinearModel]:
    """A curve's loss and gradient, and its model for Levenberg–Marquardt."""
    trained, (low, high) = jnp.asarray(objective.is_free), objective.limits
    if objective.is_scalar or objective.penalty:
        loss, *free_parts = objective.derivatives(vector, batch, gauss_newton=True)
        gradient, hessian = map(objective.over_all, free_parts)
        rounding = objective.rough_value(objective.layout.unflatten(vector), batch)[1]
        return loss, gradient, LinearModel(hessian, jnp.diag(hessian), low, high, trained, rounding)
    residuals = objective.residuals(vector, batch)
    root = (2 / len(residuals)) ** 0.5
    slopes = jnp.zeros((len(vector), len(residuals)), vector.dtype)
    slopes, residuals = slopes.at[objective.free].set(root * objective.jacobian(vector, batch).T), root * residuals
    loss, diagonal = (residuals**2).sum() / 2, (slopes**2).sum(axis=1)
    # Terms that cancel in the model leave the loss far fewer digits than its own size suggests.
    rounding = jnp.finfo(vector.dtype).eps * (abs(vector) * jnp.sqrt(diagonal * loss)).sum()
    local = LinearModel(None, diagonal, low, high, trained, jnp.minimum(rounding, 1e-5 * loss), slopes, residuals)
    return loss, (slopes * residuals).sum(axis=1), local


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
