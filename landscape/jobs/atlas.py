"""Maps of one problem at any zoom, drawn coarse to fine, which agree with each other."""

from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from landscape.errors import InputError, listing
from landscape.fitting.fits import fits_along_x, has_one_x
from landscape.jobs.basins import map_labeller, map_spec
from landscape.jobs.inputs import checked_axes, result_bytes
from landscape.labels.colours import ColourMatcher, ColourRegistry
from landscape.labels.convergence import spread_steps
from landscape.labels.faults import check_defined
from landscape.labels.labeller import Labeller
from landscape.labels.mapper import BasinMapper
from landscape.labels.stages import map_in_stages
from landscape.optimisers.descent import Descent
from landscape.optimisers.families import next_steps
from landscape.planning.plan import Plan
from landscape.problems.curves import is_curve
from landscape.problems.problem import Problem
from landscape.results.kinds import BASINS
from landscape.results.schema import is_close_up
from landscape.results.scores import changing_constants
from landscape.results.status import Status
from landscape.sweep.axes import Axes
from landscape.sweep.execution import Execution
from landscape.sweep.executor import Rows

_GLIMPSE = 16  # values of each axis: two such axes fill one tile
_SECOND_GLIMPSE = 64
_RECORDS = 400
_RECORDS_A_FRAME = 4


