"""A row for each series: its fit, its errors and its status."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from landscape.errors import InputError, listing
from landscape.fitting import search as searching
from landscape.fitting.series.batch import Batch
from landscape.fitting.series.search import from_the_start, searched
from landscape.fitting.trials import Trials, Tried
from landscape.fitting.uncertainty.covariance import covariance_from, criteria, is_moving
from landscape.problems.curves import check_fittable, misfit_of, one_series, targets_of
from landscape.problems.problem import Problem, Series
from landscape.problems.stacking import is_place
from landscape.results import schema
from landscape.results.kinds import SERIES
from landscape.results.status import Status
from landscape.sweep.axes import Axes
from landscape.sweep.execution import Execution
from landscape.sweep.executor import Rows, Work
from landscape.sweep.starts import sweep_settings

_ALIKE = 1.5  # the ratio of the lengths of series that share a kernel
_CONVERGED = 1e-2  # standard errors, that a further step would move
_EXACT = 1e-13  # of y, in a residual
_SLOPES = 2**20  # numbers in a block of Jacobians
_NO_GAIN = 1e-9  # of the loss, when a fit is made again from its end


def fit_each(problem: Problem, search: bool, absolute_sigma: bool, execution: Execution) -> xr.Dataset:
    series = problem.series
    assert series is not None
    problem.check_constants()
    is_long = series.counts > problem.is_free.sum()
    if not is_long.any():
        raise InputError(
            f"Every series has too few rows: {series.counts.max()} at most, for {problem.is_free.sum()} parameters."
        )
    longest = one_series(problem, int(series.counts.argmax()))
    (searching.check_searchable if search else check_fittable)(longest)
    rows: Rows = {}
    for numbers in _by_length(series.counts, is_long):
        batch = Batch(problem, series, numbers, execution)
        points, is_in_doubt = searched(batch) if search else (from_the_start(batch), np.zeros(len(numbers), bool))
        for name, values in (_rows(batch, points, absolute_sigma) | {"in_doubt": is_in_doubt}).items():
            blank = {"f": np.nan, "b": False}.get(values.dtype.kind, Status.UNRESOLVED if name == "status" else 0)
            rows.setdefault(name, np.full((len(is_long), *values.shape[1:]), blank, values.dtype))[numbers] = values
    names, dims = list(problem.layout.names), ("series", "parameter", "other_parameter")
    variables = {name: (dims[: values.ndim], values) for name, values in (rows | {"points": series.counts}).items()}
    result = xr.Dataset(variables, {"series": _labels(series), "parameter": names, "other_parameter": names})
    record = {"series": series.name, "searched": search, "absolute_sigma": absolute_sigma}
    if short := [str(series.labels[number]) for number in np.flatnonzero(~is_long)]:
        record["too_short"] = listing(short, 6)
    return schema.stamped(result, SERIES, sweep_settings(problem, Axes({})) | {"fit": record})


def _labels(series: Series) -> np.ndarray:
    labels = np.asarray(series.labels)
    return labels if labels.dtype.kind in "iuf" and labels.ndim == 1 else np.array(list(map(str, series.labels)))


def _by_length(counts: np.ndarray, wanted: np.ndarray) -> Iterator[np.ndarray]:
    left = wanted.copy()
    while left.any():
        yield (numbers := np.flatnonzero(left & (counts * _ALIKE >= counts[left].max())))
        left[numbers] = False


def _rows(batch: Batch, points: np.ndarray, absolute_sigma: bool) -> Rows:
    """The residuals' slopes say nothing of a penalty or of a kink. There, a fit must gain nothing by going on."""
    whole, trials = batch.placed(points[:, None], np.arange(len(points))), Trials(batch.whole, batch.execution)
    has_stopped, objective = np.zeros(len(points), bool), trials.evaluator.objective
    if batch.problem.penalty:
        has_stopped = _gains_nothing(trials.losses(whole), trials.refined(whole, searching.STEPS))
    rows = _described(batch, trials, whole, absolute_sigma, has_stopped)
    stuck = np.flatnonzero(rows["status"] == Status.UNRESOLVED)
    if len(stuck) and objective.may_have_kinks and not objective.has_solver:
        scales = Trials(one_series(batch.problem, batch.numbers[stuck[0]]), batch.execution).scales_at(points[stuck[0]])
        ends = trials.polished(whole[stuck], scales)
        has_stopped = _gains_nothing(ends.losses, trials.polished(ends.points, scales))
        for name, values in _described(batch, trials, ends.points, absolute_sigma, has_stopped).items():
            rows[name][stuck] = values
    return rows


def _gains_nothing(losses: np.ndarray, again: Tried) -> np.ndarray:
    return np.isclose(again.losses, losses, rtol=_NO_GAIN, atol=0)


def _described(batch: Batch, trials: Trials, whole: np.ndarray, absolute_sigma: bool, has_stopped: np.ndarray) -> Rows:
    problem, misfit, (y, sigma) = batch.problem, misfit_of(batch.problem.loss), targets_of(batch.whole)
    width, extra, free = batch.plain.cost, is_place(batch.whole), np.flatnonzero(problem.is_free)

    @np.errstate(all="ignore")
    def block(index: np.ndarray) -> Rows:
        points, (first, count, weight) = whole[index][:, ~extra], whole[index][:, extra].T
        rows, losses = first.astype(int)[:, None] + np.arange(width), trials.losses(whole[index])
        is_real, moves = np.arange(width) < count[:, None], is_moving(problem, points)[:, free]
        own_y = y.take(rows, mode="clip")
        own_sigma = np.where(is_real, 1 if sigma is None else sigma.take(rows, mode="clip"), np.inf)
        fit, slopes = batch.fit_and_slopes(whole[index])
        slopes = slopes * (moves / np.sqrt(weight * width / count)[:, None])[:, None]
        spread = covariance_from(misfit, slopes, fit, own_y, own_sigma, absolute_sigma)
        pulls = np.nan_to_num((fit - own_y) * own_sigma / misfit.equivalent_sigma(fit, own_y, own_sigma) ** 2)
        step = np.linalg.norm(pulls[:, None] @ slopes @ spread.root, axis=(1, 2)) / spread.dispersion
        is_exact = np.abs((fit - own_y) * is_real).max(axis=1) <= _EXACT * np.abs(own_y).max(axis=1)
        is_still = (step < _CONVERGED) | is_exact | has_stopped[index]
        is_minimum = is_still & (count - spread.freedom == moves.sum(axis=1))
        matrix, errors = np.zeros((len(index), points.shape[1], points.shape[1])), np.full(points.shape, np.nan)
        has_errors = (is_minimum & (not problem.penalty))[:, None]
        matrix[:, free[:, None], free] = np.where(has_errors[:, None], spread.matrix, np.nan)
        errors[:, free] = np.where(has_errors & moves, spread.errors, np.nan)
        status = np.select([np.isinf(losses), is_minimum], [Status.DIVERGED, Status.MINIMUM], Status.UNRESOLVED)
        return {
            **{"minimum_params": points, "minimum_loss": losses, "minimum_errors": errors, "covariance": matrix},
            **criteria(misfit, losses, count, spread.freedom),
            "status": status.astype(np.int8),
        }

    work = Work(block, max(_SLOPES // (width * len(free)) // 8, 1), 64 * width * len(free), "Measuring errors")
    return work.rows(Axes({"series": np.arange(len(whole))}), batch.execution)
