"""What kind of place the gradient flow ends in: a minimum, a saddle, a plateau, or no place at all."""

from typing import NamedTuple

import numpy as np

from landscape.kernels import settle
from landscape.kernels.settle import Flow, Scales
from landscape.results.status import Status
from landscape.sweep.surface import Surface
from landscape.sweep.tiles import rows_of

# Distances at which a direction with no curvature is tried, in units of the parameters' size.
_NEAR = 0.05
_FAR = (0.37, 1.3, 4.1, 13.0, 130.0)


class Rest(NamedTuple):
    """One row for each point that was settled."""

    status: np.ndarray
    point: np.ndarray
    loss: np.ndarray
    hessian: np.ndarray
    """Over the free parameters, in the flow's metric."""
    sharpness: np.ndarray
    singular: np.ndarray
    """Whether some direction has no curvature."""
    loose: np.ndarray
    """For each free parameter, whether it varies within a family of equally good points."""


class _Shape(NamedTuple):
    """Along each principal direction, over the parameters' own size, as shares of the loss's scale."""

    moves: np.ndarray
    slopes: np.ndarray
    curvatures: np.ndarray
    null: np.ndarray


def come_to_rest(surface: Surface, scales: Scales, points: np.ndarray) -> Rest:
    """Settle from each point, and certify the end."""
    flow = surface.settle(points, scales)
    free = surface.objective.free
    size = np.fmax(np.abs(flow.point[:, free]), scales.unit)
    scale = settle.loss_scale_at(np.nan_to_num(flow.loss), scales)
    shape = _shape(flow, size / scales.metric, scale)

    left_to_gain = np.where(shape.null, np.abs(shape.slopes) / 1e3, shape.slopes**2 / np.abs(shape.curvatures))
    stationary = left_to_gain.sum(axis=1) < 10 * settle.ROUNDING
    singular = np.asarray(shape.null.any(axis=1))
    # An asymptote ends with no slope and no curvature, as a family does, but the flow kept going after it levelled.
    crept = ((np.abs(flow.point[:, free]) - np.abs(flow.lull.point)) / size).max(axis=1) > 0.15
    growing = flow.growth.streak > settle.RUNAWAY_DOUBLINGS
    verdicts = [
        (np.isnan(flow.loss), Status.UNRESOLVED),
        # The flow crosses any plateau in the end, but no optimiser waits that long.
        (flow.lull.plateau_loss - flow.loss > 1e-2 * scales.loss, Status.FLAT),
        (flow.runaway | (growing & ~stationary) | (stationary & singular & crept), Status.RUNAWAY),
        ((flow.growth.factor > settle.UNBOUNDED / 2) | settle.is_bottomless(flow), Status.DIVERGED),
        (~stationary, Status.UNRESOLVED),
        (((shape.curvatures < 0) & ~shape.null).any(axis=1), Status.SADDLE),
    ]
    status = np.select([holds for holds, _ in verdicts], [kind for _, kind in verdicts], Status.MINIMUM).astype(np.int8)

    loose = np.zeros(size.shape, bool)
    if len(doubtful := np.flatnonzero((status == Status.MINIMUM) & singular)):
        ends, shapes = rows_of(flow, doubtful), rows_of(shape, doubtful)
        status[doubtful], loose[doubtful] = _try_null_directions(surface, scales, ends, shapes, size[doubtful])
    return Rest(status, flow.point, flow.loss, flow.hessian, flow.curvatures.max(axis=1), singular, loose)


def _shape(flow: Flow, size: np.ndarray, scale: np.ndarray) -> _Shape:
    # With a unit diagonal, the eigenvalues' signs can be trusted however unlike the parameters' units are.
    diagonal = np.abs(np.diagonal(flow.hessian, axis1=1, axis2=2))
    balance = (diagonal + settle.NO_CURVATURE * scale[:, None] / size**2 + 1e-300) ** -0.5
    values, vectors = np.linalg.eigh(flow.hessian * balance[:, :, None] * balance[:, None, :])
    moves = vectors.swapaxes(1, 2) * (balance / size)[:, None, :]
    reach = 1 / np.abs(moves).max(axis=2)
    moves *= reach[:, :, None]
    slopes = np.einsum("rkp,rp->rk", moves, flow.gradient * size) / scale[:, None]
    curvatures = values * reach**2 / scale[:, None]
    null = (np.abs(values) < 1e-13) | (np.abs(curvatures) < 2 * settle.NO_CURVATURE)
    return _Shape(moves, slopes, np.where(null, 1, curvatures), null)


def _try_null_directions(
    surface: Surface, scales: Scales, flow: Flow, shape: _Shape, size: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Where the Hessian says nothing, look. Returns each run's status, and which of its parameters are loose."""
    free = surface.objective.free
    run, direction = np.nonzero(shape.null)
    moves = np.zeros((len(run), flow.point.shape[1]))
    moves[:, free] = shape.moves[run, direction] * size[run]
    scale = settle.loss_scale_at(flow.loss, scales)[run]

    def rise(distance: float) -> np.ndarray:
        losses = surface.losses(
            np.clip(flow.point[run] + np.multiply.outer([distance, -distance], moves), *surface.objective.limits)
        )
        return (losses - flow.loss[run]) / scale

    def for_any_direction(holds: np.ndarray) -> np.ndarray:
        return np.bincount(run, holds, len(flow.loss)) > 0

    near = rise(_NEAR)
    walled = (near > settle.ROUNDING).all(axis=0)
    # Along a true family the loss never changes. On a plateau it does, far enough away.
    has_edge = np.any([(np.abs(rise(distance)) > 1e-7).any(axis=0) for distance in _FAR], axis=0)
    # For a time constant far above the span of the data, say, the edge is many powers of ten towards zero.
    parts: np.ndarray = np.abs(shape.moves[run, direction])
    lone: np.ndarray = np.flatnonzero((parts > 1e-3).sum(axis=1) == 1)
    index, owner = free[parts.argmax(axis=1)][lone], run[lone]
    has_edge[lone] |= _matters_elsewhere(surface, flow.point[owner], index, flow.loss[owner]) > 1e-7 * scale[lone]

    # A curved family is walled along a straight line too. Only an isolated minimum draws the flow back to itself.
    pushed = surface.settle(flow.point[run] + _NEAR * moves, scales)
    offset = np.abs(pushed.point - flow.point[run])[:, free] / size[run]
    in_family = offset.max(axis=1) > _NEAR / 2
    loose = np.zeros(size.shape, bool)
    np.logical_or.at(loose, run, in_family[:, None] & (offset > 1e-6))

    falls = (near < -1e-9).any(axis=0) | ((pushed.loss - flow.loss[run]) / scale < -1e-9)
    level = ~walled & ~(near < -1e-9).any(axis=0)
    nothing_matters = shape.null.all(axis=1) & ~for_any_direction(walled | falls)
    flat = for_any_direction(level & has_edge) | nothing_matters
    return np.select([flat, for_any_direction(falls)], [Status.FLAT, Status.SADDLE], Status.MINIMUM), loose


def _matters_elsewhere(surface: Surface, points: np.ndarray, index: np.ndarray, losses: np.ndarray) -> np.ndarray:
    """The largest change of loss when one parameter of each point takes values of any size."""
    values = np.outer([1, -1], 10.0 ** np.arange(-18, 7, 2)).ravel()
    changed: np.ndarray = index[:, None] == np.arange(points.shape[1])
    trials = np.where(changed[:, None], values[:, None], points[:, None])
    changes: np.ndarray = np.abs(surface.losses(trials) - losses[:, None])
    return np.nan_to_num(changes).max(axis=1)
