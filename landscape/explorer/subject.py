"""What is being explored: a problem that can be run, or only a saved map."""

import shlex
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, get_args

import numpy as np
import xarray as xr

import landscape as ls
from landscape.errors import InputError, listing, whole_number
from landscape.explorer.command import Command
from landscape.explorer.knobs import MAX_BATCH_SIZES, Knob, optimiser_knobs, optimisers, parameter_knobs
from landscape.explorer.opening import around_best_fit
from landscape.explorer.view import Shade, View
from landscape.jobs.atlas import Chart
from landscape.jobs.basins import needs_search
from landscape.results import schema, summary

_ATLASES_KEPT = 4
_FIRST_COLOURS = 10


@dataclass(frozen=True)
class Sheet:
    """One view's results, which are not computed until they are asked for."""

    stages: Callable[[], Iterable[xr.Dataset]]
    command: str
    chart: Chart | None = None
    note: str = ""


@dataclass(eq=False)
class Live:
    job: Command
    ranges: Mapping[str, np.ndarray]
    """Of the sliders, and of the axes at their widest. The page begins on the first two."""
    colour: str = "outcome"
    seeds: int | None = None
    within: float | None = None
    threads: int | None = None
    known: xr.Dataset | None = None
    """A result whose minima get the first colours."""
    saved: xr.Dataset | None = None
    """A map to begin with, in place of a fresh one."""
    _atlases: dict[str, ls.Atlas] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @staticmethod
    def of(job: Command, ranges: Mapping[str, np.ndarray], colour: str, **options: Any) -> Live:
        """Whatever the first view would be refused for is refused now."""
        if "seeds" in options:
            whole_number("seeds", options["seeds"])
        if not ranges and needs_search(job.problem):
            with suppress(InputError):  # a model that cannot be searched can still be mapped
                if options.get("known") is None:
                    options["known"] = ls.basins(job.problem, report=False, threads=options.get("threads"))
                problem, ranges = around_best_fit(job.problem, options["known"])
                job = replace(job, problem=problem)
        # A constant that was given only an axis needs a value once the page moves on to others.
        valueless = job.problem.constants.keys() & job.problem.unset & ranges.keys()
        job = replace(job, problem=job.problem.start_at({name: ranges[name][0] for name in valueless}))
        live = Live(job, ranges, colour, **options)
        live.sheet(live.home.model_copy(update={"everything": live.within is not None}))
        return live

    @cached_property
    def descents(self) -> dict[str, ls.Descent]:
        return optimisers(self.job.problem, self.job.descent)

    @cached_property
    def knobs(self) -> dict[str, dict[str, Knob]]:
        """By optimiser, and then by name."""
        problem = self.job.problem
        own = parameter_knobs(problem, self.job.original, self.ranges)
        return {
            name: {knob.name: knob for knob in [*own, *optimiser_knobs(problem, descent, self.ranges, self.seeds)]}
            for name, descent in self.descents.items()
        }

    @cached_property
    def home(self) -> View:
        problem, knobs = self.job.problem, self.knobs[self.job.descent.name]
        for name in self.ranges:
            self._knob(knobs, name)
        given = [name for name, values in self.ranges.items() if np.ptp(values)]
        spare = [name for name, knob in knobs.items() if knob.role != "constant" and knob.axis]
        spare = [name for name in dict.fromkeys([*problem.ranges, *spare]) if name not in self.ranges]
        if len(names := ([*spare[:1], *given] if len(given) == 1 else [*given, *spare])[:2]) < 2:
            raise InputError("The page needs two axes. Give them with --vary.")
        shown = {name: knobs[name].over(None if self.saved is None else self.saved[name].values) for name in names}
        # A further axis becomes a slider, which begins in its middle.
        values = {name: float(v[len(v) // 2]) for name, v in self.ranges.items() if name not in names}
        moves = set(names) & set(problem.layout.names)
        shade = self.colour if self.colour != "outcome" else "start" if moves else "end"
        up, across = (knob.span for knob in shown.values())
        return View(up=up, across=across, optimizer=self.job.descent.name, values=values, shade=shade)  # type: ignore[arg-type]

    def introduction(self) -> dict[str, Any]:
        problem = self.job.problem
        return {
            "title": problem.name,
            "labels": problem.description.labels,
            "home": self.home.model_dump(),
            "knobs": {name: list(map(asdict, knobs.values())) for name, knobs in self.knobs.items()},
            "shades": get_args(Shade),
            "frozen": "",
        }

    def sheet(self, view: View) -> Sheet:
        if view.optimizer not in self.descents:
            raise InputError(
                f"There is no optimiser {view.optimizer!r} here. There are {listing(list(self.descents))}."
            )
        knobs, axes = self.knobs[view.optimizer], view.axes()
        for name, value in view.values.items():
            self._knob(knobs, name).check(value)
        for name, values in axes.items():
            if not self._knob(knobs, name).axis:
                raise InputError(f"{name} cannot be an axis.")
            if name == "batch_size" and len(values) > max(MAX_BATCH_SIZES, knobs[name].count):
                raise InputError(f"Each batch size is compiled, so an axis holds up to {MAX_BATCH_SIZES} of them.")
        sliders = {name: value for name, value in sorted(view.values.items()) if name not in axes}
        job = replace(self.job, descent=self.descents[view.optimizer]).changed(sliders, list(axes))
        whole = [knobs[name].span for name in axes]
        within = None if view.refines else self.within or (schema.WITHIN if view.counts_steps else None)

        with self._lock:
            key = repr((view.optimizer, sliders, list(axes), view.refines, within))
            atlas = self._atlases.pop(key, None) or self._new_atlas(job, whole, view.refines, within)
            self._atlases[key] = atlas
            if len(self._atlases) > _ATLASES_KEPT:
                del self._atlases[next(iter(self._atlases))]
        chart = atlas.chart(axes)
        more = ["--refine"] if view.refines else ["--within", repr(within)] if within else []
        more += ["--colour", view.shade] if view.shade not in ("start", "end") else []
        command = job.command(view.spans, whole, [*more, "--no-report"])
        if (saved := self.saved) is not None and self._is_saved(view):
            return Sheet(lambda: [atlas.coloured(saved)], command, chart, "the saved map")
        return Sheet(chart.stages, command, chart)

    def _new_atlas(self, job: Command, whole: list[Any], refine: bool, within: float | None) -> ls.Atlas:
        axes, earlier = {span.name: span.values() for span in whole}, next(iter(self._atlases.values()), None)
        options: dict[str, Any] = {"within": within, "colours_of": earlier, "threads": self.threads, "progress": False}
        atlas = ls.Atlas(job.problem, axes, job.descent, refine=refine, **options)
        if earlier is None and self.known is not None:
            atlas.coloured(self.known.isel(minimum=slice(_FIRST_COLOURS)))
        return atlas

    def _is_saved(self, view: View) -> bool:
        assert self.saved is not None
        home = self.home
        same = (view.spans, view.optimizer, view.values) == (home.spans, home.optimizer, home.values)
        has_enough = (view.refines or "computed" not in self.saved) and (
            not view.counts_steps or "steps_to_converge" in self.saved
        )
        return same and has_enough

    @staticmethod
    def _knob(knobs: Mapping[str, Knob], name: str) -> Knob:
        if name not in knobs:
            raise InputError(f"There is no parameter or setting {name!r}. There are {listing(list(knobs))}.")
        return knobs[name]


@dataclass(frozen=True)
class Frozen:
    """A saved map whose problem is not to hand. It can be looked at, but nothing can be run."""

    saved: xr.Dataset
    source: str
    reason: str
    colour: str

    @cached_property
    def knobs(self) -> list[Knob]:
        starts = set(self.saved["parameter"].values) - set(summary.fixed_parameters(self.saved))
        return [
            Knob(name, "start" if name in starts else "constant", None, 0, 1).over(self.saved[name].values)
            for name in map(str, self.saved["basin"].dims)
        ]

    def introduction(self) -> dict[str, Any]:
        shades = ["end", *["steps", "gradients"] * ("steps_to_converge" in self.saved), "sharpness"]
        up, across = (knob.span for knob in self.knobs)
        home = View(up=up, across=across, shade=self.colour if self.colour in shades else "end")  # type: ignore[arg-type]
        title = schema.settings(self.saved)["problem"]["name"]
        knobs = {"": list(map(asdict, self.knobs))}
        return {"title": title, "home": home.model_dump(), "knobs": knobs, "shades": shades, "frozen": self.reason}

    def sheet(self, view: View) -> Sheet:
        if tuple(view.axes()) != self.saved["basin"].dims or view.values or view.optimizer:
            raise InputError(f"Only the saved map can be shown. {self.reason}")
        return Sheet(
            lambda: [self.saved],
            shlex.join(["landscape", "export", self.source, "-o", "basins.png"]),
            None,
            "the saved map",
        )


Subject = Live | Frozen
