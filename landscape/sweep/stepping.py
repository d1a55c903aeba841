"""One tile of runs, advanced in calls that are short enough to interrupt."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import numpy as np

from landscape.backends.devices import put
from landscape.kernels.descend import Method, Run, Setting, advance, begin
from landscape.optimisers.batches import Batching
from landscape.optimisers.levenberg_marquardt import LMState
from landscape.sweep.tiles import Pace, tiled


@dataclass(frozen=True, eq=False)
class Stepper:
    """Arrays begin with the tile's rows and lanes."""

    method: Method
    setting: Setting
    pace: Pace
    spend: Callable[[int], None]
    """Told of the steps that are taken, summed over the runs."""

    def begin(self, starts: tuple[np.ndarray, dict[str, np.ndarray]]) -> Run:
        return tiled(begin, self.method.objective, (0, None), (0, None))(self.method, starts, self.setting)

    def advance(self, run: Run, seeds: np.ndarray, taken: int, stops: np.ndarray) -> tuple[Run, np.ndarray, np.ndarray]:
        """Go on from step `taken`. Also return the positions at each stop, and the line searches' trials by then."""
        method, batching, end = self.method, self.method.batching, stops.max(initial=0)
        step_on = tiled(advance, method.objective, (0, None, None), (0, 0, None))
        page, page_length = None, batching.steps_per_page if batching else end + 1
        shape = (*run.finite_steps.shape, len(stops))
        positions = np.empty((*shape, method.objective.layout.size), self.setting.loss_scale.dtype)
        trials = np.zeros(shape, np.int32)
        for place in np.argsort(stops):
            while taken < stops[place]:
                number, first = divmod(taken, page_length)
                if batching and (page is None or not first):
                    page = _pages(batching, seeds, number)
                count = min(stops[place] - taken, page_length - first, self.pace.steps)
                self.spend(int(count) * run.finite_steps.size)
                with self.pace.timing(count):
                    run, flat = step_on(method, run, page, (self.setting, np.array([first, first + count], np.int32)))
                    position = np.asarray(flat)
                taken += count
                if isinstance(run.state, LMState) and np.asarray(run.state.finished).all():
                    sound = np.asarray(run.finite_steps)  # the steps that are left would change nothing
                    run, taken = run._replace(finite_steps=sound + (sound > 0) * np.int32(end - taken)), end
                if np.isnan(position[0, 0]).any() and np.isnan(position).any(axis=-1).all():
                    taken = end  # every run has blown up
            positions[:, :, place] = position
            if run.trials is not None:
                trials[:, :, place] = run.trials
        return run, positions, trials


def _pages(batching: Batching, seeds: np.ndarray, number: int) -> jax.Array:
    distinct, which = np.unique(seeds, return_inverse=True)
    return put(np.stack([batching.page(seed, number) for seed in distinct.tolist()])[which])
