"""The simplest way to write a formula's minimum, even where no run happened to land on it.

Rewritings are proposed blindly. One is used if it is simpler and keeps the predictions, the penalty and the bounds.
"""

from collections.abc import Iterator
from itertools import combinations, compress, product

import numpy as np

from landscape.formulas.centring import Centring
from landscape.formulas.expression import CENTRED_X, Node, on_host
from landscape.formulas.structure import Structure
from landscape.formulas.waves import Wave

Values = dict[str, np.ndarray]

_POINTS_CHECKED = 256
_FEW = slice(4)
_SAME_PREDICTION = 1e-8  # of the data's spread, which allows for a large phase's rounding
_PLAINLY_OTHER = 1e6  # times that, by which a radian changes the predictions of an angle that matters
_SAME = 1e-9  # relative, for costs and penalties that a rewriting only rounds


def simplest_form(model: Structure, centring: Centring, points: np.ndarray, loss_scale: float) -> np.ndarray:
    """Centred points as the user's own parameters: positive where possible, lowest alias, phases in (−π, π]."""
    if model.tree is None or not len(points):
        return centring.to_raw(points)
    with np.errstate(all="ignore"):
        values = dict(zip(model.names, points.T, strict=True))
        values = _Rewriter(model, model.tree, centring, loss_scale, values).simplify(values)
    return with_wrapped_phases(model, centring.to_raw(np.column_stack(list(values.values()))))


@np.errstate(all="ignore")
def with_wrapped_phases(model: Structure, points: np.ndarray) -> np.ndarray:
    values = dict(zip(model.names, points.T, strict=True))
    for wave in model.shiftable_waves:
        values[str(wave.phase)] = _wrapped_phase(wave, values)
    return np.column_stack(list(values.values()))


def _wrapped_phase(wave: Wave, values: Values) -> np.ndarray:
    assert wave.phase is not None
    phase, turn = values[wave.phase], np.abs(wave.turn(values))
    # The margin sends a phase of −π, give or take rounding, to π.
    wrapped = np.minimum(phase - turn * np.ceil(phase / turn - 0.5 - 1e-9), turn / 2)
    return np.where(np.isfinite(wrapped), wrapped, phase)


