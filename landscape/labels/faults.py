"""Naming the row of the data that spoils every start."""

from dataclasses import replace

import numpy as np

from landscape.errors import InputError, listing
from landscape.problems.curves import LeastSquares, columns_of
from landscape.problems.problem import Problem
from landscape.sweep.evaluator import Evaluator
from landscape.sweep.tiles import rows_of


def check_rows(problem: Problem, points: np.ndarray) -> None:
    """For points at which the loss is not finite: refuse a curve that only a few rows put out of range."""
    if isinstance(problem.loss, LeastSquares):
        values = Evaluator.of(problem, len(points)).predictions(points[:8], problem.data[0])
        if 0 < len(rows := np.flatnonzero(~np.isfinite(values).any(axis=0))) < values.shape[1] / 2:
            raise InputError(
                f"The model is NaN or infinite at every start, at {_named(problem, rows)}. "
                "Leave that out, or write the model so that it is defined there."
            )


def check_slopes(problem: Problem, points: np.ndarray) -> None:
    """For points at which the loss is finite: refuse it if its gradient never is."""
    evaluator = Evaluator.of(problem, len(points))
    if not len(points) or np.isfinite(evaluator.gradients(points)).all(axis=1).any():
        return
    rows = np.zeros(0, int)
    if isinstance(problem.loss, LeastSquares):
        rows = np.flatnonzero(~np.isfinite(evaluator.jacobian(points[0])).all(axis=1))
    elif problem.points:
        rows = np.array([_first_bad_row(evaluator, points[0], problem.points)])
    where = f" at {_named(problem, rows)}" if len(rows) else ""
    raise InputError(
        f"The loss is finite, but its derivative is NaN or infinite{where}, as 0·∞ or 0/0 makes it. "
        "Leave that out, or keep it from the singular part of the model with jnp.where."
    )


def _first_bad_row(evaluator: Evaluator, point: np.ndarray, count: int) -> int:
    """By halving. Rows are repeated to fill the data's shape, so that nothing is compiled."""
    low, high = 0, count
    while high - low > 1:
        middle = (low + high) // 2
        part = replace(evaluator, data=rows_of(evaluator.data, np.resize(np.arange(low, middle), count)))
        low, high = (middle, high) if np.isfinite(part.gradients(point[None])).all() else (low, middle)
    return low


def _named(problem: Problem, rows: np.ndarray) -> str:
    text = f"row {listing((rows + 1).tolist(), 4)} of the data, counted from 1"
    if not isinstance(problem.loss, LeastSquares):
        return text
    return f"{text} ({', '.join(f'{name} = {column[rows[0]]}' for name, column in columns_of(problem).items())})"
