"""Eigenvector following: uphill along one of the Hessian's eigenvectors, and downhill along all the others.

Each step along an eigenvector is Newton's where that is short, and at most the trust radius where it is not. The
eigenvector that is climbed is the one most like the last, with a strong liking for any that curves down. As in the
flow, a step is taken only if the gradient at its end is the one that the Hessian foretold.
"""

from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from landscape.kernels.evaluate import differentiate
from landscape.kernels.objective import Objective
from landscape.kernels.settle import NO_CURVATURE, NO_SLOPE, Scales, loss_scale_at, pinned_to_bounds, rounding_at

MAX_STEPS = 120  # most that arrive take under 40
_LIKING = 30  # for a direction that curves down, as a factor on its squared overlap with the last
_MAX_MISFIT, _AIMED_MISFIT = 0.5, 0.1  # the squared error of a step, as a share of its squared length
_MAX_GROWTH = 2  # of the radius, in a step
_ARRIVED = 1e-10  # of the parameters' size
_NEAR = 1e-4  # likewise. With no more left to go, and nothing to gain, the rest is rounding
_LAST_STEPS = 4  # that are taken even so
_MIN_RADIUS = 1e-9  # of the first. A search that needs less is astride a kink, or against a wall
_STIFFER = 10  # than any parameter
_COLLINEAR = 1e-14  # of a squared length
_HIGH = 1e6  # of the loss's scale: a search that is so high is climbing a pole
_LOST = 1e3  # times the size of its start, beyond which a search is given up


class Climb(NamedTuple):
    """Vectors are over the free parameters, with respect to `params / metric`."""

    point: Any
    loss: Any
    slopes: Any
    """Along each eigenvector."""
    eigenvalues: Any
    eigenvectors: Any
    pinned: Any
    direction: Any
    radius: Any
    first_radius: Any
    first_size: Any
    steps: Any
    idle_steps: Any
    """Consecutive steps with nothing left to gain."""
    converged: Any
    done: Any


def unstarted(points: np.ndarray, moves: np.ndarray, free: np.ndarray, scales: Scales) -> Climb:
    """Searches whose first step goes nowhere, and whose second is about as far as `moves`, and in that direction."""
    runs, count = moves.shape
    radius = np.linalg.norm(moves / scales.metric, axis=1)
    return Climb(
        point=points.copy(),
        loss=np.full(runs, np.nan),
        slopes=np.zeros((runs, count)),
        eigenvalues=np.zeros((runs, count)),
        eigenvectors=np.tile(np.eye(count), (runs, 1, 1)),
        pinned=np.zeros((runs, count), bool),
        direction=moves / scales.metric / radius[:, None],
        radius=radius,
        first_radius=radius.copy(),
        first_size=np.maximum(np.abs(points[:, free]), scales.unit),
        steps=np.zeros(runs, int),
        idle_steps=np.zeros(runs, int),
        converged=np.zeros(runs, bool),
        done=~np.isfinite(points).all(axis=1),
    )


@dataclass(frozen=True)
class Climber:
    """The kernel. Away from a stationary point, a cluster's turns seem to curve down, and must not be climbed."""

    cluster: tuple[tuple[int, ...], ...] = ()
    """By point and coordinate, the index of a parameter, if turning those points changes nothing."""
    shifts: bool = False
    """Whether shifting them changes nothing either."""

    def __call__(self, objective: Objective, search: Climb, shared: tuple[Any, Scales, jax.Array]) -> Climb:
        """Take up to `count` more steps."""
        data, scales, count = shared
        last, step = search.steps + count, partial(_step, self, objective, data, scales)
        return lax.while_loop(lambda search: (search.steps < last) & ~search.done, step, search)

    def stiffened(self, objective: Objective, scales: Scales, point: jax.Array, hessian: jax.Array) -> jax.Array:
        """With a great curvature along each rigid motion."""
        if not self.cluster:
            return hessian
        places, basis = np.array(self.cluster), list[jax.Array]()
        axes, order = np.eye(places.shape[1]), np.argsort(places.ravel())
        motions = [jnp.broadcast_to(axis, places.shape) for axis in axes] * self.shifts
        motions += [point[places] @ (np.outer(i, j) - np.outer(j, i)) for i, j in combinations(axes, 2)]
        for motion in (motion.ravel()[order] / scales.metric for motion in motions):
            left = motion - sum((motion @ other) * other for other in basis)
            basis.append(left * lax.rsqrt(left @ left + _COLLINEAR * (motion @ motion)))
        return hessian + _STIFFER * abs(jnp.diag(hessian)).max() * sum(jnp.outer(each, each) for each in basis)


