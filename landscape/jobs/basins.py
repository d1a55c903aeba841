"""The main job: which minimum each start reaches, over the user's axes or over starts that a search has chosen."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from landscape.errors import InputError, listing
from landscape.fitting.report import with_report
from landscape.fitting.search import SearchResult, search
from landscape.formulas.simplest import with_wrapped_phases
from landscape.jobs.inputs import GivenAxes, axes_of, checked_axes, points_at, with_seeds
from landscape.jobs.maps import check_defined, check_result_fits, first_survey, labelled
from landscape.jobs.stored import Folder, stored_basins
from landscape.labels.mapper import BasinMapper
from landscape.optimisers.descent import Descent
from landscape.planning.plan import Plan, make_plan
from landscape.problems.curves import LeastSquares
from landscape.problems.problem import Problem
from landscape.results import schema
from landscape.results.status import Status
from landscape.sweep.axes import Axes
from landscape.sweep.executor import Execution

_BINS = 8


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

    With no axes, a curve is searched for its best fit, and the optimiser is Levenberg–Marquardt unless one is given.
    With no learning rate, the problem is centred and scaled. `seeds` adds an axis of that many seeds for the
    minibatches. `within` records the steps that each run needs until only that share of its way down is left. Where an
    axis is a setting of the optimiser, it is 1e-4 unless given. `report`, which a search turns on, adds standard
    errors, periods, the safe starts around the best fit and the restarts that it takes to find it. `refine`
    runs a grid in full only near its boundaries, and fills in the other labels. It can miss an island. `scale_over`
    gives wider axes, on which the scales and any automatic rate are chosen, so that a close-up matches its map.

    With a `store`, each block is written to that folder as it finishes, the same call does only what is missing, and
    the result is read from there lazily. `workers` starts a local Dask cluster, and `scheduler` is the address or the
    Client of an existing one.

    >>> import landscape as ls
    >>> result = ls.basins(ls.sinusoid(), {"b": [0.5, 1.2, 2]}, ls.Descent(learning_rate=0.01, momentum=0.9))
    >>> result.basin.values.tolist(), result.minimum_params.sel(parameter="b").values.round(4).tolist()
    ([-1, 0, 1], [1.0, 1.8004])
    """
    execution = Execution(block_size, threads, progress, workers, scheduler)
    searches = axes is None and seeds is None and needs_search(problem)
    if refine and (searches or isinstance(axes, pd.DataFrame)):
        raise InputError("Only a grid can be refined, and not samples or a search. Give its axes with --vary.")
    if scale_over is not None and (searches or isinstance(axes, pd.DataFrame)):
        raise InputError("Only a grid can be scaled over a wider one, and not samples or a search.")
    if (searches or refine) and (store is not None or execution.is_distributed):
        what = "A refined map" if refine else "A search for the best fit"
        raise InputError(
            f"{what} is many small sweeps, and a store or a cluster takes one whole one. "
            "Give axes with --vary, and no --refine."
        )
    if searches:
        mapper, result = _searched(problem, descent, within, execution)
        return result if report is False else with_report(result, mapper)
    starts = with_seeds(problem, checked_axes(problem, axes), descent, seeds)
    reference = (
        None
        if scale_over is None
        else map_plan(problem, _widened(problem, starts, scale_over), descent, within, refine)
    )
    plan = map_plan(problem, starts, descent, within, refine, reference)
    if store is not None:
        return stored_basins(store, plan, execution, bool(report))
    check_result_fits(plan, 1)
    mapper, rows = first_survey(plan, execution, "Mapping", refine)
    check_defined(problem, starts, rows["steps"].max(), (rows["status"] == Status.DIVERGED).all())
    result = labelled("basins", mapper, plan.axes, rows)
    return with_report(result, mapper) if report else result


def map_plan(
    problem: Problem,
    axes: Axes,
    descent: Descent | None,
    within: float | None,
    refine: bool,
    reference: Plan | None = None,
) -> Plan:
    if refine and within is not None:
        raise InputError("A refined map cannot count steps to converge, since most of its cells are never run.")
    if (
        within is None
        and not refine
        and any(name != "seed" and name not in problem.layout.index for name in axes.values)
    ):
        within = schema.WITHIN
    return make_plan(problem, axes, descent, within, refine=refine, reference=reference)


def _widened(problem: Problem, axes: Axes, wider: Mapping[str, Any]) -> Axes:
    values = axes_of(problem, wider).values
    if unknown := values.keys() - axes.values.keys():
        raise InputError(f"Cannot scale over {min(unknown)!r}: the axes are {listing(list(axes.values))}.")
    return checked_axes(problem, axes.values | values)


def needs_search(problem: Problem) -> bool:
    return isinstance(problem, Problem) and isinstance(problem.loss, LeastSquares) and not problem.ranges


def _searched(
    problem: Problem, descent: Descent | None, within: float | None, execution: Execution
) -> tuple[BasinMapper, xr.Dataset]:
    # Everything that can be refused is, before the search begins.
    own = {name: [value] for name, value in problem.start.items() if name not in problem.fixed}
    make_plan(problem, checked_axes(problem, own), descent or Descent("lm"), within)
    findings = search(problem, execution)
    axes, fitted = axes_of(problem, findings.starts), replace(problem, unset=frozenset())
    ours = replace(
        make_plan(fitted, axes, Descent("lm"), None if descent else within, ours=True), best_fit=findings.ordinary
    )
    plan = replace(make_plan(fitted, axes, descent, within), best_fit=findings.ordinary) if descent else ours
    if not plan.automatic:  # the search measures phases from the middle of the data, and this run from x = 0
        drawn = findings.starts.index > 0
        wrapped = with_wrapped_phases(problem, points_at(problem, axes.values, axes.size))[
            :, plan.evaluator.objective.free
        ]
        axes = axes_of(problem, findings.starts.mask(np.broadcast_to(drawn[:, None], wrapped.shape), wrapped))
        plan = replace(plan, axes=axes)
    mapper, rows = first_survey(plan, execution, "Mapping")
    if descent:  # the best minima are listed even if the user's optimiser cannot hold them
        helper = BasinMapper(ours, execution)
        mapper.absorb(helper, helper.run(axes_of(problem, findings.starts[~findings.sampled]), "Certifying"))

    is_scan = findings.record["sample"]["kind"] == "scan"
    result = labelled("basins", mapper, axes, rows, findings.sampled, findings.space if is_scan else None)
    first, *others = map(schema.axis_for, _by_importance(findings, result["basin"].values))
    settings = schema.settings(result) | {"axes": [*others[:1], first, *others[1:]], "search": findings.record}
    return mapper, schema.stamped(result.assign(sampled=("start", findings.sampled)), "basins", settings)


def _by_importance(findings: SearchResult, basin: np.ndarray) -> list[str]:
    """Frequencies first, and solved parameters last. Otherwise, by how well its start foretells a run's success."""
    sample, best = findings.starts[findings.sampled], basin[findings.sampled] == 0

    def rank(name: str) -> tuple[bool, bool, float]:
        bins = np.array_split(best[np.argsort(sample[name].to_numpy())], min(_BINS, len(best)) or 1)
        telling = np.var([part.mean() for part in bins]) if len(best) else 0.0
        solved = name in findings.record["solved"]
        return name not in findings.record["frequencies"], solved, 0.0 if solved else -float(telling)

    return sorted(findings.starts.columns, key=rank)
