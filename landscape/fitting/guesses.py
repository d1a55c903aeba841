"""Starts for a curve whose parameters nobody knows."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from landscape.fitting.frequencies import Scan
from landscape.formulas.expression import on_host
from landscape.formulas.linear import LinearPart
from landscape.formulas.magnitudes import magnitudes, offsets
from landscape.problems.curves import columns_of, structure_of, tree_of, waves_of
from landscape.problems.problem import Problem

DECADES = 3
_DECADES_UNKNOWN = 10  # for a function, whose structure says nothing
_NEGATIVE = 0.3  # the share of guesses
_PLACED = 0.7  # the share of an offset's guesses that put it within the data
_WIDEST = 0.9995  # of a Cauchy distribution, which then reaches a thousand times its scale


@np.errstate(all="ignore")
def within_bounds(problem: Problem, points: np.ndarray) -> np.ndarray:
    """The points with phases turned into their bounds, and all else cut off at them."""
    if not problem.bounds:
        return points
    values = dict(zip(problem.layout.names, points.T, strict=True))
    for wave in waves_of(problem):
        if wave.phase and wave.phase in problem.bounds:
            values[wave.phase] = wave.turned_into(problem.bounds[wave.phase], values)
    return np.clip(np.column_stack(list(values.values())), *problem.limits)


@dataclass(frozen=True, eq=False)
class Guesser:
    problem: Problem
    scans: Mapping[str, Scan]
    reach: Mapping[str, float] | None = None
    """If the problem's own start is to be trusted, how far from it each free parameter is likely to lie."""

    @cached_property
    def linear(self) -> LinearPart:
        return LinearPart.of(structure_of(self.problem))

    @cached_property
    def free(self) -> list[str]:
        return [name for name in self.problem.layout.names if name not in self.problem.fixed]

    @cached_property
    def nonlinear(self) -> list[str]:
        return [name for name in self.free if name not in self.linear.names]

    @cached_property
    def magnitudes(self) -> dict[str, float]:
        return magnitudes(structure_of(self.problem))

    @np.errstate(all="ignore")
    def draw(self, count: int, seed: int) -> np.ndarray:
        """Points spread over signs and orders of magnitude, with offsets placed within the data. None is solved."""
        problem = self.problem
        order = [*self.nonlinear, *(name for name in self.free if name not in self.nonlinear)]
        # A Latin hypercube: each parameter has one guess in every stretch of its range.
        rng, stretches = np.random.default_rng(seed), np.tile(np.arange(count), (2 * len(order), 1))
        shares = (rng.permuted(stretches, axis=1) + rng.random(stretches.shape)) / count
        values = {name: np.full(count, value) for name, value in problem.start.items()}
        draws = {name: (shares[2 * place], shares[2 * place + 1]) for place, name in enumerate(order)}
        values |= {name: self._inside(name, self._drawn(name, *draw), draw[0]) for name, draw in draws.items()}

        phases = {wave.phase: wave for wave in waves_of(problem)}
        for name, total in offsets(structure_of(problem)).items():
            if not self.reach and name in draws and name not in phases and total != tree_of(problem.loss):
                share, kind = draws[name]
                row = {key: np.quantile(column, share) for key, column in columns_of(problem).items()}
                size = np.maximum(np.abs(rest := on_host(total, values | row | {name: 0.0})), 1e-290)
                placed = -rest * size / (on_host(total, values | row | {name: size}) - rest)
                chosen = (kind * 97 % 1 < _PLACED) & np.isfinite(placed)
                values[name] = self._inside(name, np.where(chosen, placed, values[name]), share)
        for name in draws.keys() & phases.keys():
            values[name] = np.nan_to_num((draws[name][0] - 0.5) * phases[name].turn(values))
        return within_bounds(problem, np.column_stack(list(values.values())))

    def _drawn(self, name: str, share: np.ndarray, kind: np.ndarray) -> np.ndarray:
        if name in self.scans:
            return self.scans[name].values(share * self.scans[name].count - 0.5)
        if name in self.problem.ranges:
            return np.interp(share, (0, 1), self.problem.ranges[name])
        if self.reach:
            return self.problem.start[name] + self.reach[name] * np.tan(np.pi * (share - 0.5) * _WIDEST)
        decades = DECADES if tree_of(self.problem.loss) else _DECADES_UNKNOWN
        triangular = np.sign(share - 0.5) * (1 - np.sqrt(1 - np.abs(2 * share - 1)))
        size = self.magnitudes[name] * 10 ** (decades * triangular)
        return np.where(kind < _NEGATIVE, -size, size)

    def _inside(self, name: str, values: np.ndarray, share: np.ndarray) -> np.ndarray:
        """Values that fall outside the bounds are spread within them, and not piled up on them."""
        low, high = self.problem.bounds.get(name, (-np.inf, np.inf))
        if np.isfinite(high - low):
            instead = low + (high - low) * share
        else:
            instead = low + np.abs(values) if np.isfinite(low) else high - np.abs(values)
        return np.where((values < low) | (values > high), instead, values)
