"""Minima at which the gradient jumps, and one point to stand for each family."""

import numpy as np

from landscape.kernels.settle import Scales, rounding_at
from landscape.results.status import Status
from landscape.sweep.evaluator import Evaluator
from landscape.sweep.minimise import minimise_shor

_PULL = 1e-6  # too faint to lift a point over any barrier that counts
_FIRM_PULL = 1e-2
_MAX_PULLED_ALONE = 3
_MAX_SLIDES = 12


@np.errstate(all="ignore")
def is_on_kink(evaluator: Evaluator, scales: Scales, points: np.ndarray, within: float = 1e-9) -> np.ndarray:
    """Whether the gradient changes about as much over so many units as over a hundred times that."""
    if not evaluator.objective.may_have_kinks or not len(points):
        return np.zeros(len(points), bool)
    free = evaluator.objective.free
    moves = np.zeros(points.shape)
    size = np.maximum(scales.unit, 1e-4 * np.abs(points[:, free]))
    moves[:, free] = within * size * np.random.default_rng(0).uniform(0.5, 1, len(free)) * (-1) ** np.arange(len(free))
    trials = np.clip(points + np.multiply.outer([1, -1, 100, -100], moves), *evaluator.objective.limits)
    slopes = evaluator.gradients(trials.reshape(-1, points.shape[1])).reshape(trials.shape)[..., free] * size
    near, far = np.abs(slopes[::2] - slopes[1::2]).max(axis=2)
    # In an ill-conditioned model, the rounding of the gradient does not shrink with the distance either.
    rounding = 1e-13 * (np.abs(points[:, free]) / scales.unit).max(axis=1)
    return (near > 0.05 * far) & (near > (1e-6 + rounding) * scales.loss)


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
    rounding = 100 * rounding_at(loss, scales)
    if not (rise > -rounding - 1e-9 * scales.loss).all():
        return Status.UNRESOLVED, np.zeros(len(free), bool)
    slid = (moved.max(axis=1) > 1e-4) & (rise < 0.01 * _PULL * scales.loss * moved.max(axis=1) + rounding / 100)
    return Status.MINIMUM, (moved[slid] > 1e-5).any(axis=0)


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
                    (np.abs(points[rows] - before)[:, evaluator.objective.free] > 1e-3 * scales.unit).any(axis=1)
                ]

    for turn in range(1, _MAX_PULLED_ALONE + 1):
        slide(firm * (loose & (np.cumsum(loose, axis=1) == turn) & (loose.sum(axis=1, keepdims=True) > 1)))
    slide(firm * loose)
    slide(np.where(loose | ~loose.any(axis=1, keepdims=True), _PULL, 0))
    return points
