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

    backend: Backend

    def pack(self, runs: np.ndarray) -> Iterable[np.ndarray]:
        """Tiles of places in `runs`. If there are checks, they keep the order, with any padding at the end."""

    def begin(self, runs: np.ndarray) -> Any: ...

    def advance(self, state: Any, runs: np.ndarray, first: int, last: int) -> tuple[Any, int]:
        """One compiled call. Also the step reached, which may fall short of `last`."""

    def idle(self, state: Any) -> Any:
        """For each run, whether further steps would change nothing. At a check, these are dropped."""

    def observe(self, state: Any, runs: np.ndarray, step: int) -> Any:
        """Told of each tile at each stop and check. Returns the state to go on from."""
        return state

    def collect(self, state: Any, runs: np.ndarray, step: int) -> None:
        """Told of each tile when the driver puts it down, to be packed again or for good."""
        return


class Pace:
    """How many steps fit in one compiled call. A call cannot be interrupted, so it has to be short."""

    def __init__(self, steps: int, backend: Backend) -> None:
        self.steps, self._seconds = steps, backend.seconds_per_call

    def note(self, steps: int, seconds: float) -> None:
        fitting = int(self._seconds * steps / max(seconds, 1e-6))
        # A call that was cut short is mostly overhead, and says little about a full one.
        self.steps = max(fitting, 1 if steps >= self.steps else min(self.steps, 4 * fitting + 1))


def drive(stepper: Stepper, count: int, stops: Iterable[int], checks: Sequence[int], pace: Pace) -> None:
    """Step `count` runs up to the last of the stops and checks. Step 0 is neither.

    On an accelerator a tile stays on the device to its end, with its finished runs masked out, and is never repacked.
    """
    active, state = np.arange(count), None
    stops = sorted({*stops, *checks} - {0})
    for first, last in pairwise(sorted({0, *(checks if stepper.backend.repacks else ()), *stops[-1:]})):
        due, parts = [stop for stop in stops if first < stop <= last], []
        for tile in stepper.pack(active):
            begun = stepper.begin(active[tile]) if state is None else rows_of(state, tile)
            stepper.collect(stepped := _through(stepper, begun, active[tile], first, due, pace), active[tile], last)
            if last < stops[-1]:
                parts.append(_one_row_each(stepper.backend.fetch(stepped), tile.ndim))
        if parts:
            state = joined(parts, len(active))
            active, state = rows_of((active, state), ~stepper.idle(state))
        if not len(active):
            return


def _through(stepper: Stepper, state: Any, runs: np.ndarray, taken: int, stops: list[int], pace: Pace) -> Any:
    is_idle = False
    for stop in stops:
        while taken < stop and not is_idle:
            checkpoint()
            began = time.perf_counter()
            state, reached = stepper.advance(state, runs, taken, min(stop, taken + pace.steps))
            is_idle = stepper.backend.all(stepper.idle(state))
            pace.note(reached - taken, time.perf_counter() - began)
            taken = reached
        if (observed := stepper.observe(state, runs, stop)) is not state:
            state, is_idle = observed, stepper.backend.all(stepper.idle(observed))
    return state


def _one_row_each(state: Any, dimensions: int) -> Any:
    return jax.tree.map(lambda leaf: leaf.reshape(math.prod(leaf.shape[:dimensions]), *leaf.shape[dimensions:]), state)
