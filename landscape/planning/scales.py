"""What counts as large in a problem, so that no tolerance depends on the user's units."""

import numpy as np

from landscape.kernels.settle import LEVEL, Scales
from landscape.problems.curves import LeastSquares
from landscape.sweep.evaluator import Evaluator

_DISTANCES = 10.0 ** np.arange(-24, 24.1, 0.5)
_NEAR, _AT_A_TIME = 25, 4  # of those, for a solver's first call and for each later one
_LINES, _STEPS, _SPACING = 3, 8, 1e-3  # in units: so close that the rule itself is right to 1e-12
_REFERENCE_POINTS = 9
_BETTER_STARTS = 0.75  # their share
_GOAL = 0.1  # of the loss's scale: an effect that is still nearly quadratic
_MIN_VARIANCE = 1e-24  # of the mean square, for data that is constant but for rounding
_ROUNDING = 1e-12  # of a loss
_OF_A_RISE = 1e-3  # for starts that all lie on one minimum
_MIN_SCALE = 1e3  # roundings
_SQUARED_ROUNDING = 1e-26  # of predictions
_MIN_UNIT = 1e-9  # of a parameter's size, which leaves a unit some digits


def measure_scales(evaluator: Evaluator, starts: np.ndarray, rescale: bool) -> Scales:
    """Scales from a sample of the starts. With `rescale`, the flow is that of the parameters in their own units."""
    losses = evaluator.losses(starts)
    starts, losses = starts[np.isfinite(losses)], losses[np.isfinite(losses)]
    (loss_scale, grain), floor = _spread_of_data(evaluator), 0.0
    if not len(starts):
        loss_scale = loss_scale or 1.0
    elif not loss_scale:
        loss_scale, floor = _spread_of_losses(evaluator, starts, losses), losses.min()
    elif penalty := evaluator.objective.penalty:
        floor = penalty.at(evaluator.objective.layout, starts).min()
    if len(starts):
        # The worst starts are left out, since they may lie where the loss explodes.
        chosen = np.argsort(losses)[np.linspace(0, _BETTER_STARTS * (len(losses) - 1), _REFERENCE_POINTS).astype(int)]
        goals = _GOAL * np.maximum(loss_scale, LEVEL * np.abs(losses[chosen] - floor))
        unit = np.array([_unit(evaluator, starts[chosen], losses[chosen], i, goals) for i in evaluator.objective.free])
    else:
        unit = np.ones(len(evaluator.objective.free))
    jitter = _jitter(evaluator, starts[losses.argmin()], unit) if len(starts) and evaluator.objective.has_solver else 0
    metric = unit if rescale else np.ones_like(unit)
    return Scales(np.float64(loss_scale), unit, metric, *map(np.float64, (floor, grain, jitter)))


def _jitter(evaluator: Evaluator, point: np.ndarray, unit: np.ndarray) -> float:
    """How far the loss along a few short lines strays from the integral of its slope, by Simpson's rule."""
    moves = np.zeros((_LINES, len(point)))
    moves[:, evaluator.objective.free] = _SPACING * unit * np.random.default_rng(0).normal(size=(_LINES, len(unit)))
    points = point + np.multiply.outer(np.arange(-_STEPS, _STEPS + 1), moves)
    slopes = (evaluator.gradients(points.reshape(-1, len(point))).reshape(points.shape) * moves).sum(axis=2)
    rises = np.diff(evaluator.losses(points[::2]), axis=0)
    strays = np.cumsum(rises - (slopes[:-2:2] + 4 * slopes[1::2] + slopes[2::2]) / 3, axis=0)
    return float(np.abs(strays).max(initial=0, where=np.isfinite(strays)))


def unit_scales(free: int) -> Scales:
    return Scales(np.float64(1), np.ones(free), np.ones(free), np.float64(0), np.float64(0))


def measure_penalty(evaluator: Evaluator, starts: np.ndarray) -> float:
    """The typical size of the penalty around the starts, or 0 if there is none. It is the same for any optimiser."""
    objective = evaluator.objective
    if objective.penalty is None:
        return 0.0
    moved = starts + np.where(starts, starts / 2, 1) * np.random.default_rng(0).normal(size=starts.shape)
    sizes = np.abs(objective.penalty.at(objective.layout, moved))
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    return float(np.median(sizes)) if len(sizes) else 0.0


def _spread_of_data(evaluator: Evaluator) -> tuple[float, float]:
    """For a curve, the loss of the best constant, and the rounding of a residual."""
    if not isinstance(loss := evaluator.objective.loss, LeastSquares):
        return 0.0, 0.0
    y, sigma = evaluator.data[1], next(iter(evaluator.data[2:]), None)
    mean = np.average(y, weights=None if sigma is None else sigma**-2.0)
    variance, square = (np.mean(loss.misfit.terms(fit, y, sigma, np)) for fit in (mean + 0 * y, 2 * y))
    return float(max(variance, _MIN_VARIANCE * square) if np.ptp(y) else square), float(
        np.finfo(float).eps * np.sqrt(square)
    )


