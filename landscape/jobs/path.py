"""Runs recorded on their way, with what it takes to draw them: the landscape beneath, the data and the fits."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import xarray as xr

from landscape.errors import InputError, whole_number
from landscape.fitting.fits import fits_along_x, has_one_x
from landscape.jobs.backdrop import Plane, backdrop_for, checked_plane
from landscape.jobs.compare import Descents, named, plans_for, side_by_side, stacked
from landscape.jobs.descend import ends_of
from landscape.jobs.inputs import GivenAxes, checked_axes, noisiest, with_seeds
from landscape.jobs.maps import check_result_fits
from landscape.labels.convergence import spread_steps
from landscape.optimisers.descent import Descent
from landscape.problems.curves import LeastSquares
from landscape.problems.problem import Problem
from landscape.results.schema import FEW_RUNS, stamped
from landscape.sweep.executor import Execution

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
    """Follow one optimiser, or several, from the problem's own start or from each of `starts`, and label each run.

    However long the runs, at most `records` steps are kept: 1,000, or 72 for a swarm of over 12 runs. `plane` names
    the two parameters to draw on, alone or with their ranges. The landscape beneath is a slice, or a `profile`.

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
    planned = [int(plan.probe.steps.max()) for plan in plans_for(problem, axes, rivals, within).values()]
    if len({rival.steps for rival in rivals.values()} - {None}) > 1:
        raise InputError("Paths share one axis of steps, so the optimisers cannot have different numbers of them.")
    steps = next((rival.steps for rival in rivals.values() if rival.steps is not None), max(planned))
    plans = plans_for(problem, axes, {name: replace(rival, steps=steps) for name, rival in rivals.items()}, within)
    check_result_fits(next(iter(plans.values())), 2 * len(plans) * min(count, steps + 1))

    result, settings, as_run = side_by_side(plans, execution)
    # Frames go to the part of the run in which something happens. A swarm keeps nothing but its frames.
    arrived = np.quantile(result["steps_to_converge"].fillna(steps), 0.98, method="higher")
    busy = int(min(max(1.5 * arrived, FRAMES), steps))
    recorded = _thinned(busy if runs > FEW_RUNS else steps, steps, count)
    paths = stacked([ends_of(plan, execution, recorded) for plan in as_run], list(plans))
    result = result.assign({name: paths[name] for name in paths if str(name).startswith("path_")})
    if alone:
        result = result.isel(optimizer=0, drop=True)
        [settings["descent"]] = settings.pop("descents").values()

    backdrop, settings["backdrop"] = backdrop_for(as_run[0], result, chosen, profile, execution)
    frames = np.unique(recorded[np.searchsorted(recorded, _thinned(busy, steps, FRAMES))])
    result = result.assign(backdrop=backdrop).assign_coords(frame_step=frames)
    if runs <= FEW_RUNS and isinstance(problem.loss, LeastSquares) and has_one_x(problem):
        result = result.assign(
            fits_along_x(
                problem, result["path_params"].sel(step=frames), (*map(str, result["basin"].dims), "frame_step")
            )
        )
    return stamped(result, "path", settings)


def _thinned(busy: int, steps: int, count: int) -> np.ndarray:
    """At most `count` steps: the last one, and the rest up to `busy`."""
    return np.union1d(spread_steps(busy, min(count - (busy < steps), busy + 1)) if count > 2 else [0], [steps])
