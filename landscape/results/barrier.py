"""The barrier on a line of losses."""

from typing import NamedTuple

import numpy as np


class Barrier(NamedTuple):
    height: float
    u: float
    loss: float


def highest_over_chord(u: np.ndarray, losses: np.ndarray) -> Barrier:
    """For ascending places from one solution to the other. This is the barrier of Entezari et al. (2022)."""
    heights = losses - np.interp(u, u[[0, -1]], losses[[0, -1]])
    top = heights.argmax()
    return Barrier(float(heights[top]), float(u[top]), float(losses[top]))
