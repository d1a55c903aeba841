"""How many steps and gradients a run needed to arrive."""

from functools import lru_cache

import numpy as np
import scipy

from landscape.planning.plan import Plan
from landscape.sweep.recorder import Paths
from landscape.sweep.stepping import Runs

WATCHED = 200  # steps at which the loss is read, a few per cent apart
_ROUNDING = 1e-11  # of the loss, in a run that has float64's digits
_LATE = 0.8  # of a run's steps


@lru_cache(maxsize=64)
def spread_steps(steps: int, count: int) -> np.ndarray:
    """`count` steps from 0 to `steps`: each one at first, and then ever further apart. A short run repeats its last.

    >>> spread_steps(100, 12).tolist()
    [0, 1, 2, 4, 6, 9, 14, 20, 30, 45, 67, 100]
    """
    places = np.arange(count)
    if steps < count:
        return np.minimum(places, steps)
    growth = scipy.optimize.brentq(
        lambda rate: np.sinh(rate * (count - 1)) / rate - steps, 1e-12, 50 / (count - 1), xtol=1e-15
    )
    return np.append((np.sinh(growth * places[:-1]) / growth).round().astype(int), steps)


def cost_to_converge(plan: Plan, runs: Runs, watched: Paths, floor: np.ndarray) -> np.ndarray:
    """For each run, the steps and the full-batch gradients after which it had converged on the loss `floor`, or NaN.

    A run has converged once all but `plan.within` of its way down is behind it, and stays so for as many steps
    again, or to its end. So a swing through the minimum does not count, and nor does a burst long after arriving.
    """
    assert plan.within is not None
    counts, which = np.unique(runs.steps, return_inverse=True)
    steps = np.stack([spread_steps(count, WATCHED) for count in counts.tolist()])[which]
    has_moved = np.ones(steps.shape, bool)  # a finished run repeats its end, whose loss is needed only once
    has_moved[:, 1:] = (watched.params[:, 1:] != watched.params[:, :-1]).any(axis=2)
    height = (
        plan.evaluator.losses(watched.params[has_moved])[np.cumsum(has_moved) - 1].reshape(steps.shape) - floor[:, None]
    )
    rounding = _ROUNDING * (plan.scales.loss + np.abs(floor[:, None]))
    outside = ~(height <= np.maximum(plan.within * height[:, :1], rounding))
    next_outside = np.minimum.accumulate(np.where(outside, steps, np.inf)[:, ::-1], axis=1)[:, ::-1]
    holds = next_outside > 2 * np.maximum(steps, 1)
    # Near the end there is too little time left to tell arrival from luck, unless the loss is falling steadily.
    late = steps > _LATE * steps[:, -1:]
    steady = ((np.diff(height, axis=1) <= rounding) | ~late[:, 1:]).all(axis=1, keepdims=True)
    holds &= steady | ~late
    each, first = np.arange(len(steps)), holds.argmax(axis=1)
    taken, trials = steps[each, first], watched.trials[each, first]

    points, size = plan.problem.points or 1, runs.batch_size
    steps_per_epoch = np.ceil(points / np.where(size > 0, size, points))
    # On the full batch, a line search's last trial is the next step's gradient.
    gradients = (trials + np.where((size == 0) & (trials > 0), 1, taken)) / steps_per_epoch
    return np.where(holds.any(axis=1, keepdims=True), np.column_stack([taken, gradients]), np.nan)
