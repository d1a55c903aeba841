"""Shor's r-algorithm, which minimises a loss with kinks from its gradients alone.

It walks along a line until the slope turns up, and then shrinks space across the change of gradient. So it learns where
the kinks run, and slides along them.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from landscape.kernels.evaluate import differentiate
from landscape.kernels.objective import Objective
from landscape.kernels.settle import Scales

_DILATION = 3.0  # by which space shrinks across a kink
_FIRST_STEP = 1e-4  # of the parameters' units
_WALL = 1e3  # the slope beyond a bound, in loss scales for each unit
_ROUNDING = 1e-13  # of a parameter's size
_COLLAPSED = 1e-14  # the length of a direction once space has shrunk to rounding
_SHORTER = 0.9  # after a line that took one stride
_LONGER = 1.2  # with each further stride along a line


class ShorState(NamedTuple):
    """Vectors are over the free parameters, in their units."""

    point: Any
    basis: Any
    gradient: Any
    direction: Any
    stride: Any
    strides: Any
    """Those taken along this line."""
    anchor: Any
    pull: Any
    """For each parameter, a faint force towards the anchor, in loss scales for each unit."""
    done: Any


def unstarted(points: np.ndarray, anchor: np.ndarray, pull: np.ndarray) -> ShorState:
    runs, count = len(points), anchor.shape[-1]
    zeros, basis = np.zeros((runs, count)), np.tile(np.eye(count), (runs, 1, 1))
    stride, strides, done = np.full(runs, _FIRST_STEP), np.zeros(runs, int), np.zeros(runs, bool)
    return ShorState(points.copy(), basis, zeros, zeros.copy(), stride, strides, anchor + zeros, pull + zeros, done)


def walk(objective: Objective, state: ShorState, shared: tuple[Any, Scales, jax.Array]) -> ShorState:
    """Take up to `count` more steps."""
    data, scales, count = shared
    step = partial(_step, objective, data, scales)
    return lax.while_loop(lambda at: (at[0] < count) & ~at[1].done, lambda at: (at[0] + 1, step(at[1])), (0, state))[1]


def _step(objective: Objective, data: Any, scales: Scales, state: ShorState) -> ShorState:
    free, move = objective.free, state.stride * state.direction
    point = state.point.at[free].add(-move * scales.unit)
    inside = jnp.clip(point, *objective.limits)
    beyond, away = (point - inside)[free], (point[free] - state.anchor) / scales.unit
    gradient = differentiate(objective, inside, data)[free] * scales.unit / scales.loss
    force = state.pull * away * lax.rsqrt(1 + (jnp.where(state.pull > 0, away, 0) ** 2).sum())
    gradient = jnp.where(beyond != 0, _WALL * jnp.sign(beyond), gradient + force)

    turned = (state.direction * gradient).sum() <= 0
    across = _unit_vector((state.basis * (gradient - state.gradient)[:, None]).sum(axis=0))
    shrunk = state.basis - (1 - 1 / _DILATION) * (state.basis * across).sum(axis=1)[:, None] * across
    direction = (shrunk * _unit_vector((shrunk * gradient[:, None]).sum(axis=0))).sum(axis=1)
    # Once rounding stops it, it goes on shrinking space, and lengthens its stride to match.
    tiny = (abs(move) <= _ROUNDING * jnp.maximum(abs(point[free]) / scales.unit, 1)).all()
    tiny = (tiny | (abs(state.direction).max() < _COLLAPSED)) & state.direction.any()

    stride = state.stride * jnp.where(state.strides > 0, 1, _SHORTER)
    new_line = ShorState(
        point, shrunk, gradient, direction, stride, 0, state.anchor, state.pull, tiny | ~direction.any()
    )
    stride = state.stride * jnp.where(state.strides > 1, _LONGER, 1)
    further = state._replace(point=point, stride=stride, strides=state.strides + 1)
    refused = state._replace(stride=state.stride / 2, done=tiny | ~state.direction.any())
    finite = jnp.isfinite(gradient).all()
    return jax.tree.map(lambda a, b, c: jnp.where(finite, jnp.where(turned, a, b), c), new_line, further, refused)


def _unit_vector(vector: jax.Array) -> jax.Array:
    vector = vector / jnp.maximum(abs(vector).max(), 1e-300)
    return vector * lax.rsqrt((vector**2).sum() + 1e-300)
