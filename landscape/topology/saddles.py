"""Searching for saddles with one downward direction, and certifying them from their Hessians."""

from typing import NamedTuple

import numpy as np

from landscape.kernels.eigenvector_following import Climber
from landscape.kernels.settle import LEVEL, idle_clock, loss_scale_at, rounding_at
from landscape.labels.critical_points import CriticalPoint
from landscape.labels.kinks import is_on_kink
from landscape.labels.labeller import Labeller
from landscape.labels.tolerances import SURE
from landscape.results.status import Status
from landscape.sweep.axes import Axes
from landscape.sweep.execution import Execution
from landscape.sweep.executor import Rows, Work
from landscape.sweep.minimise import follow_eigenvectors, follow_flow
from landscape.sweep.tiles import rows_of
from landscape.topology.departures import Departures

_HEAVY = 3e6  # searches × rows × parameters², from which they are shared among threads
_EIGEN_ROWS = 20  # the rows that cost as much as an eigendecomposition
_NEAR_KINK = 1e-6  # units
_MAX_FIRST_MOVE = 1e-2  # of the parameters' size
_ASIDE = 1e-2  # of the first move, in every direction, so that no flow keeps to a symmetry and stops on another saddle
_FAINT = 1e-7  # of the loss's scale, over a unit
_ALONG_FLAT = 0.1  # units
_UNCHANGED, _LASTING = 1e-7, 1e-2  # of the downward curvature


class Saddles(NamedTuple):
    """One row for each."""

    point: np.ndarray
    loss: np.ndarray
    curvature: np.ndarray
    """The negative eigenvalue, in the flow's metric."""
    flat: np.ndarray
    """How many directions have no curvature."""
    is_rigid: np.ndarray


class Ends(NamedTuple):
    """Of some searches. The losses are of those that stopped on something which cannot be certified as a saddle."""

    saddles: Saddles
    on_kinks: np.ndarray
    on_ridges: np.ndarray


def _climber(labeller: Labeller) -> Climber:
    cluster = labeller.certifier.cluster
    return Climber(tuple(map(tuple, cluster.places.tolist())), not cluster.is_trapped) if cluster else Climber()


def search(labeller: Labeller, departures: Departures, execution: Execution, flat_at_minima: int) -> Ends:
    """A saddle may have `flat_at_minima` directions with no curvature, and any others that a symmetry explains."""
    evaluator, scales = labeller.plan.evaluator, labeller.plan.scales

    def climbed(index: np.ndarray) -> Rows:
        ends = follow_eigenvectors(
            evaluator, departures.points[index], departures.moves[index], scales, _climber(labeller)
        )
        is_stuck = ~ends.converged & (ends.radius < _NEAR_KINK * ends.first_radius) & (ends.loss > -np.inf)
        return {"point": ends.point, "loss": ends.loss, "converged": ends.converged, "is_stuck": is_stuck}

    count, size = departures.moves.shape
    if count * (evaluator.cost + _EIGEN_ROWS * size) * size**2 < _HEAVY:
        ends = climbed(np.arange(count))
    else:
        work = Work(climbed, 8, 8 * 6 * size**2, "Searching for saddles")
        ends = work.rows(Axes({"search": np.arange(count)}), execution)
    stuck = np.flatnonzero(ends["is_stuck"])
    on_kinks = ends["loss"][stuck[is_on_kink(evaluator, scales, ends["point"][stuck], within=_NEAR_KINK)]]
    found = certified(labeller, ends["point"][ends["converged"]])
    is_ridge = _lies_on_a_ridge(labeller, found, flat_at_minima)
    return Ends(rows_of(found, ~is_ridge), on_kinks, found.loss[is_ridge])


@np.errstate(all="ignore")
def certified(labeller: Labeller, points: np.ndarray) -> Saddles:
    """Those of the points that have no slope, and just one direction that curves down.

    That curvature must outlast one more of Newton's steps. Beside a point that has none, it is only the error of place.
    """
    evaluator, scales, further = labeller.plan.evaluator, labeller.plan.scales, points.copy()
    flow = follow_flow(evaluator, points, scales, max_steps=1)
    shape = labeller.certifier.shape_at(flow)
    further[:, labeller.plan.free] += shape.newton_step * evaluator.size_of(scales, points)
    lasts = np.isclose(
        follow_flow(evaluator, further, scales, 1).eigenvalues[:, 0], flow.eigenvalues[:, 0], _LASTING, 0
    )
    found = Saddles(points, flow.loss, flow.eigenvalues[:, 0], shape.null.sum(axis=1), shape.is_rigid)
    return rows_of(found, shape.is_still & (shape.downward == 1) & lasts & np.isfinite(flow.loss))


