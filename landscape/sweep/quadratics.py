"""Grids along parameters that enter a formula linearly, in which the loss is a quadratic.

The data is visited once for each value of the other parameters. Each quadratic is kept as a sum of squares, so that it
loses no digits near zero.
"""

import math
from collections.abc import Callable

import numpy as np
import xarray as xr

from landscape.formulas.waves import degree
from landscape.jobs.inputs import points_at
from landscape.problems.curves import tree_of
from landscape.problems.problem import Problem
from landscape.sweep.axes import Axes
from landscape.sweep.evaluator import Evaluator
from landscape.sweep.executor import Execution, gather, sweep

_POINTS_FOR_A_LOOKUP = 4  # a spectral loss costs about as much as this many points


def linear_axes(evaluator: Evaluator, axes: Axes) -> list[str]:
    """The longest first, or none if their quadratics would save nothing."""
    chosen: list[str] = []
    if (tree := tree_of(evaluator.objective.loss)) and not axes.paired:
        for name in sorted(axes.values, key=lambda name: -len(axes.values[name])):
            if len(axes.values[name]) > 1 and degree(tree, name) == 1 == degree(tree, *chosen, name):
                chosen.append(name)
    cells = math.prod(len(axes.values[name]) for name in chosen)
    spectral_is_quicker = evaluator.cells and evaluator.rows > _POINTS_FOR_A_LOOKUP * cells
    return [] if cells <= (len(chosen) + 1) ** 2 or spectral_is_quicker else chosen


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
    blocks = sweep(factor, others, execution, tile=evaluator.tile(), bytes_each=bytes_each, title="Evaluating")
    factors = gather(blocks, others.size)["factor"]

    def expand(index: np.ndarray) -> dict[str, np.ndarray]:
        points, own = points_at(problem, lines.at(index), len(index)), factors[index // (lines.size // others.size)]
        losses = _along(own, points, places, along)

        def cells(rows: np.ndarray) -> np.ndarray:
            return np.where(np.arange(problem.layout.size) == places[0], along[:, None], rows[:, None])

        if (unsound := ~np.isfinite(own).all(axis=(1, 2))).any():
            losses[unsound] = evaluator.data_losses(cells(points[unsound]))
        return evaluator.with_penalty(losses, cells(points)) if problem.penalty else {"loss": losses}

    bytes_each = 8 * len(along) * (problem.layout.size + 4)
    columns = gather(sweep(expand, lines, execution, tile=1, bytes_each=bytes_each, title="Evaluating"), lines.size)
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
