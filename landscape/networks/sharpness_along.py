"""Sharpness along a run, against the most that its optimiser can hold."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from landscape.errors import InputError
from landscape.networks.curvature import curvature_settings, hessian_of
from landscape.networks.recordings import Recording, recording_of
from landscape.optimisers.descent import Descent, check_is_descent
from landscape.optimisers.spec import SCHEDULES
from landscape.problems.problem import Problem
from landscape.results import schema, summary
from landscape.results.kinds import SHARPNESS
from landscape.results.settings import Settings
from landscape.results.stability import has_stability_limit
from landscape.runtime import on_owner
from landscape.sweep.axes import Axes
from landscape.sweep.execution import Execution
from landscape.sweep.executor import Work
from landscape.sweep.metrics import Metric, MetricEvaluator


def sharpness_along(
    problem: Problem,
    path: Any,
    descent: Descent | None = None,
    *,
    batch_size: int | None = None,
    precision: str = "auto",
    threads: int | None = None,
    progress: bool | None = None,
) -> xr.Dataset:
    """The sharpness at each step of a path, beside the most that its optimiser can hold.

    Args:
        problem, batch_size, precision: As for `sharpness`.
        path: As for `principal_plane`.
        descent: The optimiser that made it. A result says which that was, unless it had an optax schedule.
        threads, progress: As for `basins`.

    Returns:
        A Dataset with the `sharpness` and the `loss` by `step`. For plain, heavy-ball and Nesterov descent at a rate of
        your own, `limit` is the greatest sharpness that is stable.

    >>> import landscape as ls
    >>> quartic = ls.Problem(lambda x, _: x**4, 1.0)
    >>> along = sharpness_along(quartic, [1.0, 0.6], ls.Descent("sgd", 0.1))
    >>> along.sharpness.values.round(4).tolist(), along.limit.values.tolist()
    ([12.0, 4.32], [20.0, 20.0])
    """
    execution, hessian = Execution(None, threads, progress), hessian_of(problem, batch_size, precision)
    recording = recording_of(problem, path)
    if descent is None and isinstance(path, xr.Dataset):
        descent = _recorded_descent(path)
    if descent is not None:
        check_is_descent(descent)
    limit = None if descent is None else _limit(descent, recording)
    loss = {"loss": Metric(None, problem.data)}
    meter = MetricEvaluator.of(hessian.objective, problem.vector, loss, hessian.batches.dtype, batch_size)

    def job(index: np.ndarray) -> dict[str, np.ndarray]:
        points = recording.points[index]
        return {"sharpness": hessian.sharpness_at(points)} | meter.read(points)

    work = Work(job, 1, 8 * problem.layout.size, "Measuring", is_heavy=True)
    result = (axes := Axes({"step": recording.steps})).dataset(work.rows(axes, execution))
    if limit is not None:
        result["limit"] = "step", limit
    more: Settings = {
        "axes": ["step"],
        "optimizer": _in_words(descent) if descent else None,
        "is_timed": recording.is_timed,
    }
    return schema.stamped(result, SHARPNESS, curvature_settings(hessian) | more)


def _recorded_descent(result: xr.Dataset) -> Descent | None:
    """None for a run that has no known limit."""
    [record] = schema.descents(result).values()
    own = summary.settings_of(result.squeeze(), record)
    if not has_stability_limit(record):
        return None
    if isinstance(own["learning_rate"], str):
        raise InputError("A result does not hold its optax schedule. Give the descent that made it.")
    settings: Mapping[str, Any] = {name: own.get(name) for name in ("learning_rate", "momentum", "batch_size")}
    return Descent(record["optimizer"], steps=record["steps"][1], schedule=record["schedule"], **settings)


def _limit(descent: Descent, recording: Recording) -> np.ndarray | None:
    if not descent.nominal_family.stability_limit or (rate := descent.arguments.get("learning_rate")) is None:
        return None
    if (callable(rate) or descent.schedule) and not recording.is_timed:
        raise InputError("A schedule's rate depends on the step, so give the checkpoints as a dict by step.")
    rates = on_owner(_values, rate, recording.steps) if callable(rate) else np.full(len(recording.steps), float(rate))
    if descent.schedule:
        shares = recording.steps / max(descent.steps or recording.steps[-1], 1)
        rates *= on_owner(_values, SCHEDULES[descent.schedule], shares)
    with np.errstate(divide="ignore"):  # the rate and the sharpness enter the formula alike
        return descent.stability_limit(rates)


def _values(schedule: Callable[[Any], Any], steps: np.ndarray) -> np.ndarray:
    return np.array([schedule(step) for step in steps.tolist()], float)


def _in_words(descent: Descent) -> str:
    numbers = [
        f"{name.replace('_', ' ')} {value:.4g}"
        for name, value in descent.arguments.items()
        if descent.is_real_number(name)
    ]
    schedule = [f"{descent.schedule} schedule"] if descent.schedule else []
    batches = (
        [f"batches of {descent.batch_size}, though the limit is that of the full batch"] if descent.batch_size else []
    )
    return ", ".join([descent.name, *numbers, *schedule, *batches])
