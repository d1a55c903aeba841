"""Following minima as a constant of the loss changes, by predictor and corrector, until each ends.

A step is taken only if the minimum moves smoothly over it: near the secant's prediction, and along the chord at both of
its ends. Steps that fail shrink, so a branch is followed up to its fold, and is never mistaken for another.
"""

from typing import NamedTuple

import numpy as np

from landscape.kernels.settle import is_ill_conditioned
from landscape.labels.certify import Certifier
from landscape.labels.kinks import is_on_kink
from landscape.labels.tolerances import LIKELY
from landscape.results.status import Ending
from landscape.sweep.minimise import follow_flow, minimise_newton, minimise_shor
from landscape.sweep.tiles import rows_of

_CORRECTOR_STEPS = 40  # of the flow, whose steps grow tenfold each time
_FRACTIONS = np.array([1 / 8, 7 / 8, 1])  # of a step, at which the minimum is found
_OFF_THE_CHORD = 0.5 / 8  # of the step's move: the slope at each end is within a half of the chord's
_MAX_CORRECTION = 0.02  # units, and of the way that the minimum has come
_NO_MOVE, _NO_MOVE_ON_KINK = 1e-7, 1e-5  # likewise. A corner is passed by a step that moves less
_NEAR_KINK = 1e-6  # units
_FIRST_STEP, _LAST_STEP = 1 / 16, 1e-10  # of the gap between two given values
_MAX_ROUNDS = 1000  # and then so many more for each gap
_FAR = 50  # times its first size: a minimum that has come so far is running away
_SOFTENED = 0.03  # of the least curvature at its firmest
_BEYOND = 1e-5  # of a gap
_RUNNING = 0.5  # units, moved over that much of the last gap


class Solved(NamedTuple):
    """One row for each guess."""

    point: np.ndarray
    loss: np.ndarray
    is_minimum: np.ndarray
    error: np.ndarray
    """In units."""
    softest: np.ndarray
    sharpness: np.ndarray


class Track(NamedTuple):
    points: np.ndarray
    """From the first onwards, each with its value of the constant."""
    ending: Ending | None
    """None if it reaches the end of the range."""


@np.errstate(all="ignore")
def corrected(certifier: Certifier, guesses: np.ndarray, reach: np.ndarray | float = np.inf) -> Solved:
    """The minimum within `reach` of each guess, in each free parameter, if there is one."""
    evaluator, scales, free = certifier.evaluator, certifier.scales, certifier.evaluator.objective.free
    flow = follow_flow(evaluator, guesses, scales, _CORRECTOR_STEPS)
    shape, points, losses = certifier.shape_at(flow), flow.point.copy(), flow.loss.copy()
    is_minimum = shape.is_still & (shape.downward == 0)
    error = _NO_MOVE + LIKELY * np.abs(shape.newton_step * evaluator.size_of(scales, points) / scales.unit).max(axis=1)

    def is_near() -> np.ndarray:
        return (np.abs(points - guesses)[:, free] <= reach).all(axis=1) & np.isfinite(losses)

    stuck = np.flatnonzero(~shape.is_still & is_near())
    has_kink = is_on_kink(evaluator, scales, points[stuck], within=_NEAR_KINK)
    if len(rows := stuck[has_kink]):
        points[rows], is_minimum[rows] = minimise_shor(evaluator, points[rows], scales)
        losses[rows], error[rows] = evaluator.losses(points[rows]), _NO_MOVE_ON_KINK
    if len(rows := stuck[~has_kink & is_ill_conditioned(rows_of(flow, stuck))]):
        bottoms = minimise_newton(evaluator, points[rows, None], scales)
        points[rows], losses[rows], is_minimum[rows] = bottoms.point, bottoms.loss, bottoms.converged
    # A flat bottom has no one place to be at.
    error = np.where(shape.null.any(axis=1) & ~shape.is_rigid, np.fmax(error, _MAX_CORRECTION / 16), error)
    softest = np.where(shape.null, np.inf, flow.eigenvalues).min(axis=1)
    return Solved(points, losses, is_minimum & is_near(), error, softest, flow.eigenvalues.max(axis=1))


def _reach(certifier: Certifier, points: np.ndarray, origins: np.ndarray) -> np.ndarray:
    return _MAX_CORRECTION * (certifier.scales.unit + np.abs(points - origins)[:, certifier.evaluator.objective.free])


