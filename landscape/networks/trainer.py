"""Runs of a whole network, a tile at a time, so that only the weights that are asked for are ever kept."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from landscape.backends.devices import current_backend
from landscape.kernels.descend import Method
from landscape.kernels.metrics import Metrics
from landscape.optimisers.batches import Batching
from landscape.optimisers.spec import OptimizerSpec
from landscape.problems.programs import footprint_of
from landscape.sweep.driver import Pace, drive
from landscape.sweep.evaluator import Evaluator
from landscape.sweep.stepping import Runs, RunStepper, TileState, setting_for
from landscape.sweep.supervision import StepCounter
from landscape.sweep.tiles import pack, rows_of

_LANES = 16  # they share the cost of starting each step
Look = Callable[[int, np.ndarray, np.ndarray], None]
"""Told a step, the weights of a tile after it, and how many of their steps have had a finite gradient."""


@dataclass(frozen=True, eq=False)
class Trainer:
    evaluator: Evaluator
    vector: np.ndarray
    spec: OptimizerSpec
    dtype: np.dtype
    max_lanes: int

    def lanes(self, batch_size: int) -> int:
        data, loss = self.evaluator.data, Metrics(self.evaluator.objective, (None,))
        sizes, convolves = footprint_of(
            loss, self.dtype, self.vector, rows_of(data, slice(batch_size)) if batch_size else data
        )
        lanes = min(
            current_backend().network_lanes(len(self.vector), int(sizes.sum()), convolves, _LANES), self.max_lanes
        )
        return 1 if lanes == 2 else lanes  # XLA rounds the two lanes of a pair differently

    def tiles(self, runs: Runs) -> Iterator[np.ndarray]:
        """The numbers of runs that have the same batches and steps. Gaps are filled by repeating a run."""
        for members in runs.alike():
            for [lanes] in pack(runs.seed[members], 1, self.lanes(int(runs.batch_size[members[0]]))):
                yield members[lanes]

    def train(self, tile: Runs, stops: np.ndarray, look: Look, pace: Pace, counter: StepCounter) -> None:
        """Look at the start, and after each of these steps."""
        size, lanes = int(tile.batch_size[0]), len(tile.steps)
        method = Method(self.evaluator.objective, self.spec, Batching(self.evaluator.rows, size) if size else None)
        setting = setting_for(self.evaluator, np.ones(len(self.vector)), 1.0, int(tile.steps[0]), self.dtype)
        stepper = _Watcher(self.evaluator.backend, method, setting, tile, (1, lanes), counter, look)
        look(0, stepper.starts[0], np.zeros(lanes, np.int32))
        drive(stepper, lanes, stops.tolist(), [], pace)


@dataclass(eq=False)
class _Watcher(RunStepper):
    look: Look

    def observe(self, state: TileState, runs: np.ndarray, step: int) -> TileState:
        position, finite_steps = self.backend.fetch((state.position, state.run.finite_steps))
        self.look(step, position[0], finite_steps[0])
        return state
