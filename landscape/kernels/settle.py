"""Following the gradient flow to its end with growing implicit steps.

A step is `−V (Vᵀg / (|λ| + 1/dt))`, from the Hessian's eigenpairs: a short step down the flow while `dt`
is small, and Newton's step once it is large. It is taken only if the gradient at its end is the one that
the Hessian foretold, which a jump into another well would not give. That test has no units. A straight
step in a curved valley ends up its wall, so it is first nudged back down, across the valley only.
A parameter that the flow presses against a bound is pinned: it is given no slope, and a faint curvature.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from landscape.kernels.evaluate import differentiate
from landscape.kernels.objective import Objective

Free = Callable[[Any], Any]
"""Takes the free parameters from a vector."""

MAX_STEPS = 600  # a curved valley takes a few hundred

# Changes of loss, as shares of the loss's scale.
NO_CURVATURE = 1e-10
NO_SLOPE = 1e-12  # over the parameters' own size
CONVERGED = 1e-24  # the Newton decrement at which a point has about twelve digits
ROUNDING = 1e-13  # what a sum over many rows may lose
LEVEL = 1e-6  # too little to matter to any fit
NO_CHANGE = 1e-3 * LEVEL  # far too little, and still well above rounding
STILL = 0.01  # of the parameters' units
DOWNWARD = 1e-5  # with a unit diagonal, an eigenvalue below minus this is no error of the point
_SOON = 300  # lags. Momentum was seen to be thrown out of a valley only where it met its limit within 30

# The flow stops once the parameters have doubled this often, each time gaining less, and last under this share of
# the loss's scale. Whether a minimum lies further on is for a quicker method to find.
RUNAWAY_DOUBLINGS = 4
RUNAWAY_GAIN = 1e-4
UNBOUNDED = 1e12  # times its first size, at which a flow is given up
_POOR_FIT = 1e-3  # of a loss's height, that is added to its scale
_LAST_DIGITS = 1e-15  # a few roundings of float64
_GROWN = 100  # times its first size, before a flow can be called bottomless
_STILL_FALLING = 0.02  # of its depth, gained in the last doubling
_SINGULAR = 1e-7  # a determinant, with a unit diagonal, at which half the digits are gone
_RIDGE = 1e-3  # the least downward curvature, over the parameters' size, that parts two basins
_SLIGHT = 0.1  # of a step's squared length. A longer nudge could itself change wells
_MAX_MISFIT = 0.25  # of the gradient, squared, against the gain that a step expects
_AIMED_MISFIT = 0.1  # dt is steered towards this, well short of a refusal
_MIN_PACE = 1.2  # how fast dt may grow after a refusal
_MAX_PACE = 10  # and after a long run of accepted steps
_EIGENVALUE_ERROR = 1e-14  # of the diagonal entries that an eigenvector mixes
_DIMINISHING = 0.9  # of the last doubling's gain
_ARRIVED = 1e-12  # of each parameter's size, which leaves it a few digits of rounding
_MAX_STALLS = 30  # refusals enough to shrink dt to nothing


class Scales(NamedTuple):
    """What counts as large in a problem."""

    loss: Any
    unit: Any
    """For each free parameter, the change that moves the loss by about its scale."""
    metric: Any
    """The flow is that of `params / metric`."""
    floor: Any
    """Heights are measured from this loss, so that no constant that is added to it matters."""
    grain: Any
    """For a curve, the rounding of a residual, which is coarse where the data has a large offset."""
    jitter: Any = np.float64(0)
    """By how much a solver's errors set the loss at odds with its own slopes."""


class Growth(NamedTuple):
    """The record of the parameters' doublings, which tells a runaway from a distant minimum."""

    first_size: Any
    factor: Any
    loss: Any
    gain: Any
    streak: Any


class FlowClock(NamedTuple):
    """How far the flow can stand in for an optimiser that follows it."""

    deadlines: Any
    """The least and the most time that the optimiser's steps may span."""
    stable: Any
    """The greatest curvature that it can hold."""
    lag: Any
    """The time that it takes to answer a change of gradient."""
    time: Any
    losses: Any
    """At the deadlines."""
    parting: Any
    """The loss at which its steps were first too long to follow the flow, or −∞."""
    is_thrown: Any
    """Whether that happens abruptly. A valley that sharpens slowly only holds the optimiser at its stability limit."""


def idle_clock(runs: int) -> FlowClock:
    endless, zero = np.full(runs, np.inf), np.zeros(runs)
    return FlowClock(
        np.full((runs, 2), np.inf), endless, zero, zero.copy(), np.full((runs, 2), np.nan), -endless, zero > 0
    )


