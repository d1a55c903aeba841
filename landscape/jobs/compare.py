"""Several optimisers from the same starts, with one set of minima."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import xarray as xr

from landscape.errors import InputError
from landscape.jobs.inputs import GivenAxes, checked_axes, noisiest, result_bytes, with_seeds
from landscape.labels.labeller import Labeller
from landscape.labels.stages import map_basins
from landscape.optimisers.descent import Descent
from landscape.planning.plan import Plan, make_plan
from landscape.planning.run_spec import RunSpec, specify_runs
from landscape.problems.problem import Problem
from landscape.results.kinds import COMPARISON
from landscape.results.schema import WITHIN, stamped
from landscape.results.settings import Settings
from landscape.sweep.axes import Axes
from landscape.sweep.execution import Execution

type Descents = Mapping[str, Descent] | Sequence[Descent]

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
    """Run several optimisers from the same starts, with one numbering of the minima.

    Args:
        problem, axes, seeds, within: As for `basins`. `within` is 1e-4 unless given.
        descents: A list of `Descent`, or a dict by the names that you want them shown under.
        block_size, threads, progress: As for `basins`.

    Returns:
        The Dataset of `basins`, with a first dimension `optimizer`. `ls.scores` sums it up.

    >>> import landscape as ls
    >>> rivals = {"plain": ls.Descent("sgd", 0.01), "heavy ball": ls.Descent("sgd", 0.01, momentum=0.7)}
    >>> ls.compare(ls.sinusoid(), {"b": [1.2, 2]}, rivals).basin.values.tolist()
    [[0, 1], [0, 1]]
    """
    execution, rivals = Execution(block_size, threads, progress), named(descents)
    starts = checked_axes(problem, axes, _SIDE)
    starts = with_seeds(problem, starts, noisiest(problem, rivals.values()), seeds) if seeds is not None else starts
    result, settings, _ = side_by_side(specs_for(problem, starts, rivals, within), execution)
    return stamped(result, COMPARISON, settings)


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


def specs_for(problem: Problem, axes: Axes, descents: dict[str, Descent], within: float | None) -> dict[str, RunSpec]:
    specs = {
        name: specify_runs(problem, axes, descent, WITHIN if within is None else within)
        for name, descent in descents.items()
    }
    if problem.unset and len({spec.automatic for spec in specs.values()}) > 1:
        # An automatic run would take its unset values from the data, and so start somewhere else.
        return specs_for(replace(problem, unset=frozenset()), axes, descents, within)
    return specs


def side_by_side(
    specs: dict[str, RunSpec], execution: Execution, samples: int = 1
) -> tuple[xr.Dataset, Settings, list[Plan]]:
    """The labelled runs of each, their settings, and their plans. There must be room for so many steps of each run."""
    spec = next(iter(specs.values()))
    execution.check_fits(spec.axes.size, result_bytes(spec, 2 * len(specs) * samples))
    labellers = [Labeller.of(make_plan(spec)) for spec in specs.values()]
    mappers, rows = zip(*(map_basins(labeller, execution) for labeller in labellers), strict=True)
    first = mappers[0]
    for mapper, its_rows in zip(mappers[1:], rows[1:], strict=True):
        first.absorb(mapper, its_rows)
    result = stacked([first.labels(spec.axes, its_rows) for its_rows in rows], list(specs))
    settings = [mapper.settings(its_rows["steps"].max()) for mapper, its_rows in zip(mappers, rows, strict=True)]
    descents = {name: record.pop("descent") for name, record in zip(specs, settings, strict=True)}
    result = result.assign(first.minima(first.counts(result["basin"].values), result["basin"].size))
    return result, settings[0] | {"descents": descents}, [mapper.plan for mapper in mappers]


def stacked(parts: list[xr.Dataset], names: list[str]) -> xr.Dataset:
    together = xr.concat(parts, "optimizer", data_vars="all", coords="minimal", compat="override", join="override")
    return together.assign_coords(optimizer=names)
