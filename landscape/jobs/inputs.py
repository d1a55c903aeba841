"""The checks of axes and seeds that jobs share."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike

from landscape.errors import InputError, whole_number
from landscape.fitting.default_axes import SIDE, default_axes
from landscape.optimisers.descent import Descent
from landscape.planning.run_spec import RunSpec, probe_optimiser
from landscape.problems.curves import tree_of
from landscape.problems.problem import Problem, check_is_problem
from landscape.results.schema import axis_for
from landscape.sweep.axes import Axes, as_axes, check_memory
from landscape.sweep.sampling import sample

type GivenAxes = Mapping[str, Any] | pd.DataFrame | None
_MAX_GRID_AXES = 3  # a problem with more ranges is sampled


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
    if given is None and len(problem.ranges) > _MAX_GRID_AXES:
        given = sample({name: tuple(span) for name, span in problem.ranges.items()}, side)
    axes = axes_of(problem, default_axes(problem, side) if given is None else given)
    for name, values in axes.values.items():
        problem.check_within_bounds(name, values)
    problem.check_constants(axes.values)
    return axes


def one_axis(problem: Problem, given: Mapping[str, Any], otherwise: str) -> tuple[str, np.ndarray]:
    """The name and the values of a dict with one entry. Anything else is refused with this message."""
    if not isinstance(given, Mapping) or len(given) != 1:
        raise InputError(otherwise)
    check_is_problem(problem)
    [(name, values)] = axes_of(problem, given).values.items()
    return name, values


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
    return isinstance(descent, Descent) and probe_optimiser(descent, problem.layout, {}, {}).is_noisy


def noisiest(problem: Problem, descents: Iterable[Descent]) -> Descent:
    return min(descents, key=lambda descent: descent.batch_size or (2**62 if is_noisy(problem, descent) else np.inf))


def result_bytes(spec: RunSpec, samples: int = 1) -> int:
    """What a result keeps of each run, with its parameters and its loss at so many steps."""
    losses = 3 if spec.problem.penalty else 1
    return 8 * (spec.problem.layout.size + losses) * samples + (40 if spec.within else 24)