def _step(climber: Climber, objective: Objective, data: Any, scales: Scales, search: Climb) -> Climb:
    free, first, vectors = objective.free_part, search.steps == 0, search.eigenvectors
    size = jnp.maximum(abs(free(search.point)), scales.unit) / scales.metric
    reach, scale = 1 / (abs(vectors) / size[:, None]).max(axis=0), loss_scale_at(jnp.nan_to_num(search.loss), scales)
    bend = search.eigenvalues * reach**2 / scale
    is_dead = (abs(bend) < NO_CURVATURE) & (abs(search.slopes) * reach < NO_SLOPE * scale)
    slopes, stiffness = jnp.where(is_dead, 0, search.slopes), jnp.where(is_dead, scale, abs(search.eigenvalues))

    liking = (search.direction @ vectors) ** 2 * jnp.where(is_dead, 0, jnp.where(bend < 0, _LIKING, 1))
    is_climbed = np.arange(len(slopes)) == liking.argmax()
    damping = stiffness / 2 + jnp.sqrt(stiffness**2 / 4 + (slopes / search.radius) ** 2)
    along = jnp.where(is_climbed, slopes, -slopes) / damping

    def point_after(along: jax.Array) -> jax.Array:
        move = jnp.where(search.pinned, 0, scales.metric * (vectors @ along))
        point = objective.with_free(search.point, free(search.point) + move)
        return jnp.clip(point, *objective.limits) if objective.bounds else point

    def surprise_at(point: jax.Array, gradient: jax.Array) -> jax.Array:
        """How much further each eigenvector's step should have gone."""
        taken = (free(point - search.point) / scales.metric) @ vectors
        return (search.slopes + search.eigenvalues * taken - jnp.where(search.pinned, 0, gradient) @ vectors) / damping

    # A straight step in a curved valley ends up its wall, so it is first nudged back down.
    trial = point_after(along)
    nudge = surprise_at(trial, free(differentiate(objective, trial, data)) * scales.metric)
    nudge = jnp.where(~is_climbed & ~is_dead & (bend > 0) & (damping < 1.1 * stiffness), nudge, 0)
    point = point_after(along + jnp.where(nudge @ nudge < _AIMED_MISFIT * (along @ along), nudge, 0))

    loss, gradient, hessian = objective.derivatives(point, data)
    gradient, hessian = gradient * scales.metric, hessian * jnp.outer(scales.metric, scales.metric)
    finite = jnp.isfinite(loss + gradient.sum() + hessian.sum())
    error = jnp.where(abs(slopes) * reach < NO_SLOPE * scale, 0, surprise_at(point, gradient))
    misfit = jnp.where(finite, error @ error / jnp.maximum(along @ along, 1e-300), jnp.inf)
    pinned, hessian = search.pinned, climber.stiffened(objective, scales, point, hessian)
    if objective.bounds:
        pinned, gradient, hessian = pinned_to_bounds(objective, scales, point, gradient, hessian)
    eigenvalues, eigenvectors = jnp.linalg.eigh(jnp.where(finite, hessian, 0), symmetrize_input=False)

    to_go = (abs(vectors @ (slopes / stiffness)) / size).max()
    is_idle = ~first & (to_go < _NEAR) & ((slopes**2 / stiffness).sum() < rounding_at(search.loss, scales))
    moved = search._replace(
        point=point,
        loss=loss,
        slopes=gradient @ eigenvectors,
        eigenvalues=eigenvalues,
        eigenvectors=eigenvectors,
        pinned=pinned,
        direction=jnp.where(first, search.direction, vectors @ is_climbed.astype(float)),
    )
    accepted = finite & (first | is_idle | (misfit < _MAX_MISFIT))
    new = jax.tree.map(lambda a, b: jnp.where(accepted, a, b), moved, search)

    longest = abs(along).max()
    factor = jnp.clip((_AIMED_MISFIT / misfit) ** 0.35, 0.25, _MAX_GROWTH)
    radius = jnp.where(accepted, jnp.minimum(search.radius * factor, 8 * longest), longest * factor)
    idle_steps = jnp.where(is_idle, search.idle_steps + 1, 0)
    converged = is_idle & ((to_go < _ARRIVED) | (idle_steps >= _LAST_STEPS))
    radius = jnp.where(first | is_idle, search.radius, radius)
    if objective.form.is_approximate:  # it cannot say what lies ahead, so the search is left to its fallback
        new = new._replace(loss=jnp.where(finite, new.loss, jnp.nan))
    is_lost = ~(radius > _MIN_RADIUS * search.first_radius) | (abs(free(new.point)) > _LOST * search.first_size).any()
    is_lost |= new.loss - scales.floor > _HIGH * scales.loss
    done = converged | is_lost | ~jnp.isfinite(new.loss) | (search.steps >= MAX_STEPS - 1)
    return new._replace(radius=radius, steps=search.steps + 1, idle_steps=idle_steps, converged=converged, done=done)