class Flow(NamedTuple):
    """Derivatives are over the free parameters, with respect to `params / metric`."""

    point: Any
    loss: Any
    gradient: Any
    hessian: Any
    eigenvalues: Any
    eigenvectors: Any
    pinned: Any
    dt: Any
    pace: Any
    """The most that dt may grow by. A refused step lowers it, or the next would overreach in the same way."""
    steps: Any
    stalls: Any
    """Consecutive steps that neither lowered the loss nor halved the Newton decrement."""
    least_left: Any
    growth: Growth
    clock: FlowClock
    runaway: Any
    done: Any


def unstarted(points: np.ndarray, free: np.ndarray, scales: Scales, clock: FlowClock | None = None) -> Flow:
    """Flows at these points. Their first step goes nowhere, and only fills in the derivatives."""
    runs, count = len(points), len(free)

    def full(value: Any, *shape: int) -> np.ndarray:
        return np.full((runs, *shape), value)

    growth = Growth(np.maximum(np.abs(points[:, free]), scales.unit), full(1.0), full(0.0), full(np.inf), full(0))
    return Flow(
        point=points.copy(),
        loss=full(np.nan),
        gradient=full(0.0, count),
        hessian=full(0.0, count, count),
        eigenvalues=full(0.0, count),
        eigenvectors=full(np.eye(count), count, count),
        pinned=full(False, count),
        dt=full(1.0),
        pace=full(float(_MAX_PACE)),
        steps=full(0),
        stalls=full(0),
        least_left=full(np.inf),
        growth=growth,
        clock=idle_clock(runs) if clock is None else jax.tree.map(np.array, clock),
        runaway=full(False),
        done=~np.isfinite(points).all(axis=1),
    )


def loss_scale_at(loss: Any, scales: Scales) -> Any:
    """Rounding grows with the loss, so a very poor fit is judged on a coarser scale."""
    return scales.loss + _POOR_FIT * abs(loss - scales.floor)


def rounding_at(loss: Any, scales: Scales) -> Any:
    """The least change of the loss that is surely no rounding."""
    return (
        ROUNDING * scales.loss
        + _LAST_DIGITS * abs(loss)
        + scales.grain * abs(loss - scales.floor) ** 0.5
        + scales.jitter
    )


def is_bottomless(flow: Flow, scales: Scales) -> np.ndarray:
    """Whether a flow that never came to rest was still gaining a good part of its depth with each doubling."""
    gave_up = (flow.steps >= MAX_STEPS) | (flow.growth.factor > UNBOUNDED / 2)
    depth = scales.floor - flow.loss
    return gave_up & (flow.growth.factor > _GROWN) & (depth > 0) & (flow.growth.gain > _STILL_FALLING * depth)


@np.errstate(all="ignore")
def is_ill_conditioned(flow: Flow) -> np.ndarray:
    """Whether parameters are so nearly interchangeable that a tiny error of the gradient moves its zero far."""
    size = np.sqrt(np.abs(np.diagonal(flow.hessian, axis1=1, axis2=2)))
    return ~(np.abs(np.linalg.det(flow.hessian / size[:, None] / size[:, :, None])) > _SINGULAR)


def settle(objective: Objective, flow: Flow, shared: tuple[Any, Scales, jax.Array]) -> Flow:
    """Take up to `count` more steps."""
    data, scales, count = shared
    last, step = flow.steps + count, partial(_step, objective, data, scales)
    return lax.while_loop(lambda flow: (flow.steps < last) & ~flow.done, step, flow)


