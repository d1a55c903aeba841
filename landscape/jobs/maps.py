"""The steps that sweeps share."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import xarray as xr

from landscape.errors import InputError
from landscape.jobs.inputs import points_at
from landscape.labels.faults import check_rows, check_slopes
from landscape.labels.mapper import BasinMapper
from landscape.labels.refine import Rows, refinements
from landscape.planning.plan import Plan
from landscape.problems.problem import Problem
from landscape.results.schema import stamped
from landscape.results.shares import wilson_interval
from landscape.sweep.axes import Axes, check_memory
from landscape.sweep.evaluator import Evaluator
from landscape.sweep.executor import Execution, gather, sweep

ATTEMPTS = 4


class Work(NamedTuple):
    """A job whose rows are its result, and what the executor needs to know to cut it into blocks."""

    job: Callable[[np.ndarray], Rows]
    tile: int
    bytes_each: int
    title: str
    lightness: int = 1
    is_heavy: bool = False
    """Then blocks are many and small, so that the threads end together and the progress shows."""

    def gathered(self, axes: Axes, execution: Execution) -> xr.Dataset:
        return axes.dataset(self.rows(axes, execution))

    def rows(self, axes: Axes, execution: Execution) -> Rows:
        sizes = {name: value for name, value in self._asdict().items() if name != "job"}
        return gather(sweep(self.job, axes, execution, **sizes), axes.size)


def labelled(
    kind: str,
    mapper: BasinMapper,
    axes: Axes,
    rows: dict[str, np.ndarray],
    counted: np.ndarray | None = None,
    space: int | None = None,
) -> xr.Dataset:
    """A mapper's runs and minima. Shares are of the `counted` runs, or of the `space` that they stand for."""
    result = mapper.labels(axes, rows)
    basin = result["basin"].values.ravel()[slice(None) if counted is None else counted]
    result = with_minima(result, mapper, mapper.counts(basin), space or basin.size, axes.paired and space is None)
    return stamped(result, kind, mapper.settings(rows["steps"].max()))


def with_minima(
    result: xr.Dataset, mapper: BasinMapper, counts: np.ndarray, total: int, with_interval: bool
) -> xr.Dataset:
    result = result.assign(mapper.minima(counts, total))
    if not with_interval:
        return result
    low, high = wilson_interval(result["minimum_share"].values, max(total, 1))
    return result.assign(minimum_share_low=("minimum", low), minimum_share_high=("minimum", high))


def rate_was_too_high(mapper: BasinMapper) -> bool:
    plan = mapper.plan
    return plan.automatic and plan.behaviour.follows_flow and mapper.extremes.sharpest_not_held > plan.sharpest


def surveys(plan: Plan, execution: Execution, title: str, refine: bool) -> Iterator[tuple[BasinMapper, Axes, Rows]]:
    """Label the plan's own axes, and yield each stage on the way.

    If our rate was too high for a minimum that the probe missed, start again lower.
    """
    for tries_left in reversed(range(ATTEMPTS)):
        mapper = BasinMapper(plan, execution)
        for axes, rows in refinements(mapper, title) if refine else [(plan.axes, mapper.run(plan.axes, title))]:
            if tries_left and rate_was_too_high(mapper):
                break
            yield mapper, axes, rows
        else:
            return
        plan = replace(plan, sharpest=mapper.extremes.sharpest_not_held)


def first_survey(plan: Plan, execution: Execution, title: str, refine: bool = False) -> tuple[BasinMapper, Rows]:
    [(mapper, _, rows)] = deque(surveys(plan, execution, title, refine), maxlen=1)
    return mapper, rows


def result_bytes(plan: Plan, samples: int) -> int:
    losses = 3 if plan.problem.penalty else 1
    return 8 * (plan.problem.layout.size + losses) * samples + (40 if plan.within else 24)


def check_result_fits(plan: Plan, samples: int) -> None:
    check_memory(plan.axes.size, result_bytes(plan, samples))


def check_defined(problem: Problem, starts: Axes, most_steps: int, all_diverged: bool) -> None:
    if starts.size == 1 or most_steps or not all_diverged:
        return
    losses = Evaluator.of(problem, 64).plain.losses(points := points_at(problem, starts.sample(64), 64))
    if not np.isfinite(losses).any():
        check_rows(problem, points)
        raise InputError(
            "The loss is NaN or infinite at every start. Look for a logarithm, a root, a power or a division that is "
            "out of range there, and try other starts."
        )
    check_slopes(problem, points[np.isfinite(losses)])
