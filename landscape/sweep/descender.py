"""Many runs of an optimiser, sampled on the way."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from landscape.backends.backend import Task
from landscape.kernels.descend import Method
from landscape.kernels.stopping import StoppingCriterion
from landscape.optimisers.batches import Batching
from landscape.optimisers.spec import OptimizerSpec
from landscape.sweep.driver import drive
from landscape.sweep.evaluator import Evaluator, with_fallback
from landscape.sweep.recorder import Paths, Recorder
from landscape.sweep.stepping import Runs, setting_for
from landscape.sweep.supervision import StepCounter
from landscape.sweep.tiles import rows_of, set_rows

_LANES = 32  # in a row of a tile whose rows have different seeds
_MAX_PAGE_ROWS = 2**22  # of the data, shuffled for all the seeds of a tile together
_DESCENT_SHARE = 0.8  # of a block's progress


@dataclass(frozen=True, eq=False)
class Descender:
    evaluator: Evaluator
    spec: OptimizerSpec
    scale: np.ndarray
    loss_scale: float = 1.0
    dtype: np.dtype = field(default_factory=lambda: np.dtype(float))
    may_widen: bool = False
    """Whether a run that overflows float32 is made again in float64."""
    runs_alike: int = 0
    """About how many runs of the sweep have the same number of steps and the same batch size."""
    seeds: int = 1
    stopping: StoppingCriterion | None = None
    """Given for an optimiser that stays at rest once it is."""

    def tile_shape(self, batch_size: int) -> tuple[int, int]:
        """Rows and lanes."""
        evaluator = self.evaluator.plain if batch_size else self.evaluator
        task: Task = "uneven descent" if self.spec.family.is_done else "descent"
        tile = evaluator.tile(task, batch_size / evaluator.rows if batch_size else 1)
        if not batch_size or self.seeds == 1 or self.runs_alike >= tile * self.seeds:
            return 1, tile
        lanes = min(tile, _LANES)
        return int(np.clip(_MAX_PAGE_ROWS // evaluator.rows, 1, tile // lanes)), lanes

    def proven(self, run: Runs) -> Descender:
        """On the back end that can take a step of this run."""

        def trial(own: Evaluator) -> None:
            one, stepping = np.ones(1, int), replace(self, evaluator=own.plain if run.batch_size[0] else own)
            stepping._recorded(run._replace(steps=one), one, StepCounter(1, 0))

        return replace(self, evaluator=self.evaluator.proven(trial))

    def descend(self, runs: Runs, samples: Callable[[int], np.ndarray]) -> Paths:
        """Each run's parameters after the steps that `samples(steps)` lists, in any order but with `steps` last."""
        counter, paths = StepCounter(int(runs.steps.sum()), _DESCENT_SHARE), None
        for members in runs.alike():
            alike = rows_of(runs, members) if len(members) < len(runs.steps) else runs
            part = self._descend_alike(alike, samples(int(alike.steps[0])), counter)
            if alike is runs:
                return part
            paths = paths or Paths.blank(runs.start, part.params.shape[1])
            set_rows(paths, members, part)
        assert paths is not None
        return paths

    def _descend_alike(self, runs: Runs, samples: np.ndarray, counter: StepCounter) -> Paths:
        paths = with_fallback(
            self._attempts(int(runs.batch_size[0])),
            lambda descender, rows: descender.evaluator.attempt(
                lambda own: replace(descender, evaluator=own)._recorded(rows_of(runs, rows), samples, counter)
            ),
            failed=lambda paths: paths.finite_steps < runs.steps,
        )
        # How far a NaN has spread depends on when its run was dropped, and so on the others in its tile.
        if (is_nan := np.isnan(paths.params)).any():
            paths.params[is_nan.any(axis=2)] = np.nan
        fixed = list(self.evaluator.objective.fixed)
        paths.params[:, :, fixed] = runs.start[:, None, fixed]  # unrounded
        return paths

    def _attempts(self, batch_size: int) -> list[Descender]:
        """A NaN may also be an overflow in float32, so the last attempt is in float64 if that is allowed."""
        first, *others = (self.evaluator.plain if batch_size else self.evaluator).attempts()
        dtype = np.dtype(float) if self.may_widen else self.dtype
        others = others or [first.for_stragglers] * (dtype != self.dtype)
        attempts = [replace(self, evaluator=evaluator) for evaluator in (first, *others)]
        return [*attempts[:-1], replace(attempts[-1], dtype=dtype)]

    def _recorded(self, runs: Runs, samples: np.ndarray, counter: StepCounter) -> Paths:
        evaluator, size, steps = self.evaluator, int(runs.batch_size[0]), int(runs.steps[0])
        method = Method(evaluator.objective, self.spec, Batching(evaluator.rows, size) if size else None)
        setting = setting_for(evaluator, self.scale, self.loss_scale, steps, self.dtype)
        scaled, stopping = runs._replace(start=runs.start / self.scale), None if size else self.stopping
        recorder = Recorder(
            evaluator.backend, method, setting, scaled, self.tile_shape(size), counter, samples, stopping
        )
        drive(recorder, len(runs.steps), recorder.stops, recorder.checks, evaluator.pace())
        with np.errstate(over="ignore"):
            return recorder.paths._replace(params=recorder.paths.params * self.scale)
