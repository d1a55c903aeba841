"""Many runs of an optimiser: packed into tiles, advanced in segments, and sampled on the way."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import jax
import numpy as np

from landscape.backends.devices import put
from landscape.kernels.descend import Method, Setting
from landscape.kernels.objective import Way
from landscape.optimisers.batches import Batching
from landscape.optimisers.descent import OptimizerSpec
from landscape.optimisers.levenberg_marquardt import lm
from landscape.planning.precision import cast
from landscape.sweep.evaluator import Evaluator
from landscape.sweep.executor import checkpoint
from landscape.sweep.stepping import Stepper
from landscape.sweep.stopping import StoppingCriterion, Track, checks
from landscape.sweep.tiles import joined, rows_of, set_rows

_LANES = 16
_FIRST_CHECK = 192
_FIRST_LM_CHECK = 12
_DESCENT_SHARE = 0.8  # of a block's progress


class Runs(NamedTuple):
    """One row for each run."""

    start: np.ndarray
    arguments: dict[str, np.ndarray]
    steps: np.ndarray
    batch_size: np.ndarray
    """0 stands for the full batch."""
    seed: np.ndarray


class Paths(NamedTuple):
    params: np.ndarray
    """By run, sample and parameter."""
    finite_steps: np.ndarray
    trials: np.ndarray
    """By run and sample: the gradients that line searches had tried by then."""


@dataclass(frozen=True, eq=False)
class Descender:
    evaluator: Evaluator
    spec: OptimizerSpec
    scale: np.ndarray
    loss_scale: float
    dtype: np.dtype
    points: int
    runs_alike: int
    """About how many runs of the sweep have the same number of steps and the same batch size."""
    seeds: int
    stopping: StoppingCriterion | None = None
    """Given for an optimiser that stays at rest once it is."""
    may_widen: bool = True
    """Whether a run that overflows float32 is made again in float64."""

    def tile_shape(self, batch_size: int) -> tuple[int, int]:
        """Rows and lanes. The runs in a row share a seed, and so their batches."""
        # A wide tile repays the cost of starting each loop, most of all for a few points, but needs runs to fill it.
        # Those of lm finish at very different steps, so its tiles are narrower.
        sizes = (512,) if self.spec.factory is lm else (8192 if 0 < batch_size < 10 else 4096, 1024)
        wide = next((size for size in sizes if 4 * size <= self.runs_alike), 256)
        tile = self._evaluator_for(batch_size).tile(wide, copies=batch_size / self.points if batch_size else 1)
        if not batch_size or self.seeds == 1 or self.runs_alike >= tile * self.seeds:
            return 1, tile
        lanes = min(tile, _LANES)
        return int(np.clip(2**22 // self.points, 1, tile // lanes)), lanes

    def descend(self, runs: Runs, samples: Callable[[int], np.ndarray]) -> Paths:
        """Each run's parameters after the steps that `samples(steps)` lists, in any order but with `steps` last."""
        paths = self._descend(runs, samples)
        # A NaN may only mean a table or the polynomial sine out of range, or an overflow in float32.
        again = np.flatnonzero((paths.finite_steps < runs.steps) & (runs.batch_size == 0))
        if len(again) and self.evaluator.objective.way == Way.SPECTRAL:
            direct = replace(self, evaluator=self.evaluator.direct.for_stragglers)
            set_rows(paths, again, direct._descend(rows_of(runs, again), samples))
        again = np.flatnonzero(paths.finite_steps < runs.steps)
        dtype = np.dtype(float) if self.may_widen else self.dtype
        if len(again) and (self.evaluator.fallback or self.dtype != dtype):
            careful = replace(self, evaluator=self.evaluator.plain.for_stragglers, dtype=dtype)
            set_rows(paths, again, careful._descend(rows_of(runs, again), samples))
        return paths

    def _evaluator_for(self, batch_size: int) -> Evaluator:
        return self.evaluator.direct if batch_size else self.evaluator

    def _descend(self, runs: Runs, samples: Callable[[int], np.ndarray]) -> Paths:
        count, size = runs.start.shape
        shape = (count, len(samples(int(runs.steps[0]))))
        paths = Paths(np.empty((*shape, size)), np.empty(count, np.int32), np.empty(shape, np.int32))
        work, done = max(int(runs.steps.sum()), 1), 0

        def spend(steps: int) -> None:
            nonlocal done
            done += steps
            checkpoint(_DESCENT_SHARE * min(done / work, 1))

        for batch_size in np.unique(runs.batch_size).tolist():
            evaluator = self._evaluator_for(batch_size)
            method = Method(evaluator.objective, self.spec, Batching(self.points, batch_size) if batch_size else None)
            data, pace, shape = evaluator.data_as(self.dtype), evaluator.pace(), self.tile_shape(batch_size)
            # ScalarForm-out derivatives in float32 are packed into 64-bit numbers.
            with jax.enable_x64(self.dtype == np.float64 or evaluator.objective.is_scalar):
                scale = evaluator.objective.layout.unflatten(cast(self.scale, self.dtype))
                for steps in np.unique(runs.steps[runs.batch_size == batch_size]).tolist():
                    members = np.flatnonzero((runs.batch_size == batch_size) & (runs.steps == steps))
                    constants = put((scale, self.dtype.type(self.loss_scale), self.dtype.type(steps)))
                    stepper = Stepper(method, Setting(data, *constants), pace, spend)
                    set_rows(paths, members, self._run_alike(stepper, shape, rows_of(runs, members), samples(steps)))
        # How far a NaN has spread depends on when its run was dropped, and so on the others in its tile.
        paths.params[np.isnan(paths.params).any(axis=2)] = np.nan
        fixed = list(self.evaluator.objective.fixed)
        paths.params[:, :, fixed] = runs.start[:, None, fixed]  # unrounded
        return paths

    def _run_alike(self, stepper: Stepper, shape: tuple[int, int], runs: Runs, samples: np.ndarray) -> Paths:
        """Runs of one length and batch size. At each check, those that go on are packed into tiles afresh."""
        steps, starts = int(samples[-1]), cast((runs.start / self.scale, runs.arguments), self.dtype)
        positions = np.repeat(starts[0][:, None], len(samples), axis=1)
        paths = Paths(positions, np.zeros(len(positions), np.int32), np.zeros(positions.shape[:2], np.int32))
        active, state, track = np.arange(len(positions)), None, Track(starts[0], np.zeros_like(starts[0]))
        if self.stopping:
            momentum = self.stopping.behaviour.filters(runs.arguments, runs.steps, np.zeros(1)).momentum[:, 0]
        for first, last in pairwise([0, *self._checks(stepper.method, steps), steps]):
            due = np.flatnonzero((samples > first) & (samples <= last))
            stops = np.append(samples[due], [last - bool(self.stopping), last] if last < steps else []).astype(int)
            parts = []
            for tile in pack(runs.seed[active], *shape):
                run = stepper.begin(rows_of(starts, active[tile])) if state is None else rows_of(state, tile)
                run, seen, trials = stepper.advance(run, runs.seed[active[tile[:, 0]]], first, stops)
                place = active[tile][:, :, None], due
                positions[place], paths.trials[place] = seen[:, :, : len(due)], trials[:, :, : len(due)]
                paths.finite_steps[active[tile]] = run.finite_steps
                if last < steps:
                    parts.append((run, seen[:, :, -2:]))
            if last == steps:
                break
            state, ends = joined([jax.tree.map(lambda leaf: np.asarray(leaf)[0], part) for part in parts], len(active))
            if self.stopping:
                done, track = self.stopping.judge(track, ends, momentum[active], last - first, steps - last)
            else:
                done = state.state.finished
            done = done | (state.finite_steps < last) & np.isnan(ends[:, -1]).any(axis=1)
            positions[np.ix_(active[done], samples > last)] = ends[done, -1:]
            paths.finite_steps[active[done & (state.finite_steps == last)]] = steps
            stepper.spend((steps - last) * int(done.sum()))
            active, state, track = rows_of((active, state, track), ~done)
            if not len(active):
                break
        with np.errstate(over="ignore"):
            return paths._replace(params=positions * self.scale)

    def _checks(self, method: Method, steps: int) -> list[int]:
        if self.spec.factory is lm:
            return checks(_FIRST_LM_CHECK, steps)
        return checks(_FIRST_CHECK, steps) if self.stopping and not method.batching else []


def pack(seeds: np.ndarray, rows: int, lanes: int) -> Iterator[np.ndarray]:
    """Tiles of run numbers, with one seed to a row. Gaps are filled by repeating a run."""
    order = np.argsort(seeds, kind="stable")
    by_seed = np.split(order, np.flatnonzero(np.diff(seeds[order])) + 1)
    lines = np.concatenate([_in_rows(group, lanes) for group in by_seed])
    for line_numbers in _in_rows(np.arange(len(lines)), rows):
        yield lines[line_numbers]


def _in_rows(items: np.ndarray, length: int) -> np.ndarray:
    return items[np.minimum(np.arange(len(items) + -len(items) % length), len(items) - 1)].reshape(-1, length)
