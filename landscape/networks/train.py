"""Training a whole network from each start, and saying only what was measured."""

import math
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import xarray as xr

from landscape.backends.devices import current_backend
from landscape.errors import InputError, whole_number
from landscape.jobs.descend import steps_to_record
from landscape.jobs.inputs import GivenAxes, checked_axes, with_seeds
from landscape.jobs.metrics import GivenMetrics, checked_metrics
from landscape.kernels.objective import Objective
from landscape.networks.hessian import Hessian
from landscape.networks.outcomes import TrainingBlocks, levels_of
from landscape.networks.trainer import Trainer
from landscape.optimisers.descent import Descent
from landscape.planning.fingerprints import metrics_fingerprint, plan_fingerprint
from landscape.planning.plan import Plan, make_plan
from landscape.planning.precision import training_precision, weights_precision
from landscape.planning.run_spec import RunSpec, specify_runs
from landscape.problems.planes import Slice, whole_of
from landscape.problems.problem import Problem, check_is_problem
from landscape.results.kinds import TRAINING
from landscape.runtime import backend
from landscape.sweep.axes import check_memory
from landscape.sweep.evaluator import Evaluator
from landscape.sweep.execution import Execution, Folder
from landscape.sweep.executor import Work
from landscape.sweep.job import Job, run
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
    """Train all the free weights from each point of a slice, or with each setting. No minimum is claimed.

    Args:
        problem: A slice, or a whole network.
        axes, seeds: As for `basins`. With no axes, a slice is mapped whole, and any other problem has one run.
        descent: It needs a learning rate.
        target: The loss at which a run has trained. By default, nine tenths of the way from the loss with zero weights
            down to 0, or down to the loss of the problem's own weights if those are already halfway there.
        metrics: As for `grid`. They are taken at the end.
        sharpness: Adds `final_sharpness`.
        keep_params: Keeps the last weights.
        record_every: Keeps the paths, as for `descend`.
        store, workers, scheduler, block_size, threads, progress: As for `basins`.

    Returns:
        A Dataset with each run's `outcome`. It has `trained` if its `final_loss` is at most the target, and `diverged`
        if that is not finite, or ten times both its own start and an untrained network's loss. Otherwise it has
        `stalled`.

    >>> import landscape as ls
    >>> wells = ls.Problem(lambda x, _: (x**2 - 1) ** 2, 0.0)
    >>> runs = train(ls.line_between(wells, -1.0, 1.0), {"u": [0.25, 0.5, 9]}, ls.Descent("sgd", 0.05, steps=100))
    >>> [ls.Outcome(outcome).label for outcome in runs.outcome.values]
    ['trained', 'stalled', 'diverged']
    """
    execution, spec = (
        Execution(block_size, threads, progress, workers, scheduler, store),
        _spec(problem, axes, descent, seeds),
    )
    whole, precision, steps = whole_of(problem), training_precision(spec), int(spec.sampled_runs().steps.max())
    if not (target is None or (isinstance(target, Real) and np.isfinite(target))):
        raise InputError(f"target is the loss at which a run counts as trained, and must be a number, not {target!r}.")
    recorded, dtype = None if record_every is None else _recorded_steps(steps, record_every, whole), precision.dtype
    named, kept = (
        checked_metrics(problem, metrics, spec.axes, dtype),
        bool(keep_params) + (0 if recorded is None else len(recorded)),
    )
    bytes_each = 8 * (len(named) + 5 + kept) + dtype.itemsize * whole.layout.size * kept
    execution.check_fits(spec.axes.size, bytes_each)  # before the planning
    # Paths share one axis of steps.
    as_run = replace(spec.descent, precision=dtype.name, steps=spec.descent.steps if recorded is None else steps)
    with backend(current_backend().name):  # the trainer steps whole networks
        plan, objective = make_plan(replace(spec, descent=as_run), labelled=False), Objective.of(whole)

    meter = MetricEvaluator.of(objective, whole.vector, {"loss": Metric(None, problem.data)}, dtype)
    untrained, target = levels_of(problem, meter, target)
    trainer = Trainer(
        Evaluator(objective, problem.data, 1, plan.evaluator.asked),
        whole.vector,
        plan.behaviour.spec,
        dtype,
        _runs_alike(plan),
    )
    further = MetricEvaluator.of(objective, whole.vector, named, dtype) if named else None
    hessian = Hessian.of(_with_data(whole, problem.data), precision, None) if sharpness else None
    blocks = TrainingBlocks(plan, trainer, meter, further, hessian, untrained, target, keep_params, recorded)
    work = Work(blocks, trainer.lanes(int(plan.sampled.batch_size[0])), 2 * bytes_each, "Training", is_heavy=True)

    def fingerprint() -> dict[str, str]:
        asked = {"sharpness": bool(sharpness), "keep_params": bool(keep_params), "record_every": record_every}
        marks = plan_fingerprint("train", plan) | metrics_fingerprint(named, dtype, None) | {"the target": repr(target)}
        return marks | {name: str(value) for name, value in asked.items()}

    named_here = problem.layout.names if isinstance(problem, Slice) else plan.axes.values
    started = [name for name in named_here if name in problem.layout.index]
    settings = plan.settings(plan.sampled.steps) | {"started": started, "target": target, "metrics": list(named)}
    coords: dict[str, Any] = {} if recorded is None else {"step": recorded}
    if kept and whole.layout.size <= _MAX_PARAMETERS_NAMED:
        coords["parameter"] = list(whole.layout.names)
    return run(Job(TRAINING, plan.axes, work, settings, bytes_each, fingerprint, coords), execution)


def _spec(problem: Problem, axes: GivenAxes, descent: Descent | None, seeds: int | None) -> RunSpec:
    check_is_problem(problem)
    is_slice, dtype = (
        isinstance(problem, Slice),
        weights_precision(problem, getattr(descent, "precision", "auto")).dtype,
    )
    if is_slice and problem.penalty:
        raise InputError("Training leaves the slice, so a penalty on u or v has no meaning. Put it on the network.")
    starts = with_seeds(
        problem, checked_axes(problem, {} if axes is None and not is_slice else axes, dtype=dtype), descent, seeds
    )
    spec = specify_runs(replace(problem, fixed=frozenset()) if is_slice else problem, starts, descent, dtype=dtype)
    if spec.automatic:
        raise InputError('train runs your own optimiser, so give it a learning rate, as in ls.Descent("sgd", 0.1).')
    return spec


def _with_data(whole: Problem, data: Any) -> Problem:
    return whole if data is whole.data else replace(whole, data=data)


def _recorded_steps(steps: int, every: int, whole: Problem) -> np.ndarray:
    every = whole_number("record_every", every)
    check_memory(steps // every + 1, 8 * whole.layout.size)
    return steps_to_record(steps, every)


def _runs_alike(plan: Plan) -> int:
    """About how many can share a tile, as a power of two."""
    kinds = len(list(plan.sampled.alike()))
    seeds = len(np.unique(plan.axes.values.get("seed", 0))) if plan.sampled.batch_size.any() else 1
    return 2 ** int(math.log2(max(plan.axes.size / kinds / seeds / 2, 1)))