def _step(objective: Objective, data: Any, scales: Scales, flow: Flow) -> Flow:
    free, first = objective.free_part, flow.steps == 0
    slopes, stiffness, bend = _live_directions(flow, free, scales)
    # On a ridge a small error decides the outcome, so steps stay short against the time it takes to slide off.
    sliding = (bend < -_RIDGE) & (slopes**2 / stiffness > CONVERGED * scales.loss)
    flow = flow._replace(dt=jnp.minimum(flow.dt, 0.5 / jnp.where(sliding, stiffness, 0).max()))
    damping = stiffness + 1 / flow.dt
    along = -slopes / damping

    def shift(along: jax.Array) -> jax.Array:
        move = scales.metric * (flow.eigenvectors * along).sum(axis=1)
        return jnp.where(flow.pinned, 0, move) if objective.bounds else move  # or rounding lifts it off its bound

    def point_after(along: jax.Array) -> jax.Array:
        point = objective.with_free(flow.point, free(flow.point) + shift(along))
        return jnp.clip(point, *objective.limits) if objective.bounds else point

    def as_taken(along: jax.Array) -> jax.Array:
        if not objective.bounds:
            return along
        point = point_after(along)
        cut_short = ((point != flow.point) & ((point == objective.limits[0]) | (point == objective.limits[1]))).any()
        blocked = (free(point == flow.point) & (shift(along) != 0) & ~flow.pinned).any()
        return jnp.where(cut_short | blocked, (free(point - flow.point) / scales.metric) @ flow.eigenvectors, along)

    def surprise_in(gradient: jax.Array) -> jax.Array:
        change = jnp.where(flow.pinned, 0, gradient - flow.gradient)
        return (flow.eigenvectors * change[:, None]).sum(axis=0) - flow.eigenvalues * taken

    taken = as_taken(along)
    expected_gain = (slopes**2 / damping).sum()
    # Once dt is past every curvature it no longer matters, and the time that the step spans is less.
    spanned = jnp.fmin(flow.dt, (along**2).sum() / expected_gain)
    up_the_wall = surprise_in(free(differentiate(objective, point_after(along), data)) * scales.metric)
    nudge = jnp.where(flow.eigenvalues * spanned > 3, -up_the_wall / damping, 0)
    slight = ((shift(nudge) / scales.unit) ** 2).sum() < _SLIGHT * ((shift(along) / scales.unit) ** 2).sum()
    point = point_after(along + jnp.where(slight, nudge, 0))

    loss, gradient, hessian = objective.derivatives(point, data)
    gradient, hessian = gradient * scales.metric, hessian * jnp.outer(scales.metric, scales.metric)
    finite = jnp.isfinite(loss + gradient.sum() + hessian.sum())
    misfit = (surprise_in(gradient) ** 2 / damping).sum() / expected_gain
    pinned = flow.pinned
    if objective.bounds:
        pinned, gradient, hessian = pinned_to_bounds(objective, scales, point, gradient, hessian)
    eigenvalues, eigenvectors = jnp.linalg.eigh(jnp.where(finite, hessian, 0), symmetrize_input=False)

    no_rise = loss <= flow.loss + LEVEL * abs(flow.loss - scales.floor) + rounding_at(flow.loss, scales)
    accepted = finite & (first | ((misfit <= _MAX_MISFIT) & no_rise))

    dt = jnp.where(
        accepted,
        flow.dt * jnp.clip((_AIMED_MISFIT / misfit) ** 0.2, 0.8, flow.pace),
        spanned / jnp.where(flow.stalls, 4, 2),
    )
    pace = jnp.where(accepted, jnp.minimum(_MIN_PACE * flow.pace, _MAX_PACE), _MIN_PACE)
    dt = jnp.where(first, 1 / jnp.maximum(abs(eigenvalues).max(), LEVEL * scales.loss / _reach_squared(scales)), dt)

    moved = flow._replace(
        point=point,
        loss=loss,
        gradient=gradient,
        hessian=hessian,
        eigenvalues=eigenvalues,
        eigenvectors=eigenvectors,
        pinned=pinned,
    )
    moved = moved._replace(clock=_ticked(flow, moved, free, slopes, stiffness, scales))
    new = jax.tree.map(lambda a, b: jnp.where(accepted, a, b), moved, flow)
    stalls = jnp.where(accepted & ~(loss >= flow.loss), 0, flow.stalls + 1)
    new = new._replace(dt=jnp.fmin(dt, 1e150), pace=pace, steps=flow.steps + 1, stalls=stalls)
    if objective.form.is_approximate:  # it cannot say what lies ahead, so the flow is left to its fallback
        new = new._replace(loss=jnp.where(finite, new.loss, jnp.nan))
    return _take_stock(new, free, scales)


