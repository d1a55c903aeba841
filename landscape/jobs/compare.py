"""Several optimisers from the same starts, with one set of minima."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import xarray as xr

from landscape.errors import InputError
from landscape.jobs.inputs import GivenAxes, checked_axes, noisiest, with_seeds
from landscape.jobs.maps import check_result_fits, first_survey
from landscape.optimisers.descent import Descent
from landscape.planning.plan import Plan, make_plan
from landscape.problems.problem import Problem
from landscape.results.schema import WITHIN, stamped
from landscape.sweep.axes import Axes
from landscape.sweep.executor import Execution

Descents: TypeAlias = Mapping[str, Descent] | Sequence[Descent]

MAX_OPTIMISERS = 12
_SIDE = 96


def compare(
    problem: Problem,
    axes: GivenAxes,
    descents: Descents,
    *,
    seeds: int | None = None,
    within: float | None = None,
    block_size: int | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> xr.Dataset:
    """`basins` for each optimiser, along a first dimension `optimizer`. `ls.scores` sums the result up.

    `descents` is a list, or a dict by the names that you want them shown under.

    >>> import landscape as ls
    >>> rivals = {"plain": ls.Descent("sgd", 0.01), "heavy ball": ls.Descent("sgd", 0.01, momentum=0.7)}
    >>> ls.compare(ls.sinusoid(), {"b": [1.2, 2]}, rivals).basin.values.tolist()
    [[0, 1], [0, 1]]
    """
    execution, rivals = Execution(block_size, threads, progress), named(descents)
    starts = checked_axes(problem, axes, _SIDE)
    starts = with_seeds(problem, starts, noisiest(problem, rivals.values()), seeds) if seeds is not None else starts
    result, settings, _ = side_by_side(plans_for(problem, starts, rivals, within), execution)
    return stamped(result, "comparison", settings)


def named(descents: Descents) -> dict[str, Descent]:
    """The optimisers by name. Those in a list are named for what tells them apart."""
    items = list(descents.values()) if isinstance(descents, Mapping) else descents
    if not isinstance(items, Sequence) or not items or not all(isinstance(item, Descent) for item in items):
        raise InputError("Give the optimisers as a list or a dict of ls.Descent.")
    if len(items) > MAX_OPTIMISERS:
        raise InputError(f"Up to {MAX_OPTIMISERS} optimisers can be compared, not {len(items)}. Vary an axis instead.")
    if isinstance(descents, Mapping):
        return {str(name): descent for name, descent in descents.items()}
    names = [_name_among(descent, items) for descent in items]
    return {
        name if names.count(name) == 1 else f"{name} ({names[: place + 1].count(name)})": items[place]
        for place, name in enumerate(names)
    }


def _name_among(descent: Descent, others: Sequence[Descent]) -> str:
    def settings(item: Descent) -> dict[str, Any]:
        return {**item.arguments, **{key: getattr(item, key) for key in ("batch_size", "schedule", "steps", "seed")}}

    namesakes = [settings(other) for other in others if other.name == descent.name]
    telling = [
        f"{key.replace('_', ' ')} {value if isinstance(value, str) else f'{value:g}'}"
        for key, value in settings(descent).items()
        if isinstance(value, int | float | str) and value and any(other.get(key) != value for other in namesakes)
    ]
    return ", ".join([descent.name, *telling])


def plans_for(problem: Problem, axes: Axes, descents: dict[str, Descent], within: float | None) -> dict[str, Plan]:
    within = WITHIN if within is None else within
    plans = {name: make_plan(problem, axes, descent, within) for name, descent in descents.items()}
    if problem.unset and len({plan.automatic for plan in plans.values()}) > 1:
        # An automatic run would take its unset values from the data, and so start somewhere else.
        return plans_for(replace(problem, unset=frozenset()), axes, descents, within)
    check_result_fits(next(iter(plans.values())), 2 * len(plans))
    return plans


def side_by_side(plans: dict[str, Plan], execution: Execution) -> tuple[xr.Dataset, dict[str, Any], list[Plan]]:
    """The labelled runs of every plan, their settings, and the plans as they were run in the end."""
    surveys, rows = zip(*(first_survey(plan, execution, "Mapping") for plan in plans.values()), strict=True)
    first = surveys[0]
    for mapper, its_rows in zip(surveys[1:], rows[1:], strict=True):
        first.absorb(mapper, its_rows)
    result = stacked([first.labels(first.plan.axes, its_rows) for its_rows in rows], list(plans))
    settings = [mapper.settings(its_rows["steps"].max()) for mapper, its_rows in zip(surveys, rows, strict=True)]
    descents = {name: record.pop("descent") for name, record in zip(plans, settings, strict=True)}
    result = result.assign(first.minima(first.counts(result["basin"].values), result["basin"].size))
    return result, settings[0] | {"descents": descents}, [mapper.plan for mapper in surveys]


def stacked(parts: list[xr.Dataset], names: list[str]) -> xr.Dataset:
    together = xr.concat(parts, "optimizer", data_vars="all", coords="minimal", compat="override", join="override")
    return together.assign_coords(optimizer=names)
