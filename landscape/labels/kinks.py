"""Minima at which the gradient jumps, and one point to stand for each family."""

import numpy as np

from landscape.kernels.settle import LEVEL, NO_CHANGE, ROUNDING, Scales, rounding_at
from landscape.labels.tolerances import SURE
from landscape.results.status import Status
from landscape.sweep.evaluator import Evaluator
from landscape.sweep.minimise import minimise_shor

_PULL = 1e-6  # too faint to lift a point over any barrier that counts
_FIRM_PULL = 1e-2  # for sliding along a family
_MAX_PULLED_ALONE = 3  # each takes several walks
_MAX_SLIDES = 12  # each can stop at a bend
_ON_KINK = 1e-9  # units: further than the r-algorithm stops from one
_MIN_SIZE = 1e-4  # of a parameter, so that a move is not lost in its rounding
_JUMP = 0.05  # of the far change. A smooth gradient's near change is 0.01 of it
_SLID = 1e-4  # units: a minimum gives way by far less under the tilt
_FOR_NOTHING = 0.01  # of the work that the tilt has done
_LOOSE = 1e-5  # units that a parameter moves in a slide
_STILL_SLIDING = 1e-3  # units, which is well within a family's cell


@np.errstate(all="ignore")
def is_on_kink(evaluator: Evaluator, scales: Scales, points: np.ndarray, within: float = _ON_KINK) -> np.ndarray:
    """Whether the gradient changes about as much over so many units as over a hundred times that."""
    if not evaluator.objective.may_have_kinks or not len(points):
        return np.zeros(len(points), bool)
    free = evaluator.objective.free
    moves = np.zeros(points.shape)
    size = np.maximum(scales.unit, _MIN_SIZE * np.abs(points[:, free]))
    moves[:, free] = within * size * np.random.default_rng(0).uniform(0.5, 1, len(free)) * (-1) ** np.arange(len(free))
    trials = np.clip(points + np.multiply.outer([1, -1, 100, -100], moves), *evaluator.objective.limits)
    slopes = evaluator.gradients(trials.reshape(-1, points.shape[1])).reshape(trials.shape)[..., free] * size
    near, far = np.abs(slopes[::2] - slopes[1::2]).max(axis=2)
    # In an ill-conditioned model, the rounding of the gradient does not shrink with the distance either.
    rounding = ROUNDING * (np.abs(points[:, free]) / scales.unit).max(axis=1)
    return (near > _JUMP * far) & (near > (LEVEL + rounding) * scales.loss)


def certify_kink(evaluator: Evaluator, scales: Scales, point: np.ndarray) -> tuple[Status, np.ndarray]:
    """For a point at which the r-algorithm has stopped: its status, and which parameters are loose.

    The loss is tilted a little each way. A minimum stays put or climbs, and a family slides for nothing.
    """
    free = evaluator.objective.free
    tilts = np.random.default_rng(0).normal(size=(2, len(free)))
    anchors = point[free] + np.vstack([tilts, -tilts]) * scales.unit
    ends, _ = minimise_shor(evaluator, np.tile(point, (len(anchors), 1)), scales, anchors, _PULL)
    loss, *others = evaluator.losses(np.vstack([point, ends]))
    rise, moved = np.array(others) - loss, np.abs(ends - point)[:, free] / scales.unit
    rounding = SURE * rounding_at(loss, scales)
    if not (rise > -rounding - NO_CHANGE * scales.loss).all():
        return Status.UNRESOLVED, np.zeros(len(free), bool)
    slid = (moved.max(axis=1) > _SLID) & (
        rise < _FOR_NOTHING * _PULL * scales.loss * moved.max(axis=1) + rounding / 100
    )
    return Status.MINIMUM, (moved[slid] > _LOOSE).any(axis=0)


def representatives(
    evaluator: Evaluator, scales: Scales, points: np.ndarray, loose: np.ndarray, sharpness: np.ndarray
) -> np.ndarray:
    """The same point for all of a family or of a flat bottom: the nearest to an anchor that a slide along it reaches.

    Loose parameters are first pulled one at a time, which carries a point over the bends of a winding family.
    """
    anchor, points = np.random.default_rng(0).normal(size=len(scales.unit)) * scales.unit / 3, points.copy()
    # A faint pull only creeps round a bend. A firm one must still be small against the valley's walls.
    walls = sharpness * ((scales.unit / scales.metric) ** 2).min() / scales.loss
    firm = np.fmax(_FIRM_PULL * np.fmin(walls, 1), _PULL)[:, None]

    def slide(pulls: np.ndarray) -> None:
        rows = np.flatnonzero(pulls.any(axis=1))
        for _ in range(_MAX_SLIDES):
            if len(rows):
                before, points[rows] = (
                    points[rows],
                    minimise_shor(evaluator, points[rows], scales, anchor, pulls[rows])[0],
                )
                rows = rows[
                    (np.abs(points[rows] - before)[:, evaluator.objective.free] > _STILL_SLIDING * scales.unit).any(
                        axis=1
                    )
                ]

    for turn in range(1, _MAX_PULLED_ALONE + 1):
        slide(firm * (loose & (np.cumsum(loose, axis=1) == turn) & (loose.sum(axis=1, keepdims=True) > 1)))
    slide(firm * loose)
    slide(np.where(loose | ~loose.any(axis=1, keepdims=True), _PULL, 0))
    return points
