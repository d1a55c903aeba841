"""Changes that make a run reach the best fit. Each is run before it is offered."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from landscape.optimisers.descent import Descent
from landscape.problems.curves import structure_of
from landscape.problems.problem import Problem
from landscape.results import scores

_ARRIVED = 1e-4  # of the loss's scale
_MAX_PAIRED = 6  # parameters, beyond which their pairs are too many to try
_SAME_LOSS = 1e-8  # of the scale, for a run's own end, which is not settled
_FAR_APART = 30  # the ratio beyond which a start is moved by equal factors


@dataclass(frozen=True)
class Advice:
    text: str
    problem: Problem
    descent: Descent
    """Together, a run that reaches the best fit."""


@dataclass(frozen=True, eq=False)
class TrialRuns:
    """The best fit, against which runs are tried."""

    best: dict[str, float]
    loss: float
    scale: float
    basins: Callable[[Problem, Any, Descent], xr.Dataset]
    """The job that labels runs."""

    def run(self, problem: Problem, descent: Descent, starts: pd.DataFrame | None = None) -> xr.Dataset:
        return self.basins(problem, {} if starts is None else starts, descent)

    def in_best_basin(self, runs: xr.Dataset) -> np.ndarray:
        """A run that ends as low as the best counts too, since the best may be a place that no label names."""
        lowest = np.fmin(scores.of_minimum(runs, "minimum_loss").values, runs["final_loss"].values)
        return lowest <= self.loss + _SAME_LOSS * self.scale + scores.tie_at(self.loss, self.scale)

    def arrived(self, runs: xr.Dataset) -> np.ndarray:
        """The optimiser got there itself, and did not merely head that way."""
        return self.in_best_basin(runs) & (runs["final_loss"].values <= self.loss + _ARRIVED * self.scale)

    def checked(self, text: str, problem: Problem, descent: Descent) -> Advice | None:
        return Advice(text, problem, descent) if self.arrived(self.run(problem, descent)) else None

    def nearest_start(self, problem: Problem, descent: Descent, start: dict[str, float]) -> dict[str, float] | None:
        """The fewest parameters, moved the least part of the way to the best fit, that let the run arrive."""
        free = [name for name in problem.layout.names if name not in problem.fixed]
        target = self._target(problem, start)
        rungs = 24 if (problem.points or 0) <= 3000 else 4
        way = np.concatenate([np.arange(1, rungs) / rungs, 1 - np.geomspace(0.5 / rungs, 1e-6, rungs // 2), [1]])
        for groups in _groups([name for name in free if target[name] != start[name]]):
            tables = [
                pd.DataFrame({n: _between(start[n], target[n], way * (n in group)) for n in free}) for group in groups
            ]
            works = self.arrived(self.run(problem, descent, pd.concat(tables))).reshape(len(groups), -1)
            # A start that works by luck, between others that do not, is no advice.
            sound = np.logical_and.reduce(
                [np.pad(works, ((0, 0), (0, 2)), "edge")[:, k : k + len(way)] for k in range(3)]
            )
            for group in sorted(np.flatnonzero(sound.any(axis=1)), key=lambda row: sound[row].argmax()):
                first = sound[group].argmax()
                low, value, high = (tables[group].iloc[min(first + k, len(way) - 1)] for k in range(3))
                moved = {name: _rounded(value[name], low[name], high[name]) for name in groups[group]}
                if self.arrived(self.run(problem.start_at(moved), descent)):
                    return moved
        for digits in (2, 4, 8):  # an automatic run takes its scales from its start, so it may work alone
            moved = {
                name: float(np.clip(float(f"{target[name]:.{digits}g}"), *problem.limits[:, problem.index_of(name)]))
                for name in free
            }
            if self.arrived(self.run(problem.start_at(moved), descent)):
                return moved
        return None

    def _target(self, problem: Problem, start: dict[str, float]) -> dict[str, float]:
        """The best fit, with each phase on the turn that is nearest to the start's."""
        target = dict(self.best)
        for wave in structure_of(problem).shiftable_waves:
            if wave.phase and np.isfinite(turn := wave.turn(target)):
                target[wave.phase] += turn * np.round((start[wave.phase] - target[wave.phase]) / turn)
        return target


def with_rate(descent: Descent, rate: float) -> Descent:
    return replace(descent, arguments={**descent.arguments, "learning_rate": float(f"{rate:.2g}")})


def _groups(names: list[str]) -> Iterator[list[tuple[str, ...]]]:
    for size in sorted({1, min(2, len(names)), len(names)} - {0}):
        if names and (size != 2 or len(names) <= _MAX_PAIRED):
            yield list(combinations(names, size))


def _between(start: float, end: float, way: np.ndarray) -> np.ndarray:
    """In a straight line or, over orders of magnitude, by equal factors."""
    if start * end > 0 and not 1 / _FAR_APART < end / start < _FAR_APART:
        values = start * (end / start) ** way
    else:
        values = start * (1 - way) + end * way
    return np.clip(values, min(start, end), max(start, end))


def _rounded(value: float, one: float, other: float) -> float:
    """With the fewest digits that keep it between its neighbours."""
    candidates = (float(f"{value:.{digits}g}") for digits in range(2, 18))
    margin = max(abs(one - other) / 2, 1e-9 * abs(value))
    return next(
        item
        for item in candidates
        if abs(item - value) <= margin and (one == other or min(one, other) <= item <= max(one, other))
    )
