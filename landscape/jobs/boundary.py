"""Finding every change of basin along a line, and narrowing all of them together."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from landscape.errors import InputError
from landscape.fitting.default_axes import frequencies_to_scan
from landscape.jobs.inputs import checked_axes, result_bytes, with_seeds
from landscape.labels import crossings
from landscape.labels.labeller import Labeller
from landscape.labels.stages import map_basins
from landscape.optimisers.descent import Descent
from landscape.planning.plan import make_plan
from landscape.planning.run_spec import specify_runs
from landscape.problems.problem import Problem, check_is_problem
from landscape.results.kinds import BOUNDARY
from landscape.results.schema import axis_for
from landscape.results.shares import shares
from landscape.results.status import basin_of, flag_attributes, outcomes, status_of
from landscape.sweep.axes import WHOLE_NUMBER_AXES, Axes, axis_values, check_memory
from landscape.sweep.execution import Execution

SCAN = 1024
MAX_BRACKETS = 2000  # a fractal boundary has no end of them
_RUNS_PER_ROUND = 512
_ROUNDS, _ROUNDS_WITH_SEEDS = 12, 3
_TOLERANCE = 1e-6  # of the range, unless one is given


def boundary(
    problem: Problem,
    line: Mapping[str, Any],
    descent: Descent | None = None,
    *,
    seeds: int | None = None,
    tolerance: float | None = None,
    block_size: int | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> xr.Dataset:
    """Find every change of outcome along one axis.

    Args:
        problem, descent: As for `basins`.
        line: `{name: (low, high)}`, or `{name: values}` to choose the first scan yourself.
        seeds: Runs each start with so many. A bracket is then the band where chance decides, and the result has their
            shares.
        tolerance: The width to which brackets are narrowed. By default a millionth of the range.
        block_size, threads, progress: As for `basins`.

    Returns:
        The Dataset of `basins`, and for each boundary its `low`, `high` and `crossing`, and the basin on either side.

    >>> import landscape as ls
    >>> edges = ls.boundary(ls.sinusoid(), {"b": (1, 1.7)}, ls.Descent(learning_rate=0.01))
    >>> edges.crossing.values.round(2).tolist(), edges.basin_below.values.tolist()
    ([1.47], [0])
    """
    name, scan = _first_scan(problem, line, seeds)
    if tolerance is not None and not 0 < tolerance < math.inf:
        raise InputError(f"The tolerance must be a number above 0, not {tolerance}.")
    execution = Execution(block_size, threads, progress)
    spec = specify_runs(problem, with_seeds(problem, checked_axes(problem, {name: scan}), descent, seeds), descent)
    execution.check_fits(spec.axes.size, result_bytes(spec, 3))
    others = {key: values for key, values in spec.axes.values.items() if key != name}
    # Later rounds may be far larger than a coarse first scan, and all use the same tiles.
    plan = make_plan(spec, runs=max(spec.axes.size, _RUNS_PER_ROUND))
    mapper, rows = map_basins(Labeller.of(plan), execution, "Scanning")

    def by_start(flat: np.ndarray) -> np.ndarray:
        return flat.reshape(-1, seeds or 1, *flat.shape[1:])

    def outcome() -> np.ndarray:
        return by_start(outcomes(mapper.basins_of(rows["sighting"]), rows["status"]))

    values, cell = scan, float(np.diff(scan).min())
    finest = (tolerance or _TOLERANCE * float(np.ptp(scan)), 2 * float(np.finfo(mapper.plan.descender.dtype).eps))
    for _ in range(_ROUNDS_WITH_SEEDS if seeds else _ROUNDS):
        fresh = _next_starts(values, outcome(), cell, finest, bool(seeds))
        if not len(fresh):
            break
        more = mapper.run(Axes({name: fresh, **others}), "Narrowing")
        order = np.argsort(np.concatenate([values, fresh]))
        values = np.concatenate([values, fresh])[order]
        merged = {key: by_start(np.concatenate([rows[key], more[key]]))[order] for key in rows}
        rows = {key: column.reshape(-1, *column.shape[2:]) for key, column in merged.items()}

    found = (
        crossings.bands(values, outcome()) if seeds else crossings.brackets(values, outcome()[:, 0], cell, finest[0])
    )
    counted = np.repeat(np.isin(values, scan), seeds or 1)  # narrowing crowds the starts near boundaries
    result = mapper.result(BOUNDARY, Axes({name: values, **others}), rows, counted).assign(_table(found))
    return result.assign(shares(result)) if seeds else result


def _first_scan(problem: Problem, line: Mapping[str, Any], seeds: int | None) -> tuple[str, np.ndarray]:
    if not isinstance(line, Mapping) or len(line) != 1:
        raise InputError("A boundary is found along one axis, such as b from 0.3 to 1.7. Set the others as starts.")
    [(name, given)] = line.items()
    check_is_problem(problem)
    name = axis_for(name) if name in problem.layout.index else name
    if name in WHOLE_NUMBER_AXES:
        raise InputError(f"{name} takes whole numbers, so there is nothing to narrow. Map it with basins.")
    if problem.is_held(name):
        raise InputError(f"The minima move with {name}, so no two values of it share a basin. Map it with basins.")
    if name in ("low", "high"):
        raise InputError(f"The line cannot be called {name!r}, because brackets use that name. Rename the parameter.")
    values = np.unique(axis_values(name, given))
    if len(values) < 2:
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


def _round_numbers(low: float, high: float, count: int) -> np.ndarray:
    """At least `count` values with a round step, since shares are read from a table."""
    widest = (high - low) / count
    power = 10.0 ** math.floor(math.log10(widest))
    step = max(power * factor for factor in (1, 2, 2.5, 5) if power * factor <= widest * (1 + 1e-9))
    inner = _tidy(step * np.arange(math.ceil(low / step + 0.2), math.floor(high / step - 0.2) + 1))
    return np.unique(np.concatenate([[low], inner, [high]]))


def _tidy(values: np.ndarray) -> np.ndarray:
    return np.array([float(f"{value:.14g}") for value in values])


def _next_starts(
    values: np.ndarray, outcome: np.ndarray, cell: float, finest: tuple[float, float], seeded: bool
) -> np.ndarray:
    """Starts that cut up each gap that is still too wide. `finest` is an absolute width and a relative one."""
    if seeded:
        steep = crossings.steep_cells(outcome)
        low, high = values[steep], values[steep + 1]
    else:
        low, high, *_ = crossings.brackets(values, outcome[:, 0], cell, finest[0])
    wide = high - low > np.maximum(finest[0], finest[1] * np.maximum(np.abs(low), np.abs(high)))
    if not wide.any() or len(low) > MAX_BRACKETS:
        return np.zeros(0)
    parts = 5 if seeded else max(4, _RUNS_PER_ROUND // int(wide.sum()))
    cuts = np.linspace(low[wide], high[wide], parts + 1)[1:-1].ravel()
    return np.setdiff1d(_tidy(cuts) if seeded else cuts, values)


def _table(found: crossings.Crossings) -> xr.Dataset:
    variables: dict[str, Any] = {name: ("boundary", getattr(found, name)) for name in ("low", "high", "crossing")}
    for side, outcome in {"below": found.below, "above": found.above}.items():
        variables[f"basin_{side}"] = ("boundary", basin_of(outcome))
        variables[f"status_{side}"] = ("boundary", status_of(outcome), flag_attributes())
    return xr.Dataset(variables)
