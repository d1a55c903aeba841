"""Newton's method to the bottom of a valley, however ill-conditioned, with some parameters held.

A Hessian loses any curvature below 1e-16 of its greatest. So an ill-conditioned one is taken again, along its own
scaled eigenvectors, where the cancelling happens within the model and costs half the digits. Parameters that enter a
formula linearly are solved for at each trial, which straightens a valley such as that of `a*exp(b*x)`.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from landscape.kernels.objective import Objective
from landscape.kernels.settle import DOWNWARD, NO_CHANGE, Scales, loss_scale_at
from landscape.optimisers.linalg import least_squares
from landscape.problems.curves import LeastSquares

# Each trial has a damping and a length. A step of 3 or 7 goes straight to the bottom of a fourth or an eighth power.
_DAMPINGS = np.array([0, 1e-12, 1e-8, 1e-4, 0.1, 10, 0, 1e-12, 1e-12])
_LENGTHS = np.array([1, 1, 1, 1, 1, 1, 0.3, 3, 7])
TRIALS = len(_LENGTHS)
MAX_STEPS = 60  # a flat bottom takes a few dozen
_EPSILON = np.finfo(float).eps
_MIN_CAUTION = 1e-6  # four refusals in a row
_NOTHING = 1e-30  # of a scale: it only keeps a division finite
_MIN_EIGENVALUE = 1e-15  # with a unit diagonal, any smaller one is rounding
_WELL_CONDITIONED = 1e-10  # any larger one has five digits, and needs no second Hessian
_NUDGE = 1e-9  # so small that the loss is a parabola over it, and large enough to round anew
_BOLDER = 10  # after an accepted step
_WARIER = 30  # after a refused one
_FORETOLD = 0.05  # of the expected gain. On a flat bottom or a tail, the gain is a fifth more
_SLIDES = np.geomspace(1e-10, 1e-2, TRIALS)  # of the loss's scale, that trials off a saddle aim to gain
_MIN_CAUTION_ON_SADDLE = 1e-4  # two refusals may come before it
_VAST = 1e30  # times its first size
_EXACT = 1e-28  # of the loss's scale: the square of a residual's rounding


class NewtonResult(NamedTuple):
    point: Any
    loss: Any
    noise: Any
    """The rounding error of the loss here."""
    hessian: Any
    """Over the free parameters, in units of their `size`. Those that are held or on a bound have zeros."""
    size: Any
    converged: Any


class _Search(NamedTuple):
    bottom: NewtonResult
    trials: jax.Array
    expected: jax.Array
    caution: jax.Array
    steps: jax.Array
    most_noise: jax.Array
    """Down an endless valley, it stops while the loss still has digits to judge by."""


def _blank(point: jax.Array, count: int) -> NewtonResult:
    return NewtonResult(
        point, jnp.full((), jnp.inf, float), jnp.zeros(()), jnp.zeros((count, count)), jnp.ones(count), jnp.array(False)
    )


def is_vast(point: Any, first: Any, scales: Scales) -> Any:
    """Whether a free parameter is on its way to overflow, where no valley can be judged."""
    return ((abs(point) > _VAST * abs(first)) & (abs(point) > _VAST * scales.unit)).any(axis=-1)


def minimise(objective: Objective, start: tuple[jax.Array, jax.Array], shared: tuple[Any, Scales, Any]) -> NewtonResult:
    """From the best of some trial points, with the free parameters of a mask held."""
    (trials, held), (data, scales, most_steps) = start, shared

    def goes_on(search: _Search) -> jax.Array:
        is_sound = (search.caution > _MIN_CAUTION) & (search.bottom.noise <= search.most_noise)
        is_sound &= ~is_vast(objective.free_part(search.bottom.point), objective.free_part(trials[0]), scales)
        return ~search.bottom.converged & (search.steps < most_steps) & is_sound

    endless = jnp.full((), jnp.inf, float)
    first = _Search(_blank(trials[0], len(held)), trials, endless, jnp.ones(()), jnp.zeros((), int), endless)
    return lax.while_loop(goes_on, partial(_step, objective, held, data, scales), first).bottom


def _step(objective: Objective, held: jax.Array, data: Any, scales: Scales, search: _Search) -> _Search:
    def loss_at(point: jax.Array) -> jax.Array:
        return objective.value(objective.layout.unflatten(point), data)

    free, before = objective.free, search.bottom

    trials, losses = _tried(
        lambda trial: (point := _solved(objective, held, data, trial), loss_at(point)), search, objective.limits
    )
    # A linear parameter that was to grow, and has changed its sign, has passed through infinity into another valley.
    has_leapt = (search.trials * before.point > before.point**2) & (trials * before.point < 0) & (search.steps > 0)
    losses = jnp.nan_to_num(losses, nan=jnp.inf, posinf=jnp.inf).astype(float)
    losses = jnp.where(has_leapt.any(axis=1), jnp.inf, losses)
    # Where rounding hides the gain, the full step is still the best guess.
    is_last = search.expected <= before.noise
    best = jnp.where(is_last & (losses[0] <= before.loss + before.noise), 0, losses.argmin())
    gain = before.loss - losses[best]
    accepted = gain > jnp.where(is_last, -before.noise, 0)
    point, loss = jnp.where(accepted, trials[best], before.point), jnp.where(accepted, losses[best], before.loss)

    here = objective.free_part(point)
    size = jnp.where((here != 0) & (abs(here) < _NOTHING * scales.unit), abs(here), jnp.maximum(abs(here), scales.unit))
    gradient, hvp = jax.linearize(jax.grad(lambda at: loss_at(objective.with_free(point, at))), here)
    low, high = objective.limits[:, free]
    moves = size * ~(held | ((here <= low) & (gradient > 0)) | ((here >= high) & (gradient < 0)))

    basis, hessian, downhill = _whitened(hvp, gradient, moves, scales)
    slopes, diagonal, scale = basis @ gradient, abs(jnp.diag(hessian)), loss_scale_at(loss, scales)
    lengths = ((basis / size) ** 2 * (diagonal + abs(gradient * size) + _NOTHING * scale)).sum(axis=1)
    steps = (-slopes / (1 + _DAMPINGS[:, None] * lengths) * _LENGTHS[:, None]) @ basis
    noise = _noise(objective, data, loss, scales, _EPSILON * (abs(here) / size * jnp.sqrt(diagonal)).sum())
    # Terms can also cancel within a model, as in 1 − exp(−x). A fourth difference is nothing but rounding.
    nearby = lax.map(loss_at, point * (1 + _NUDGE * np.outer(np.arange(-2, 3), objective.is_free)))
    noise = jnp.fmax(noise, jnp.nan_to_num(abs(nearby @ np.array([1, -4, 6, -4, 1])) / 16, posinf=0))

    caution = jnp.where(accepted, jnp.minimum(_BOLDER * search.caution, 1), search.caution / _WARIER)
    # A family's slope and curvature are both rounding, so what is left is judged without that direction.
    left = (slopes**2 / (1 + _DAMPINGS[1] * lengths)).sum() / 2
    converged = (left <= 10 * noise + _EXACT * scale) & (gain <= noise + _EXACT * scale) & jnp.isfinite(loss)
    # A saddle has no slope to follow, and symmetry can keep rounding from giving it one.
    length = abs(downhill / size).max()  # over which the loss falls by about 1
    is_curved = (length > 0) & (_SLIDES[0] * scale * length**2 < 1)
    slides = converged & is_curved & (caution > _MIN_CAUTION_ON_SADDLE)
    steps = jnp.where(slides, jnp.minimum(jnp.sqrt(_SLIDES * scale), 1 / length)[:, None] * downhill, steps)
    caution, converged = jnp.where(jnp.isfinite(left + loss), caution, 0), converged & ~slides
    trials = jnp.tile(point, (TRIALS, 1)).at[:, free].add(caution * jnp.nan_to_num(steps))
    bottom = NewtonResult(point, loss, jnp.nan_to_num(noise), hessian, size, converged)
    most_noise = jnp.where(search.steps == 0, jnp.fmax(100 * noise, NO_CHANGE * scale), search.most_noise)
    return _Search(
        bottom, trials, jnp.where(slides, jnp.inf, (slopes**2).sum() / 2), caution, search.steps + 1, most_noise
    )


def _whitened(
    hvp: Callable[[jax.Array], jax.Array], gradient: jax.Array, moves: jax.Array, scales: Scales
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """A basis in which the curvatures are ±1, the Hessian in units of `moves`, and any direction that curves down."""

    def improved(state: tuple[Any, ...]) -> tuple[Any, ...]:
        passes, basis, *first = state
        hessian = jax.vmap(hvp)(basis) @ basis.T
        balance = lax.rsqrt(abs(jnp.diag(hessian)) + abs(basis @ gradient) + _NOTHING * scales.loss)
        values, vectors = jnp.linalg.eigh(jnp.nan_to_num(hessian * balance * balance[:, None]))
        basis = (vectors.T * lax.rsqrt(jnp.maximum(abs(values), _MIN_EIGENVALUE))[:, None] * balance) @ basis
        found = hessian, jnp.where(values[0] < -DOWNWARD, basis[0], 0)
        is_sharp = (abs(values) > _WELL_CONDITIONED).sum() == (moves != 0).sum()
        return passes + 1 + is_sharp, basis, *(jnp.where(passes, *pair) for pair in zip(first, found, strict=True))

    start = jnp.int32(0), jnp.diag(moves), jnp.diag(0 * moves), 0 * moves
    return lax.while_loop(lambda state: state[0] < 2, improved, start)[1:]


def _tried(evaluate: Callable[[jax.Array], Any], search: _Search, limits: np.ndarray) -> tuple[jax.Array, jax.Array]:
    """The trials and their losses. Repeats are left out, and so are all others if the full step does as foretold."""
    starts, before = jnp.clip(search.trials, *limits), search.bottom

    def goes_on(state: tuple[jax.Array, ...]) -> jax.Array:
        count, _, losses = state
        is_foretold = abs(before.loss - losses[0] - search.expected) - _FORETOLD * search.expected <= before.noise
        is_repeat = (
            (search.steps == 0)
            & (count > 0)
            & ((starts == starts[count - 1]).all(axis=1) | (np.arange(TRIALS) < count)).all()
        )
        return (count < TRIALS) & ~is_foretold & ~is_repeat

    def add(state: Any) -> Any:
        count, points, losses = state
        point, loss = evaluate(starts[count])
        return count + 1, points.at[count].set(point), losses.at[count].set(loss.astype(float))

    return lax.while_loop(goes_on, add, (jnp.int32(0), starts, jnp.full(TRIALS, jnp.inf, float)))[1:]


def _noise(objective: Objective, data: Any, loss: jax.Array, scales: Scales, error: jax.Array) -> jax.Array:
    """`error` is that of a residual, from rounding each parameter. Over many rows it partly averages out."""
    is_curve = isinstance(objective.loss, LeastSquares)
    square = (
        abs(loss - scales.floor) / jnp.asarray(data[1].shape[0], float) if is_curve else loss_scale_at(loss, scales)
    )
    return 4 * _EPSILON * abs(loss) + error * (jnp.sqrt(square) + error)


def _solved(objective: Objective, held: jax.Array, data: Any, point: jax.Array) -> jax.Array:
    """From zero, since the answer can be many powers of ten below the value that is there."""
    if not len(linear := objective.linear):
        return point
    kept = held[np.searchsorted(objective.free, linear)]
    base = point.at[linear].set(jnp.where(kept, point[linear], 0))
    rest, slope_along = jax.linearize(
        lambda values: objective.residuals(base.at[linear].set(values), data), base[linear]
    )
    columns = jax.vmap(slope_along)(jnp.diag(~kept).astype(float))
    size = jnp.maximum(abs(columns).max(axis=1), 1e-300)
    found = base.at[linear].add(least_squares(columns / size[:, None], -rest) / size)
    return jnp.where(jnp.isfinite(found).all(), found, point)
