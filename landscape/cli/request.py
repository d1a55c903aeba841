"""One command's options, as the arguments of the library's functions."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import typer
import xarray as xr

import landscape as ls
from landscape.cli import inputs, optimisers
from landscape.cli.outputs import Destination
from landscape.cli.painter import Painter
from landscape.errors import InputError, listing
from landscape.plots.export import ANIMATION_SUFFIXES
from landscape.results.findings import NO_FIT, failure
from landscape.results.records import as_json
from landscape.results.reports import as_text
from landscape.results.schema import WITHIN

_SHARED_SETTINGS = ("learning_rate", "momentum", "steps", "batch_size", "seed", "schedule", "precision")


@dataclass(frozen=True)
class Request:
    command: str
    given: Mapping[str, Any]
    destination: Destination
    typed: Mapping[str, str]
    """The flag of each option that was given on the command line."""
    painter: Painter | None = None

    @staticmethod
    def checked(command: str, given: Mapping[str, Any], typed: Mapping[str, str], painter: Painter | None) -> Request:
        request = Request(
            command,
            given,
            Destination(list(map(Path, given.get("outputs") or [])), command, not given.get("store")),
            typed,
            painter,
        )
        if command not in ("export", "diagnose", "measure", "explore") or given.get("outputs"):
            for source in request.options("source", "minima").values():
                request.destination.check(str(source))
        if request._is_animated and command not in ("grid", "path", "export"):
            raise InputError(f"{command} makes no animation. To watch starts flow into their basins, use path.")
        if given.get("over") and not request._is_animated:
            raise InputError("--animate needs an animation to write, as in -o slices.gif.")
        return request

    def options(self, *names: str) -> dict[str, Any]:
        """Those of these options that have a value."""
        timed = {"within": WITHIN} if self.given.get("colour") in ("steps", "gradients") and "within" in names else {}
        return timed | {name: self.given[name] for name in names if self.given.get(name) is not None}

    @cached_property
    def opened(self) -> ls.Problem:
        """The problem as its source has it."""
        return ls.open_problem(
            self.given["source"], **self.options("x", "y", "sigma", "model", "loss", "scale", "each")
        )

    @cached_property
    def problem(self) -> ls.Problem:
        from landscape.problems.curves import check_fittable, is_curve  # with JAX, which `export` does without

        problem = self.opened
        for formula in self.given["penalty"] or []:
            problem = problem.with_penalty(formula)
        problem = inputs.with_values(problem, self.given["sets"], self.given["fix"], self._varied_names)
        problem = inputs.with_bounds(problem, self.given["bound"])
        if is_curve(problem) and self.command not in ("grid", "fit"):
            check_fittable(problem)
        return problem

    def varied(self, count: int | None = inputs.DEFAULT_COUNT, sampled: bool = False) -> dict[str, Any]:
        return inputs.axes_from(self.given["vary"], self._valued, count, sampled, parameters=self.opened.layout.index)

    def along(self) -> dict[str, np.ndarray] | None:
        if not (text := self.given["along"]):
            return None
        return inputs.axes_from([text], self._valued, inputs.ALONG_COUNT, False, "--along", self.opened.layout.index)

    def axes(self) -> dict[str, np.ndarray] | pd.DataFrame | None:
        if not (sampling := self.options("random", "sobol")):
            return self.varied() or None
        if len(sampling) > 1:
            raise InputError("Give --random or --sobol, not both.")
        [(method, count)] = sampling.items()
        if not (space := self.varied(sampled=True) or dict(self.problem.ranges)):
            raise InputError(f"--{method} needs ranges or lists to draw from, as in --vary b=0:3.")
        return ls.sample(space, count, method=method, seed=self.given["seed"])

    def scale_over(self) -> dict[str, np.ndarray] | None:
        return (
            inputs.axes_from(
                self.given["scale_over"], [], inputs.DEFAULT_COUNT, False, "--scale-over", self.opened.layout.index
            )
            or None
        )

    def descents(self) -> list[ls.Descent]:
        shared = optimisers.with_arguments(self.options(*_SHARED_SETTINGS), self.given["arguments"])
        varied = [name.removeprefix("optimizer.") for name in self._varied_names]
        texts = self.given["optimizer"] or (
            optimisers.usual_rivals(shared, varied) if self.command == "compare" else ["sgd"]
        )
        return optimisers.descents_from(texts, shared, [name for name in varied if name not in self.problem.start])

    def descent(self) -> ls.Descent:
        first, *others = self.descents()
        if others:
            raise InputError(f"{self.command} takes one optimiser. To set several side by side, use compare.")
        return first

    def chosen_descent(self) -> ls.Descent | None:
        """None if no option speaks of the optimiser, which leaves the choice to the job."""
        descent = self.descent()
        chosen = self.options(*_SHARED_SETTINGS).keys() - {"seed"} or self.given["optimizer"] or self.given["arguments"]
        return descent if chosen or self.given["seed"] else None

    def plane(self) -> dict[str, tuple[float, float] | None]:
        return inputs.plane_from(self.given["plane"])

    def check_grid_view(self, axes: dict[str, np.ndarray] | pd.DataFrame | None) -> None:
        if axes is None:
            return
        names = [] if isinstance(axes, pd.DataFrame) else [name for name, values in axes.items() if len(values) > 1]
        for what, wanted in {"--surface": self.given["surface"], "An animation": self._is_animated}.items():
            if wanted and len(names) < 2:
                raise InputError(f"{what} needs two --vary axes, and a grid rather than samples.")
        if self.given["over"] and self.given["over"] not in names:
            raise InputError(f"--animate {self.given['over']}: the axes are {listing(names)}.")

    def loaded(self, option: str = "source") -> xr.Dataset:
        with warnings.catch_warnings(record=True) as said:
            warnings.filterwarnings("always", ".* is unfinished")
            result = ls.load(self.given[option], verify=True)
        for warning in said:
            typer.echo(f"landscape: {warning.message}", err=True)
        return result

    def print(self, result: xr.Dataset) -> None:
        typer.echo(as_json(result) if self.given["as_json"] else as_text(result))

    def write(self, result: xr.Dataset) -> None:
        self.destination.write(result, self.painter, **self.options("surface", "colour", "over"))

    def finish(self, result: xr.Dataset) -> None:
        try:
            self.print(result)
        finally:  # a closed pipe must not cost the result
            self.write(result)
        if failure(result):
            raise typer.Exit(NO_FIT)

    @property
    def _valued(self) -> list[str]:
        own = [f"{name}=" for name in self.options("learning_rate", "momentum", "batch_size")]
        return [*(self.given["sets"] or []), *(self.given["fix"] or []), *own]

    @property
    def _varied_names(self) -> list[str]:
        texts = [*(self.given.get("vary") or []), *self.options("along").values()]
        return [text.rpartition("=")[0].strip() for text in texts]

    @property
    def _is_animated(self) -> bool:
        return any(path.suffix.lower() in ANIMATION_SUFFIXES for path in self.destination.named)