@np.errstate(all="ignore")
def _spread_of_losses(evaluator: Evaluator, starts: np.ndarray, losses: np.ndarray) -> float:
    """Among the better starts. Where they are too alike to say, it is how far the loss falls from the best one."""
    best, lowest, free = starts[losses.argmin()], losses.min(), evaluator.objective.free
    spread, rounding = np.quantile(losses, 0.25) - lowest, _ROUNDING * abs(lowest)
    moves = np.zeros((len(free), 2, len(_DISTANCES), len(best)))
    moves[np.arange(len(free)), :, :, free] = [_DISTANCES, -_DISTANCES]
    changes = (
        np.array([evaluator.losses(np.clip(best + along, *evaluator.objective.limits)) for along in moves]) - lowest
    )
    # Along each parameter, as far as the loss first turns up. A fall that never ends has no size.
    turned = np.logical_or.accumulate(~(changes <= np.minimum.accumulate(changes, axis=2) + rounding), axis=2)
    falls = -np.where(turned, 0, changes).min(axis=2)[turned[:, :, -1] & np.isfinite(changes).all(axis=2)]
    # At a minimum nothing falls, and the starts' own size is all that there is to go by.
    reach = np.searchsorted(_DISTANCES, np.where(best[free] != 0, np.minimum(np.abs(best[free]) / 2, 1), np.nan))
    around = np.abs(changes[np.arange(len(free)), :, np.minimum(reach, len(_DISTANCES) - 1)])[best[free] != 0]
    at_one = np.abs(changes[:, :, np.searchsorted(_DISTANCES, 1)])
    sizes = [max(spread, falls.max(initial=0), _OF_A_RISE * _least(around)), np.ptp(losses), _least(at_one)]
    return float(next((size for size in sizes if size > _MIN_SCALE * rounding), max(1.0, _MIN_SCALE * rounding)))


def _least(changes: np.ndarray) -> float:
    usable = changes[np.isfinite(changes) & (changes > 0)]
    return float(usable.min()) if len(usable) else 0.0


def _unit(evaluator: Evaluator, starts: np.ndarray, losses: np.ndarray, index: int, goals: np.ndarray) -> float:
    """How far a parameter must move to have an effect as large as the loss's scale, or all the effect that it can.

    This is found by trying distances, since on a plateau the derivatives say nothing of how far off its edge is.
    """
    effects = np.zeros((len(starts), 0))
    for distances in _outwards(evaluator):
        effects = np.hstack([effects, _effects(evaluator, starts, losses, index, goals, distances)])
        if (effects >= goals[:, None]).any(axis=1).all():
            break
    effects = np.pad(effects, ((0, 0), (0, len(_DISTANCES) - effects.shape[1])), "edge")
    found = [distance for effect, goal in zip(effects, goals, strict=True) if (distance := _reach(effect, goal))]
    size = float(np.abs(starts[:, index]).max())
    return max(float(np.quantile(found, 0.25)), _MIN_UNIT * size) if found else size or 1.0


def _outwards(evaluator: Evaluator) -> list[np.ndarray]:
    """A solver can take very long at a wild point, so it is taken no further than is needed."""
    return (
        np.split(_DISTANCES, range(_NEAR, len(_DISTANCES), _AT_A_TIME))
        if evaluator.objective.has_solver
        else [_DISTANCES]
    )


@np.errstate(all="ignore")
def _effects(
    evaluator: Evaluator, starts: np.ndarray, losses: np.ndarray, index: int, goals: np.ndarray, distances: np.ndarray
) -> np.ndarray:
    """By start and distance. A domain's edge counts as an infinite one."""
    shifts = np.zeros((2, len(distances), starts.shape[1]))
    shifts[:, :, index] = [distances, -distances]
    moved = starts[:, None, None] + shifts
    if isinstance(evaluator.objective.loss, LeastSquares):
        effects = 2 * evaluator.prediction_changes(starts[:, None, None], moved).mean(axis=1)
        rounding = _SQUARED_ROUNDING * (np.abs(losses) + 10 * goals)[:, None]
    else:
        around = evaluator.losses(moved)
        effects = 2 * np.abs(around.mean(axis=1) - losses[:, None])
        rounding = _ROUNDING * (np.abs(around).max(axis=1) + 10 * goals[:, None])
    return np.where(np.isfinite(effects), effects * (effects > rounding), np.inf)


def _reach(effect: np.ndarray, goal: float) -> float | None:
    with np.errstate(all="ignore"):
        ratio = effect[1:] / effect[:-1]
        stalls = effect[4:] < 4 * effect[2:-2]
    # A phase, say, has its full effect within a turn. Rounding levels off too, but not after a steady rise.
    rose = (ratio > 5) & (effect[:-1] > 0)
    levels_off = np.concatenate([[False] * 3, rose[:-3] & rose[1:-2] & stalls, [False]])
    ends = np.flatnonzero((effect >= goal) | levels_off)
    if not len(ends) or not ends[0]:
        return None
    far = ends[0]
    if effect[far] < goal or not effect[far - 1]:
        return float(_DISTANCES[far - 1])
    # Between two distances, the effect is taken to be quadratic.
    return float(np.sqrt(1 / _GOAL) * min(_DISTANCES[far - 1] * np.sqrt(goal / effect[far - 1]), _DISTANCES[far]))
