"""The three sweeps: evaluate, descend, and descend and label."""

from dataclasses import replace

import numpy as np
import xarray as xr

from landscape.analysis.plan import Plan, make_plan
from landscape.analysis.starts import GivenAxes, checked_axes, points_at, problem_settings, with_seeds
from landscape.analysis.survey import Survey
from landscape.axes import Axes, check_memory
from landscape.errors import InputError
from landscape.kernels.optimisers import Descent
from landscape.problems.problem import Problem
from landscape.results.schema import stamped
from landscape.results.status import flag_attributes
from landscape.sweep.executor import Execution, gather, sweep
from landscape.sweep.surface import Surface


def grid(
    problem: Problem,
    axes: GivenAxes = None,
    *,
    block_size: int | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> xr.Dataset:
    """The loss at each point of the axes, in float64. A dict stands for its product, and a DataFrame for its rows.

    >>> import landscape as ls
    >>> ls.grid(ls.sinusoid(), {"a": [0, 1]}).loss.values.round(4).tolist()
    [0.4775, 0.0]
    """
    execution, points = Execution(block_size, threads, progress), checked_axes(problem, axes)
    for name in points.values:
        problem.index_of(name)
    check_memory(points.size, 8)
    surface = Surface.of(problem, points.size)

    def job(index: np.ndarray) -> dict[str, np.ndarray]:
        return {"loss": surface.losses(points_at(problem, points.at(index), len(index)))}

    bytes_each = 8 * (2 * problem.layout.size + 4)
    blocks = sweep(job, points, execution, tile=surface.loss_tile, bytes_each=bytes_each, title="Evaluating")
    result = points.dataset({"loss": (gather(blocks, points.size)["loss"],)})
    return stamped(result, "grid", {"problem": problem_settings(problem), "axes": list(points.values)})


def descend(
    problem: Problem,
    axes: GivenAxes = None,
    descent: Descent | None = None,
    *,
    record_every: int | None = None,
    block_size: int | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> xr.Dataset:
    """Where the optimiser is after its steps, from each start, with no labels.

    With `record_every`, `path_params` and `path_loss` hold the start, every so-manyth step and the end.

    >>> import landscape as ls
    >>> ends = ls.descend(ls.sinusoid(), {"b": [1.2]}, ls.Descent(learning_rate=0.01, momentum=0.9))
    >>> round(ends.final_params.sel(parameter="b").item(), 4)
    1.0
    """
    execution, plan = Execution(block_size, threads, progress), make_plan(problem, checked_axes(problem, axes), descent)
    if record_every is not None and not (isinstance(record_every, int | np.integer) and record_every >= 1):
        raise InputError(f"record_every must be a whole number from 1, not {record_every!r}.")
    check_result_fits(plan, 1)
    longest = int(plan.probe.steps.max())
    recorded = -(-longest // record_every) + 1 if record_every else 1
    check_result_fits(plan, recorded + 1)

    def samples(steps: int) -> np.ndarray:
        return np.append(np.arange(0, steps, record_every), steps) if record_every else np.array([steps])

    def job(index: np.ndarray) -> dict[str, np.ndarray]:
        runs = plan.runs_at(plan.axes, index)
        if record_every:  # paths share one axis of steps
            runs = runs._replace(steps=np.full(len(index), longest))
        paths, steps = descender.descend(runs, samples)
        losses, params = plan.surface.losses(paths), plan.centring.to_raw(paths)
        ends = {"final_params": params[:, -1], "final_loss": losses[:, -1], "steps": steps}
        return ends | ({"path_params": params, "path_loss": losses} if record_every else {})

    descender, bytes_each = plan.descender, 8 * problem.layout.size * (3 * recorded + 2)
    rows = gather(
        sweep(job, plan.axes, execution, tile=plan.tile, bytes_each=bytes_each, title="Descending"), plan.axes.size
    )
    result = _ends(plan, plan.axes, rows)
    if record_every:
        paths = plan.axes.dataset(
            {"path_params": (rows["path_params"], "step", "parameter"), "path_loss": (rows["path_loss"], "step")}
        )
        result = result.assign(paths).assign_coords(step=samples(longest))
    steps = np.array([longest]) if record_every else plan.probe.steps
    return stamped(result, "descent", plan.settings(steps, labelled=False))


def basins(
    problem: Problem,
    axes: GivenAxes = None,
    descent: Descent | None = None,
    *,
    seeds: int | None = None,
    block_size: int | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> xr.Dataset:
    """Run the optimiser from each start, and label each run by the minimum that it reaches.

    With no axes, they are chosen for the problem. With no learning rate, the problem is centred and scaled.
    `seeds` adds an axis of that many seeds for the minibatches.

    >>> import landscape as ls
    >>> result = ls.basins(ls.sinusoid(), {"b": [0.5, 1.2, 2]}, ls.Descent(learning_rate=0.01, momentum=0.9))
    >>> result.basin.values.tolist(), result.minimum_params.sel(parameter="b").values.round(4).tolist()
    ([-1, 0, 1], [1.0, 1.8004])
    """
    execution = Execution(block_size, threads, progress)
    plan = make_plan(problem, with_seeds(problem, checked_axes(problem, axes), descent, seeds), descent)
    check_result_fits(plan, 1)
    survey, rows = first_survey(plan, execution, "Mapping")
    return labelled("basins", survey, plan.axes, rows)


def labelled(
    kind: str, survey: Survey, axes: Axes, rows: dict[str, np.ndarray], counted: np.ndarray | None = None
) -> xr.Dataset:
    """A survey's runs and minima. Shares are of the `counted` runs, by default all."""
    basin = survey.basins_of(rows["sighting"])
    result = _ends(survey.plan, axes, rows).assign(axes.dataset({"status": (rows["status"],), "basin": (basin,)}))
    result["status"].attrs = flag_attributes()
    sample = basin if counted is None else basin[counted]
    result = result.assign(survey.minima(np.bincount(sample[sample >= 0]) / sample.size))
    planned = survey.plan.probe.steps
    return stamped(result, kind, survey.plan.settings(np.append(planned, max(planned.max(), rows["steps"].max()))))


def first_survey(plan: Plan, execution: Execution, title: str) -> tuple[Survey, dict[str, np.ndarray]]:
    """Label the plan's own axes. If our rate was too high for a minimum that the probe missed, start again lower."""
    for _ in range(4):
        survey = Survey(plan, execution)
        rows = survey.run(plan.axes, title)
        if not (plan.automatic and plan.descent.is_sgd and survey.sharpest_not_held > plan.sharpest):
            break
        plan = replace(plan, sharpest=survey.sharpest_not_held)
    return survey, rows


def check_result_fits(plan: Plan, samples: int) -> None:
    check_memory(plan.axes.size, 8 * (plan.problem.layout.size + 1) * samples + 24)


def _ends(plan: Plan, axes: Axes, rows: dict[str, np.ndarray]) -> xr.Dataset:
    variables = {"final_params": (rows["final_params"], "parameter")}
    result = axes.dataset(variables | {name: (rows[name],) for name in ("final_loss", "steps")})
    return result.assign_coords(parameter=list(plan.problem.layout.names))
