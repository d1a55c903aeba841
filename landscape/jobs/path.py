"""Runs recorded on their way, with what it takes to draw them: the landscape beneath, the data and the fits."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import xarray as xr

from landscape.errors import InputError, whole_number
from landscape.fitting.fits import fits_along_x, has_one_x
from landscape.jobs.backdrop import Plane, Trails, backdrop_for, checked_plane
from landscape.jobs.compare import Descents, named, side_by_side, specs_for, stacked
from landscape.jobs.descend import descent_job
from landscape.jobs.inputs import GivenAxes, checked_axes, noisiest, with_seeds
from landscape.labels.convergence import spread_steps
from landscape.optimisers.descent import Descent
from landscape.problems.curves import is_curve
from landscape.problems.problem import Problem
from landscape.results.kinds import PATH
from landscape.results.schema import FEW_RUNS, stamped
from landscape.results.status import Status
from landscape.sweep.execution import Execution
from landscape.sweep.job import run

MAX_RUNS = 20_000
FRAMES = 72
_RECORDS = 1000


def path(
    problem: Problem,
    starts: GivenAxes = None,
    descent: Descent | Descents | None = None,
    *,
    plane: Plane = None,
    profile: bool = False,
    records: int | None = None,
    seeds: int | None = None,
    within: float | None = None,
    block_size: int | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> xr.Dataset:
    """Follow runs step by step, and label each.

    Args:
        problem, seeds, within: As for `basins`.
        starts: Axes, as for `basins`. By default there is one run, from the problem's own start.
        descent: One optimiser, or several as for `compare`.
        plane: The one or two parameters to draw on, as a list, or as a dict with their ranges.
        profile: Makes the landscape beneath a profile, and not a slice.
        records: The most steps to keep of each run. By default 1,000, or 72 for a swarm of over 12 runs.
        block_size, threads, progress: As for `basins`.

    Returns:
        The Dataset of `basins`, with `path_params`, `path_loss`, the `backdrop`, and a curve's fits on the way.

    >>> import landscape as ls
    >>> run = ls.path(ls.sinusoid().start_at(b=1.2), descent=ls.Descent("sgd", 0.01, steps=5000))
    >>> run.sizes["step"], run.path_params.sel(parameter="b", step=[0, 5000]).values.round(3).tolist()
    (1000, [1.2, 1.0])
    """
    execution, alone = Execution(block_size, threads, progress), not isinstance(descent, Mapping | Sequence)
    rivals = named([descent or Descent()] if alone else descent)  # type: ignore[arg-type, list-item]
    axes = checked_axes(problem, {} if starts is None else starts)
    axes = with_seeds(problem, axes, noisiest(problem, rivals.values()), seeds) if seeds is not None else axes
    if (runs := axes.size * len(rivals)) > MAX_RUNS:
        raise InputError(
            f"Paths are kept for up to {MAX_RUNS:,} runs, not {runs:,}. Use fewer, or map them with basins."
        )
    count = whole_number("records", (_RECORDS if runs <= FEW_RUNS else FRAMES) if records is None else records, 2)
    chosen = checked_plane(problem, plane)

    # The runs share one axis of steps, and must not be given more once they have been labelled.
    planned = [int(spec.sampled_runs().steps.max()) for spec in specs_for(problem, axes, rivals, within).values()]
    if len({rival.steps for rival in rivals.values()} - {None}) > 1:
        raise InputError("Paths share one axis of steps, so the optimisers cannot have different numbers of them.")
    steps = next((rival.steps for rival in rivals.values() if rival.steps is not None), max(planned))
    specs = specs_for(problem, axes, {name: replace(rival, steps=steps) for name, rival in rivals.items()}, within)

    result, settings, as_run = side_by_side(specs, execution, min(count, steps + 1))
    # Frames go to the part of the run in which something happens. A swarm keeps nothing but its frames.
    arrived = np.quantile(result["steps_to_converge"].fillna(steps), 0.98, method="higher")
    busy = int(min(max(1.5 * arrived, FRAMES), steps))
    recorded = _thinned(busy if runs > FEW_RUNS else steps, steps, count)
    paths = stacked([run(descent_job(plan, recorded), execution) for plan in as_run], list(specs))
    result = result.assign({name: paths[name] for name in paths if str(name).startswith("path_")})
    if alone:
        result = result.isel(optimizer=0, drop=True)
        [settings["descent"]] = settings.pop("descents").values()

    trails = Trails(
        result["path_params"].values.reshape(runs, len(recorded), -1),
        result["status"].values.ravel() == Status.DIVERGED,
        np.append(result["minimum_loss"].values, np.inf)[result["basin"].values.ravel()],
        list(axes.values),
    )
    backdrop, settings["backdrop"] = backdrop_for(as_run[0], trails, chosen, profile, execution)
    frames = np.unique(recorded[np.searchsorted(recorded, _thinned(busy, steps, FRAMES))])
    result = result.assign(backdrop=backdrop).assign_coords(frame_step=frames)
    if runs <= FEW_RUNS and is_curve(problem) and has_one_x(problem):
        result = result.assign(
            fits_along_x(
                problem, result["path_params"].sel(step=frames), (*map(str, result["basin"].dims), "frame_step")
            )
        )
    return stamped(result, PATH, settings)


def _thinned(busy: int, steps: int, count: int) -> np.ndarray:
    """At most `count` steps: the last one, and the rest up to `busy`."""
    return np.union1d(spread_steps(busy, min(count - (busy < steps), busy + 1)) if count > 2 else [0], [steps])
