"""The loss over parameters, as a slice or as a profile."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from landscape.errors import InputError
from landscape.fitting.default_axes import SIDE
from landscape.fitting.profiles import profile_over
from landscape.jobs.inputs import GivenAxes, checked_axes
from landscape.jobs.metrics import GivenMetrics, checked_metrics
from landscape.kernels.objective import Objective
from landscape.planning.fingerprints import metrics_fingerprint, problem_fingerprint
from landscape.planning.plan import MAX_FREE_PARAMETERS
from landscape.planning.precision import grid_precision
from landscape.planning.run_spec import PROBE_SIZE
from landscape.problems.curves import tree_of
from landscape.problems.planes import Slice
from landscape.problems.problem import Problem, check_is_problem
from landscape.results.kinds import GRID
from landscape.results.schema import parameter_of, stamped
from landscape.sweep.axes import Axes
from landscape.sweep.evaluator import Evaluator
from landscape.sweep.execution import Execution, Folder
from landscape.sweep.executor import Rows, Work
from landscape.sweep.job import Job, run
from landscape.sweep.metrics import Metric, MetricEvaluator
from landscape.sweep.quadratics import linear_axes, quadratic_grid, quadratic_job
from landscape.sweep.starts import points_at, sweep_settings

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
    """Map the loss over parameters.

    Args:
        problem: The parameters that are on no axis keep its start values.
        axes: A dict of values by name, for their product, or a DataFrame, for its rows.
        profile: Minimises over the other parameters, but for those that are fixed.
        metrics: Further variables by name: each a `function(params, batch)` on the problem's data, or a pair of a
            function and its own data.
        batch_size: Takes the data so many rows at a time, and weights each batch by its rows. Without it, a slice's
            data or a metric's is cut only if it is large and that changes nothing.
        precision: "float32" or "float64". By default a slice is in that of its network's weights, and all else in
            float64.
        store, workers, scheduler, block_size, threads, progress: As for `basins`.

    Returns:
        A Dataset with the `loss` at each point, each metric, and a profile's `profile_params`.

    >>> import landscape as ls
    >>> ls.grid(ls.sinusoid(), {"a": [0, 1]}).loss.values.round(4).tolist()
    [0.4775, 0.0]
    >>> ls.grid(ls.sinusoid().start_at(c=2), {"b": [1]}, profile=True).loss.values.round(4).tolist()
    [0.0]
    """
    execution = Execution(block_size, threads, progress, workers, scheduler, store)
    check_is_problem(problem)
    dtype = grid_precision(problem, precision, profile)
    has_options = bool(metrics) or batch_size is not None or dtype != np.float64
    if profile and has_options:
        raise InputError("A profile is of the loss alone, on all the data and in float64.")
    points = checked_axes(problem, axes, SIDE // 2 if profile else SIDE, dtype)
    for name in points.values:
        problem.index_of(name)
    settings, held = sweep_settings(problem, points), {*problem.fixed, *map(parameter_of, points.values)}
    if profile and (hidden := [name for name in problem.layout.names if name not in held]):
        return stamped(_profile(problem, points, hidden, execution), GRID, settings | {"profiled": hidden})
    named = checked_metrics(problem, metrics, points, dtype)
    bytes_each, marks = (
        8 * len(named) + (24 if problem.penalty else 8),
        partial(problem_fingerprint, "grid", problem, points),
    )
    execution.check_fits(points.size, bytes_each)  # before any tables are built
    if isinstance(problem, Slice) or has_options:
        work = _with_metrics(problem, points, named, dtype, batch_size)
        settings |= {"metrics": list(named), "batch_size": batch_size and int(batch_size), "precision": dtype.name}
        return run(
            Job(
                GRID,
                points,
                work,
                settings,
                bytes_each,
                lambda: marks() | metrics_fingerprint(named, dtype, batch_size),
            ),
            execution,
        )
    evaluator = Evaluator.of(problem, points.size)
    if points.size >= _CELLS_FOR_TABLES and tree_of(problem.loss):
        evaluator = evaluator.tabulated(points_at(problem, points.sample(PROBE_SIZE), PROBE_SIZE))
    settings["backend"] = evaluator.for_losses(problem.vector).backend.name
    if (linear := linear_axes(evaluator, points)) and store is None and not execution.is_distributed:
        return stamped(quadratic_grid(problem, points, linear, execution), GRID, settings)
    return run(Job(GRID, points, _losses(problem, points, evaluator, linear), settings, bytes_each, marks), execution)


def _profile(problem: Problem, points: Axes, hidden: list[str], execution: Execution) -> xr.Dataset:
    if execution.store is not None:
        raise InputError("A profile's points share their answers with each other, so it cannot go to a store.")
    if len(hidden) > MAX_FREE_PARAMETERS:
        raise InputError(f"A profile takes up to {MAX_FREE_PARAMETERS} free parameters, not {len(hidden):,}.")
    execution.check_fits(points.size, 8 * (4 * problem.layout.size + 3))
    return points.dataset(profile_over(problem, points, execution)).assign_coords(parameter=list(problem.layout.names))


def _losses(problem: Problem, points: Axes, evaluator: Evaluator, linear: list[str]) -> Work:
    def losses(index: np.ndarray) -> Rows:
        return evaluator.loss_parts(points_at(problem, points.at(index), len(index)))

    function = quadratic_job(problem, points, linear) if linear else losses
    room = 8 * (2 * problem.layout.size + 4 + 2 * (len(linear) + 1) ** 2 * bool(linear))
    return Work(function, evaluator.granule(evaluator.tile("loss")), room, "Evaluating", _LIGHTNESS)


def _with_metrics(
    problem: Problem, points: Axes, metrics: dict[str, Metric], dtype: np.dtype, batch_size: int | None
) -> Work:
    evaluator, metrics = Evaluator.of(problem, points.size), {"loss": Metric(None, problem.data)} | metrics
    if isinstance(problem, Slice):
        objective, basis = Objective.of(problem.whole), problem.loss.basis
    else:
        objective, basis = replace(Objective.of(problem), penalty=None), None
    meter = MetricEvaluator.of(
        objective, problem.vector if basis is None else basis[0], metrics, dtype, batch_size, basis
    )

    def measured(index: np.ndarray) -> Rows:
        values = meter.read(at := points_at(problem, points.at(index), len(index)))
        return evaluator.with_penalty(values.pop("loss"), at) | values

    return Work(measured, meter.tile, 8 * (2 * problem.layout.size + len(metrics) + 2), "Evaluating", is_heavy=True)
