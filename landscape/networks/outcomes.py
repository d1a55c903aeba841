"""Watching runs of a whole network, and judging each by its loss alone."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from landscape.backends.devices import current_backend
from landscape.errors import InputError
from landscape.labels.convergence import spread_steps
from landscape.networks.hessian import Hessian
from landscape.networks.trainer import Trainer
from landscape.planning.plan import Plan
from landscape.problems.planes import Slice, whole_of
from landscape.problems.problem import Problem
from landscape.results.status import Outcome
from landscape.sweep.driver import Pace
from landscape.sweep.executor import gather
from landscape.sweep.metrics import MetricEvaluator
from landscape.sweep.starts import points_at
from landscape.sweep.stepping import Runs
from landscape.sweep.supervision import StepCounter
from landscape.sweep.tiles import rows_of

_LEFT = 0.1  # of the way down from an untrained network's loss, at the default target
_BLOWN_UP = 10  # times its start's loss. A noisy run stays well below
_BOTTOMLESS = 1e12  # times that, below zero
_MAX_LOOKS = 32


def levels_of(problem: Problem, meter: MetricEvaluator, target: float | None) -> tuple[float, float]:
    """The loss of a network that has learnt nothing, and the target. Neither depends on the sweep."""
    whole = whole_of(problem)
    own = problem.loss.basis[0] if isinstance(problem, Slice) else problem.vector
    at_own, at_zero = meter.read(np.stack([own, np.where(whole.is_free, 0, own)]))["loss"].tolist()
    untrained = next((loss for loss in (at_zero, at_own) if 0 < loss < math.inf), 0.0)
    if target is not None:
        return untrained, float(target)
    if not untrained:
        raise InputError("This loss gives no scale to judge by. Give target, the loss at which a run has trained.")
    floor = at_own if at_own < untrained / 2 else 0.0
    return untrained, floor + _LEFT * (untrained - floor)


@dataclass(frozen=True, eq=False)
class TrainingBlocks:
    plan: Plan
    trainer: Trainer
    meter: MetricEvaluator
    further: MetricEvaluator | None
    hessian: Hessian | None
    untrained: float
    target: float
    keep_params: bool
    recorded: np.ndarray | None

    def __call__(self, index: np.ndarray) -> dict[str, np.ndarray]:
        return gather(self._tiles(index), len(index))

    def _tiles(self, index: np.ndarray) -> Iterator[tuple[np.ndarray, dict[str, np.ndarray]]]:
        """For each tile of a block, its places in the block and their variables."""
        plan, pace = self.plan, Pace(1, current_backend())
        runs = plan.unstarted(plan.axes.at(index), len(index))
        counter = StepCounter(int(runs.steps.sum()))
        for lanes in self.trainer.tiles(runs):
            starts = points_at(plan.problem, plan.axes.at(index[lanes]), len(lanes))
            starts = plan.problem.weights(starts) if isinstance(plan.problem, Slice) else starts
            places, firsts = np.unique(lanes, return_index=True)
            yield places, self._tile(rows_of(runs, lanes)._replace(start=starts), firsts, pace, counter)

    def _tile(self, tile: Runs, real: np.ndarray, pace: Pace, counter: StepCounter) -> dict[str, np.ndarray]:
        """The variables of the `real` runs. The others only fill the tile."""
        stops, path, losses, latest = self._looks(tile), [], [], list[np.ndarray]()

        def look(step: int, every_lane: np.ndarray, finite_steps: np.ndarray) -> None:
            latest[:] = every_lane[real], finite_steps[real]
            losses.append(self.meter.read(latest[0])["loss"])
            if self.recorded is not None and step in self.recorded:
                path.append(latest[0])

        self.trainer.train(tile, stops, look, pace, counter)
        (weights, steps), loss = latest, np.column_stack(losses)
        outcome = self._outcome(loss[:, 0], np.where(np.isfinite(weights).all(axis=1), loss[:, -1], np.nan))
        reached = (loss <= self.target) & (outcome == Outcome.TRAINED)[:, None]
        rows = {"outcome": outcome, "start_loss": loss[:, 0], "final_loss": loss[:, -1], "steps": steps}
        rows["steps_to_target"] = np.where(reached.any(axis=1), stops[reached.argmax(axis=1)], np.nan)
        sane = outcome != Outcome.DIVERGED
        if self.further:  # the accuracy of NaN weights would be a number
            rows |= {name: np.where(sane, values, np.nan) for name, values in self.further.read(weights).items()}
        if self.hessian:
            rows["final_sharpness"] = np.full(len(weights), np.nan)
            rows["final_sharpness"][sane] = self.hessian.sharpness_at(weights[sane])
        if self.recorded is not None:
            rows |= {"path_params": np.stack(path, axis=1), "path_loss": loss[:, np.isin(stops, self.recorded)]}
        return rows | ({"final_params": weights} if self.keep_params else {})

    def _looks(self, tile: Runs) -> np.ndarray:
        """The steps at which the loss is taken. Each look is a pass over the data, so there is about one an epoch."""
        steps, size = int(tile.steps[0]), int(tile.batch_size[0])
        epochs = steps * size // (self.plan.problem.points or 1) if size else steps
        looks = spread_steps(steps, int(np.clip(epochs, 3, _MAX_LOOKS)))
        return np.union1d(looks, [] if self.recorded is None else self.recorded).astype(int)

    def _outcome(self, start: np.ndarray, final: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            scale = np.fmax(np.abs(start), max(self.untrained, abs(self.target)))
            bounded = np.isfinite(final) & (final <= _BLOWN_UP * scale) & (final >= -_BOTTOMLESS * scale)
        cases = [~bounded, final <= self.target]
        return np.select(cases, [Outcome.DIVERGED, Outcome.TRAINED], Outcome.STALLED).astype(np.int8)
