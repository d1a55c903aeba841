"""Where searches for saddles begin: on the walls round a minimum, and on the boundaries between basins."""

from typing import NamedTuple

import numpy as np

from landscape.kernels.settle import LEVEL, rounding_at
from landscape.labels.certify import Certifier
from landscape.labels.critical_points import distinct_rows, loss_cells
from landscape.labels.tolerances import SURE
from landscape.problems.curves import LeastSquares
from landscape.sweep.minimise import follow_flow

_RATIO = 1.6  # from one distance along a ray to the next
_DISTANCES = 1e-4 * _RATIO ** np.arange(32)  # of the parameters' size
_ANHARMONIC = 0.25  # by which the power of the distance that gives the rise has changed
_BEYOND = 4  # distances, over which the starts are spread from there outwards
_FIRST_STEP = 0.3  # of the way from the minimum
_SOFTEST = 1e-4  # of the greatest curvature: a softer direction would leave the others no share of a random ray
_NEIGHBOURS = 3  # in other basins, with which each point is paired
_PAIRS_FOR_EACH = 2  # two basins
_MAX_PAIRS = 512
_HALVINGS = 6
_FLOW_STEPS = 60  # after which a flow counts as going elsewhere
_ONE_PLACE = 1e-2  # units
_DOWN_THE_RIDGE = (6, 14)  # steps of the flow, which at first keeps to a boundary and so nears its saddle


class Departures(NamedTuple):
    points: np.ndarray
    moves: np.ndarray
    """The first step from each, over the free parameters."""


@np.errstate(all="ignore")
def round_minima(certifier: Certifier, minima: np.ndarray, count: int, rng: np.random.Generator) -> Departures:
    """So many for each minimum, on rays from it, from where the loss stops rising as it does at the bottom."""
    evaluator, scales, free = certifier.evaluator, certifier.scales, certifier.evaluator.objective.free
    flow = follow_flow(evaluator, minima, scales, max_steps=1)
    shape, bottom = certifier.shape_at(flow), evaluator.losses(minima)
    # With no Hessian, as on a kink, every direction is as good as any other.
    live = ~shape.null | shape.null.all(axis=1, keepdims=True)
    curvatures = np.abs(shape.curvatures)
    softness = live * np.fmin(curvatures / curvatures.max(axis=1, keepdims=True) + _SOFTEST, 1) ** -0.5
    weights = rng.normal(size=(len(minima), count, len(free))) * softness[:, None] ** rng.uniform(0, 1.5, (count, 1))
    weights *= live[:, None]
    # The first rays go each way along the softest principal directions.
    axes = np.argsort(-softness, axis=1, kind="stable")[:, : count // 4]
    weights[:, : 2 * axes.shape[1]] = np.hstack([np.eye(len(free))[axes], -np.eye(len(free))[axes]])
    rays = weights @ shape.moves
    rays *= evaluator.size_of(scales, minima)[:, None] / np.abs(rays).max(axis=2, keepdims=True)

    def points_at(distances: np.ndarray) -> np.ndarray:
        points = np.tile(minima[:, None, None], (1, count, distances.shape[-1], 1))
        points[..., free] += rays[:, :, None] * distances[..., None]
        return np.clip(points, *evaluator.objective.limits)

    rises = evaluator.losses(points_at(_DISTANCES)) - bottom[:, None, None]
    is_seen = ~(np.abs(rises) < SURE**2 * rounding_at(bottom, scales)[:, None, None])
    powers = np.diff(np.log(rises), axis=2) / np.log(_RATIO)
    at_first = np.take_along_axis(powers, is_seen[..., :-1].argmax(axis=2)[..., None], axis=2)
    departs = is_seen[..., :-1] & ~(np.abs(powers - at_first) < _ANHARMONIC)
    distances = _DISTANCES[departs.argmax(axis=2)] * _RATIO ** rng.uniform(0, _BEYOND, rays.shape[:2])
    kept = departs.any(axis=2)  # a bowl that never changes its shape has no way out
    return Departures(points_at(distances[..., None])[kept][:, 0], (_FIRST_STEP * distances[..., None] * rays)[kept])


@np.errstate(all="ignore")
def between_basins(certifier: Certifier, points: np.ndarray) -> Departures:
    """By bisection between neighbours among these points from which the flow ends in different places."""
    evaluator, scales, free = certifier.evaluator, certifier.scales, certifier.evaluator.objective.free
    ends = _ends(certifier, points)
    basin, scaled = distinct_rows([ends])[1], points[:, free] / scales.unit
    gaps = np.array(
        [
            np.where(basin == own, np.inf, ((scaled - at) ** 2).sum(axis=1))
            for own, at in zip(basin, scaled, strict=True)
        ]
    )
    nearest = np.argsort(gaps, axis=1)[:, :_NEIGHBOURS]
    pairs = np.column_stack([np.repeat(np.arange(len(points)), nearest.shape[1]), nearest.ravel()])
    pairs = np.unique(np.sort(pairs[np.isfinite(gaps[tuple(pairs.T)])], axis=1), axis=0)
    if not len(pairs):
        return Departures(points[:0], scaled[:0])
    # Of each two basins, the pairs that lie lowest, since a pass is the lowest point of a boundary.
    pairs = pairs[np.argsort(evaluator.losses(points[pairs].mean(axis=1)))]
    kind = distinct_rows([np.sort(basin[pairs], axis=1)])[1]
    turn = np.tril(kind == kind[:, None], -1).sum(axis=1)
    pairs = pairs[np.argsort(turn, kind="stable")[: min((turn < _PAIRS_FOR_EACH).sum(), _MAX_PAIRS)]]

    low, high = points[pairs.T]
    across = (high - low)[:, free] * _FIRST_STEP**2
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        is_low = (_ends(certifier, middle) == ends[pairs[:, 0]]).all(axis=1, keepdims=True)
        low, high = np.where(is_low, middle, low), np.where(is_low, high, middle)
    found = [follow_flow(evaluator, (low + high) / 2, scales, steps).point for steps in _DOWN_THE_RIDGE]
    return Departures(np.vstack([(low + high) / 2, *found]), np.tile(across, (1 + len(found), 1)))


@np.errstate(all="ignore")
def _ends(certifier: Certifier, points: np.ndarray) -> np.ndarray:
    """A rough key for where the flow leads. Copies of a curve's minimum share theirs, as do all that find no rest."""
    evaluator, scales = certifier.evaluator, certifier.scales
    flow = follow_flow(evaluator, points, scales, _FLOW_STEPS)
    places = np.round(flow.point[:, evaluator.objective.free] / scales.unit / _ONE_PLACE)
    keys = np.column_stack([loss_cells(scales, flow.loss + LEVEL * scales.loss / 3, LEVEL), places])
    keys = keys[:, :1] if isinstance(evaluator.objective.loss, LeastSquares) else keys
    return np.where((flow.done & ~flow.runaway & np.isfinite(flow.loss))[:, None], keys, np.inf)
