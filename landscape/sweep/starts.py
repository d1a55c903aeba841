"""From the axes of a sweep to the parameters at each of its points, and the record of both."""

import numpy as np

from landscape.formulas.expression import PART
from landscape.problems.curves import columns_of, is_curve, misfit_of
from landscape.problems.planes import Slice
from landscape.problems.problem import Problem
from landscape.results.settings import ProblemSettings, Settings
from landscape.sweep.axes import Axes, Columns

_MAX_STARTS_RECORDED = 1000


def points_at(problem: Problem, columns: Columns, count: int) -> np.ndarray:
    """The problem's own parameters, with those that are on an axis replaced."""
    points = np.tile(problem.vector, (count, 1))
    for name, values in columns.items():
        if name in problem.layout.index:
            points[:, problem.layout.index[name]] = values
    return points


def sweep_settings(problem: Problem, axes: Axes) -> Settings:
    """The record of what was swept, and over what."""
    settings = Settings(problem=_problem_settings(problem), axes=list(axes.values))
    if axes.sampling:
        settings["sampling"] = axes.sampling
    return settings


def _problem_settings(problem: Problem) -> ProblemSettings:
    settings: ProblemSettings = {
        "name": problem.name,
        "start": problem.start if problem.layout.size <= _MAX_STARTS_RECORDED else {},
        "fixed": sorted(problem.fixed),
    }
    if len(problem.fixed) > _MAX_STARTS_RECORDED:  # whole arrays stand for their numbers
        settings["fixed"] = sorted({name.rpartition("[")[0] or name for name in problem.fixed})
    if isinstance(problem, Slice):
        settings["slice"] = dict(problem.record)
    if problem.description.origin:
        settings["origin"] = dict(problem.description.origin)
    if problem.description.columns:
        settings["columns"] = [[role.strip(), column] for role, column in problem.description.columns.items()]
    if problem.bounds:
        settings["bounds"] = {
            n: [end if np.isfinite(end) else None for end in span] for n, span in problem.bounds.items()
        }
    if problem.description.notes:
        settings["notes"] = list(problem.description.notes)
    if problem.penalty:
        settings |= {"penalty": problem.penalty.text, "constants": list(problem.constants)}
    if is_curve(problem):
        x, y = problem.description.labels
        settings |= {"x": x, "y": y, "points": problem.points, "weighted": len(problem.data) == 3}
        if not (misfit := misfit_of(problem.loss)).is_squares:
            settings["loss"] = misfit.record()
        if PART in columns_of(problem):
            settings["complex"] = True
    return settings
