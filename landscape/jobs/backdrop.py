"""The piece of landscape on which paths are drawn."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from landscape.errors import InputError
from landscape.fitting.default_axes import frequencies_to_scan
from landscape.fitting.frequencies import scannable_waves
from landscape.formulas.centring import Centring
from landscape.jobs.grid import grid
from landscape.planning.plan import Plan
from landscape.problems.adapting import centred
from landscape.problems.problem import Problem
from landscape.results import schema
from landscape.sweep.axes import axis_values
from landscape.sweep.execution import Execution

type Plane = Mapping[str, tuple[float, float] | None] | Sequence[str] | None
Spans = dict[str, tuple[float, float] | None]

_WORK = 4e7  # points of the landscape × rows of data
_SIDES = (48, 200)


class Trails(NamedTuple):
    """What is to be drawn on it."""

    params: np.ndarray
    """By path and step, in the user's own parameters."""
    diverged: np.ndarray
    rank: np.ndarray
    """A slice goes through the end of the path with the least."""
    axes: list[str]
    """Those on which they were started."""


def checked_plane(problem: Problem, plane: Plane) -> Spans:
    given = (
        dict(plane) if isinstance(plane, Mapping) else dict.fromkeys([plane] if isinstance(plane, str) else plane or [])
    )
    if len(given) > 2:
        raise InputError(f"Paths are drawn on one or two parameters, not {len(given)}.")
    for name, span in given.items():
        problem.index_of(name)
        if span is not None and (len(ends := axis_values(schema.axis_for(name), span)) != 2 or ends[0] >= ends[1]):
            raise InputError(f"The range of {name} on the plane must be a low value and a higher one.")
    return given


def backdrop_for(
    plan: Plan, trails: Trails, plane: Spans, profile: bool, execution: Execution, coarser: int = 1
) -> tuple[xr.DataArray, dict[str, Any]]:
    """The loss around the paths, and the record of what it shows."""
    problem, names = plan.problem, plan.problem.layout.names
    unit = np.ones(len(names))
    unit[plan.free] = plan.scales.unit
    sane = _before_blowing_up(trails.params, trails.diverged, unit)
    plane = plane or dict.fromkeys(_telling_parameters(problem, trails.axes, sane, unit))

    side = int(np.clip(np.sqrt(_WORK / (problem.points or 1)), *_SIDES)) // (2 if profile else 1) // coarser
    axes = {}
    for name, span in plane.items():
        low, high = span or _span(
            sane[:, :, problem.index_of(name)], unit[problem.index_of(name)], problem.ranges.get(name)
        )
        low, high = np.clip([low, high], *problem.limits[:, problem.index_of(name)])
        wanted = max(
            side if len(plane) == 2 else 3 * side, min(2 * frequencies_to_scan(problem, name, low, high), 8 * side)
        )
        axes[name] = np.linspace(low, high, wanted)

    anchor = _anchor(trails.rank, sane, unit, [problem.index_of(name) for name in plane])
    working, centring = problem, Centring()
    if plan.automatic and not profile:  # a raw phase would turn each well into stripes
        working, centring = centred(replace(problem, fixed=problem.fixed | plane.keys()))
    anchor = centring.to_centred(anchor)
    anchor[plan.free] *= np.abs(anchor / unit)[plan.free] > 1e-4  # rounding, really
    start = dict(zip(names, np.clip(anchor, *problem.limits) + 0.0, strict=True))
    loss = grid(working.start_at(start), axes, profile=profile, **asdict(execution))
    profiled = schema.settings(loss).get("profiled", [])
    untold = {*plane, *profiled, *(problem.fixed - set(map(schema.parameter_of, plan.axes.values)))}
    record = {
        "plane": list(plane),
        "profiled": profiled,
        "through": {name: float(start[name]) for name in names if name not in untold},
        "centred_phases": [wave.phase for wave in centring.waves],
    }
    return loss["loss"].rename(
        dict(zip(map(schema.axis_for, plane), schema.BACKDROP_DIMENSIONS[-len(plane) :], strict=True))
    ), record


def _before_blowing_up(paths: np.ndarray, diverged: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """The paths, with NaN from where a diverging run has left the picture."""
    size = np.maximum(np.abs(paths[:, :1]), unit)
    gone = ~(np.abs(paths - paths[:, :1]) <= 3 * size).all(axis=2) & diverged[:, None]
    return np.where(np.logical_or.accumulate(gone, axis=1)[:, :, None], np.nan, paths)


def _telling_parameters(problem: Problem, axes: list[str], paths: np.ndarray, unit: np.ndarray) -> list[str]:
    """The starts' own axes, then a wave's amplitude and frequency, then whatever moved furthest."""
    moved = (np.nanmax(paths, axis=(0, 1)) - np.nanmin(paths, axis=(0, 1))) / unit
    waves = [name for wave in scannable_waves(problem)[:1] for name in (wave.frequency, wave.amplitude)]
    varied = list(map(schema.parameter_of, axes))
    ranked = [*varied, *waves, *(problem.layout.names[index] for index in np.argsort(-moved, kind="stable"))]
    chosen = [name for name in dict.fromkeys(ranked) if name in problem.layout.index and name not in problem.fixed][:2]
    for order in (varied, waves[::-1], ["y", "x"]):
        if set(chosen) <= set(order):
            return [str(name) for name in order if name in chosen]
    return sorted(map(str, chosen))


def _span(values: np.ndarray, unit: float, usual: tuple[float, float] | None) -> tuple[float, float]:
    low, high = np.nanmin(values), np.nanmax(values)
    if len(values) > schema.FEW_RUNS:  # a few strays must not shrink the swarm
        low = min(values[:, 0].min(), np.quantile(np.nanmin(values, axis=1), 0.02))
        high = max(values[:, 0].max(), np.quantile(np.nanmax(values, axis=1), 0.98))
    margin = (
        max(0.1 * (high - low), 2 * unit - (high - low) / 2)
        if len(values) <= schema.FEW_RUNS
        else 0.03 * (high - low) or unit
    )
    if usual is None:
        return low - margin, high + margin
    return min(low - 0.03 * np.ptp(usual), usual[0]), max(high + 0.03 * np.ptp(usual), usual[1])


def _anchor(rank: np.ndarray, paths: np.ndarray, unit: np.ndarray, plane: list[int]) -> np.ndarray:
    """Where the best run ended. Of those that tie, it is the one that strayed least from the plane."""
    ends = np.where(np.isnan(paths[:, -1]), paths[:, 0], paths[:, -1])
    strayed = np.delete(((ends - paths[:, 0]) / unit) ** 2, plane, axis=1).sum(axis=1)
    return ends[np.lexsort([strayed, rank])[0]]
