"""Training a whole network from each start, and saying only what was measured."""

import math
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import xarray as xr

from landscape.errors import InputError, whole_number
from landscape.jobs.descend import steps_to_record
from landscape.jobs.inputs import GivenAxes, checked_axes, with_seeds
from landscape.jobs.maps import Work
from landscape.jobs.metrics import GivenMetrics, checked_metrics
from landscape.jobs.stored import Folder, stored_rows
from landscape.kernels.objective import Objective
from landscape.networks.hessian import Hessian
from landscape.networks.outcomes import TrainingJob, levels_of
from landscape.networks.trainer import Trainer
from landscape.optimisers.descent import Descent
from landscape.planning.fingerprints import metrics_fingerprint, plan_fingerprint
from landscape.planning.plan import ROUNDINGS_APART, Plan, make_plan
from landscape.problems.planes import Slice, whole_of
from landscape.problems.problem import Problem, check_is_problem
from landscape.results.schema import stamped
from landscape.results.status import with_outcome_flags
from landscape.sweep.axes import check_memory
from landscape.sweep.executor import Execution
from landscape.sweep.metrics import Metric, MetricEvaluator

_MAX_PARAMETERS_NAMED = 10_000


def train(
    problem: Problem,
    axes: GivenAxes = None,
    descent: Descent | None = None,
    *,
    target: float | None = None,
    metrics: GivenMetrics = None,
    sharpness: bool = False,
    keep_params: bool = False,
    record_every: int | None = None,
    seeds: int | None = None,
    store: Folder | None = None,
    workers: int | None = None,
    scheduler: Any = None,
    block_size: int | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> xr.Dataset:
    """Train all the free weights from each point of a slice, or with each setting, and map the `outcome`.

    A run has `trained` if its `final_loss` is at most `target`. It has `diverged` if that is not finite, or ten times
    both its own start and an untrained network's loss. Otherwise it has `stalled`. No minimum is claimed. By default,
    the target is nine tenths of the way from the loss with zero weights down to 0, or down to the loss of the
    problem's own weights if those are already halfway there.

    `metrics` are as for `grid`, and are taken at the end, as is `sharpness`. `keep_params` keeps the last weights, and
    `record_every` the paths. With no axes, a slice is mapped whole, and any other problem has one run.

    >>> import landscape as ls
    >>> wells = ls.Problem(lambda x, _: (x**2 - 1) ** 2, 0.0)
    >>> runs = train(ls.line_between(wells, -1.0, 1.0), {"u": [0.25, 0.5, 9]}, ls.Descent("sgd", 0.05, steps=100))
    >>> [ls.Outcome(outcome).label for outcome in runs.outcome.values]
    ['trained', 'stalled', 'diverged']
    """
    execution = Execution(block_size, threads, progress, workers, scheduler)
    plan = _plan(problem, axes, descent, seeds)
    whole, dtype, steps = whole_of(problem), np.dtype(plan.descent.precision), plan.probe.steps
    if not (target is None or (isinstance(target, Real) and np.isfinite(target))):
        raise InputError(f"target is the loss at which a run counts as trained, and must be a number, not {target!r}.")
    recorded = None if record_every is None else _recorded_steps(int(steps.max()), record_every, whole)
    if recorded is not None:  # paths share one axis of steps
        plan = replace(plan, descent=replace(plan.descent, steps=int(steps.max())))
    named = checked_metrics(problem, metrics, plan.axes, dtype)
    kept = bool(keep_params) + (0 if recorded is None else len(recorded))
    bytes_each = 8 * (len(named) + 5 + kept) + dtype.itemsize * whole.layout.size * kept
    check_memory(1 if store is not None else plan.axes.size, bytes_each)

    objective = Objective.of(whole).plain
    meter = MetricEvaluator.of(objective, whole.vector, {"loss": Metric(None, problem.data)}, dtype)
    untrained, target = levels_of(problem, meter, target)
    data_holder = whole if problem.data is whole.data else replace(whole, data=problem.data)
    job = TrainingJob(
        plan,
        Trainer(data_holder, objective, plan.behaviour.spec, dtype, _runs_alike(plan)),
        meter,
        MetricEvaluator.of(objective, whole.vector, named, dtype) if named else None,
        Hessian.of(data_holder, dtype, None, may_refine=descent is not None and descent.precision == "auto")
        if sharpness
        else None,
        untrained,
        target,
        keep_params,
        recorded,
    )
    work = Work(job, job.trainer.lanes(int(plan.probe.batch_size[0])), 2 * bytes_each, "Training", is_heavy=True)

    named_here = problem.layout.names if isinstance(problem, Slice) else plan.axes.values
    started = [name for name in named_here if name in problem.layout.index]
    settings = plan.settings(plan.probe.steps, labelled=False)
    settings |= {"started": started, "target": target, "metrics": list(named)}
    coords: dict[str, Any] = {} if recorded is None else {"step": recorded}
    if kept and whole.layout.size <= _MAX_PARAMETERS_NAMED:
        coords["parameter"] = list(whole.layout.names)
    if store is None:
        result = work.gathered(plan.axes, execution).assign_coords(coords)
        return with_outcome_flags(stamped(result, "training", settings))
    marks = plan_fingerprint("train", plan) | metrics_fingerprint(named, dtype, None)
    marks |= {"the target": repr(target), "sharpness": str(bool(sharpness)), "keep_params": str(bool(keep_params))}
    frame = stamped(plan.axes.dataset({}).assign_coords(coords), "training", settings)
    return stored_rows(
        store, marks | {"record_every": str(record_every)}, frame, plan.axes, work, bytes_each, execution
    )


def _plan(problem: Problem, axes: GivenAxes, descent: Descent | None, seeds: int | None) -> Plan:
    """Its descent names the precision."""
    check_is_problem(problem)
    if isinstance(problem, Slice) and problem.penalty:
        raise InputError("Training leaves the slice, so a penalty on u or v has no meaning. Put it on the network.")
    descent = Descent() if descent is None else descent
    dtype = problem.working_dtype(getattr(descent, "precision", "auto"))
    starts = checked_axes(problem, {} if axes is None and not isinstance(problem, Slice) else axes, dtype=dtype)
    starts = with_seeds(problem, starts, descent, seeds)
    plan = make_plan(
        replace(problem, fixed=frozenset()) if isinstance(problem, Slice) else problem, starts, descent, dtype=dtype
    )
    if plan.automatic:
        raise InputError('train runs your own optimiser, so give it a learning rate, as in ls.Descent("sgd", 0.1).')
    if descent.precision == "auto" and plan.roundings_apart(dtype) < ROUNDINGS_APART:
        problem.check_loss(dtype=(dtype := np.dtype(float)))
    return replace(plan, descent=replace(descent, precision=dtype.name))


def _recorded_steps(steps: int, every: int, whole: Problem) -> np.ndarray:
    every = whole_number("record_every", every)
    check_memory(steps // every + 1, 8 * whole.layout.size)
    return steps_to_record(steps, every)


def _runs_alike(plan: Plan) -> int:
    """About how many can share a tile, as a power of two."""
    kinds = len(set(zip(plan.probe.steps, plan.probe.batch_size, strict=True)))
    seeds = len(np.unique(plan.axes.values.get("seed", 0))) if plan.probe.batch_size.any() else 1
    return 2 ** int(math.log2(max(plan.axes.size / kinds / seeds / 2, 1)))
