"""Runs of a whole network, a tile at a time, so that only the weights that are asked for are ever kept."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from landscape.backends.devices import Copies, lanes_for
from landscape.kernels.descend import Method, Setting
from landscape.kernels.metrics import Metrics
from landscape.kernels.objective import Objective
from landscape.optimisers.batches import Batching
from landscape.optimisers.descent import OptimizerSpec
from landscape.planning.precision import cast
from landscape.problems.problem import Problem
from landscape.problems.programs import footprint_of
from landscape.sweep.descender import Runs, pack
from landscape.sweep.stepping import Stepper
from landscape.sweep.tiles import Pace, rows_of

_LANES = 16  # they share the cost of starting each step


@dataclass(frozen=True, eq=False)
class Trainer:
    problem: Problem
    objective: Objective
    spec: OptimizerSpec
    dtype: np.dtype
    most_lanes: int
    _copies: Copies = field(default_factory=Copies, init=False)

    def lanes(self, batch_size: int) -> int:
        problem, loss = self.problem, Metrics(self.objective, (None,))
        batch = rows_of(problem.data, slice(batch_size)) if batch_size else problem.data
        sizes, convolves = footprint_of(loss, self.dtype, problem.vector, batch)
        lanes = min(lanes_for(problem.layout.size, int(sizes.sum()), convolves, _LANES), self.most_lanes)
        return 1 if lanes == 2 else lanes  # XLA rounds the two lanes of a pair differently

    def tiles(self, runs: Runs) -> Iterator[np.ndarray]:
        """The numbers of runs that have the same batches and steps. Gaps are filled by repeating a run."""
        for batch_size, steps in np.unique(np.column_stack([runs.batch_size, runs.steps]), axis=0).tolist():
            members = np.flatnonzero((runs.batch_size == batch_size) & (runs.steps == steps))
            for [lanes] in pack(runs.seed[members], 1, self.lanes(batch_size)):
                yield members[lanes]

    def walk(
        self, tile: Runs, stops: np.ndarray, pace: Pace, spend: Callable[[int], None]
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """At each of these ascending steps, a tile's weights, and how many steps have had a finite gradient."""
        size, in_float64 = int(tile.batch_size[0]), self.dtype == np.float64
        method = Method(self.objective, self.spec, Batching(self.problem.points or 0, size) if size else None)
        data, ones = self._copies.get(self.dtype, self._shared)
        setting = Setting(data, ones, *cast((np.ones(()), tile.steps[0].astype(float)), self.dtype))
        stepper, taken = Stepper(method, setting, pace, spend), 0
        with jax.enable_x64(in_float64):
            run = stepper.begin(jax.tree.map(lambda leaf: leaf[None], cast((tile.start, tile.arguments), self.dtype)))
        weights = cast(tile.start, self.dtype)
        for stop in stops.tolist():
            if stop > taken and not np.isnan(weights).any(axis=1).all():
                with jax.enable_x64(in_float64):
                    run, positions, _ = stepper.advance(run, tile.seed[:1], taken, np.array([stop]))
                weights, taken = positions[0, :, 0], stop
            yield weights, np.asarray(run.finite_steps)[0]

    def _shared(self) -> tuple[Any, Any]:
        layout = self.objective.layout
        return cast(self.problem.data, self.dtype), layout.unflatten(np.ones(layout.size, self.dtype))
