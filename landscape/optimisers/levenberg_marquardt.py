"""Levenberg–Marquardt as an optax transformation, so that it runs in the same loop as every other optimiser.

As in MINPACK, each parameter is damped by the largest curvature that it has shown, which makes the method independent
of units. The damping follows Nielsen's rule. A step is one Jacobian and one trial, and stays put if the trial is worse.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.flatten_util import ravel_pytree

from landscape.optimisers.linalg import refined_solution, whitening

_LEAST_SQUARED = 1e-15  # the least damping that keeps the normal equations solvable
_VAST = 1e60  # on a plateau a step can be of any length, and must not overflow
_MAX_EASING = 0.2  # the least factor on the damping after a good step
_LAST_DIGIT = 1e-16  # of the loss
_LAST_STEP = 1e-6  # of the move that would double the loss. It gains a part in 10¹², and MINPACK stops at 10⁸
_LIGHT_DAMPING = 1e-4  # under which a step is not that short merely for being damped
_OVERSHOT = 0.9  # of the expected gain. A step that gains less was not damped too much
_OF_ROUNDING = 1e-14  # the share of a table's own error that is still worth a step
_MAX_DAMPING = 1e30  # at which a step is lost in rounding


class LinearModel(NamedTuple):
    """What the method needs beyond the gradient, all over flat vectors."""

    hessian: jax.Array
    """Gauss–Newton's."""
    diagonal: jax.Array
    low: jax.Array
    high: jax.Array
    free: jax.Array
    rounding: jax.Array
    """The least gain that the loss can show, if that is more than its last digit."""
    slopes: jax.Array | None = None
    """The Jacobian whose square the Hessian is, by parameter and row, if there is one. It keeps twice the digits."""
    residuals: jax.Array | None = None

    def rescaled(self, scale: jax.Array, loss_scale: jax.Array) -> LinearModel:
        """For `loss / loss_scale` as a function of `params / scale`."""
        weight, root = scale / jnp.sqrt(loss_scale), jnp.sqrt(loss_scale)
        low, high = (jnp.asarray(end, scale.dtype) / scale for end in (self.low, self.high))
        return LinearModel(
            self.hessian * jnp.outer(weight, weight),
            self.diagonal * weight**2,
            low,
            high,
            self.free,
            self.rounding / loss_scale,
            None if self.slopes is None else self.slopes * weight[:, None],
            None if self.residuals is None else self.residuals / root,
        )


class LMState(NamedTuple):
    weight: jax.Array
    growth: jax.Array
    curvatures: jax.Array
    finished: jax.Array
    met_nan: jax.Array


def _trial(
    local: LinearModel, here: jax.Array, slope: jax.Array, unit: jax.Array, damping: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """The damped step within the bounds, and the gain that the model expects of it."""
    diagonal = local.diagonal * unit**2 + damping
    whitened = whitening(
        local.hessian * unit[:, None] * unit + damping * jnp.eye(len(here), dtype=here.dtype), diagonal
    )

    def bounded(solution: jax.Array) -> jax.Array:
        return jnp.clip(here - unit * solution, local.low, local.high) - here

    def from_the_rows(basis: jax.Array, slopes: jax.Array, residuals: jax.Array) -> tuple[jax.Array, jax.Array]:
        step = bounded(refined_solution(slopes * unit[:, None], residuals, damping, basis))
        return step, -(step @ slopes) @ (residuals + step @ slopes / 2)

    step = bounded(whitened.basis @ (unit * slope) @ whitened.basis)
    plain = step, -step @ (slope + local.hessian @ step / 2)
    if local.slopes is None:
        return plain
    given = whitened.basis, local.slopes, local.residuals
    return jax.lax.cond(whitened.is_ill_conditioned(diagonal), from_the_rows, lambda *_: plain, *given)


def lm(damping: float = 1e-3) -> optax.GradientTransformationExtraArgs:
    def init(params: Any) -> LMState:
        flat, no = ravel_pytree(params)[0], jnp.array(False)
        return LMState(jnp.full((), damping, flat.dtype), jnp.full((), 2, flat.dtype), 0 * flat, no, no)

    def update(
        gradient: Any,
        state: LMState,
        params: Any,
        *,
        value: jax.Array,
        value_fn: Callable[..., Any],
        local: LinearModel,
        **_: Any,
    ) -> tuple[Any, LMState]:
        (here, as_tree), slope = ravel_pytree(params), ravel_pytree(gradient)[0]
        curvatures = jnp.maximum(state.curvatures, local.diagonal)
        pinned = ((here <= local.low) & (slope > 0)) | ((here >= local.high) & (slope < 0))
        unit = jnp.where(local.free & ~pinned & (curvatures > 0), jax.lax.rsqrt(curvatures), 0)
        step, expected = _trial(local, here, slope, unit, state.weight)
        least = _LEAST_SQUARED if local.slopes is None else float(jnp.finfo(here.dtype).tiny)

        gain = value - value_fn(as_tree(here + step))
        met_nan = state.met_nan | (jnp.isnan(gain) & jnp.isfinite(expected))
        gain = jnp.where(jnp.maximum(abs(gain), abs(expected)) < local.rounding, expected, gain)
        accepted = (gain > 0) & (abs(here + step) < jnp.clip(4 * abs(here), _VAST, 1e290)).all() & ~state.finished
        easing = jnp.clip(1 - (2 * gain / expected - 1) ** 3, _MAX_EASING, 2)
        weight = jnp.maximum(state.weight * jnp.where(accepted, easing, state.growth), least)
        # The residuals of an exact fit are nothing but the parameters' rounding, which steps would only stir.
        is_exact = value <= (jnp.finfo(here.dtype).eps * (abs(here) * jnp.sqrt(local.diagonal)).sum()) ** 2
        is_earned = accepted & (gain < _OVERSHOT * expected) & (state.weight <= 1)
        is_short = (abs(step) <= _LAST_STEP * jnp.sqrt(value) * unit).all()
        has_converged = is_short & ((state.weight <= _LIGHT_DAMPING) | is_earned)
        # Near the end only rounding is left to gain. Far from it, no damping may be enough.
        finished = (
            (abs(expected) <= _LAST_DIGIT * abs(value) + _OF_ROUNDING * local.rounding)
            | has_converged
            | (is_exact & (local.slopes is not None))
            | (weight > _MAX_DAMPING)
            | ~jnp.isfinite(value + slope.sum())
        )
        new = LMState(weight, jnp.where(accepted, 2, 2 * state.growth), curvatures, state.finished | finished, met_nan)
        return as_tree(jnp.where(accepted, step, 0)), new

    return optax.GradientTransformationExtraArgs(init, update)


def lm_holding(held: jax.Array) -> optax.GradientTransformationExtraArgs:
    """With the parameter of this index held, which may differ from run to run."""
    init, update = lm()

    def holding(*given: Any, local: LinearModel, **more: Any) -> Any:
        free = local.free & (jnp.arange(len(local.free), dtype=held.dtype) != held)
        return update(*given, local=local._replace(free=free), **more)

    return optax.GradientTransformationExtraArgs(init, holding)
