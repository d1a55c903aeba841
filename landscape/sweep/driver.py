"""The one loop on the host: pack runs into tiles, step them, drop those that have finished, and pack the rest again."""

import math
import time
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any, Protocol

import jax
import numpy as np

from landscape.backends.backend import Backend
from landscape.sweep.supervision import checkpoint
from landscape.sweep.tiles import joined, rows_of


class Stepper(Protocol):
    """What the driver steps. `runs` are the numbers of the runs in a `state`, in its shape."""

    def pack(self, runs: np.ndarray) -> Iterable[np.ndarray]:
        """Tiles of places in `runs`. If there are checks, they keep the order, with any padding at the end."""

    def begin(self, runs: np.ndarray) -> Any: ...

    def advance(self, state: Any, runs: np.ndarray, first: int, last: int) -> tuple[Any, int]:
        """One compiled call, which is over when this returns. Also the step reached, which may fall short of `last`."""

    def is_idle(self, state: Any) -> bool:
        """Whether further steps would change nothing in this tile."""

    def observe(self, state: Any, runs: np.ndarray, step: int) -> None:
        """Told of each tile at each stop."""
        return

    def finished(self, state: Any, runs: np.ndarray, first: int, last: int) -> np.ndarray:
        """Told of all active runs at each check, with the step of the one before. Returns those to drop."""
        return np.zeros(len(runs), bool)


class Pace:
    """How many steps fit in one compiled call. A call cannot be interrupted, so it has to be short."""

    def __init__(self, steps: int, backend: Backend) -> None:
        self.steps, self._seconds = steps, backend.seconds_per_call

    def note(self, steps: int, seconds: float) -> None:
        fitting = int(self._seconds * steps / max(seconds, 1e-6))
        # A call that was cut short is mostly overhead, and says little about a full one.
        self.steps = max(fitting, 1 if steps >= self.steps else min(self.steps, 4 * fitting + 1))


def drive(stepper: Stepper, count: int, stops: Iterable[int], checks: Sequence[int], pace: Pace) -> None:
    """Step `count` runs up to the last of the stops and checks. Step 0 is neither."""
    active, state = np.arange(count), None
    stops = sorted({*stops, *checks} - {0})
    for first, last in pairwise(sorted({0, *checks, *stops[-1:]})):
        due, parts = [stop for stop in stops if first < stop <= last], []
        for tile in stepper.pack(active):
            begun = stepper.begin(active[tile]) if state is None else rows_of(state, tile)
            stepped = _through(stepper, begun, active[tile], first, due, pace)
            if last in checks:
                parts.append(_one_row_each(stepped, tile.ndim))
        if last in checks:
            state = joined(parts, len(active))
            active, state = rows_of((active, state), ~stepper.finished(state, active, first, last))
        if not len(active):
            return


def _through(stepper: Stepper, state: Any, runs: np.ndarray, taken: int, stops: list[int], pace: Pace) -> Any:
    for stop in stops:
        while taken < stop:
            checkpoint()
            began = time.perf_counter()
            state, reached = stepper.advance(state, runs, taken, min(stop, taken + pace.steps))
            pace.note(reached - taken, time.perf_counter() - began)
            taken = stops[-1] if stepper.is_idle(state) else reached
        stepper.observe(state, runs, stop)
    return state


def _one_row_each(state: Any, dimensions: int) -> Any:
    def flat(leaf: np.ndarray) -> np.ndarray:
        return leaf.reshape(math.prod(leaf.shape[:dimensions]), *leaf.shape[dimensions:])

    return jax.tree.map(flat, jax.tree.map(np.asarray, state))
