"""Runs of an optimiser, as the driver steps them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from landscape.backends.backend import Backend
from landscape.kernels.descend import Method, Run, Setting, advance, begin
from landscape.kernels.stopping import Watch
from landscape.optimisers.batches import Batching
from landscape.problems.trees import cast
from landscape.sweep.driver import Stepper
from landscape.sweep.evaluator import Evaluator
from landscape.sweep.supervision import StepCounter
from landscape.sweep.tiles import pack, rows_of


class Runs(NamedTuple):
    """One row for each run."""

    start: np.ndarray
    arguments: dict[str, np.ndarray]
    steps: np.ndarray
    batch_size: np.ndarray
    """0 stands for the full batch."""
    seed: np.ndarray
    usual_steps: np.ndarray
    """Those that it would be given by default."""
    momentum: np.ndarray

    def alike(self) -> Iterator[np.ndarray]:
        """The numbers of the runs that have each batch size and number of steps, and so can share tiles."""
        for size in np.unique(self.batch_size):
            for steps in np.unique(self.steps[self.batch_size == size]):
                yield np.flatnonzero((self.batch_size == size) & (self.steps == steps))


class TileState(NamedTuple):
    """On the back end's device."""

    run: Run
    position: Any
    """Flat."""
    is_idle: Any
    watch: Watch | None = None


@dataclass(eq=False)
class RunStepper(Stepper):
    """For runs that are alike. A tile has rows and lanes, and the runs in a row share a seed, and so their batches."""

    backend: Backend
    method: Method
    setting: Setting
    runs: Runs
    shape: tuple[int, int]
    counter: StepCounter

    def __post_init__(self) -> None:
        self.dtype, self.steps = np.dtype(self.setting.loss_scale.dtype), int(self.runs.steps[0])
        self.starts, backend = cast((self.runs.start, self.runs.arguments), self.dtype), self.backend
        self._begin = backend.compile(begin, self.method, self.dtype, (0, None), (0, None), stays=True)
        self._advance = backend.compile(advance, self.method, self.dtype, (0, None, None), (0, 0, None), stays=True)
        self._page: tuple[Any, Any] = None, None

    def pack(self, runs: np.ndarray) -> Iterable[np.ndarray]:
        return pack(self.runs.seed[runs], *self.shape, self.backend.pads_tiles)

    def begin(self, runs: np.ndarray) -> TileState:
        starts = rows_of(self.starts, runs)
        return TileState(self._begin(starts, self.setting), starts[0], np.zeros(runs.shape, bool))

    def advance(self, state: TileState, runs: np.ndarray, first: int, last: int) -> tuple[TileState, int]:
        page, offset = None, 0
        if batching := self.method.batching:
            number = first // batching.steps_per_page
            page, offset = self._pages(batching, self.runs.seed[runs[:, 0]], number), number * batching.steps_per_page
            last = min(last, offset + batching.steps_per_page)
        self.counter.spend((last - first) * runs.size)
        span = np.array([first - offset, last - offset, self.steps], np.int32)
        run, position, is_idle = self._advance(state.run, page, (self.setting, span))
        return TileState(run, position, is_idle, state.watch), last

    def idle(self, state: TileState) -> Any:
        return state.is_idle

    def _pages(self, batching: Batching, seeds: np.ndarray, number: int) -> jax.Array:
        if self._page[0] != (key := (seeds.tobytes(), number)):
            distinct, which = np.unique(seeds, return_inverse=True)
            pages = np.stack([batching.page(seed, number).ravel() for seed in distinct.tolist()])[which]
            self._page = key, self.backend.put(pages, self.dtype)
        return self._page[1]


def setting_for(evaluator: Evaluator, scale: np.ndarray, loss_scale: float, steps: int, dtype: np.dtype) -> Setting:
    constants = evaluator.objective.layout.unflatten(cast(scale, dtype)), dtype.type(loss_scale), dtype.type(steps)
    return Setting(evaluator.data_as(dtype), *evaluator.backend.put(constants, dtype))
