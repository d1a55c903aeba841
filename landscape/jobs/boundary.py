"""Every change of basin on a line, or on one for each value of a second axis."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from landscape.errors import InputError, option
from landscape.fitting.default_axes import frequencies_to_scan
from landscape.jobs.inputs import checked_axes, one_axis, result_bytes, with_seeds
from landscape.labels import crossings
from landscape.labels.labeller import Labeller
from landscape.labels.stages import map_basins
from landscape.optimisers.descent import Descent
from landscape.planning.plan import make_plan
from landscape.planning.run_spec import specify_runs
from landscape.problems.problem import Problem
from landscape.results.kinds import BOUNDARY, EDGES
from landscape.results.schema import with_settings
from landscape.results.settings import Settings
from landscape.results.shares import shares
from landscape.results.status import MISSING, basin_of, flag_attributes, status_of
from landscape.sweep.axes import WHOLE_NUMBER_AXES, Axes, check_memory
from landscape.sweep.execution import Execution
from landscape.topology.branches import Branches
from landscape.topology.narrowing import RUNS_PER_ROUND, Lines, tidy

SCAN = 1024
_STOPS = 33  # values of a constant, through which its minima are followed
_TOLERANCE = 1e-6  # of the range, unless one is given


def boundary(
    problem: Problem,
    line: Mapping[str, Any],
    descent: Descent | None = None,
    *,
    along: Mapping[str, Any] | None = None,
    seeds: int | None = None,
    tolerance: float | None = None,
    block_size: int | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> xr.Dataset:
    """Find every change of outcome on a line, or the curves that those trace along a second axis.

    Args:
        problem, descent: As for `basins`.
        line: `{name: (low, high)}`, or `{name: values}` to choose the first scan yourself.
        along: `{name: values}`, for a setting of the optimiser, a constant or another parameter. The line is searched
            at each value. Where the line or this is a constant, a basin keeps its number as its minimum moves.
        seeds: Runs each start with so many. A bracket is then the band where chance decides, and the result has their
            shares.
        tolerance: The width to which brackets are narrowed. By default a millionth of the range.
        block_size, threads, progress: As for `basins`.

    Returns:
        The Dataset of `basins`, and for each boundary its `low`, `high` and `crossing`, and the basin on either side.
        With `along`, those are by its value too, and NaN fills up the shorter rows. A fractal edge is then one band,
        with a `crossing_count` above 1.

    >>> import landscape as ls
    >>> edges = ls.boundary(ls.sinusoid(), {"b": (1, 1.7)}, ls.Descent(learning_rate=0.01))
    >>> edges.crossing.values.round(2).tolist(), edges.basin_below.values.tolist()
    ([1.47], [0])
    """
    name, scan = _first_scan(problem, line, seeds)
    if tolerance is not None and not 0 < tolerance < math.inf:
        raise InputError(f"The tolerance must be a number above 0, not {tolerance}.")
    execution, second = Execution(block_size, threads, progress), _second_axis(problem, name, along)
    axes = with_seeds(problem, checked_axes(problem, second | {name: scan}), descent, seeds)
    spec = specify_runs(problem, axes, descent)
    execution.check_fits(axes.size, result_bytes(spec, 3))
    # Later rounds may be far larger than a coarse first scan, and all use the same tiles.
    plan = make_plan(spec, runs=max(axes.size, RUNS_PER_ROUND))
    mapper, rows = map_basins(Labeller.of(plan), execution, "Scanning")
    followed: Settings = {}
    for constant in filter(problem.is_held, axes.values):
        stops = np.unique(np.quantile(axes.values[constant], np.linspace(0, 1, _STOPS), method="nearest"))
        if len(stops) > 1:
            mapper.branches_of = Branches(mapper.labeller, problem.index_of(constant), stops).numbers
            followed = {"followed": constant}

    lines = Lines(mapper, name, tolerance or _TOLERANCE * float(np.ptp(scan)), rows)
    lines.narrow()
    if second:
        tables = [_table(found).assign(crossing_count=("boundary", counts)) for found, counts in lines.edges()]
        result = mapper.result(EDGES, axes, rows).assign(_stacked(tables, *second))
    else:
        [(values, rows)], [(found, _)] = lines.runs, lines.edges()
        counted = np.repeat(np.isin(values, scan), seeds or 1)  # narrowing crowds the starts near boundaries
        result = mapper.result(BOUNDARY, Axes(axes.values | {name: values}), rows, counted).assign(_table(found))
        result = result.assign(shares(result)) if seeds else result
    return with_settings(result, followed)


def _first_scan(problem: Problem, line: Mapping[str, Any], seeds: int | None) -> tuple[str, np.ndarray]:
    name, given = one_axis(
        problem, line, "A boundary is found along one axis, such as b from 0.3 to 1.7. Set the others as starts."
    )
    if name in WHOLE_NUMBER_AXES:
        raise InputError(f"{name} takes whole numbers, so there is nothing to narrow. Map it with basins.")
    _check_name(name)
    if len(values := np.unique(given)) < 2:
        raise InputError(f"The range of {name} is empty: both of its ends are {values[0]:g}.")
    if len(values) > 2:
        return name, values
    low, high = values
    count = int(np.clip(64 * SCAN // (seeds or 1), 40, SCAN))
    count = max(count, 2 * frequencies_to_scan(problem, name, low, high))
    check_memory(count, 100)
    if name == "learning_rate" and low > 0:
        return name, np.geomspace(low, high, count)
    return name, np.linspace(low, high, count) if seeds is None else _round_numbers(low, high, count)


def _second_axis(problem: Problem, line: str, along: Mapping[str, Any] | None) -> dict[str, np.ndarray]:
    if along is None:
        return {}
    name, values = one_axis(problem, along, f"{option('along')} is one axis, such as momentum from 0 to 0.9.")
    _check_name(name)
    if name == line:
        raise InputError(f"{name} is the line itself, and {option('along')} needs another axis.")
    if name == "seed":
        raise InputError(f"Seeds have no order for an edge to follow. Give {option('seeds')} for the band of chance.")
    if problem.is_held(name) and problem.is_held(line):
        raise InputError(f"The minima move with both {line} and {name}, and are followed along one constant at a time.")
    return {name: values}


def _check_name(name: str) -> None:
    if name in ("low", "high", "crossing_count"):
        raise InputError(f"An axis cannot be called {name!r}, because brackets use that name. Rename the parameter.")


def _round_numbers(low: float, high: float, count: int) -> np.ndarray:
    """At least `count` values with a round step, since shares are read from a table."""
    widest = (high - low) / count
    power = 10.0 ** math.floor(math.log10(widest))
    step = max(power * factor for factor in (1, 2, 2.5, 5) if power * factor <= widest * (1 + 1e-9))
    inner = tidy(step * np.arange(math.ceil(low / step + 0.2), math.floor(high / step - 0.2) + 1))
    return np.unique(np.concatenate([[low], inner, [high]]))


def _table(found: crossings.Crossings) -> xr.Dataset:
    variables: dict[str, Any] = {name: ("boundary", getattr(found, name)) for name in ("low", "high", "crossing")}
    for side, outcome in {"below": found.below, "above": found.above}.items():
        variables[f"basin_{side}"] = ("boundary", basin_of(outcome))
        variables[f"status_{side}"] = ("boundary", status_of(outcome), flag_attributes())
    return xr.Dataset(variables)


def _stacked(tables: list[xr.Dataset], name: str) -> xr.Dataset:
    """Lines that have fewer edges than the most are filled up with none."""
    fills = {"crossing_count": 0} | {
        f"{part}_{side}": fill for part, fill in (("basin", -1), ("status", MISSING)) for side in ("below", "above")
    }
    numbered = [table.assign_coords(boundary=np.arange(table.sizes["boundary"])) for table in tables]
    stack = xr.concat(numbered, name, join="outer", fill_value=fills).drop_vars("boundary")
    return stack.assign(
        {key: stack[key].assign_attrs(flag_attributes(with_missing=True)) for key in fills if "status" in key}
    )
