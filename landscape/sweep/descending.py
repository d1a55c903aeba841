"""Many runs of an optimiser: packed into tiles, advanced in segments, and sampled on the way."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import jax
import numpy as np

from landscape.kernels.batches import Batching
from landscape.kernels.descend import Method, Setting, advance, begin
from landscape.kernels.levenberg import Damping
from landscape.kernels.optimisers import Recipe
from landscape.numerics.precision import cast
from landscape.sweep.executor import checkpoint
from landscape.sweep.surface import Surface
from landscape.sweep.tiles import Pace, rows_of, set_rows, tiled

_LANES = 16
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
    sound_steps: np.ndarray
    trials: np.ndarray
    """By run and sample: the gradients that line searches had tried by then."""


@dataclass(frozen=True, eq=False)
class Descender:
    surface: Surface
    recipe: Recipe
    scale: np.ndarray
    loss_scale: float
    dtype: np.dtype
    points: int
    runs_alike: int
    """About how many runs of the sweep have the same number of steps and the same batch size."""
    seeds: int
    _settings: dict[int, Setting] = field(default_factory=dict, init=False)

    def tile_shape(self, batch_size: int) -> tuple[int, int]:
        """Rows and lanes. The runs in a row share a seed, and so their batches."""
        # A wide tile repays the cost of starting each loop, most of all for a few points, but needs runs to fill it.
        sizes = (8192, 1024) if 0 < batch_size < 10 else (1024,)
        wide = next((size for size in sizes if 4 * size <= self.runs_alike), 256)
        tile = self.surface.tile(tuned=wide, copies=batch_size / self.points if batch_size else 1)
        if not batch_size or self.seeds == 1 or self.runs_alike >= tile * self.seeds:
            return 1, tile
        lanes = min(tile, _LANES)
        return int(np.clip(2**22 // self.points, 1, tile // lanes)), lanes

    def descend(self, runs: Runs, samples: Callable[[int], np.ndarray]) -> Paths:
        """Each run's parameters after the steps that `samples(steps)` lists, in any order but with `steps` last."""
        paths = self._descend(runs, samples)
        # A NaN may only mean an angle beyond the polynomial sine's range, or an overflow in float32.
        doubtful = np.flatnonzero(paths.sound_steps < runs.steps)
        if len(doubtful) and (self.surface.objective.has_limited_range or self.dtype != np.float64):
            careful = replace(self, surface=self.surface.plain, dtype=np.dtype(float))
            set_rows(paths, doubtful, careful._descend(rows_of(runs, doubtful), samples))
        return paths

    def _descend(self, runs: Runs, samples: Callable[[int], np.ndarray]) -> Paths:
        count, size = runs.start.shape
        shape = (count, len(samples(int(runs.steps[0]))))
        paths = Paths(np.empty((*shape, size)), np.empty(count, np.int32), np.empty(shape, np.int32))
        work, done = max(int(runs.steps.sum()), 1), 0
        for batch_size in np.unique(runs.batch_size).tolist():
            batching = Batching(self.points, batch_size) if batch_size else None
            method, pace = Method(self.surface.objective, self.recipe, batching), Pace()
            for steps in np.unique(runs.steps[runs.batch_size == batch_size]).tolist():
                members = np.flatnonzero((runs.batch_size == batch_size) & (runs.steps == steps))
                for tile in _pack(members, runs.seed[members], *self.tile_shape(batch_size)):
                    distinct = min(tile.size, len(members))

                    def report(taken: int, done: int = done, distinct: int = distinct) -> None:
                        checkpoint(_DESCENT_SHARE * min((done + taken * distinct) / work, 1))

                    with jax.enable_x64(self.dtype == np.float64):
                        set_rows(paths, tile, self._run_tile(method, rows_of(runs, tile), samples(steps), pace, report))
                    done += steps * distinct
        fixed = list(self.surface.objective.fixed)
        paths.params[:, :, fixed] = runs.start[:, None, fixed]  # unrounded
        return paths

    def _setting(self, steps: int) -> Setting:
        if steps not in self._settings:
            scale = self.surface.objective.layout.unflatten(cast(self.scale, self.dtype))
            constants = jax.device_put((scale, self.dtype.type(self.loss_scale), self.dtype.type(steps)))
            self._settings[steps] = Setting(self.surface.data_as(self.dtype), *constants)
        return self._settings[steps]

    def _run_tile(
        self, method: Method, runs: Runs, samples: np.ndarray, pace: Pace, report: Callable[[int], None]
    ) -> Paths:
        setting = self._setting(int(samples[-1]))
        position, arguments = cast((runs.start / self.scale, runs.arguments), self.dtype)
        run = tiled(begin, method.objective, (0, None), (0, None))(method, (position, arguments), setting)
        step_on = tiled(advance, method.objective, (0, None, None), (0, 0, None))

        page, page_length = None, method.batching.steps_per_page if method.batching else samples[-1] + 1
        taken, shape = 0, (*runs.steps.shape, len(samples))
        positions, trials = np.empty((*shape, position.shape[-1])), np.zeros(shape, np.int32)
        for place in np.argsort(samples):
            sample = samples[place]
            while taken < sample:
                report(taken)
                number, first = divmod(taken, page_length)
                if method.batching and not first:
                    page = _pages(method.batching, runs.seed[:, 0], number)
                count = min(sample - taken, page_length - first, pace.steps)
                with pace.timing(count):
                    run, flat = step_on(method, run, page, (setting, np.array([first, first + count], np.int32)))
                    position = np.asarray(flat)
                taken += count
                if isinstance(run.state, Damping) and np.all(run.state.finished):
                    sound = np.asarray(run.sound_steps)  # the steps that are left would change nothing
                    run, taken = run._replace(sound_steps=sound + (sound > 0) * (samples[-1] - taken)), samples[-1]
                if np.isnan(position[0, 0]).any() and np.isnan(position).any(axis=-1).all():
                    taken = samples[-1]  # every run has blown up
            positions[:, :, place] = position
            if run.trials is not None:
                trials[:, :, place] = run.trials
        with np.errstate(over="ignore"):
            return Paths(positions * self.scale, np.asarray(run.sound_steps), trials)


def _pages(batching: Batching, seeds: np.ndarray, number: int) -> jax.Array:
    distinct, which = np.unique(seeds, return_inverse=True)
    return jax.device_put(np.stack([batching.page(seed, number) for seed in distinct.tolist()])[which])


def _pack(members: np.ndarray, seeds: np.ndarray, rows: int, lanes: int) -> Iterator[np.ndarray]:
    """Tiles of run numbers, with one seed to a row. Gaps are filled by repeating a run."""
    order = np.argsort(seeds, kind="stable")
    by_seed = np.split(members[order], np.flatnonzero(np.diff(seeds[order])) + 1)
    lines = np.concatenate([_in_rows(group, lanes) for group in by_seed])
    for line_numbers in _in_rows(np.arange(len(lines)), rows):
        yield lines[line_numbers]


def _in_rows(items: np.ndarray, length: int) -> np.ndarray:
    return items[np.minimum(np.arange(len(items) + -len(items) % length), len(items) - 1)].reshape(-1, length)
