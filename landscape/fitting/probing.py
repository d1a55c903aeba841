"""What a formula's structure would tell, found for a function by calling it.

It is probed where x and every parameter are near 1. There, a change of x's unit, of its origin or of y's unit must be
made up for by some change of the parameters, and the slopes say which.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from landscape.problems.curves import columns_of, is_curve, tree_of
from landscape.problems.problem import Problem
from landscape.sweep.evaluator import Evaluator

_POINTS = 32  # one tile
_ROWS = 256
_NUDGE = 1e-3  # far above a solver's noise
_EXPLAINED = 0.02  # the share of a change that may be left over
_SAME = 1e-7  # relative, between predictions that should be equal


class Period(NamedTuple):
    """How a parameter sets a period: `factor * value**power`, or `base**value` if it is a logarithm."""

    factor: float = 1.0
    power: int = 1
    base: float | None = None

    def at(self, value: np.ndarray) -> np.ndarray:
        return self.base**value if self.base else self.factor * value**self.power

    def value_for(self, period: np.ndarray) -> np.ndarray:
        return np.log(period) / np.log(self.base) if self.base else (period / self.factor) ** self.power


_PERIODS = [Period(factor, power) for factor in (0.5, 1.0, np.pi, 2 * np.pi) for power in (1, -1)]
_PERIODS += [Period(base=np.e), Period(base=10.0)]


@dataclass(frozen=True)
class Traits:
    linear: tuple[str, ...] = ()
    of_x: Mapping[str, float] | None = None
    """The power of x's unit in each parameter's, unless the function has constants with units of their own."""
    of_y: Mapping[str, float] | None = None
    places: frozenset[str] = frozenset()
    """Those that move with x, as the centre of a peak does."""
    periods: Mapping[str, Period] = field(default_factory=dict)
    turns: Mapping[str, str | None] = field(default_factory=dict)
    """For a time, the parameter by whose period it can be moved. None for an angle, which can be moved by 2π."""

    def turn_of(self, name: str, values: Mapping[str, np.ndarray]) -> Any:
        return 2 * np.pi if (key := self.turns[name]) is None else self.periods[key].at(values[key])

    @np.errstate(all="ignore")
    def wrapped(self, problem: Problem, points: np.ndarray) -> np.ndarray:
        """With angles near zero and times near the middle of the data. Many turns off, they would have no digits."""
        values = dict(zip(problem.layout.names, points.T, strict=True))
        for name in self.turns.keys() - problem.taken_literally:
            turn, target = self.turn_of(name, values), np.median(columns_of(problem)["x"]) * bool(self.turns[name])
            values[name] = values[name] + np.nan_to_num(
                turn * np.round((target - values[name]) / turn), posinf=0, neginf=0
            )
        return np.column_stack(list(values.values()))

    def size_of(self, name: str, x: np.ndarray, y: np.ndarray) -> float:
        along = (np.std(x) if self.places or self.periods else 0) or np.sqrt(np.mean(x**2))
        units = (along, self.of_x), (np.sqrt(np.mean(y**2)), self.of_y)
        return float(np.prod([(unit or 1) ** (powers or {}).get(name, 0) for unit, powers in units]))


@np.errstate(all="ignore")
def probed(problem: Problem) -> Traits:
    """Nothing for a formula, or for a function of several columns."""
    if not is_curve(problem) or tree_of(problem.loss) or (x := columns_of(problem)["x"]).ndim > 1 or not np.ptp(x):
        return Traits()
    probe = _Probe(problem, 2 * (x - x.min()) / np.ptp(x) + 0.3 * bool(x.min()))
    free = [name for name in problem.layout.names if name not in problem.fixed]
    slopes = np.stack([probe.along(name) for name in problem.layout.names], axis=2)
    stretched, shifted = (
        (probe.at(probe.points, probe.x + move) - probe.at(probe.points, probe.x - move)) / (2 * _NUDGE)
        for move in (_NUDGE * probe.x, _NUDGE)
    )
    relative = slopes * probe.points[:, None]
    of_x, of_y = probe.blame(relative, -stretched), probe.blame(relative, probe.values)
    # A trend turns a shift of x into one of y, which the function may have no parameter for.
    moves = probe.blame(*(values - values.mean(axis=1, keepdims=True) for values in (slopes, -shifted)))
    linear = probe.linear(free)
    periods = {name: period for name in free if name not in linear and (period := probe.period(name))}
    traits = Traits(linear, of_x, of_y, frozenset(name for name in free if (moves or {}).get(name) == 1), periods)
    choices = [(name, key) for name in free if name not in (*linear, *periods) for key in (None, *periods)]
    return replace(
        traits,
        turns={name: key for name, key in choices if probe.comes_round(replace(traits, turns={name: key}), name)},
    )


class _Probe:
    def __init__(self, problem: Problem, x: np.ndarray) -> None:
        self.problem, self.x, self.evaluator = problem, x, Evaluator.of(problem, 1024)
        rng, size = np.random.default_rng(0), problem.layout.size
        self.rows = rng.permutation(len(x))[:_ROWS]
        self.points = np.clip(rng.uniform(0.3, 0.9, (_POINTS, size)), *_around_one(problem))
        self.values = self.at(self.points, x)

    def at(self, points: np.ndarray, x: np.ndarray) -> np.ndarray:
        given = self.problem.data[0]
        inputs = {**given, "x": x} if isinstance(given, Mapping) else x
        padded = np.resize(points, (max(len(points), _POINTS), points.shape[1]))
        return self.evaluator.predictions(padded, inputs, self.rows)[: len(points)]

    def moved(self, names: list[str], distance: float) -> np.ndarray:
        """By another distance for each, so that no two cancel."""
        move = np.isin(self.problem.layout.names, names) * distance * (1 + np.arange(self.problem.layout.size) / 7)
        return self.at(self.points + move, self.x)

    def along(self, name: str) -> np.ndarray:
        step = _NUDGE * (1 + self.problem.index_of(name) / 7)
        return (self.moved([name], _NUDGE) - self.moved([name], -_NUDGE)) / (2 * step)

    def blame(self, slopes: np.ndarray, changes: np.ndarray) -> dict[str, float] | None:
        """The mix of the slopes that makes this change, to the nearest half, if there is one at most points."""
        mixes = []
        for matrix, change in zip(slopes, changes, strict=True):
            if np.isfinite(matrix).all() and np.isfinite(change).all() and change.any():
                mix = np.linalg.lstsq(matrix, change, rcond=1e-7)[0]
                mixes += [mix] * bool(np.linalg.norm(matrix @ mix - change) < _EXPLAINED * np.linalg.norm(change))
        if len(mixes) < _POINTS // 4:
            return None
        rounded = np.round(2 * np.array(mixes)) / 2
        usual = np.median(rounded, axis=0)
        is_steady = (np.abs(np.array(mixes) - usual) < 0.1).mean(axis=0) > 0.5
        if np.isfinite(usual).all() and is_steady.any():
            return {n: p for n, p, ok in zip(self.problem.layout.names, usual.tolist(), is_steady, strict=True) if ok}
        return None

    def linear(self, names: list[str]) -> tuple[str, ...]:
        chosen: list[str] = []
        for name in names:
            ahead, behind = (self.moved([*chosen, name], distance) for distance in (1.7, -1.7))
            is_sound = np.isfinite(self.values).all(axis=1)
            bend, size = np.abs(ahead + behind - 2 * self.values)[is_sound], np.abs(ahead - behind)[is_sound]
            if size.any() and (bend.max(axis=1) <= _SAME * size.max(axis=1)).all():
                chosen.append(name)
        return tuple(chosen)

    def comes_round(self, traits: Traits, name: str) -> bool:
        turn = traits.turn_of(name, dict(zip(self.problem.layout.names, self.points.T, strict=True)))
        move = np.outer(np.broadcast_to(turn, _POINTS), np.array(self.problem.layout.names) == name)
        whole, part = (
            np.abs(self.at(self.points + share * move, self.x) - self.values).max(axis=1) for share in (1, 0.377)
        )
        return bool(np.mean(whole < 1e3 * _SAME * part) > 0.5)

    def period(self, name: str) -> Period | None:
        """That with which the effect of some parameter repeats, beside any other wave or trend."""
        point = self.points[np.isfinite(self.values).all(axis=1).argmax()]
        points = point + 0.05 * np.eye(len(point) + 1, len(point), -1)

        def effects(shift: float) -> np.ndarray:
            return (values := self.at(points, self.x + shift))[1:] - values[0]

        own = effects(0)

        def repeats(shift: float) -> np.ndarray:
            return np.abs(effects(shift) - own).max(axis=1) < 1e3 * _SAME * np.ptp(own, axis=1)

        shifts = sorted((float(kind.at(point[self.problem.index_of(name)])), k) for k, kind in enumerate(_PERIODS))
        does_always = repeats(0.377)
        return next((_PERIODS[k] for shift, k in shifts if (repeats(shift) & ~does_always).any()), None)


def _around_one(problem: Problem) -> np.ndarray:
    """The bounds, where they leave room to probe."""
    low, high = problem.limits
    return np.where((low < 0.6) & (high > 0.6), problem.limits, [[-np.inf], [np.inf]])