class _Rewriter:
    def __init__(self, model: Structure, tree: Node, centring: Centring, loss_scale: float, values: Values) -> None:
        (y, *sigma), columns, waves = model.targets, dict(model.columns), model.waves
        x, checked = columns.get("x", np.zeros_like(y)), np.random.default_rng(0).permutation(len(y))[:_POINTS_CHECKED]
        self.tree, self.waves = centring.rewritten(tree), waves
        self.columns = {
            name: column[checked, None] for name, column in (columns | {CENTRED_X: x - centring.centre}).items()
        }
        self.tolerance = (
            _SAME_PREDICTION * np.sqrt(loss_scale) * (sigma[0][checked, None] if sigma else np.ones((len(checked), 1)))
        )
        self.first_x = {wave: x.min() - (centring.centre if wave in centring.waves else 0) for wave in waves}
        self.spacing, self.penalty, self.bounds = _spacing(x), model.penalty, model.bounds
        phases = {wave.phase for wave in waves}
        others = [n for n in model.names if n not in model.fixed and n not in phases]
        self.angles = [n for n in others if n not in self.bounds and self._comes_round(n, values)]
        self.signed = [n for n in others if n not in self.angles]
        self.flips = [(), *combinations(self.signed, 1), *combinations(self.signed, 2)]
        for call in dict.fromkeys(tree.walk()):  # a wave such as a chirp is mirrored by all of its parameters at once
            if call.operation in ("sin", "cos") and len(own := tuple(n for n in self.signed if n in call.names())) > 2:
                self.flips.append(own)
        self.signs = {name: np.array([[1 - 2 * (name in flip)] for flip in self.flips]) for name in model.names}

    def simplify(self, values: Values) -> Values:
        target = self._predict(values)
        values = {key: column.copy() for key, column in values.items()}
        cost = self._cost(values)
        for _ in range(3):  # a rewriting of one term can open the way for another
            before = cost.copy()
            for moved in self._wave_moves(values):
                for flipped in self._flips_that_may_fit(moved, target):
                    trial = {key: -column if key in flipped else column for key, column in moved.items()}
                    new_cost = self._cost(trial)
                    change = np.where(np.abs(new_cost - cost) <= _SAME * np.abs(cost), 0, np.sign(new_cost - cost))
                    if len(rows := np.flatnonzero(([4, 2, 1] @ change < 0) & self._is_allowed(trial, values))):
                        error = self._predict({key: column[rows] for key, column in trial.items()}) - target[:, rows]
                        rows = rows[(np.abs(error) <= self.tolerance).all(axis=0)]
                        cost[:, rows] = new_cost[:, rows]
                        for key, column in trial.items():
                            values[key][rows] = column[rows]
            if np.array_equal(cost, before, equal_nan=True):
                break
        return values | {name: np.pi - (np.pi - values[name]) % (2 * np.pi) for name in self.angles}

    def _comes_round(self, name: str, values: Values) -> bool:
        """Whether it is an angle, such as the phase of a chirp, which is no wave's that could be read."""
        own, turned, moved = (self._predict(values | {name: values[name] + move}) for move in (0, 2 * np.pi, 1))
        is_free = not (self.penalty and name in self.penalty.names())
        return (
            is_free
            and (np.abs(turned - own) <= self.tolerance).all()
            and (np.abs(moved - own) > _PLAINLY_OTHER * self.tolerance).any()
        )

    def _predict(self, values: Values, points: slice = slice(None)) -> np.ndarray:
        columns = {name: column[points] for name, column in self.columns.items()}
        shape = (len(columns[CENTRED_X]), len(next(iter(values.values()))))
        return np.broadcast_to(on_host(self.tree, values | columns), shape)

    def _is_allowed(self, trial: Values, values: Values) -> np.ndarray:
        allowed = np.ones(len(next(iter(values.values()))), bool)
        for name, (low, high) in self.bounds.items():  # a point that only a bound holds is no minimum anywhere else
            inside = [(low < item[name]) & (item[name] < high) for item in (trial, values)]
            allowed &= (inside[0] & inside[1]) | (trial[name] == values[name])
        if self.penalty:
            new, old = (on_host(self.penalty, item) for item in (trial, values))
            allowed &= np.isclose(new, old, rtol=_SAME, atol=0)
        return allowed

    def _cost(self, values: Values) -> np.ndarray:
        """In order of weight: the negative frequencies, the sum of the frequencies, and the negative parameters."""
        cost = np.zeros((3, len(next(iter(values.values())))))
        for wave in self.waves:
            cost[0] += values[wave.frequency] < 0 if wave.frequency else 0
            cost[1] += np.abs(wave.omega(values))
        cost[2] = sum(values[key] < 0 for key in self.signed)
        return cost

    def _flips_that_may_fit(self, moved: Values, target: np.ndarray) -> list[tuple[str, ...]]:
        """The parameters whose signs to change. A few points refute nearly every choice, so all are tried at once."""
        trials = {key: (self.signs[key] * column).ravel() for key, column in moved.items()}
        error = self._predict(trials, _FEW).reshape(-1, len(self.flips), target.shape[1]) - target[_FEW, None]
        fits = (np.abs(error) <= self.tolerance[_FEW, None]).all(axis=0).any(axis=1)
        return list(compress(self.flips, fits))

    def _wave_moves(self, values: Values) -> Iterator[Values]:
        """Each wave at a lower alias, mirrored, or half a turn on. None changes it by more than its sign."""
        yield {key: column.copy() for key, column in values.items()}
        for name, mirror, half_turns in product(self.angles, (1, -1), (0, 1)):
            yield values | {name: mirror * values[name] + np.pi * half_turns}
        for wave, rounding, mirror, half_turns in product(self.waves, (None, 0.5, 0.0), (1, -1), (0, 1)):
            moved = {key: column.copy() for key, column in values.items()}
            omega, angle = wave.omega(moved), wave.angle(moved)
            if rounding is not None:
                shift = 2 * np.pi / self.spacing * np.floor(omega * self.spacing / (2 * np.pi) + rounding)
                omega, angle = omega - shift, angle + shift * self.first_x[wave]
            if wave.frequency:
                moved[wave.frequency] = wave.frequency_for(mirror * omega, moved)
            if wave.phase:
                moved[wave.phase] = wave.phase_for(mirror * angle + np.pi * half_turns, moved)
                moved[wave.phase] = wave.turned_into(self.bounds.get(wave.phase), moved)
            yield moved


def _spacing(x: np.ndarray) -> float:
    """The step of the even grid on which x lies, gaps allowed. If there is none, aliases just fail their check."""
    distinct = np.unique(x)
    if len(distinct) < 2:
        return np.nan
    return float(np.ptp(distinct) / np.round(np.diff(distinct) / np.diff(distinct).min()).sum())
