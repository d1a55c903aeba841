"""From the axes of a sweep to the parameters at each of its points."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike

from landscape.errors import InputError, whole_number
from landscape.fitting.default_axes import SIDE, default_axes
from landscape.optimisers.descent import Descent
from landscape.planning.behaviour import behaviour_of
from landscape.problems.curves import LeastSquares, tree_of
from landscape.problems.planes import Slice
from landscape.problems.problem import Problem, check_is_problem
from landscape.results.schema import axis_for
from landscape.sweep.axes import Axes, Columns, as_axes, check_memory

GivenAxes: TypeAlias = Mapping[str, Any] | pd.DataFrame | None

_MAX_STARTS_RECORDED = 1000


def axes_of(problem: Problem, given: Mapping[str, Any] | pd.DataFrame) -> Axes:
    """A parameter whose name results use for something else gets an axis called `param.` and that name."""

    def renamed(name: str) -> str:
        return axis_for(name) if name in problem.layout.index else name

    if isinstance(given, pd.DataFrame):
        return as_axes(given.rename(columns=renamed))
    return as_axes({renamed(name): values for name, values in given.items()} if isinstance(given, Mapping) else given)


def checked_axes(problem: Problem, given: GivenAxes, side: int = SIDE, dtype: DTypeLike = float) -> Axes:
    check_is_problem(problem)
    if tree_of(problem.loss) is None:
        problem.check_loss(dtype=dtype)
    axes = axes_of(problem, default_axes(problem, side) if given is None else given)
    for name, values in axes.values.items():
        problem.check_within_bounds(name, values)
    problem.check_constants(axes.values)
    return axes


def with_seeds(problem: Problem, axes: Axes, descent: Descent | None, seeds: int | None) -> Axes:
    """The axes, with a further one of this many seeds."""
    if seeds is None:
        return axes
    seeds = whole_number("seeds", seeds)
    if axes.paired or "seed" in axes.values:
        raise InputError("A number of seeds cannot be added to a table of starts, or to axes that have a seed.")
    has_batches = "batch_size" in axes.values or 0 < (getattr(descent, "batch_size", 0) or 0) < (problem.points or 0)
    if not has_batches and not is_noisy(problem, descent):
        raise InputError(
            "Seeds only change the order of minibatches, and an optimiser's own noise. "
            "Give a batch size below the number of points."
        )
    check_memory(seeds, 32)
    return Axes({**axes.values, "seed": getattr(descent, "seed", 0) + np.arange(seeds)})


def is_noisy(problem: Problem, descent: Descent | None) -> bool:
    """Whether the optimiser draws noise of its own."""
    if not isinstance(descent, Descent):
        return False
    arguments = {
        name: np.array([value], float) for name, value in descent.arguments.items() if descent.is_real_number(name)
    }
    if "learning_rate" in descent.argument_names and "learning_rate" not in descent.arguments:
        arguments["learning_rate"] = np.ones(1)
    return behaviour_of(descent, problem.layout, arguments).is_noisy


def noisiest(problem: Problem, descents: Iterable[Descent]) -> Descent:
    return min(descents, key=lambda descent: descent.batch_size or (2**62 if is_noisy(problem, descent) else np.inf))


def points_at(problem: Problem, columns: Columns, count: int) -> np.ndarray:
    """The problem's own parameters, with those that are on an axis replaced."""
    points = np.tile(problem.vector, (count, 1))
    for name, values in columns.items():
        if name in problem.layout.index:
            points[:, problem.layout.index[name]] = values
    return points


def sweep_settings(problem: Problem, axes: Axes) -> dict[str, Any]:
    """The record of what was swept, and over what."""
    settings = {"problem": _problem_settings(problem), "axes": list(axes.values)}
    return settings | ({"sampling": axes.sampling} if axes.sampling else {})


def _problem_settings(problem: Problem) -> dict[str, Any]:
    settings: dict[str, Any] = {
        "name": problem.name,
        "start": problem.start if problem.layout.size <= _MAX_STARTS_RECORDED else {},
        "fixed": sorted(problem.fixed),
    }
    if len(problem.fixed) > _MAX_STARTS_RECORDED:  # whole arrays stand for their numbers
        settings["fixed"] = sorted({name.rpartition("[")[0] or name for name in problem.fixed})
    if isinstance(problem, Slice):
        settings["slice"] = dict(problem.record)
    if problem.origin:
        settings["origin"] = dict(problem.origin)
    if problem.columns:
        settings["columns"] = [[role.strip(), column] for role, column in problem.columns.items()]
    if problem.bounds:
        settings["bounds"] = {
            n: [end if np.isfinite(end) else None for end in span] for n, span in problem.bounds.items()
        }
    if problem.notes:
        settings["notes"] = list(problem.notes)
    if problem.penalty:
        settings |= {"penalty": problem.penalty.text, "constants": list(problem.constants)}
    if isinstance(problem.loss, LeastSquares):
        x, y = problem.labels
        settings |= {"x": x, "y": y, "points": problem.points, "weighted": len(problem.data) == 3}
    return settings
