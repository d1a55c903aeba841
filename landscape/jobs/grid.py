"""The loss over parameters, as a slice or as a profile."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from landscape.errors import InputError
from landscape.fitting.default_axes import SIDE
from landscape.fitting.profiles import profile_over
from landscape.jobs.inputs import GivenAxes, checked_axes, points_at, sweep_settings
from landscape.jobs.maps import Work
from landscape.jobs.metrics import GivenMetrics, checked_metrics
from landscape.jobs.stored import Folder, stored_rows
from landscape.kernels.objective import Objective
from landscape.planning.fingerprints import metrics_fingerprint, problem_fingerprint
from landscape.planning.plan import MAX_FREE_PARAMETERS
from landscape.problems.planes import Slice
from landscape.problems.problem import Problem, check_is_problem
from landscape.results.schema import axis_for, stamped
from landscape.sweep.axes import Axes, check_memory
from landscape.sweep.evaluator import Evaluator
from landscape.sweep.executor import Execution
from landscape.sweep.metrics import Metric, MetricEvaluator
from landscape.sweep.quadratics import linear_axes, quadratic_grid, quadratic_job

_LIGHTNESS = 32  # a block holds this many times the points that it would of runs
_CELLS_FOR_TABLES = 2000  # fewer are evaluated in less time than tables take to build


def grid(
    problem: Problem,
    axes: GivenAxes = None,
    *,
    profile: bool = False,
    metrics: GivenMetrics = None,
    batch_size: int | None = None,
    precision: str = "auto",
    store: Folder | None = None,
    workers: int | None = None,
    scheduler: Any = None,
    block_size: int | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> xr.Dataset:
    """The loss at each point of the axes. A dict stands for its product, and a DataFrame for its rows.

    The other parameters keep their start values. With `profile`, the loss is minimised over those that are not fixed.
    `store`, `workers` and `scheduler` are as for `basins`.

    `metrics` adds a variable for each name: a `function(params, batch)` on the problem's data, or a pair of a function
    and its own data. Data goes in batches of `batch_size` rows, each weighted by its rows. Without one, a slice's data
    or a metric's is cut only if it is large and that changes nothing. A slice is computed in the `precision` of its
    network's weights, and any other problem in float64.

    >>> import landscape as ls
    >>> ls.grid(ls.sinusoid(), {"a": [0, 1]}).loss.values.round(4).tolist()
    [0.4775, 0.0]
    >>> ls.grid(ls.sinusoid().start_at(c=2), {"b": [1]}, profile=True).loss.values.round(4).tolist()
    [0.0]
    """
    execution = Execution(block_size, threads, progress, workers, scheduler)
    check_is_problem(problem)
    is_slice, has_options = isinstance(problem, Slice), bool(metrics) or batch_size is not None
    dtype = problem.working_dtype(precision if (is_slice and not profile) or precision != "auto" else "float64")
    if profile and (has_options or dtype != np.float64):
        raise InputError("A profile is of the loss alone, on all the data and in float64.")
    points = checked_axes(problem, axes, SIDE // 2 if profile else SIDE, dtype)
    for name in points.values:
        problem.index_of(name)
    settings = sweep_settings(problem, points)
    hidden = [
        name for name in problem.layout.names if name not in problem.fixed and axis_for(name) not in points.values
    ]
    if profile and hidden:
        if store is not None:
            raise InputError("A profile's points share their answers with each other, so it cannot go to a store.")
        if len(hidden) > MAX_FREE_PARAMETERS:
            raise InputError(f"A profile takes up to {MAX_FREE_PARAMETERS} free parameters, not {len(hidden):,}.")
        check_memory(points.size, 8 * (4 * problem.layout.size + 3))
        result = points.dataset(profile_over(problem, points, execution))
        return stamped(
            result.assign_coords(parameter=list(problem.layout.names)), "grid", settings | {"profiled": hidden}
        )

    named = checked_metrics(problem, metrics, points, dtype)
    bytes_each = 8 * len(named) + (24 if problem.penalty else 8)
    if store is None:
        check_memory(points.size, bytes_each)
    marks: dict[str, str] = {}
    if is_slice or has_options or dtype != np.float64:
        work = _metered(problem, points, named, dtype, batch_size)
        settings |= {"metrics": list(named), "batch_size": batch_size and int(batch_size), "precision": dtype.name}
        marks = {} if store is None else metrics_fingerprint(named, dtype, batch_size)
    else:
        evaluator = _evaluator_over(problem, points)
        if (linear := linear_axes(evaluator, points)) and store is None and not execution.is_distributed:
            return stamped(quadratic_grid(problem, points, linear, execution), "grid", settings)
        work = _direct(problem, points, evaluator, linear)
    if store is None:
        return stamped(work.gathered(points, execution), "grid", settings)
    frame, marks = (
        stamped(points.dataset({}), "grid", settings),
        problem_fingerprint("grid", problem, points) | marks,
    )
    return stored_rows(store, marks, frame, points, work, bytes_each, execution)


def _evaluator_over(problem: Problem, points: Axes) -> Evaluator:
    evaluator = Evaluator.of(problem, points.size)
    if points.size >= _CELLS_FOR_TABLES and evaluator.objective.harmonic:
        return evaluator.tabulated(points_at(problem, points.sample(64), 64))
    return evaluator


def _direct(problem: Problem, points: Axes, evaluator: Evaluator, linear: list[str]) -> Work:
    def job(index: np.ndarray) -> dict[str, np.ndarray]:
        return evaluator.loss_parts(points_at(problem, points.at(index), len(index)))

    room = 8 * (2 * problem.layout.size + 4 + 2 * (len(linear) + 1) ** 2 * bool(linear))
    return Work(
        quadratic_job(problem, points, linear) if linear else job, evaluator.loss_tile, room, "Evaluating", _LIGHTNESS
    )


def _metered(
    problem: Problem, points: Axes, metrics: dict[str, Metric], dtype: np.dtype, batch_size: int | None
) -> Work:
    evaluator, metrics = Evaluator.of(problem, points.size), {"loss": Metric(None, problem.data)} | metrics
    if isinstance(problem, Slice):
        objective, basis = Objective.of(problem.whole).plain, problem.loss.basis
    else:
        objective, basis = replace(evaluator.objective.plain, penalty=None), None
    meter = MetricEvaluator.of(
        objective, problem.vector if basis is None else basis[0], metrics, dtype, batch_size, basis
    )

    def job(index: np.ndarray) -> dict[str, np.ndarray]:
        at = points_at(problem, points.at(index), len(index))
        values = meter.read(at)
        return evaluator.with_penalty(values.pop("loss"), at) | values

    room = 8 * (2 * problem.layout.size + len(metrics) + 2)
    return Work(job, meter.tile, room, "Evaluating", is_heavy=True)
