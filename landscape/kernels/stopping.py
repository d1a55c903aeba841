"""Telling whether a run has finished, so that no more steps are spent on it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

_ROUNDING_STEPS = 100  # how many of a float's last digits a finished run may still have had to travel
_CALM = 0.01  # of its furthest move between two checks
_MEMORIES = 5  # of the momentum, which must pass between two checks


@dataclass(frozen=True)
class StoppingCriterion:
    """For full-batch gradient descent or a line search, which stay at rest once they are."""

    unit: np.ndarray | None
    """Each parameter's scale. With none, only a run that has stopped to the last bit is finished."""


class Watch(NamedTuple):
    """A run at the last check. Once it has finished, this changes no more."""

    position: Any
    furthest: Any
    """Of its moves between two checks."""
    momentum: Any
    is_finished: Any
    step: Any
    finite_steps: Any
    """Those that it is spared count, if all that it took were."""


class Sighting(NamedTuple):
    """With the last two positions, since a cycle can come back to where it was."""

    before: Any
    position: Any
    finite_steps: Any
    is_idle: Any


def judge(may_rest: bool, watch: Watch, seen: Sighting, shared: tuple[jax.Array | None, jax.Array]) -> Watch:
    unit, (step, total) = shared
    now, waited = seen.position, (step - watch.step).astype(seen.position.dtype)
    move = jnp.maximum(abs(now - watch.position), abs(now - seen.before))
    furthest, allowed = jnp.maximum(watch.furthest, move), jnp.zeros_like(move)
    if unit is not None:
        rounding = _ROUNDING_STEPS * jnp.finfo(now.dtype).eps * jnp.maximum(abs(now), unit)
        # A run that slides off a saddle moves as little at first, but it is speeding up.
        allowed = jnp.minimum(rounding / (1 + (total - step).astype(now.dtype) / waited), _CALM * furthest)
    rests = may_rest & (move <= allowed).all() & (waited * (1 - watch.momentum) >= _MEMORIES)
    finite_steps = jnp.where((seen.finite_steps == step) & ~jnp.isnan(now).any(), total, seen.finite_steps)
    new = Watch(now, furthest, watch.momentum, rests | seen.is_idle, step, finite_steps)
    return jax.tree.map(lambda old, later: jnp.where(watch.is_finished, old, later), watch, new)