def follow(certifier: Certifier, seeds: np.ndarray, signs: np.ndarray, index: int, stops: np.ndarray) -> list[Track]:
    """Each seed, up or down the parameter at `index` as its sign says, through every one of the ascending `stops`."""
    free, unit, count = certifier.evaluator.objective.free, certifier.scales.unit, len(seeds)
    here, slopes, visited = seeds.copy(), np.zeros(seeds.shape), [[seed] for seed in seeds]
    steps, errors, softest, firmest = np.full(count, _FIRST_STEP), np.zeros(count), np.zeros(count), np.zeros(count)

    def next_gap() -> tuple[np.ndarray, np.ndarray]:
        """The stop that lies ahead, and the width of the gap before it."""
        up, down = (np.searchsorted(stops, here[:, index], side) for side in ("right", "left"))
        place = np.clip(np.where(signs > 0, up, down), 1, len(stops) - 1)
        return stops[place - (signs < 0)], stops[place] - stops[place - 1]

    for _ in range(_MAX_ROUNDS + 50 * len(stops)):
        stop, gap = next_gap()
        is_through = signs * (stop - here[:, index]) <= 0
        if not len(rows := np.flatnonzero(~is_through & (steps > _LAST_STEP))):
            break
        at, wanted = here[rows, index], (signs * steps * gap)[rows]
        is_last = 1.1 * np.abs(wanted) >= np.abs(stop[rows] - at)
        goal = np.where(is_last, stop[rows], at + wanted)
        shifts = np.outer(goal - at, _FRACTIONS)
        guesses = here[rows, None] + slopes[rows, None] * shifts[:, :, None]
        guesses[:, :, index] = np.column_stack([at[:, None] + shifts[:, :-1], goal])
        reach = np.repeat(_reach(certifier, here[rows], seeds[rows]), len(_FRACTIONS), axis=0)
        solved = Solved(
            *(part.reshape(*shifts.shape, *part.shape[1:]) for part in corrected(certifier, np.vstack(guesses), reach))
        )

        moves = (solved.point - here[rows, None])[:, :, free] / unit
        off = np.abs(moves - moves[:, -1:] * _FRACTIONS[:, None]).max(axis=(1, 2))
        allowed = _OFF_THE_CHORD * np.abs(moves[:, -1]).max(axis=1) + np.fmax(solved.error.max(axis=1), errors[rows])
        taken = solved.is_minimum.all(axis=1) & (off <= allowed) & (goal != at)
        steps[rows] = np.where(taken, np.minimum(2 * steps[rows], 1), np.abs(goal - at) / gap[rows] / 4)
        rows, solved, shifts = rows_of((rows, solved, shifts), taken)
        slopes[rows] = (solved.point[:, -1] - solved.point[:, -2]) / (shifts[:, -1:] - shifts[:, -2:-1])
        here[rows], errors[rows], softest[rows] = solved.point[:, -1], solved.error[:, -1], solved.softest[:, -1]
        firmest[rows] = np.fmax(firmest[rows], solved.softest[:, 0])
        for row in rows:
            visited[row].append(here[row].copy())

    tracks = list(map(np.array, visited))
    beyond = here.copy()
    beyond[:, index] += signs * _BEYOND * gap
    is_fold = ~corrected(certifier, beyond, _reach(certifier, here, seeds)).is_minimum | (softest < _SOFTENED * firmest)
    runs_away = [_runs_away(certifier, points, index, width) for points, width in zip(tracks, gap, strict=True)]
    endings = np.select([runs_away, is_fold], [Ending.RUNAWAY, Ending.FOLD], Ending.LOST)
    return [
        Track(points, None if through else Ending(ending))
        for points, through, ending in zip(tracks, is_through, endings, strict=True)
    ]


def _runs_away(certifier: Certifier, points: np.ndarray, index: int, gap: float) -> bool:
    """A minimum has little way left to go as it nears a fold, and one that runs away has as much as ever."""
    last = points[np.abs(points[:, index] - points[-1, index]) <= _BEYOND * gap][:, certifier.evaluator.objective.free]
    first_size, last_size = certifier.evaluator.size_of(certifier.scales, points[[0, -1]])
    return bool(
        (np.ptp(last, axis=0) > _RUNNING * certifier.scales.unit).any() or (last_size > _FAR * first_size).any()
    )
