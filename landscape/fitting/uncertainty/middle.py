"""A phase or a time near the middle of the data. At x = 0, far from the data, its error is only that of the period."""

from collections.abc import Iterator

import numpy as np

from landscape.fitting.probing import Traits
from landscape.formulas.waves import Wave
from landscape.problems.curves import columns_of, targets_of, waves_of
from landscape.problems.problem import Problem

Values = dict[str, np.ndarray]
_NUDGE = 1e-3  # standard errors


def middle_of(problem: Problem) -> float:
    sigma = targets_of(problem)[1]
    return float(np.average(columns_of(problem)["x"], weights=None if sigma is None else sigma**-2.0))


@np.errstate(all="ignore")
def at_the_middle(
    problem: Problem, traits: Traits, point: np.ndarray, root: np.ndarray
) -> dict[str, dict[str, object]]:
    """By parameter: whether it is a time or a phase, its value there, and the error of that."""
    nudged = point + _NUDGE * np.vstack([0 * point, root.T, -root.T])
    values, found = dict(zip(problem.layout.names, nudged.T, strict=True)), {}
    for name, kind, moved in _moved(problem, traits, values):
        ahead, behind = np.split(moved[1:], 2)
        found[name] = {"kind": kind, "value": float(moved[0]), "error": np.linalg.norm(ahead - behind) / (2 * _NUDGE)}
    return found


def _moved(problem: Problem, traits: Traits, values: Values) -> Iterator[tuple[str, str, np.ndarray]]:
    for wave in waves_of(problem):
        if wave.phase and _is_a_time(wave, values):
            yield (
                wave.phase,
                "time",
                _nearest(
                    values[wave.phase],
                    wave.turn(values),
                    middle_of(problem) * -np.sign(wave.turn(values) * wave.omega(values))[0],
                ),
            )
        elif wave.phase:
            yield wave.phase, "phase", _nearest(wave.angle(values, middle_of(problem)), 2 * np.pi, 0.0)
    for name in filter(traits.turns.get, traits.turns):
        yield name, "time", _nearest(values[name], traits.turn_of(name, values), middle_of(problem))


def _is_a_time(wave: Wave, values: Values) -> bool:
    """Whether a turn of it is a period, whatever that is."""
    other = {name: 1.3 * column for name, column in values.items()}
    return all(np.allclose(np.abs(wave.turn(at) * wave.omega(at)), 2 * np.pi) for at in (values, other))


def _nearest(values: np.ndarray, turn: np.ndarray | float, target: float) -> np.ndarray:
    """All by as many turns as the first."""
    return values + turn * np.round((target - values) / turn)[0]
