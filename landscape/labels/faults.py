"""Saying why no start can take a step, with the row of the data that is at fault."""

from dataclasses import replace

import numpy as np

from landscape.errors import InputError
from landscape.planning.plan import Plan
from landscape.planning.run_spec import PROBE_SIZE
from landscape.problems.curves import is_curve, name_rows
from landscape.problems.problem import Problem
from landscape.sweep.evaluator import Evaluator
from landscape.sweep.starts import points_at
from landscape.sweep.tiles import rows_of


def check_rows(problem: Problem, points: np.ndarray) -> None:
    """For points at which the loss is not finite: refuse a curve that only a few rows put out of range."""
    if is_curve(problem):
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
    if is_curve(problem):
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
    return name_rows(problem, rows) if is_curve(problem) else f"row {rows[0] + 1} of the data, counted from 1"


def check_defined(plan: Plan, most_steps: int, all_diverged: bool) -> None:
    """Refuse a sweep in which no run could take a step, and say why."""
    if plan.axes.size == 1 or most_steps or not all_diverged:
        return
    problem, points = plan.problem, points_at(plan.problem, plan.sample, PROBE_SIZE)
    losses = Evaluator.of(problem, PROBE_SIZE).plain.losses(points)
    if not np.isfinite(losses).any():
        check_rows(problem, points)
        raise InputError(
            "The loss is NaN or infinite at every start. Look for a logarithm, a root, a power or a division that is "
            "out of range there, and try other starts."
        )
    check_slopes(problem, points[np.isfinite(losses)])
