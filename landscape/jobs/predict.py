"""A fitted curve at any x, with its confidence band."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from landscape.errors import InputError, listing
from landscape.fitting.residuals import fitted
from landscape.fitting.uncertainty.covariance import check_confidence, covariance_at, critical_value, plain_slopes
from landscape.formulas.expression import PART, column_of, is_label
from landscape.formulas.groups import coded, labels_of, member, picks
from landscape.jobs.given_minima import check_belongs
from landscape.problems.curves import columns_of, is_curve, misfit_of, one_series, tree_of, with_scale
from landscape.problems.points import Points, by_name, numbers
from landscape.problems.problem import Problem, check_is_problem
from landscape.results import schema
from landscape.sweep.evaluator import Evaluator


def predict(problem: Problem, result: xr.Dataset, x: Any = None, *, confidence: float = 0.95) -> xr.DataArray:
    """The best fit's values, with the band within which the true curve lies at each point.

    The band comes from the covariance and the model's slopes. It leaves out the noise of a new measurement.

    Args:
        problem: A curve.
        result: Its `fit`, or any labelled result. Its best minimum is used. Of many series, select one or some.
        x: As for `curve`. By default it is the data's own.
        confidence: That of the band.

    Returns:
        A DataArray by `point`, whose coordinates are x, the standard `error`, and the band's `low` and `high`. For a
        complex model, their real and imaginary parts are those of each part.

    >>> import landscape as ls
    >>> problem = ls.curve("a*x + b", [0, 1, 2, 3], [0.9, 3.1, 5.1, 6.9])
    >>> line = ls.predict(problem, ls.fit(problem), [1.5, 10])
    >>> line.values.round(2).tolist(), line.low.values.round(2).tolist()
    ([4.0, 21.0], [3.7, 18.67])
    """
    check_is_problem(problem, takes_series=True)
    schema.check(result)
    if not is_curve(problem):
        raise InputError("Only a curve has predictions, and this problem is a bare loss.")
    check_confidence(confidence)
    if not problem.series:
        if (loss := schema.settings(result).get("problem", {}).get("loss", {})).get("estimated"):
            problem = with_scale(problem, loss["scale"])
        check_belongs(problem, result)
        if not result.sizes["minimum"]:
            raise InputError("The result has no minimum, so there is nothing to predict from.")
        return _band(problem, result.isel(minimum=0), x, confidence)
    labels = list(map(str, problem.series.labels))
    if "series" not in result.coords or not set(np.atleast_1d(result["series"]).astype(str)) <= set(labels):
        raise InputError("The result is of another problem: it lacks these series.")
    if result["series"].ndim:
        bands = [
            predict(problem, result.isel(series=k), x, confidence=confidence) for k in range(result.sizes["series"])
        ]
        return xr.concat(bands, "series", coords="different", compat="equals", join="outer")
    band = _band(one_series(problem, labels.index(str(result["series"].item()))), result, x, confidence)
    return band.assign_coords(series=result["series"].item(), point=np.arange(band.size))


def _band(problem: Problem, best: xr.Dataset, x: Any, confidence: float) -> xr.DataArray:
    point, absolute = best["minimum_params"].values, schema.settings(best).get("fit", {}).get("absolute_sigma", False)
    own, is_complex = columns_of(problem), PART in columns_of(problem)
    if x is None:
        columns = {key: column[: len(column) // (1 + is_complex)] for key, column in own.items() if key != PART}
    else:
        columns = _inputs(problem, x)
    count = len(next(iter(columns.values())))
    points = Points(columns, np.zeros(count), None, None)
    there = replace(plain_slopes(problem), data=(points.twice() if is_complex else points).data)
    values, spread = fitted(there, point), covariance_at(problem, point, absolute)
    slopes = Evaluator.of(there, 1).jacobian(point)
    errors = np.linalg.norm(slopes @ spread.root[problem.is_free], axis=1) + (np.nan if problem.penalty else 0)
    if is_complex:
        values, errors = (parts[:count] + 1j * parts[count:] for parts in (values, errors))
    half = errors * critical_value(confidence, spread.freedom, absolute or misfit_of(problem.loss).has_known_noise)
    coords = {key: column for key, column in columns.items() if column.ndim == 1 and not is_label(key)}
    coords |= {"error": errors, "low": values - half, "high": values + half}
    return xr.DataArray(values, {key: ("point", column) for key, column in coords.items()}, "point", "prediction")


def _inputs(problem: Problem, x: Any) -> dict[str, np.ndarray]:
    """The model's columns, with each group numbered as in the fit. A single value serves all the points."""
    given = by_name(x)
    wanted = [key for key in columns_of(problem) if key != PART]
    if lacking := [column_of(key) for key in wanted if column_of(key) not in given]:
        raise InputError(f"The model also needs {listing(lacking)}. Give x as a dict or a DataFrame of its columns.")
    columns = {key: np.atleast_1d(numbers(given[key], key)) for key in wanted if not is_label(key)}
    for pick in picks(tree_of(problem.loss)):
        key, known = pick.arguments[0].value, [member("", label) for label in labels_of(pick)]
        codes, labels = coded(np.atleast_1d(np.asarray(given[column_of(key)], object)), column_of(key))
        if unknown := [label for label in labels if member("", label) not in known]:
            raise InputError(f"The fit has no {column_of(key)} {unknown[0]!r}. It has {listing(labels_of(pick))}.")
        columns[key] = np.array([known.index(member("", label)) for label in labels], float)[codes]
    count = max(map(len, columns.values()))
    if not count or any(len(column) not in (1, count) for column in columns.values()):
        raise InputError("Each column of x needs one value for each point, or one for them all.")
    return {key: np.broadcast_to(columns[key], (count, *columns[key].shape[1:])) for key in wanted}
