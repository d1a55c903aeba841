"""What counts as large in a problem, so that no tolerance depends on the user's units."""

import numpy as np

from landscape.kernels.settle import Scales
from landscape.problems.curves import LeastSquares
from landscape.sweep.surface import Surface

_DISTANCES = 10.0 ** np.arange(-24, 24.1, 0.5)
_REFERENCE_POINTS = 9


def measure_scales(surface: Surface, starts: np.ndarray, rescale: bool) -> Scales:
    """Scales from a sample of the starts. With `rescale`, the flow is that of the parameters in their own units."""
    losses = surface.losses(starts)
    starts, losses = starts[np.isfinite(losses)], losses[np.isfinite(losses)]
    loss_scale = _spread_of_data(surface) or _spread_of_losses(losses)
    if len(starts):
        # The worst starts are left out, since they may lie where the loss explodes.
        chosen = np.argsort(losses)[np.linspace(0, 0.75 * (len(losses) - 1), _REFERENCE_POINTS).astype(int)]
        unit = np.array([_unit(surface, starts[chosen], losses[chosen], i, loss_scale) for i in surface.objective.free])
    else:
        unit = np.ones(len(surface.objective.free))
    return Scales(np.float64(loss_scale), unit, unit if rescale else np.ones_like(unit))


def measure_penalty(surface: Surface, starts: np.ndarray) -> float:
    """The typical size of the penalty around the starts, or 0 if there is none. It is the same for any optimiser."""
    objective = surface.objective
    if objective.penalty is None:
        return 0.0
    moved = starts + np.where(starts, starts / 2, 1) * np.random.default_rng(0).normal(size=starts.shape)
    sizes = np.abs(objective.penalty.at(objective.layout, moved))
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    return float(np.median(sizes)) if len(sizes) else 0.0


def _spread_of_data(surface: Surface) -> float:
    """The loss of the best constant, for a curve."""
    if not isinstance(surface.objective.loss, LeastSquares):
        return 0.0
    _, y, *sigma = surface.data
    weights = sigma[0] ** -2.0 if sigma else np.ones_like(y)
    variance, square = (np.mean(weights * (y - level) ** 2) for level in (np.average(y, weights=weights), 0))
    return float(max(variance, 1e-12 * square) if np.ptp(y) else square)


def _spread_of_losses(losses: np.ndarray) -> float:
    if not len(losses):
        return 1.0
    typical = np.quantile(losses, 0.25)
    return float(max(typical - losses.min(), 1e-3 * abs(typical))) or float(np.ptp(losses)) or 1.0


def _unit(surface: Surface, starts: np.ndarray, losses: np.ndarray, index: int, loss_scale: float) -> float:
    """How far a parameter must move to have an effect as large as the loss's scale, or all the effect that it can.

    This is found by trying distances, since on a plateau the derivatives say nothing of how far off its edge is.
    """
    shifts = np.zeros((2, len(_DISTANCES), starts.shape[1]))
    shifts[:, :, index] = [_DISTANCES, -_DISTANCES]
    moved = starts[:, None, None] + shifts
    with np.errstate(all="ignore"):
        if isinstance(surface.objective.loss, LeastSquares):
            effects = 2 * surface.prediction_changes(starts[:, None, None], moved).mean(axis=1)
            rounding = 1e-26 * (losses[:, None] + loss_scale)
        else:
            around = surface.losses(moved)
            effects = 2 * np.abs(around.mean(axis=1) - losses[:, None])
            rounding = 1e-12 * (np.abs(around).max(axis=1) + loss_scale)
        effects = np.where(np.isfinite(effects), effects * (effects > rounding), np.inf)  # a domain's edge counts
    goals = 0.1 * np.maximum(loss_scale, 1e-6 * np.abs(losses))
    found = [distance for effect, goal in zip(effects, goals, strict=True) if (distance := _reach(effect, goal))]
    size = float(np.abs(starts[:, index]).max())
    return max(float(np.quantile(found, 0.25)), 1e-9 * size) if found else size or 1.0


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
    # Between two distances, the effect is taken to be quadratic. The goal is a tenth of the scale.
    return float(np.sqrt(10) * min(_DISTANCES[far - 1] * np.sqrt(goal / effect[far - 1]), _DISTANCES[far]))
