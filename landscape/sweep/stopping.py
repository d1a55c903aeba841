"""Telling which runs have finished, so that no more steps are spent on them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

_ROUNDING_STEPS = 100  # how many of a float's last digits a finished run may still have had to travel
_CALM = 0.01  # of its furthest move between two checks
_MEMORIES = 5  # of the momentum, which must pass between two checks
FIRST_REST_CHECK = 192  # hardly any run has come to rest sooner
FIRST_DONE_CHECK = 12  # for an optimiser that finds its own step lengths, and so needs few


def check_steps(first: int, steps: int) -> list[int]:
    """The steps at which runs are looked at. They depend on no other run, so neither does the answer.

    >>> check_steps(96, 1000)
    [96, 128, 192, 256, 384, 512, 768]
    """
    return [at for k in range(32) for at in (first * 2**k, first * 2**k * 4 // 3) if 1.2 * at <= steps]


class Track(NamedTuple):
    """One row for each run: where it was at the last check, and its furthest move between two checks."""

    position: np.ndarray
    furthest: np.ndarray


@dataclass(frozen=True)
class StoppingCriterion:
    """When full-batch gradient descent, or a line search, has come to rest."""

    unit: np.ndarray | None
    """Each parameter's scale. With none, only a run that has stopped to the last bit is finished."""

    @np.errstate(all="ignore")
    def judge(
        self, track: Track, before: np.ndarray, now: np.ndarray, momentum: np.ndarray, waited: int, left: int
    ) -> tuple[np.ndarray, Track]:
        """Which runs have finished, from their last two positions: a cycle can come back to where it was."""
        move = np.maximum(np.abs(now - track.position), np.abs(now - before))
        furthest, allowed = np.maximum(track.furthest, move), np.zeros(1)
        if self.unit is not None:
            rounding = _ROUNDING_STEPS * np.finfo(now.dtype).eps * np.maximum(np.abs(now), self.unit)
            # A run that slides off a saddle moves as little at first, but it is speeding up.
            allowed = np.minimum(rounding / (1 + left / waited), _CALM * furthest)
        return (move <= allowed).all(axis=1) & (waited * (1 - momentum) >= _MEMORIES), Track(now, furthest)
