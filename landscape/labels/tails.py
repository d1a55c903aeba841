"""What the last fifth of a run shows: whether it drifts, wanders or rests."""

from typing import NamedTuple

import numpy as np

from landscape.kernels.settle import STILL

SAMPLES = 12  # enough to tell drift from jitter
_STRAIGHT = 0.9  # of its length, that a drifting tail covers from end to end


class Tails(NamedTuple):
    """One row for each run. Distances are in the parameters' units."""

    points: np.ndarray
    origin: np.ndarray
    """Where to settle from: the end of a run that drifts, and the mean of one that wanders."""
    wandering: np.ndarray
    farthest: np.ndarray
    """The sample that strays most from the mean."""
    last_move: np.ndarray


def tail_steps(steps: int) -> np.ndarray:
    """Steps over a run's last fifth, ending with its last two. Odd and even ones alternate, to see period-2 cycles."""
    count = SAMPLES - 2
    back = 2 * np.linspace(steps / 10, 1, count).round().astype(int) + np.arange(count, 0, -1) % 2
    return np.sort(np.maximum(steps - np.append(back, [1, 0]), 0))


def read_tails(points: np.ndarray, free: np.ndarray, unit: np.ndarray, is_monotone: bool) -> Tails:
    """The best point of an optimiser that `is_monotone` is its last."""
    if is_monotone:
        none, last_move = np.zeros(len(points), int), (points[:, -1] - points[:, -2])[:, free] / unit
        return Tails(points, points[:, -1].copy(), none > 0, none, np.linalg.norm(last_move, axis=1))
    scaled = points[:, :, free] / unit
    moves = np.linalg.norm(np.diff(scaled, axis=1), axis=2)
    straight = np.linalg.norm(scaled[:, -1] - scaled[:, 0], axis=1) >= _STRAIGHT * moves.sum(axis=1)
    straying = np.linalg.norm(scaled - scaled.mean(axis=1, keepdims=True), axis=2)
    wandering = ~straight & (straying.max(axis=1) > STILL)
    origin = points[:, -1].copy()
    origin[np.ix_(wandering, free)] = points[wandering][:, :, free].mean(axis=1)
    return Tails(points, origin, wandering, straying[:, :-1].argmax(axis=1), moves[:, -1])


def drift(points: np.ndarray, free: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """How far any parameter has moved over the tail, beyond what its jitter explains."""
    scaled = points[:, :, free] / unit
    backtracking = np.abs(np.diff(scaled, axis=1)).sum(axis=1) - np.abs(scaled[:, -1] - scaled[:, 0])
    earlier, later = (half.mean(axis=1) for half in np.split(scaled, 2, axis=1))
    return np.maximum(2 * np.abs(later - earlier) - 4 * backtracking / SAMPLES, 0).max(axis=1)
