"""How the minima, and their shares of the starts, move with a constant of the loss or a setting of the optimiser."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from landscape.errors import InputError, listing, worded
from landscape.jobs.basins import basins, needs_search
from landscape.jobs.given_minima import flow_labeller, sampled_starts, searched_fit
from landscape.jobs.inputs import GivenAxes, checked_axes, one_axis
from landscape.labels.credit import clock_for
from landscape.optimisers.descent import Descent
from landscape.planning.plan import make_plan
from landscape.planning.run_spec import PREFIX, RunSpec, specify_runs
from landscape.problems.problem import Problem
from landscape.progress import progress as progress_bar
from landscape.results import schema
from landscape.results.kinds import CONTINUATION
from landscape.results.settings import Settings
from landscape.results.status import Status
from landscape.sweep.axes import WHOLE_NUMBER_AXES, Axes
from landscape.sweep.minimise import follow_flow
from landscape.topology.branches import SEED_PLACE, Branches, Changes, changes

MAX_VALUES = 2000  # each is a sweep
SIDE = 64
"""Of the default map, which is made for each value."""
_SCANNED_RUNS = 256
_CURVE_POINTS = 128
_FAILURES = [status for status in Status if status != Status.MINIMUM]
_OWN_NAMES = ("branch", "fold", "switch", "limit", "curve", "failure")


class _Map(NamedTuple):
    """What is kept of the sweep at one value."""

    problem: Problem
    params: np.ndarray
    shares: np.ndarray
    failures: np.ndarray
    """The share of each status but `minimum`."""
    starts: np.ndarray
    best_fit: np.ndarray | None
    settings: Settings


def continuation(
    problem: Problem,
    along: Mapping[str, Any],
    axes: GivenAxes = None,
    descent: Descent | None = None,
    *,
    threads: int | None = None,
    progress: bool | None = None,
) -> xr.Dataset:
    """Follow each minimum, and its share of the starts, as a constant or a setting of the optimiser changes.

    Args:
        problem, descent, threads, progress: As for `basins`.
        along: `{name: values}`, for a penalty's constant, a fixed parameter, an argument of the optimiser or
            `batch_size`.
        axes: The starts, which are mapped at each value. By default they are those of `basins`, on a coarser grid.

    Returns:
        A Dataset with `branch_params`, `branch_loss` and `branch_share`, by value and branch, which are NaN where the
        branch is absent. Branches end at `fold_at`, another becomes the best at `switch_at`, and the optimiser's hold
        on one changes at `limit_at`.

    >>> import landscape as ls
    >>> wells = ls.Problem(lambda p, _: (p["x"] ** 2 - 1) ** 2 + p["t"] * p["x"], {"x": 0.0, "t": 0.0}).fix(t=0)
    >>> tracks = ls.continuation(wells, {"t": [0.5, 1, 2]}, {"x": [-1.5, -0.5, 0.5, 1.5]})
    >>> tracks.fold_at.values.round(6).tolist(), tracks.branch_share.values[:, 1].tolist()
    ([1.539601], [0.5, 0.5, nan])
    """
    name, given = one_axis(problem, along, "A continuation follows one axis, such as w from 0 to 0.1.")
    values, is_constant = np.unique(given), problem.is_held(name)
    _check(problem, name, values, axes)
    at_first = problem.start_at({name: values[0]}) if is_constant else problem
    if axes is None and not needs_search(problem):
        axes = _as_given(checked_axes(at_first, None, SIDE))
    own = {schema.axis_for(key): [value] for key, value in at_first.start.items() if key not in problem.fixed}
    spec = specify_runs(at_first, checked_axes(at_first, own | {name: values}), descent)

    maps = []
    with progress_bar("Mapping", progress) as show:
        for value in values.tolist():
            case = problem.start_at({name: value}) if is_constant else problem
            optimiser = descent if is_constant else _with_setting(spec.descent, name, value)
            maps.append(_kept(case, basins(case, axes, optimiser, report=False, threads=threads, progress=False)))
            show(len(maps) / len(values))
    return _followed(spec, name, values, maps).sel({name: given})


def _check(problem: Problem, name: str, values: np.ndarray, axes: GivenAxes) -> None:
    if name in problem.layout.index and not problem.is_held(name):
        fix = worded(f"fix({schema.parameter_of(name)}=...)", f"--fix {schema.parameter_of(name)}")
        raise InputError(
            f"{name} is a free parameter, and neither a constant nor a setting of the optimiser, so no minimum moves "
            f"with its start. Hold it with {fix}, or map its starts with basins."
        )
    if name == "seed":
        raise InputError("A seed is neither a constant nor a setting with an order. Map seeds with basins.")
    if name.partition("_")[0] in _OWN_NAMES and name in problem.layout.index:
        raise InputError(f"The axis cannot be called {name!r}: the result's names begin with {listing(_OWN_NAMES)}.")
    if not 2 <= len(values) <= MAX_VALUES:
        raise InputError(
            f"A continuation takes from 2 to {MAX_VALUES:,} distinct values of {name}, not {len(values):,}."
        )
    varied = [] if axes is None else list(checked_axes(replace(problem, unset=frozenset()), axes).values)
    if name in varied:
        raise InputError(f"{name} is followed, so it cannot be an axis of the starts too.")
    if others := [axis for axis in varied if problem.is_held(axis)]:
        raise InputError(
            f"{others[0]} would move the minima too, and they are followed along {name} alone. Fix its value."
        )


def _as_given(axes: Axes) -> GivenAxes:
    if not axes.paired:
        return axes.values
    table = pd.DataFrame(axes.values)
    table.attrs["sampling"] = axes.sampling
    return table


def _with_setting(descent: Descent, name: str, value: float) -> Descent:
    if name in WHOLE_NUMBER_AXES:
        return replace(descent, batch_size=int(value))
    return replace(descent, arguments={**descent.arguments, name.removeprefix(PREFIX): value})


def _kept(problem: Problem, result: xr.Dataset) -> _Map:
    status = result["status"].values[result["sampled"].values] if "sampled" in result else result["status"].values
    counts, shares = np.bincount(status.ravel(), minlength=max(Status) + 1), result["minimum_share"].values
    # A search may have run only a part of the starts that its shares are of.
    failures = counts[_FAILURES] / max(counts[_FAILURES].sum(), 1) * max(1 - shares.sum(), 0)
    starts, params = sampled_starts(problem, result), result["minimum_params"].values
    return _Map(problem, params, shares, failures, starts, searched_fit(result), schema.settings(result))


def _followed(spec: RunSpec, name: str, values: np.ndarray, maps: list[_Map]) -> xr.Dataset:
    typical, problem = maps[int(SEED_PLACE * len(maps))], spec.problem
    labeller = flow_labeller(typical.problem, typical.starts, typical.best_fit)
    plan, index = labeller.plan, problem.index_of(name) if problem.is_held(name) else None
    branches = Branches(labeller, index, values.astype(float))
    numbers = branches.numbers(plan.centring.to_centred(np.vstack([item.params for item in maps])))
    shares, place = (
        np.zeros((len(maps), len(branches.found))),
        np.repeat(np.arange(len(maps)), [len(item.shares) for item in maps]),
    )
    np.add.at(shares, (place, numbers), np.concatenate([item.shares for item in maps]))
    shares = shares[:, branches.sort_best_first()]

    every = np.arange(len(branches.found))
    solved, ends = branches.at(every, values[:, None]), branches.spans()
    # Close together near a branch's ends, where it turns, and otherwise spaced like the values.
    places = np.interp(ends, values, np.arange(len(values)))
    places = places[:, :1] + np.diff(places) * np.sin(np.linspace(0, np.pi / 2, _CURVE_POINTS)) ** 2
    along = np.clip(np.interp(places, np.arange(len(values)), values), ends[:, :1], ends[:, 1:])
    curves, by_value, by_step = branches.at(every[:, None], along), (name, "branch"), ("branch", "curve_step")
    variables = {
        "branch_params": ((*by_value, "parameter"), plan.centring.to_raw(solved.point)),
        "branch_loss": (by_value, solved.loss),
        "branch_share": (by_value, np.where(np.isnan(solved.loss), np.nan, shares)),
        "failure_share": ((name, "failure"), np.array([item.failures for item in maps])),
        "curve_at": (by_step, along),
        "curve_params": ((*by_step, "parameter"), plan.centring.to_raw(curves.point)),
        "curve_loss": (by_step, curves.loss),
    }
    coords = {name: values, "branch": every, "parameter": list(problem.layout.names)}
    result = xr.Dataset(variables | _folds(branches), coords | {"failure": [item.label for item in _FAILURES]})

    limits = None if spec.picks_rate or not spec.family.follows_flow else _limits(spec, name, branches)
    switches, found = branches.switches(), limits or Changes(*np.zeros((4, 0), int))
    result = result.assign(
        switch_at=("switch", switches.at),
        switch_from=("switch", switches.below),
        switch_to=("switch", switches.above),
        limit_at=("limit", found.at.astype(float)),
        limit_branch=("limit", found.subject),
        limit_held_below=("limit", found.below.astype(bool)),
    )
    return schema.stamped(result, CONTINUATION, _settings(typical.settings, name, has_limits=limits is not None))


def _folds(branches: Branches) -> dict[str, Any]:
    ends = np.array([[-1 if end is None else end for end in item.endings] for item in branches.found]).reshape(-1, 2)
    branch, side = np.nonzero(ends >= 0)
    order = np.argsort(branches.spans()[branch, side], kind="stable")
    branch, side = branch[order], side[order]
    plan = branches.labeller.plan
    points = np.reshape(
        [branches.found[b].points[-s] for b, s in zip(branch, side, strict=True)], (-1, plan.problem.layout.size)
    )
    return {
        "fold_at": ("fold", branches.spans()[branch, side]),
        "fold_branch": ("fold", branch),
        "fold_params": (("fold", "parameter"), plan.centring.to_raw(points)),
        "fold_loss": ("fold", plan.evaluator.losses(points)),
        "fold_vanishes": ("fold", side == 1),
        "fold_kind": ("fold", ends[branch, side].astype(np.int8)),
    }


def _limits(spec: RunSpec, name: str, branches: Branches) -> Changes | None:
    """Where each branch's sharpness crosses the greatest that the optimiser can hold."""
    if name in WHOLE_NUMBER_AXES:
        return None
    plan, centring = make_plan(spec, labelled=False, runs=_SCANNED_RUNS), branches.labeller.plan.centring

    def is_held(numbers: np.ndarray, values: np.ndarray) -> np.ndarray:
        points = centring.to_raw(branches.at(numbers, values).point).reshape(values.size, spec.problem.layout.size)
        sharpness = follow_flow(plan.evaluator, points, plan.scales, max_steps=1).eigenvalues.max(axis=1)
        stable = clock_for(plan, plan.unstarted({name: values.ravel()}, values.size)).stable
        return (sharpness < stable).reshape(values.shape)

    ends = branches.spans()
    return changes(is_held, np.clip(branches.scan, ends[:, :1], ends[:, 1:]))


def _settings(of_a_map: Settings, name: str, has_limits: bool) -> Settings:
    descent = of_a_map["descent"].copy()
    chosen = ["learning_rate"] * (descent["scaling"] == "automatic")  # anew for each value
    left_out = (name.removeprefix(PREFIX), *chosen)
    descent["arguments"] = {key: value for key, value in descent["arguments"].items() if key not in left_out}
    record = {"along": name, "has_limits": has_limits, "is_search": "search" in of_a_map}
    axes = [*of_a_map["axes"], name]
    return Settings(problem=of_a_map["problem"], axes=axes, descent=descent, continuation=record)