def features(labeller: Labeller, saddles: Saddles) -> np.ndarray:
    """As for minima. But a family has no one place, so only its loss tells it apart."""
    none, loose = np.zeros(len(saddles.loss), bool), np.zeros((len(saddles.loss), len(labeller.plan.free)), bool)
    is_family, status = (saddles.flat > 0) & ~saddles.is_rigid, np.full(len(none), Status.SADDLE)
    marks = labeller.featurizer.features(
        CriticalPoint(status, *saddles[:3], none, loose, saddles.is_rigid, idle_clock(len(none)))
    )
    marks[is_family, 2:] = 0
    return marks


@np.errstate(all="ignore")
def sides(labeller: Labeller, points: np.ndarray) -> np.ndarray:
    """By saddle and side, a point just down from it."""
    evaluator, scales, free = labeller.plan.evaluator, labeller.plan.scales, labeller.plan.free
    flow = follow_flow(evaluator, points, scales, max_steps=1)
    down = flow.eigenvectors[:, :, 0]
    down = down * np.sign(np.take_along_axis(down, np.abs(down).argmax(axis=1)[:, None], axis=1))
    fall = LEVEL * loss_scale_at(flow.loss, scales) + SURE**2 * rounding_at(flow.loss, scales)
    longest = _MAX_FIRST_MOVE / np.abs(down * scales.metric / evaluator.size_of(scales, points)).max(axis=1)
    length = np.fmin(np.sqrt(-2 * fall / flow.eigenvalues[:, 0]), longest)
    # As far aside as costs a small part of that fall.
    aside = np.random.default_rng(0).uniform(-_ASIDE, _ASIDE, len(free))
    aside = aside * np.fmin(np.sqrt(np.abs(flow.eigenvalues[:, :1] / flow.eigenvalues)), 1)
    moves = down[:, None] * [[-1], [1]] + np.einsum("rpk,rk->rp", flow.eigenvectors, aside)[:, None]
    starts = np.repeat(points[:, None], 2, axis=1)
    starts[..., free] += length[:, None, None] * moves * scales.metric * ~flow.pinned[:, None]
    return starts


@np.errstate(all="ignore")
def _lies_on_a_ridge(labeller: Labeller, saddles: Saddles, flat_at_minima: int) -> np.ndarray:
    """Whether each is one of a curve of unlike stationary points, as where an amplitude of zero idles a frequency.

    One with unexplained directions of next to no curvature is moved along them, and found again. An isolated saddle
    draws the search back, and a symmetry leaves it just as steep.
    """
    evaluator, scales, free = labeller.plan.evaluator, labeller.plan.scales, labeller.plan.free
    in_units, raw = scales._replace(metric=scales.unit), scales._replace(metric=np.ones(len(free)))
    flow = follow_flow(evaluator, saddles.point, in_units, max_steps=1)
    is_faint = np.abs(flow.eigenvalues) < _FAINT * scales.loss
    is_ridge = (is_faint.sum(axis=1) > flat_at_minima) & ~saddles.is_rigid
    if not is_ridge.any():
        return is_ridge
    points, vectors, moved = saddles.point[is_ridge], flow.eigenvectors[is_ridge], saddles.point[is_ridge]
    weights = is_faint[is_ridge] * np.random.default_rng(0).uniform(0.5, 1, len(free))
    moved[:, free] += _ALONG_FLAT * np.einsum("rpk,rk->rp", vectors, weights) * scales.unit
    ends = follow_eigenvectors(
        evaluator, moved, _ALONG_FLAT * vectors[:, :, 0] * scales.unit, scales, _climber(labeller)
    )
    is_back = (np.abs(ends.point - points)[:, free] < _ALONG_FLAT**2 * scales.unit).all(axis=1)
    # In the user's own parameters, since a turn is no symmetry of the scaled ones.
    before, after = np.split(follow_flow(evaluator, np.vstack([points, ends.point]), raw, 1).eigenvalues[:, 0], 2)
    is_ridge[is_ridge] = ~(ends.converged & (np.abs(after / before - 1) < np.where(is_back, _LASTING, _UNCHANGED)))
    return is_ridge
