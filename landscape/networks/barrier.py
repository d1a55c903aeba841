"""The height of the ridge between two solutions."""

from typing import Any

import numpy as np

from landscape.errors import InputError
from landscape.jobs.grid import grid
from landscape.problems.planes import Slice
from landscape.problems.problem import Problem
from landscape.results.barrier import Barrier, highest_over_chord

_SCAN = 101
_CLOSER = np.linspace(-1, 1, 11)
_ROUNDS = 4


def barrier(line: Problem, **options: Any) -> Barrier:
    """How far the loss rises, between two solutions, above the chord that joins their losses.

    Args:
        line: From `line_between`. It is scanned at 101 points, and then ever more finely around the highest.
        **options: Go to `grid`.

    Returns:
        That `height`, and the `u` and the `loss` at which it is reached.

    >>> import landscape as ls
    >>> wells = ls.Problem(lambda x, _: (x**2 - 1) ** 2, 0.0)
    >>> np.round(barrier(ls.line_between(wells, -1.0, 1.0)), 6).tolist()
    [1.0, 0.5, 1.0]
    """
    if not isinstance(line, Slice) or "v" in line.params:
        raise InputError("A barrier lies on a line. Make one with line_between(problem, first, second).")
    if "store" in options:
        raise InputError("A barrier is found by several small grids, so it cannot go to a store.")
    u, reach = np.linspace(0, 1, _SCAN), 1 / (_SCAN - 1)
    for _ in range(_ROUNDS + 1):
        losses = grid(line, {"u": u}, **options)["loss"].values
        if not np.isfinite(losses).all():
            raise InputError(f"The loss is not finite at u = {u[~np.isfinite(losses)][0]:g}, so there is no height.")
        found = highest_over_chord(u, losses)
        u, reach = np.union1d([0, 1], np.clip(found.u + reach * _CLOSER, 0, 1)), reach / (len(_CLOSER) // 2)
    return found
