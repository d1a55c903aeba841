"""The main job: which minimum each start reaches, over the user's axes or over starts that a search has chosen."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from landscape.errors import InputError, listing, option, worded
from landscape.fitting.report import with_report
from landscape.fitting.search import SearchResult, search
from landscape.formulas.simplest import with_wrapped_phases
from landscape.jobs.basins_job import BasinsJob
from landscape.jobs.inputs import GivenAxes, axes_of, checked_axes, result_bytes, with_seeds
from landscape.labels.labeller import Labeller
from landscape.labels.mapper import BasinMapper
from landscape.labels.stages import map_basins
from landscape.optimisers.descent import Descent
from landscape.planning.plan import make_plan
from landscape.planning.run_spec import RunSpec, lacks_rate, specify_runs
from landscape.problems.curves import is_curve, structure_of
from landscape.problems.problem import Problem
from landscape.results import schema
from landscape.results.kinds import BASINS
from landscape.sweep.axes import Axes
from landscape.sweep.execution import Execution, Folder
from landscape.sweep.job import run
from landscape.sweep.starts import points_at

_BINS = 8
_REFINING_SHARE = 32  # a refined map runs about one cell in this many, in many small sweeps
_MIN_REFINING_RUNS = 256


def basins(
    problem: Problem,
    axes: GivenAxes = None,
    descent: Descent | None = None,
    *,
    seeds: int | None = None,
    within: float | None = None,
    report: bool | None = None,
    refine: bool = False,
    scale_over: Mapping[str, Any] | None = None,
    store: Folder | None = None,
    workers: int | None = None,
    scheduler: Any = None,
    block_size: int | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> xr.Dataset:
    """Run the optimiser from each start, and label each run by the minimum that it reaches.

    Args:
        problem: What is minimised, with the start of each parameter that is on no axis.
        axes: A dict of values by name, for their product, or a DataFrame, for its rows. A name is a parameter, a
            constant, an argument of the optimiser, `batch_size` or `seed`. With none, a curve is searched for its best
            fit.
        descent: The optimiser. By default it is gradient descent, centred and scaled, and in a search
            Levenberg–Marquardt.
        seeds: Adds an axis of so many seeds, for the minibatches or the optimiser's own noise.
        within: Records the steps until only this share of each run's way down is left. Where an axis is a setting of
            the optimiser, it is 1e-4 unless given.
        report: Adds standard errors, periods, the safe starts around the best fit and the restarts that it takes to
            find it. A search turns it on.
        refine: Runs a grid in full only near its boundaries, and fills in the other labels. It can miss an island.
        scale_over: Wider axes on which to choose the scales and any automatic rate, so that a close-up matches its map.
        store: A folder to which each block is written as it finishes. The same call then does only what is missing.
        workers: Starts a local Dask cluster of so many processes.
        scheduler: The address of a Dask scheduler, or its Client.
        block_size, threads: How the work is cut up and shared out. They never change the answer.
        progress: Whether to show a bar. By default a terminal shows one, and a pipe gets a line now and then.

    Returns:
        A Dataset with each run's `basin`, `status`, `final_params` and `final_loss`, and the `minimum_*` variables,
        best first. From a store, it is read lazily.

    >>> import landscape as ls
    >>> result = ls.basins(ls.sinusoid(), {"b": [0.5, 1.2, 2]}, ls.Descent(learning_rate=0.01, momentum=0.9))
    >>> result.basin.values.tolist(), result.minimum_params.sel(parameter="b").values.round(4).tolist()
    ([-1, 0, 1], [1.0, 1.8004])
    """
    execution = Execution(block_size, threads, progress, workers, scheduler, store)
    searches = axes is None and seeds is None and needs_search(problem)
    with_vary = worded("", " with --vary")
    if refine and (searches or isinstance(axes, pd.DataFrame)):
        raise InputError(f"Only a grid can be refined, and not samples or a search. Give its axes{with_vary}.")
    if scale_over is not None and (searches or isinstance(axes, pd.DataFrame)):
        raise InputError("Only a grid can be scaled over a wider one, and not samples or a search.")
    if (searches or refine) and (store is not None or execution.is_distributed):
        what = "A refined map" if refine else "A search for the best fit"
        raise InputError(
            f"{what} is many small sweeps, and a store or a cluster takes one whole one. "
            f"Give axes{with_vary}, and no {option('refine')}."
        )
    if searches:
        mapper, result = _searched(problem, descent, within, execution)
        return result if report is False else with_report(result, mapper)
    starts = with_seeds(problem, checked_axes(problem, axes), descent, seeds)
    execution.check_fits(starts.size, 8 * problem.layout.size)  # the ends alone, before anything is compiled
    spec = map_spec(problem, starts, descent, within, refine)
    wider = (
        None
        if scale_over is None
        else map_spec(problem, _widened(problem, starts, scale_over), descent, within, refine)
    )
    execution.check_fits(starts.size, result_bytes(spec))  # before the planning
    labeller = map_labeller(spec, refine, map_labeller(wider, refine) if wider else None)
    return run(BasinsJob.of(labeller, refine, bool(report)), execution)


def map_spec(problem: Problem, axes: Axes, descent: Descent | None, within: float | None, refine: bool) -> RunSpec:
    if refine and within is not None:
        raise InputError("A refined map cannot count steps to converge, since most of its cells are never run.")
    is_tuning = any(name != "seed" and name not in problem.layout.index for name in axes.values)
    return specify_runs(
        problem, axes, descent, schema.WITHIN if within is None and is_tuning and not refine else within
    )


def map_labeller(spec: RunSpec, refine: bool, reference: Labeller | None = None) -> Labeller:
    """With the scales and any automatic rate of the `reference`, if there is one."""
    runs = max(spec.axes.size // _REFINING_SHARE, min(spec.axes.size, _MIN_REFINING_RUNS)) if refine else None
    return Labeller.of(make_plan(spec, runs=runs, reference_plan=reference.plan if reference else None), reference)


def _widened(problem: Problem, axes: Axes, wider: Mapping[str, Any]) -> Axes:
    values = axes_of(problem, wider).values
    if unknown := values.keys() - axes.values.keys():
        raise InputError(f"Cannot scale over {min(unknown)!r}: the axes are {listing(list(axes.values))}.")
    return checked_axes(problem, axes.values | values)


def needs_search(problem: Problem) -> bool:
    """A curve does, and so does a loss that has bounds all round. Ranges are a map of their own."""
    if not isinstance(problem, Problem) or problem.ranges or problem.series:
        return False
    return is_curve(problem) or problem.box.keys() >= set(problem.layout.names) - problem.fixed


def searching_descent(problem: Problem) -> Descent:
    return Descent("lm") if is_curve(problem) else Descent()


def check_descends(problem: Problem, descent: Descent | None, within: float | None) -> None:
    """Everything that can be refused is, before a search begins."""
    own = {name: [value] for name, value in problem.start.items() if name not in problem.fixed}
    specify_runs(problem, checked_axes(problem, own), descent or searching_descent(problem), within)


def search_labeller(
    problem: Problem, starts: pd.DataFrame, descent: Descent | None, within: float | None, best_fit: np.ndarray
) -> Labeller:
    axes, chosen = axes_of(problem, starts), descent or searching_descent(problem)
    spec = specify_runs(replace(problem, unset=frozenset()), axes, chosen, within, auto_scale=descent is None)
    return Labeller.of(make_plan(spec, best_fit=best_fit))


def _searched(
    problem: Problem, descent: Descent | None, within: float | None, execution: Execution
) -> tuple[BasinMapper, xr.Dataset]:
    check_descends(problem, descent, within)
    found = search(problem, execution)
    labeller = partial(search_labeller, problem, best_fit=found.ordinary)
    starts = found.starts
    if descent and not lacks_rate(
        descent, ()
    ):  # the search measures phases from the middle of the data, and this run from 0
        points = points_at(problem, axes_of(problem, starts).values, len(starts))
        starts = starts.copy()
        starts.iloc[1:] = with_wrapped_phases(structure_of(problem), points)[1:, problem.is_free]
    mapper, rows = map_basins(labeller(starts, descent, within), execution)
    if descent:  # the best minima are listed even if the user's optimiser cannot hold them
        helper = BasinMapper(labeller(found.starts, None, None), execution)
        mapper.absorb(helper, helper.run(axes_of(problem, found.starts[~found.sampled]), "Certifying"))
    is_scan = found.record["sample"]["kind"] == "scan"
    result = mapper.result(BASINS, mapper.plan.axes, rows, found.sampled, found.space if is_scan else None)
    first, *others = map(schema.axis_for, _by_importance(found, result["basin"].values))
    result = result.assign(sampled=("start", found.sampled))
    return mapper, schema.with_settings(result, {"axes": [*others[:1], first, *others[1:]], "search": found.record})


def _by_importance(findings: SearchResult, basin: np.ndarray) -> list[str]:
    """Frequencies first, and solved parameters last. Otherwise, by how well its start foretells a run's success."""
    sample, best = findings.starts[findings.sampled], basin[findings.sampled] == 0

    def rank(name: str) -> tuple[bool, bool, float]:
        bins = np.array_split(best[np.argsort(sample[name].to_numpy())], min(_BINS, len(best)) or 1)
        telling = np.var([part.mean() for part in bins]) if len(best) else 0.0
        solved = name in findings.record["solved"]
        return name not in findings.record["frequencies"], solved, 0.0 if solved else -float(telling)

    return sorted(findings.starts.columns, key=rank)
