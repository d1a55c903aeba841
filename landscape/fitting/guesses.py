"""Starts for a problem whose parameters nobody knows."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from landscape.fitting.frequencies import Scan, dips, scannable_waves, strongest_omegas
from landscape.fitting.probing import Traits, probed
from landscape.formulas.expression import on_host
from landscape.formulas.groups import first_members, tied
from landscape.formulas.linear import LinearPart
from landscape.formulas.magnitudes import magnitudes, offsets
from landscape.formulas.structure import Structure
from landscape.problems.curves import is_curve, structure_of, targets_of, waves_of
from landscape.problems.problem import Problem
from landscape.sweep.execution import Execution

DECADES = 3
_DECADES_UNKNOWN = 10  # for a function whose probing has said nothing
_DECADES_OF_A_NUMBER = 1  # for a function's parameter that has no unit, such as an angle or an eccentricity
_UNPROBED = 0.15  # the share of a function's guesses that do not rely on its probing
_NEGATIVE = 0.3  # the share of guesses
_PLACED = 0.7  # the share of an offset's guesses that put it within the data
_WIDEST = 0.9995  # of a Cauchy distribution, which then reaches a thousand times its scale
_PEAKS = 24  # of the periodogram, that are tried for a function's period
_HARMONICS = np.array([1, 1, 1, 2, 3])  # which a peak may be, by how likely that is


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


def guesser_for(problem: Problem, execution: Execution, traits: Traits | None = None) -> Guesser:
    """With a scan for each frequency of a formula, and the `traits` of a function, which it is probed for."""
    if not is_curve(problem):
        return Guesser(problem, {})
    scans = {
        str(wave.frequency): replace(Scan.of(problem, wave), execution=execution) for wave in scannable_waves(problem)
    }
    if scans:
        guess = Guesser(problem, scans).draw(1, seed=0)[0]
        scans = {name: scan.without_aliases(guess) for name, scan in scans.items()}
    guesser, (y, sigma) = Guesser(problem, scans, traits=traits or probed(problem)), targets_of(problem)
    return replace(guesser.seeking(y if sigma is None else y / sigma), focus=None)


@dataclass(frozen=True, eq=False)
class Guesser:
    problem: Problem
    scans: Mapping[str, Scan]
    reach: Mapping[str, float] | None = None
    """If the problem's own start is to be trusted, how far from it each free parameter is likely to lie."""
    traits: Traits = field(default_factory=Traits)
    omegas: Mapping[str, np.ndarray] | None = None
    """For each parameter that sets a function's period, the likeliest angular frequencies, best first."""
    focus: np.ndarray | None = None
    """How much each row asks for a peak or a bend."""

    @cached_property
    def model(self) -> Structure:
        return structure_of(self.problem)

    @cached_property
    def linear(self) -> LinearPart:
        return LinearPart.of(self.model, self.traits.linear)

    @cached_property
    def free(self) -> list[str]:
        return [name for name in self.problem.layout.names if name not in self.problem.fixed]

    @cached_property
    def nonlinear(self) -> list[str]:
        return [name for name in self.free if name not in self.linear.names]

    @cached_property
    def magnitudes(self) -> dict[str, float]:
        if self.traits.of_x is None and self.traits.of_y is None:
            return magnitudes(self.model)
        x, y = self.model.columns["x"], self.model.targets[0]
        return magnitudes(self.model) | {name: self.traits.size_of(name, x, y) for name in self.problem.unset}

    def seeking(self, residuals: np.ndarray) -> Guesser:
        """For what a fit has left. They are divided by any sigma."""
        omegas = {}
        for name, period in self.traits.periods.items():
            ends = self.problem.bounds.get(name)
            with np.errstate(all="ignore"):
                span = ends and np.sort(2 * np.pi / period.at(np.array(ends).clip(-np.inf if period.base else 0)))
            omegas[name] = strongest_omegas(self.problem, residuals, span, _PEAKS)
        squares = np.nan_to_num(residuals**2, posinf=0)
        return replace(self, omegas=omegas, focus=squares + squares.mean() + 1e-300)

    def first_guesses(self, count: int, seed: int) -> np.ndarray:
        """Half lie in the deepest wells of each scan, and a quarter keep any starts that were given."""
        problem, points, rng = self.problem, self.draw(count, seed), np.random.default_rng(seed - 1)
        for name, scan in self.scans.items():  # a blind guess would hardly ever enter one well of thousands
            wells = dips(scan.misfits(points[0]), 4 + 4 * len(self.scans))
            points[::2, problem.index_of(name)] = scan.values(rng.choice(wells, len(points[::2])))
        given = [problem.index_of(name) for name in self.free if name not in problem.unset]
        if len(given) < len(self.free):
            points[1::4, given] = problem.vector[given]
        return points

    def mixed(self, fresh: np.ndarray, leaders: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Leaders, each with about two of its parameters from a fresh guess."""
        redrawn = rng.random(fresh.shape) < 2 / max(len(self.nonlinear), 3)
        if places := [self.problem.index_of(name) for name in self.nonlinear]:
            same = np.flatnonzero(~redrawn[:, places].any(axis=1))
            redrawn[same, rng.choice(places, len(same))] = True
        return np.where(redrawn, fresh, leaders[rng.integers(len(leaders), size=len(fresh))])

    @np.errstate(all="ignore")
    def draw(self, count: int, seed: int) -> np.ndarray:
        """Points spread over signs and orders of magnitude, with offsets placed within the data. None is solved.

        All groups get the same guess.
        """
        problem, first = self.problem, first_members(self.model.tree)
        order = [*self.nonlinear, *(name for name in self.free if name not in self.nonlinear)]
        # A Latin hypercube: each parameter has one guess in every stretch of its range.
        rng, stretches = np.random.default_rng(seed), np.tile(np.arange(count), (2 * len(order), 1))
        shares = (rng.permuted(stretches, axis=1) + rng.random(stretches.shape)) / count
        values = {name: np.full(count, value) for name, value in problem.start.items()}
        draws = {name: (shares[2 * place], shares[2 * place + 1]) for place, name in enumerate(order)}
        values |= {name: self._inside(name, self._drawn(name, *draw), draw[0]) for name, draw in draws.items()}

        phases = {wave.phase: wave for wave in self.model.waves}
        whole = self.model.tree and tied(self.model.tree)
        for name, total in offsets(self.model).items():
            if not self.reach and name in draws and name not in phases and total != whole:
                share, kind = draws[name]
                row = {key: self._within(column, share) for key, column in self.model.columns.items()}
                size = np.maximum(np.abs(rest := on_host(total, values | row | {name: 0.0})), 1e-290)
                placed = np.real(-rest * size / (on_host(total, values | row | {name: size}) - rest))
                chosen = (kind * 97 % 1 < _PLACED) & np.isfinite(placed)
                values[name] = self._inside(name, np.where(chosen, placed, values[name]), share)
        for name in draws.keys() & phases.keys():
            values[name] = np.nan_to_num((draws[name][0] - 0.5) * phases[name].turn(values))
        values |= {
            name: self._inside(name, values[first[name]], draws[name][0]) for name in draws.keys() & first.keys()
        }
        return within_bounds(problem, np.column_stack(list(values.values())))

    def _within(self, column: np.ndarray, share: np.ndarray) -> np.ndarray:
        if self.focus is None:
            return np.quantile(column, share)
        order = np.argsort(column, kind="stable")
        return np.interp(
            share, (np.cumsum(self.focus[order]) - self.focus[order] / 2) / self.focus.sum(), column[order]
        )

    def _drawn(self, name: str, share: np.ndarray, kind: np.ndarray) -> np.ndarray:
        problem = self.problem
        if name in self.scans:
            return self.scans[name].values(share * self.scans[name].count - 0.5)
        if name in problem.ranges or not (self.reach or is_curve(problem)):
            return np.interp(share, (0, 1), problem.box[name])
        if self.reach:
            return problem.start[name] + self.reach[name] * np.tan(np.pi * (share - 0.5) * _WIDEST)
        if self.model.tree:
            return _spread(self.magnitudes[name], DECADES, share, kind)
        blind = _spread(abs(problem.start[name]) or 1.0, _DECADES_UNKNOWN, share, kind)
        return np.where(kind * 89 % 1 < _UNPROBED, blind, self._by_its_traits(name, share, kind))

    def _by_its_traits(self, name: str, share: np.ndarray, kind: np.ndarray) -> np.ndarray:
        traits = self.traits
        if self.omegas and name in self.omegas:  # the strongest are the likeliest
            omegas = self.omegas[name][(share**3 * len(self.omegas[name])).astype(int)]
            return traits.periods[name].value_for(2 * np.pi / omegas * _HARMONICS[(kind * len(_HARMONICS)).astype(int)])
        if name in traits.places:
            return self._within(self.model.columns["x"], share)
        if traits.of_x is None or name not in traits.of_x:
            return _spread(self.magnitudes[name], _DECADES_UNKNOWN if traits.of_x is None else DECADES, share, kind)
        is_number = traits.of_y is not None and not (traits.of_x[name] or traits.of_y.get(name))
        return _spread(
            self.magnitudes[name], _DECADES_OF_A_NUMBER if is_number else DECADES + (not traits.of_y), share, kind
        )

    def _inside(self, name: str, values: np.ndarray, share: np.ndarray) -> np.ndarray:
        """Values that fall outside the bounds are spread within them, and not piled up on them."""
        low, high = self.problem.bounds.get(name, (-np.inf, np.inf))
        if np.isfinite(high - low):
            instead = low + (high - low) * share
        else:
            instead = low + np.abs(values) if np.isfinite(low) else high - np.abs(values)
        return np.where((values < low) | (values > high), instead, values)


def _spread(size: float, decades: float, share: np.ndarray, kind: np.ndarray) -> np.ndarray:
    triangular = np.sign(share - 0.5) * (1 - np.sqrt(1 - np.abs(2 * share - 1)))
    return np.where(kind < _NEGATIVE, -size, size) * 10 ** (decades * triangular)
