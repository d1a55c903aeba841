"""Grids along parameters that enter a formula linearly, in which the loss is a quadratic.

The data is visited once for each value of the other parameters. Each quadratic is kept as a sum of squares, so that it
loses no digits near zero.
"""

import math
from collections.abc import Callable

import numpy as np
import xarray as xr

from landscape.formulas.waves import degree, jointly_linear
from landscape.problems.curves import squared_tree
from landscape.problems.problem import Problem
from landscape.sweep.axes import Axes
from landscape.sweep.evaluator import Evaluator
from landscape.sweep.execution import Execution
from landscape.sweep.executor import Work
from landscape.sweep.starts import points_at


def linear_axes(evaluator: Evaluator, axes: Axes) -> list[str]:
    """The longest first, or none if their quadratics would save nothing."""
    if not (tree := squared_tree(evaluator.objective.loss)) or axes.paired:
        return []
    longest = sorted(axes.values, key=lambda name: -len(axes.values[name]))
    chosen = jointly_linear(tree, [name for name in longest if len(axes.values[name]) > 1 and degree(tree, name) == 1])
    cells = math.prod(len(axes.values[name]) for name in chosen)
    return chosen if cells > (len(chosen) + 1) ** 2 and evaluator.rows <= evaluator.cost * cells else []


def quadratic_job(problem: Problem, axes: Axes, linear: list[str]) -> Callable[[np.ndarray], dict[str, np.ndarray]]:
    """The arithmetic of `quadratic_grid`, for any block of its cells. It is slower, but needs no other block."""
    others = Axes({name: values for name, values in axes.values.items() if name not in linear})
    evaluator, places = Evaluator.of(problem, others.size).plain, [problem.index_of(name) for name in linear]

    def job(index: np.ndarray) -> dict[str, np.ndarray]:
        points, at = points_at(problem, axes.at(index), len(index)), np.unravel_index(index, axes.shape)
        shared = np.ravel_multi_index(
            [0 * a if n in linear else a for n, a in zip(axes.values, at, strict=True)], axes.shape
        )
        _, first, which = np.unique(shared, return_index=True, return_inverse=True)
        own = evaluator.factors(points[first], places)[which]
        losses = _along(own, points, places, points[:, places[:1]])[:, 0]
        if (unsound := ~np.isfinite(own).all(axis=(1, 2))).any():
            losses[unsound] = evaluator.data_losses(points[unsound])
        return evaluator.with_penalty(losses, points)

    return job


def quadratic_grid(problem: Problem, axes: Axes, linear: list[str], execution: Execution) -> xr.Dataset:
    others = Axes({name: values for name, values in axes.values.items() if name not in linear})
    lines = Axes(others.values | {name: axes.values[name] for name in linear[1:]})
    evaluator, along = Evaluator.of(problem, others.size).plain, axes.values[linear[0]]
    places = [problem.index_of(name) for name in linear]

    def factor(index: np.ndarray) -> dict[str, np.ndarray]:
        return {"factor": evaluator.factors(points_at(problem, others.at(index), len(index)), places)}

    bytes_each = 16 * (problem.layout.size + (len(linear) + 1) ** 2)
    factors = Work(factor, evaluator.granule(evaluator.tile()), bytes_each, "Evaluating").rows(others, execution)[
        "factor"
    ]

    def expand(index: np.ndarray) -> dict[str, np.ndarray]:
        points, own = points_at(problem, lines.at(index), len(index)), factors[index // (lines.size // others.size)]
        losses = _along(own, points, places, along)

        def cells(rows: np.ndarray) -> np.ndarray:
            return np.where(np.arange(problem.layout.size) == places[0], along[:, None], rows[:, None])

        if (unsound := ~np.isfinite(own).all(axis=(1, 2))).any():
            losses[unsound] = evaluator.data_losses(cells(points[unsound]))
        return evaluator.with_penalty(losses, cells(points)) if problem.penalty else {"loss": losses}

    bytes_each = 8 * len(along) * (problem.layout.size + 4)
    columns = Work(expand, 1, bytes_each, "Evaluating").rows(lines, execution)
    laid_out = Axes(lines.values | {linear[0]: along})
    result = laid_out.dataset({name: column.ravel() for name, column in columns.items()})
    return result.transpose(*axes.dims)


@np.errstate(all="ignore")
def _along(factors: np.ndarray, points: np.ndarray, places: list[int], values: np.ndarray) -> np.ndarray:
    """Each point's loss at these values of the first linear parameter. A triangular factor slopes in one entry."""
    at_zero = np.einsum("rik,rk->ri", factors[:, :, 1:-1], points[:, places[1:]]) + factors[:, :, -1]
    losses = factors[:, 0, :1] * values
    losses += at_zero[:, :1]
    losses *= losses
    losses += (at_zero[:, 1:] ** 2).sum(axis=1, keepdims=True)
    return losses