class Atlas:
    """Basin maps of any part of some axes, or beyond them, all with the scales and any automatic rate of the whole.

    Results have a `minimum_colour`, a number that a minimum keeps in every map, and that figures follow.

    Args:
        problem, descent, refine, within, threads, progress: As for `basins`.
        axes: Those of the whole, as a dict.
        colours_of: An atlas of the same problem with other settings, whose numbers this one shares.

    >>> import landscape as ls
    >>> atlas = ls.Atlas(ls.sinusoid(), {"b": np.linspace(0.6, 2, 200)}, ls.Descent("sgd", 0.01, momentum=0.7))
    >>> [stage.sizes["b"] for stage in atlas.chart().stages()]
    [16, 51, 101, 200]
    >>> close_up = atlas.chart({"b": np.linspace(1.7, 1.9, 200)}).finished()
    >>> close_up.minimum.values.tolist(), close_up.minimum_colour.values.tolist()
    ([0], [1])
    """

    def __init__(
        self,
        problem: Problem,
        axes: Mapping[str, Any],
        descent: Descent | None = None,
        *,
        refine: bool = True,
        within: float | None = None,
        colours_of: Atlas | None = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self.problem, self.refine, self.execution = problem, refine, Execution(None, threads, progress)
        self.whole = map_labeller(map_spec(problem, _grid(problem, axes), descent, within, refine), refine)
        if colours_of and colours_of.problem.layout.names != problem.layout.names:
            raise InputError("Atlases can share their colours only if their problems have the same parameters.")
        self.remembered: dict[bytes, tuple[np.ndarray, float]] = {}
        self.colours: ColourMatcher = ColourMatcher(
            self.whole, colours_of.colours.register if colours_of else ColourRegistry()
        )

    def chart(self, axes: Mapping[str, Any] | None = None) -> Chart:
        """One map of the atlas. None of its runs is made until they are asked for.

        Args:
            axes: Other values of the atlas's axes. By default, its own.

        Returns:
            A `Chart`. Its `stages()` are ever finer results, and `finished()` is the last of those.

        >>> import landscape as ls
        >>> atlas = ls.Atlas(ls.sinusoid(), {"b": np.linspace(0.6, 2, 200)}, ls.Descent("sgd", 0.01, momentum=0.7))
        >>> atlas.chart({"b": [1.0, 1.2]}).finished().basin.values.tolist()
        [0, 0]
        """
        plan = self.whole.plan
        whole = plan.axes.values
        part = plan.axes if axes is None else _grid(self.problem, axes)
        if part.values.keys() != whole.keys():
            raise InputError(f"The atlas's axes are {listing(list(whole))}, and not {listing(list(part.values))}.")
        if list(part.values) == list(whole) and all(
            map(np.array_equal, part.values.values(), whole.values(), strict=True)
        ):
            return Chart(self, self.whole)
        spec = map_spec(self.problem, part, plan.descent, plan.within, self.refine)
        return Chart(self, map_labeller(spec, self.refine, self.whole))

    def coloured(self, result: xr.Dataset) -> xr.Dataset:
        """A result that was made elsewhere, with the atlas's colours for its minima."""
        if changing_constants(result):
            return result
        if is_close_up(result):
            self.colours.withhold_gold()
        return result.assign(minimum_colour=("minimum", self.colours.numbers(result["minimum_params"].values)))


def _grid(problem: Problem, axes: Mapping[str, Any]) -> Axes:
    if not isinstance(axes, Mapping) or not axes:
        raise InputError("An atlas holds grids. Give its axes as a dict of values by name.")
    return checked_axes(problem, axes)


@dataclass(eq=False)
class Chart:
    """One map of an atlas."""

    atlas: Atlas
    labeller: Labeller

    @property
    def plan(self) -> Plan:
        return self.labeller.plan

    def stages(self) -> Iterator[xr.Dataset]:
        """Ever finer results. The last is that of `basins`, with the atlas's `refine` and `scale_over` its axes."""
        # The first minimum to be entered gets the colour that stands out, so a first map waits to know its best.
        colours, latest = self.atlas.colours, None
        if self.plan.reference_axes:
            colours.withhold_gold()
        waits = not colours.register.points
        try:
            for mapper, axes, rows in self._stages():
                self.labeller, result = mapper.labeller, mapper.result(BASINS, axes, rows)
                if not changing_constants(result):
                    latest = result["minimum_params"].values, mapper.found.cell
                    numbers = colours.numbers(*latest, enter=not waits or axes is self.plan.axes)
                    result = result.assign(minimum_colour=("minimum", numbers))
                yield result
        finally:
            if waits and latest and not colours.register.points:
                colours.numbers(*latest)

    def finished(self) -> xr.Dataset:
        return deque(self.stages(), maxlen=1)[0]

    def start_losses(self, stage: xr.Dataset) -> xr.DataArray:
        """The loss at which each run of a stage begins."""
        axes = Axes({name: stage[name].values for name in self.plan.axes.values})
        losses = self.plan.evaluator.losses(self.plan.runs_at(axes, np.arange(axes.size)).start)
        return axes.dataset({"loss": losses})["loss"]

    def follow(self, start: Mapping[str, float]) -> xr.Dataset:
        """Make one run by the map's own arithmetic, so that even a chaotic one ends where its cell says.

        Args:
            start: One value for each axis.

        Returns:
            The labelled run with its path, and a curve's fit on the way.

        >>> import landscape as ls
        >>> atlas = ls.Atlas(ls.sinusoid(), {"b": np.linspace(0.6, 2, 200)}, ls.Descent("sgd", 0.01, momentum=0.7))
        >>> atlas.chart().follow({"b": 1.2}).path_params.sel(parameter="b").values[[0, -1]].round(3).tolist()
        [1.2, 1.0]
        """
        plan, problem = self.plan, self.plan.problem
        if start.keys() != plan.axes.values.keys():
            raise InputError(f"A start needs one value for each of {listing(list(plan.axes.values))}.")
        axes, mapper = checked_axes(problem, {name: [start[name]] for name in plan.axes.values}), self._small_mapper()
        rows = mapper.run(axes, "Following")
        result = mapper.result(BASINS, axes, rows).squeeze(list(axes.values))
        if not any(map(problem.is_held, axes.values)):
            numbers = self.atlas.colours.numbers(result["minimum_params"].values, mapper.found.cell, enter=False)
            result = result.assign(minimum_colour=("minimum", numbers))

        run = plan.runs_at(axes, np.zeros(1, int))
        while run.steps < rows["steps"]:  # it had not arrived, and was given more
            run = run._replace(steps=next_steps(run.steps))
        steps = np.unique(spread_steps(int(run.steps[0]), _RECORDS))
        points = self.labeller.descender.descend(run, lambda _: steps).params[0]
        path = Axes({}).dataset({name: column[None] for name, column in plan.described(points, "path_").items()})
        frames = np.union1d(steps[::_RECORDS_A_FRAME], steps[-1])
        result = result.assign(path).assign_coords(step=steps, frame_step=frames)
        if is_curve(problem) and has_one_x(problem):
            result = result.assign(fits_along_x(problem, result["path_params"].sel(step=frames), ("frame_step",)))
        return result

    def _small_mapper(self) -> BasinMapper:
        return BasinMapper(self.labeller, self.atlas.execution, remembered=self.atlas.remembered)

    def _stages(self) -> Iterator[tuple[BasinMapper, Axes, Rows]]:
        whole = self.plan.axes
        self.atlas.execution.check_fits(whole.size, result_bytes(self.plan))
        for side in (_GLIMPSE,) if self.atlas.refine else (_GLIMPSE, _SECOND_GLIMPSE):
            glimpse = Axes({name: _spread(values, side) for name, values in whole.values.items()})
            if 2 * glimpse.size <= whole.size:
                yield (mapper := self._small_mapper()), glimpse, mapper.run(glimpse, "Glimpsing")
        for mapper, axes, rows in map_in_stages(self.labeller, self.atlas.execution, "Mapping", self.atlas.refine):
            check_defined(mapper.plan, rows["steps"].max(), (rows["status"] == Status.DIVERGED).all())
            yield mapper, axes, rows


def _spread(values: np.ndarray, count: int) -> np.ndarray:
    return values[np.linspace(0, len(values) - 1, min(count, len(values))).round().astype(int)]
