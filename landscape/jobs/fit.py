"""The best fit and how sure it is, with no map."""

from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from landscape.errors import InputError, listing, option, worded
from landscape.fitting import search as searching
from landscape.fitting.probing import Traits, probed
from landscape.fitting.report import with_report
from landscape.fitting.residuals import fitted
from landscape.fitting.series.table import fit_each
from landscape.fitting.trials import Trials, Tried
from landscape.fitting.uncertainty.covariance import check_confidence
from landscape.fitting.uncertainty.estimates import with_estimates
from landscape.jobs.basins import check_descends, search_labeller
from landscape.labels.faults import check_slopes
from landscape.labels.stages import map_basins
from landscape.problems.curves import check_fittable, is_curve, misfit_of, targets_of, with_scale
from landscape.problems.misfits import Robust, scatter_of, weighted
from landscape.problems.problem import Problem, check_is_problem
from landscape.results import schema, scores
from landscape.results.kinds import BASINS, FIT
from landscape.sweep.execution import Execution

_LISTED = 4  # of the search's best ends, that are certified however poor they are
_CLEARLY_WORSE = 100  # in χ²
_MISJUDGED = 2  # the factor by which an estimated scale may be off


def fit(
    problem: Problem,
    *,
    search: bool = True,
    absolute_sigma: bool = False,
    confidence: float | None = 0.95,
    threads: int | None = None,
    progress: bool | None = None,
) -> xr.Dataset:
    """Find the best fit, with its errors and its rivals.

    Args:
        problem: A curve, which may have many series. Any other problem needs a range or bounds for each parameter.
        search: With False, it only goes down from the problem's own start, as `curve_fit` does.
        absolute_sigma: Takes sigma as the noise itself. By default, the noise is estimated from the residuals.
        confidence: That of the intervals, which come from the profile likelihood. None leaves them out.
        threads, progress: As for `basins`.

    Returns:
        A Dataset with the `minimum_*` variables, best first. For a curve it also has the best one's `covariance`,
        `chi_squared`, `degrees_of_freedom`, `aic`, `bic`, `interval_low` and `interval_high`. Many series get a row
        each, with a `status`, and no intervals.

    >>> import landscape as ls
    >>> best = ls.fit(ls.curve("a*exp(-x/tau)", [0, 1, 2, 3, 4], [4.1, 2.3, 1.5, 0.9, 0.5]))
    >>> best.minimum_params[0].values.round(2).tolist(), best.minimum_errors[0].values.round(2).tolist()
    ([4.06, 1.92], [0.08, 0.07])
    """
    check_is_problem(problem, takes_series=True)
    execution = Execution(None, threads, progress)
    if confidence is not None:
        check_confidence(confidence)
    if absolute_sigma and not (is_curve(problem) and misfit_of(problem.loss).is_squares and len(problem.data) == 3):
        raise InputError(
            f"{worded('absolute_sigma', '--absolute-sigma')} needs least squares, and a {option('sigma')}."
        )
    if problem.series:
        return fit_each(problem, search, absolute_sigma, execution)
    if is_curve(problem):
        check_fittable(problem)
        problem = replace(problem, ranges={})
    elif search and (lacking := [n for n in problem.layout.names if n not in (*problem.box, *problem.fixed)]):
        raise InputError(
            f"A loss that is no curve is searched within bounds or ranges, and there are none for {listing(lacking)}. "
            f"Give them, or go down from its start with {worded('search=False', '--no-search')}."
        )
    check_descends(problem, None, None)
    result, traits = _minima(problem, search, absolute_sigma, execution)
    if rescaled := _with_better_scale(problem, result):
        result, traits = _minima(problem := rescaled, search, absolute_sigma, execution)
    if "minimum_errors" not in result:
        return result
    return with_estimates(result, problem, traits, absolute_sigma, confidence)


def _minima(problem: Problem, search: bool, absolute_sigma: bool, execution: Execution) -> tuple[xr.Dataset, Traits]:
    settings = schema.Settings(axes=[], fit={})
    if search:
        found = searching.search(problem, execution)
        (points, losses), ends, settings["search"] = found.leaders, found.ends, found.record
        is_close = (losses - losses[0]) * (problem.points or 0) <= _CLEARLY_WORSE * np.abs(losses[0])
        starts, ordinary = points[is_close | (np.arange(len(losses)) < _LISTED)], found.ordinary
        traits = found.guesser.traits
    else:
        ends, traits = _from_its_start(problem, execution), probed(problem)
        starts, ordinary = ends.points, ends.points[0]
    table = pd.DataFrame(starts, columns=problem.layout.names).loc[:, problem.is_free]
    mapper, rows = map_basins(search_labeller(problem, table, None, None, ordinary), execution, "Certifying")
    result = with_report(mapper.result(BASINS, mapper.plan.axes, rows), mapper, absolute_sigma, of_starts=False)
    result["minimum_share"].values[:] = _shares(result, ends, mapper.plan.scales.loss)
    result = result.drop_dims("start").drop_vars(["minimum_share_low", "minimum_share_high"])
    return schema.stamped(result, FIT, schema.settings(result) | settings), traits


def _shares(result: xr.Dataset, ends: Tried, scale: float) -> np.ndarray:
    """Of the runs that ended at each minimum's loss. Where several have it, the nearest gets the run."""
    points, losses = result["minimum_params"].values, result["minimum_loss"].values
    is_alike = np.abs(ends.losses[:, None] - losses) <= scores.tie_at(losses, scale) + searching.NO_GAIN * abs(losses)
    ended = is_alike.any(axis=1)
    distances = np.where(is_alike[ended], np.abs(ends.points[ended, None] - points).max(axis=2), np.inf)
    return np.bincount(distances.argmin(axis=1) if ended.any() else [], minlength=len(losses)) / len(ended)


def _from_its_start(problem: Problem, execution: Execution) -> Tried:
    trials, start = Trials(problem, execution), problem.vector[None]
    if not np.isfinite(trials.losses(start)).all():
        raise InputError("The loss is NaN or infinite at the start. Give another, or let it be searched for.")
    check_slopes(problem, start)
    ends = trials.refined(start, searching.LAST_STEPS)
    return trials.polished(ends.points) if is_curve(problem) and misfit_of(problem.loss).has_kinks else ends


def _with_better_scale(problem: Problem, result: xr.Dataset) -> Problem | None:
    """Neighbouring rows show the noise only where they are close together. A fit's residuals show it anywhere."""
    misfit = is_curve(problem) and misfit_of(problem.loss)
    if not (isinstance(misfit, Robust) and misfit.is_estimated and result.sizes["minimum"]):
        return None
    (y, sigma), values = targets_of(problem), fitted(problem, result["minimum_params"].values[0])
    scatter = scatter_of(weighted(values, y, sigma), weighted(values, 0, sigma))
    scale = misfit.tuning * scatter * np.sqrt(len(y) / (len(y) - problem.is_free.sum()))
    return with_scale(problem, scale) if 0 < scale < misfit.scale / _MISJUDGED else None
