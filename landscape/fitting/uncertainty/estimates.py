"""All that `fit` says of the best minimum, beyond a map's report."""

import numpy as np
import xarray as xr

from landscape.fitting.probing import Traits
from landscape.fitting.report import DETAILED
from landscape.fitting.uncertainty.covariance import covariance_at, criteria, critical_value
from landscape.fitting.uncertainty.intervals import profile_intervals, united
from landscape.fitting.uncertainty.middle import at_the_middle, middle_of
from landscape.formulas.expression import has_kinks
from landscape.problems.curves import misfit_of, tree_of
from landscape.problems.misfits import Absolute
from landscape.problems.problem import Problem
from landscape.results import schema


def with_estimates(
    result: xr.Dataset, problem: Problem, traits: Traits, absolute_sigma: bool, confidence: float | None
) -> xr.Dataset:
    """For a result that has its report."""
    points, losses, misfit = result["minimum_params"].values, result["minimum_loss"].values, misfit_of(problem.loss)
    best, errors, rows = (
        covariance_at(problem, points[0], absolute_sigma),
        result["minimum_errors"].values[0],
        len(problem.data[1]),
    )
    matrix = np.where(
        np.isnan(errors + errors[:, None]) & problem.is_free & problem.is_free[:, None], np.nan, best.matrix
    )
    matrix[np.isinf(errors + errors[:, None])] = np.inf
    result = result.assign(criteria(misfit, losses[0], rows, int(best.freedom)))
    result = result.assign(covariance=(("parameter", "other_parameter"), matrix))
    result = result.assign_coords(other_parameter=result["parameter"].values)
    record = {"absolute_sigma": absolute_sigma, "confidence": confidence}
    if middle := at_the_middle(problem, traits, points[0], best.root):
        record |= {"middle": middle_of(problem), "at_middle": middle}
    if confidence:
        critical = critical_value(confidence, best.freedom, absolute_sigma or misfit.has_known_noise)
        if isinstance(misfit, Absolute):  # its profile is a chain of kinks, which no step along it follows
            spans = (points[0, :, None] + critical * np.outer(errors, [-1, 1]))[None]
        else:
            level = losses[0] + critical**2 * best.dispersion / rows
            within = points[: max(np.count_nonzero(losses < level), 1)][:DETAILED]
            spans = profile_intervals(problem, within, [best, *(covariance_at(problem, p) for p in within[1:])], level)
        if not ((tree := tree_of(problem.loss)) and has_kinks(tree)):  # a smooth family ends only where it overflows
            spans[:, np.isinf(errors)] = problem.limits.T[np.isinf(errors)]
        parts = united(spans)
        result = result.assign(
            interval_low=("parameter", parts[:, 0, 0]),
            interval_high=("parameter", np.fmax.reduce(parts[:, :, 1], axis=1)),
            interval_parts=(("parameter", "part", "side"), parts),
        )
    return schema.with_settings(result, {"fit": record})
