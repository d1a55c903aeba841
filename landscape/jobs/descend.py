"""Descending with no labels."""

from typing import Any

import numpy as np
import xarray as xr

from landscape.errors import whole_number
from landscape.jobs.inputs import GivenAxes, checked_axes
from landscape.jobs.maps import Work, result_bytes
from landscape.jobs.stored import Folder, stored_rows
from landscape.optimisers.descent import Descent
from landscape.planning.fingerprints import plan_fingerprint
from landscape.planning.plan import Plan, make_plan
from landscape.problems.problem import Problem
from landscape.results.schema import stamped
from landscape.sweep.axes import check_memory
from landscape.sweep.executor import Execution


def descend(
    problem: Problem,
    axes: GivenAxes = None,
    descent: Descent | None = None,
    *,
    record_every: int | None = None,
    store: Folder | None = None,
    workers: int | None = None,
    scheduler: Any = None,
    block_size: int | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> xr.Dataset:
    """Where the optimiser is after its steps, from each start, with no labels.

    With `record_every`, `path_params` and `path_loss` hold the start, every so-manyth step and the end.
    `store`, `workers` and `scheduler` are as for `basins`.

    >>> import landscape as ls
    >>> ends = ls.descend(ls.sinusoid(), {"b": [1.2]}, ls.Descent(learning_rate=0.01, momentum=0.9))
    >>> round(ends.final_params.sel(parameter="b").item(), 4)
    1.0
    """
    execution = Execution(block_size, threads, progress, workers, scheduler)
    plan = make_plan(problem, checked_axes(problem, axes), descent)
    every = None if record_every is None else whole_number("record_every", record_every)
    steps, samples = plan.probe.steps, 1
    if every:
        steps = np.array([steps.max()])  # paths share one axis of steps
        samples = int(steps[0]) // every + 3
    check_memory(1 if store is not None else plan.axes.size, result_bytes(plan, samples))
    recorded = steps_to_record(int(steps[0]), every) if every else None
    settings = plan.settings(steps, labelled=False)
    if store is None:
        return stamped(ends_of(plan, execution, recorded), "descent", settings)
    frame = stamped(_with_coordinates(plan.axes.dataset({}), plan, recorded), "descent", settings)
    fingerprint = plan_fingerprint("descend", plan) | {"record_every": str(every)}
    return stored_rows(
        store, fingerprint, frame, plan.axes, _work(plan, recorded), result_bytes(plan, samples), execution
    )


def steps_to_record(steps: int, every: int) -> np.ndarray:
    """The start, every so-manyth step and the end."""
    return np.append(np.arange(0, steps, every), steps)


def ends_of(plan: Plan, execution: Execution, recorded: np.ndarray | None = None) -> xr.Dataset:
    """Where each run stops. Given the steps to record, every run goes on to the last of those, and keeps its path."""
    return _with_coordinates(_work(plan, recorded).gathered(plan.axes, execution), plan, recorded)


def _with_coordinates(result: xr.Dataset, plan: Plan, recorded: np.ndarray | None) -> xr.Dataset:
    result = result.assign_coords(parameter=list(plan.problem.layout.names))
    return result if recorded is None else result.assign_coords(step=recorded)


def _work(plan: Plan, recorded: np.ndarray | None) -> Work:
    def job(index: np.ndarray) -> dict[str, np.ndarray]:
        runs = plan.runs_at(plan.axes, index)
        if recorded is None:
            paths = descender.descend(runs, lambda steps: np.array([steps]))
        else:
            paths = descender.descend(runs._replace(steps=np.full(len(index), recorded[-1])), lambda _: recorded)
        ends = plan.described(paths.params[:, -1], "final_") | {"steps": paths.finite_steps}
        return ends if recorded is None else ends | plan.described(paths.params, "path_")

    descender, samples = plan.descender, 1 if recorded is None else len(recorded)
    return Work(job, plan.tile, 8 * plan.problem.layout.size * (3 * samples + 2), "Descending")
