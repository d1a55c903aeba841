"""What a slider or an axis can be, and over what range."""

import inspect
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

import landscape as ls
from landscape.errors import InputError
from landscape.explorer.view import CELLS, MAX_CELLS, Span
from landscape.fitting.default_axes import default_axes
from landscape.planning.run_spec import PREFIX
from landscape.problems.adapting import with_starts_from_data
from landscape.problems.curves import is_curve, waves_of
from landscape.problems.planes import Slice
from landscape.results.schema import axis_for
from landscape.sweep.axes import range_of

RUN_SETTINGS = ("steps", "batch_size", "seed")
MAX_BATCH_SIZES = 8  # each is compiled
_OPTIMISERS = ("sgd", "nesterov", "adam", "adamw", "rmsprop", "adagrad", "lion", "lbfgs")
_USUAL_MOMENTUM = 0.9
_SEEDS = 64
_MAX_STEPS = 1_000_000


@dataclass(frozen=True)
class Knob:
    name: str
    role: Literal["start", "constant", "optimiser"]
    value: float | None
    low: float
    high: float
    count: int = CELLS
    log: bool = False
    least: float = -np.inf
    most: float = np.inf
    whole: bool = False
    axis: bool = True
    blank: str = ""
    """What it means to give no value, if that is allowed."""

    @property
    def span(self) -> Span:
        low, high = float(self.low), float(self.high)
        return Span(name=self.name, low=low, high=high, count=min(self.count, MAX_CELLS), log=self.log)

    def over(self, values: np.ndarray | None) -> Knob:
        """With the range of these values, if they have one."""
        if values is None or not np.ptp(values):
            return self
        given = range_of(values)
        if len(values) < 3:
            given["log"] = self.log and given["low"] > 0
        return replace(self, **given)

    def check(self, value: float | None) -> None:
        if value is None and not self.blank:
            raise InputError(f"{self.name} needs a value.")
        if value is not None and not self.least <= value <= self.most:
            raise InputError(f"{self.name} = {value:g} lies outside its limits, {self.least:g} to {self.most:g}.")


def parameter_knobs(problem: ls.Problem, original: ls.Problem, ranges: Mapping[str, np.ndarray]) -> list[Knob]:
    usual, starts = {name: np.array(span) for name, span in original.ranges.items()}, problem.start
    likely = with_starts_from_data(problem).start
    if not usual and waves_of(problem):
        with suppress(InputError):
            usual = default_axes(problem)
    for wave in waves_of(problem):
        if wave.phase and np.isfinite(turn := abs(wave.turn(starts))):
            usual[wave.phase] = starts[wave.phase] + np.array([-turn, turn]) / 2

    def knob(name: str) -> Knob:
        least, most = problem.limits[:, problem.index_of(name)].tolist()
        around = usual.get(name, likely[name] + np.array([-2, 2]) * (abs(likely[name]) or 1))
        low, high = np.clip([around.min(), around.max()], least, most).tolist()
        if low == high:  # the usual range lies beyond a bound
            low, high = np.clip(starts[name] + np.array([-1, 1]) * np.ptp(around), least, most).tolist()
        role: Literal["start", "constant"] = "constant" if name in problem.fixed else "start"
        count = problem.side if isinstance(problem, Slice) else CELLS
        plain = Knob(name, role, starts[name], low, high, count, least=least, most=most, axis=axis_for(name) == name)
        return plain.over(ranges.get(name))

    return list(map(knob, problem.layout.names))


def optimisers(problem: ls.Problem, descent: ls.Descent) -> dict[str, ls.Descent]:
    """The user's optimiser, and the usual others with those of its settings that they can take."""
    offered = {descent.name: descent}
    for name in [*_OPTIMISERS, *["lm"] * is_curve(problem)]:
        other = ls.Descent(name)
        shared = ("precision",) if other.nominal_family.is_monotone else (*RUN_SETTINGS, "schedule", "precision")
        settings = {key: getattr(descent, key) for key in shared}
        if not other.nominal_family.is_monotone:
            settings["learning_rate"] = descent.arguments.get("learning_rate")
        if "momentum" in other.arguments:
            settings["momentum"] = descent.arguments.get("momentum") or _USUAL_MOMENTUM * (name == "nesterov")
        offered.setdefault(name, ls.Descent(name, **settings))
    return offered


def optimiser_knobs(
    problem: ls.Problem, descent: ls.Descent, ranges: Mapping[str, np.ndarray], seeds: int | None
) -> list[Knob]:
    defaults = {name: item.default for name, item in inspect.signature(descent.optimizer).parameters.items()}
    knobs = []
    for name in dict.fromkeys([*defaults, *descent.arguments]):
        value = descent.arguments.get(name, defaults.get(name))
        if name == "learning_rate":
            low, high = (value / 100, value * 100) if name in descent.arguments else (1e-4, 1.0)
            knobs.append(Knob(name, "optimiser", descent.arguments.get(name), low, high, log=True, least=1e-300))
            knobs[-1] = replace(knobs[-1], blank="automatic")
        elif isinstance(value, int | float) and descent.is_real_number(name):
            knobs.append(_argument_knob(name, value))
        elif name in ranges or PREFIX + name in ranges:
            knobs.append(_argument_knob(name, 0.0))
    most = max(_MAX_STEPS, descent.steps or 0)
    knobs.append(Knob("steps", "optimiser", descent.steps, 10, 1e5, 2, True, 0, most, True, False, "automatic"))
    if (rows := problem.points or 0) > 1 and not descent.nominal_family.needs_residuals:
        size, last = descent.batch_size, descent.seed + max(seeds or _SEEDS, 2) - 1
        knobs += [
            Knob("batch_size", "optimiser", size, 1, rows, MAX_BATCH_SIZES, True, 1, whole=True, blank="all points"),
            Knob("seed", "optimiser", descent.seed, descent.seed, last, least=0, most=2**53, whole=True),
        ]
    named = [
        replace(knob, name=PREFIX + knob.name, axis=knob.name not in RUN_SETTINGS)
        if knob.name in problem.layout.index or PREFIX + knob.name in ranges
        else knob
        for knob in knobs
    ]
    return [knob.over(ranges.get(knob.name)) for knob in named]


def _argument_knob(name: str, value: float) -> Knob:
    if name in ("momentum", "b1", "b2", "decay") and 0 <= value <= 1:
        return Knob(name, "optimiser", value, 0, max(0.99, value), least=0, most=1)
    if value > 0:
        return Knob(name, "optimiser", value, value / 1000, value * 1000, log=True)
    return Knob(name, "optimiser", value, min(2 * value, 0), 1)
