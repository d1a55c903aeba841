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

from landscape.numerics.elimination import solve

_VAST = 1e60  # on a plateau a step can be of any length, and squares of parameters must stay finite


class Local(NamedTuple):
    """What the method needs beyond the gradient, all over flat vectors."""

    hessian: jax.Array
    """Gauss–Newton's."""
    low: jax.Array
    high: jax.Array
    free: jax.Array
    rounding: jax.Array
    """The least gain that the loss can show, if that is more than its last digit."""


class Damping(NamedTuple):
    weight: jax.Array
    growth: jax.Array
    curvatures: jax.Array
    finished: jax.Array
    met_nan: jax.Array


def lm(damping: float = 1e-3) -> optax.GradientTransformationExtraArgs:
    def init(params: Any) -> Damping:
        flat, no = ravel_pytree(params)[0], jnp.array(False)
        return Damping(jnp.full((), damping, flat.dtype), jnp.full((), 2, flat.dtype), 0 * flat, no, no)

    def update(
        gradient: Any,
        state: Damping,
        params: Any,
        *,
        value: jax.Array,
        value_fn: Callable[..., Any],
        local: Local,
        **_: Any,
    ) -> tuple[Any, Damping]:
        (here, as_tree), slope = ravel_pytree(params), ravel_pytree(gradient)[0]
        curvatures = jnp.maximum(state.curvatures, jnp.diag(local.hessian))
        pinned = ((here <= local.low) & (slope > 0)) | ((here >= local.high) & (slope < 0))
        unit = jnp.where(local.free & ~pinned & (curvatures > 0), jax.lax.rsqrt(curvatures), 0)
        damped = local.hessian * unit[:, None] * unit + state.weight * jnp.eye(len(here))
        step = jnp.clip(here - unit * solve(damped, unit * slope), local.low, local.high) - here

        expected = -(step * (slope + (local.hessian * step).sum(axis=1) / 2)).sum()
        gain = value - value_fn(as_tree(here + step))
        met_nan = state.met_nan | (jnp.isnan(gain) & jnp.isfinite(expected))
        gain = jnp.where(jnp.maximum(abs(gain), abs(expected)) < local.rounding, expected / 2, gain)
        accepted = (gain > 0) & (abs(here + step) < _VAST).all() & ~state.finished
        easing = jnp.clip(1 - (2 * gain / expected - 1) ** 3, 0.2, 2)
        weight = jnp.maximum(state.weight * jnp.where(accepted, easing, state.growth), 1e-15)
        # Near the end only rounding is left to gain. Far from it, no damping may be enough.
        finished = (
            (abs(expected) <= 1e-16 * abs(value) + 1e-14 * local.rounding)
            | (weight > 1e30)
            | ~jnp.isfinite(value + slope.sum())
        )
        new = Damping(weight, jnp.where(accepted, 2, 2 * state.growth), curvatures, state.finished | finished, met_nan)
        return as_tree(jnp.where(accepted, step, 0)), new

    return optax.GradientTransformationExtraArgs(init, update)
