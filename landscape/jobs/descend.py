"""Descending with no labels."""

from typing import Any

import numpy as np
import xarray as xr

from landscape.errors import whole_number
from landscape.jobs.inputs import GivenAxes, checked_axes, result_bytes
from landscape.labels.labeller import Labeller
from landscape.optimisers.descent import Descent
from landscape.planning.fingerprints import plan_fingerprint
from landscape.planning.plan import Plan, make_plan
from landscape.planning.run_spec import specify_runs
from landscape.problems.problem import Problem
from landscape.results.kinds import DESCENT
from landscape.sweep.execution import Execution, Folder
from landscape.sweep.executor import Rows, Work
from landscape.sweep.job import Job, run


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
    """Run the optimiser from each start for its steps, with no labels.

    Args:
        problem, axes, descent: As for `basins`, but with no search.
        record_every: Keeps the start, every so-manyth step and the end, in `path_params` and `path_loss`.
        store, workers, scheduler, block_size, threads, progress: As for `basins`.

    Returns:
        A Dataset with each run's `final_params`, `final_loss` and `steps`.

    >>> import landscape as ls
    >>> ends = ls.descend(ls.sinusoid(), {"b": [1.2]}, ls.Descent(learning_rate=0.01, momentum=0.9))
    >>> round(ends.final_params.sel(parameter="b").item(), 4)
    1.0
    """
    execution = Execution(block_size, threads, progress, workers, scheduler, store)
    spec = specify_runs(problem, checked_axes(problem, axes), descent)
    every = None if record_every is None else whole_number("record_every", record_every)
    steps = int(spec.sampled_runs().steps.max())
    execution.check_fits(spec.axes.size, result_bytes(spec, steps // every + 3 if every else 1))  # before the planning
    plan = make_plan(spec, labelled=False)
    plan = Labeller.of(plan).plan if plan.rate_follows_sharpness else plan
    return run(descent_job(plan, steps_to_record(steps, every) if every else None, every), execution)


def steps_to_record(steps: int, every: int) -> np.ndarray:
    """The start, every so-manyth step and the end."""
    return np.append(np.arange(0, steps, every), steps)


def descent_job(plan: Plan, recorded: np.ndarray | None, every: int | None = None) -> Job:
    """Given the steps to record, every run goes on to the last of those, and keeps its path."""

    def ends(index: np.ndarray) -> Rows:
        runs = plan.runs_at(plan.axes, index)
        if recorded is None:
            paths = plan.descender.descend(runs, lambda steps: np.array([steps]))
        else:
            paths = plan.descender.descend(runs._replace(steps=np.full(len(index), recorded[-1])), lambda _: recorded)
        rows = plan.described(paths.params[:, -1], "final_") | {"steps": paths.finite_steps}
        return rows if recorded is None else rows | plan.described(paths.params, "path_")

    samples, coords = (1, {}) if recorded is None else (len(recorded), {"step": recorded})
    return Job(
        DESCENT,
        plan.axes,
        Work(ends, plan.tile, 8 * plan.problem.layout.size * (3 * samples + 2), "Descending"),
        plan.settings(plan.sampled.steps if recorded is None else recorded[-1:]),
        result_bytes(plan, samples),
        lambda: plan_fingerprint("descend", plan) | {"record_every": str(every)},
        {"parameter": list(plan.problem.layout.names), **coords},
    )
