"""A curve's fit beside its data, in the form that figures draw."""

from typing import Any

import numpy as np
import xarray as xr

from landscape.formulas.expression import PART, is_label
from landscape.formulas.groups import labels_of, picks
from landscape.problems.curves import columns_of, tree_of, waves_of
from landscape.problems.points import in_order
from landscape.problems.problem import Problem
from landscape.sweep.evaluator import Evaluator
from landscape.sweep.tiles import rows_of

_MAX_DATA_POINTS = 2000
_CURVE_POINTS = (400, 1200, 4000)  # few, since each is compiled
_POINTS_A_TURN = 24


def has_one_x(problem: Problem) -> bool:
    return [(column.ndim, is_label(key)) for key, column in columns_of(problem).items()] == [(1, False)]


def fits_along_x(problem: Problem, params: xr.DataArray, further: tuple[str, ...] = ()) -> dict[str, Any]:
    """The data, thinned if there is much, and the model's curve at each of these parameters."""
    [(name, x)], shown = columns_of(problem).items(), _shown_rows(problem)
    points, evaluator = params.values.reshape(-1, problem.layout.size), Evaluator.of(problem, params.size)
    if tree_of(problem.loss):
        along = np.linspace(x.min(), x.max(), _curve_points(problem, points, np.ptp(x)))
        curves = evaluator.predictions(points, {name: along})
    else:  # a function may close over other columns, and so work on the data's own x alone
        along, curves = x[shown], evaluator.predictions(points, x, shown)
    return {
        "data_x": ("data_point", x[shown]),
        "data_y": ("data_point", problem.data[1][shown]),
        "curve_x": ("curve_point", along),
        "curve_y": ((*further, "curve_point"), curves.reshape(*params.shape[:-1], -1)),
    }


def best_fit(problem: Problem, params: xr.DataArray, period: float | None) -> dict[str, Any]:
    """Also the fit at each point and, for folding by a period, the trend: the fit's mean over one."""
    shown, evaluator, point = _shown_rows(problem), Evaluator.of(problem, 1), params.values[None]
    variables = fits_along_x(problem, params) if has_one_x(problem) else _by_group(problem, shown)
    variables["data_fit"] = ("data_point", evaluator.predictions(point, problem.data[0], shown)[0])
    if period and has_one_x(problem):
        x = rows_of(columns_of(problem), shown)["x"]
        around = x + period * (np.arange(16)[:, None] - 7.5) / 16
        variables["data_trend"] = (
            "data_point",
            evaluator.predictions(point, around.ravel()).reshape(around.shape).mean(axis=0),
        )
    return variables


def _by_group(problem: Problem, shown: np.ndarray) -> dict[str, Any]:
    """Where groups or the parts of complex data make several curves, each row says which it is on."""
    columns, variables = rows_of(columns_of(problem), shown), {"data_y": problem.data[1][shown]}
    labels = {pick.arguments[0].value: labels_of(pick) for pick in picks(tree_of(problem.loss))}
    labels |= {PART: ["real part", "imaginary part"]} if PART in columns else {}
    if labels:
        texts = [np.array(names)[columns[key].astype(int)] for key, names in labels.items()]
        variables["data_group"] = np.array([", ".join(parts) for parts in zip(*texts, strict=True)])
        others = [column for key, column in columns.items() if key != "x" and not is_label(key)]
        is_one_curve = [
            len(set(zip(variables["data_group"], column, strict=True))) == len(set(variables["data_group"]))
            for column in others
            if column.ndim == 1
        ]
        if "x" in columns and columns["x"].ndim == 1 and all(is_one_curve):
            variables["data_x"] = columns["x"]
    return {name: ("data_point", values) for name, values in variables.items()}


def _shown_rows(problem: Problem) -> np.ndarray:
    """At random, since every so-manyth row could beat against a period."""
    rows = np.sort(np.random.default_rng(0).permutation(len(problem.data[1]))[:_MAX_DATA_POINTS])
    columns = rows_of(columns_of(problem), rows)
    return rows[np.argsort(next(iter(columns.values())), kind="stable") if has_one_x(problem) else in_order(columns)]


def _curve_points(problem: Problem, points: np.ndarray, span: float) -> int:
    """Enough for the quickest wave to look like one."""
    values = dict(zip(problem.layout.names, points.T, strict=True))
    with np.errstate(all="ignore"):
        omegas = [np.abs(wave.omega(values)) for wave in waves_of(problem, with_fixed=True)]
        turns = np.nan_to_num(np.hstack([0, *omegas]).max() * span / (2 * np.pi))
    return next((count for count in _CURVE_POINTS if count / _POINTS_A_TURN >= turns), _CURVE_POINTS[-1])