def pinned_to_bounds(
    objective: Objective, scales: Scales, point: jax.Array, gradient: jax.Array, hessian: jax.Array
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Which free parameters the slope presses against a bound, and the derivatives with those held."""
    here, (low, high) = objective.free_part(point), objective.free_part(objective.limits)
    pinned = ((here <= low) & (gradient > 0)) | ((here >= high) & (gradient < 0))
    faint = jnp.diag(jnp.where(pinned, LEVEL * scales.loss * (scales.metric / scales.unit) ** 2, 0))
    return pinned, jnp.where(pinned, 0, gradient), jnp.where(pinned | pinned[:, None], faint, hessian)


def _ticked(flow: Flow, moved: Flow, free: Free, slopes: jax.Array, stiffness: jax.Array, scales: Scales) -> FlowClock:
    """After a step, which takes as long as the true flow needs for it along its slowest direction."""
    clock, first = flow.clock, flow.steps == 0
    slowest = jnp.where(slopes != 0, stiffness, jnp.inf).min()
    duration = jnp.where(first | jnp.isinf(slowest), 0, jnp.log1p(slowest * flow.dt) / slowest)
    time = clock.time + duration
    left = jnp.maximum(clock.deadlines - clock.time, 0)[:, None]
    # Each direction gains its slope² for a while, and then nothing more.
    gained = (slopes**2 / (2 * stiffness + 1 / left)).sum(axis=1)
    by_then = jnp.where(time < clock.deadlines, moved.loss, jnp.fmax(flow.loss - gained, moved.loss))
    losses = jnp.where(first | (clock.time < clock.deadlines), by_then, clock.losses)
    is_fast = clock.lag * abs(free(moved.point - flow.point) / scales.unit).max() > STILL * duration
    parts = (first | (time < clock.deadlines[1])) & ((moved.eigenvalues.max() > clock.stable) | is_fast)
    parting = jnp.fmax(clock.parting, jnp.where(parts, jnp.fmax(flow.loss, moved.loss), -jnp.inf))
    is_thrown = clock.is_thrown | parts & (is_fast | (clock.time < _SOON * clock.lag))
    return clock._replace(time=time, losses=losses, parting=parting, is_thrown=is_thrown)


def _reach_squared(scales: Scales) -> jax.Array:
    return ((scales.unit / scales.metric) ** 2).min()


def _live_directions(flow: Flow, free: Free, scales: Scales) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The slope and |curvature| along each eigenvector, and its curvature over the parameters' own size.

    A direction in which the loss does nothing is given no slope, or rounding would drive the flow along it.
    """
    size = jnp.maximum(abs(free(flow.point)), scales.unit) / scales.metric
    reach = 1 / (abs(flow.eigenvectors) / size[:, None]).max(axis=0)
    slopes = (flow.eigenvectors * flow.gradient[:, None]).sum(axis=0)
    noise = _EIGENVALUE_ERROR * (flow.eigenvectors**2 * abs(jnp.diag(flow.hessian))[:, None]).sum(axis=0)
    scale = loss_scale_at(flow.loss, scales)
    bend = jnp.where(abs(flow.eigenvalues) > noise, flow.eigenvalues * reach**2 / scale, 0)
    dead = (abs(bend) < NO_CURVATURE) & (abs(slopes) * reach < NO_SLOPE * scale)
    # Unless the slope curves up, no step down it goes much further than the parameters' own size.
    stiffness = jnp.maximum(abs(flow.eigenvalues) + noise, jnp.where(bend > 0, 0, abs(slopes) / reach))
    return jnp.where(dead, 0, slopes), jnp.where(dead, 1 / reach**2 * scale, stiffness), bend


def _take_stock(flow: Flow, free: Free, scales: Scales) -> Flow:
    slopes, stiffness, _ = _live_directions(flow, free, scales)
    scale = loss_scale_at(flow.loss, scales)
    left_to_gain = (slopes**2 / stiffness).sum() / scale
    here = free(flow.point)

    growth = flow.growth._replace(loss=jnp.where(flow.steps == 1, flow.loss, flow.growth.loss))
    factor = (abs(here) / growth.first_size).max()
    gain = (growth.loss - flow.loss) / jnp.log2(factor / growth.factor)
    doubled = Growth(
        growth.first_size, factor, flow.loss, gain, jnp.where(gain < _DIMINISHING * growth.gain, growth.streak + 1, 0)
    )
    growth = jax.tree.map(lambda a, b: jnp.where(factor >= 2 * growth.factor, a, b), doubled, growth)
    levelled = (growth.streak >= RUNAWAY_DOUBLINGS) & (growth.gain < RUNAWAY_GAIN * scales.loss)

    closer = left_to_gain < flow.least_left / 2
    flow = flow._replace(
        stalls=jnp.where(closer, 0, flow.stalls), least_left=jnp.where(closer, left_to_gain, flow.least_left)
    )
    # With no curvature, as at an inflection, there is nothing left to gain well before there is no way left to go.
    way_to_go = scales.metric * (flow.eigenvectors * (slopes / stiffness)).sum(axis=1)
    arrived = (abs(way_to_go) <= _ARRIVED * jnp.maximum(abs(here), scales.unit)).all()
    converged = ((left_to_gain < CONVERGED) & arrived) | (
        (left_to_gain < rounding_at(flow.loss, scales) / scale) & (flow.stalls >= 3)
    )
    hopeless = (
        ~jnp.isfinite(flow.loss) | (factor > UNBOUNDED) | (flow.stalls >= _MAX_STALLS) | (flow.steps >= MAX_STEPS)
    )
    return flow._replace(growth=growth, runaway=levelled & ~converged, done=converged | levelled | hopeless)
