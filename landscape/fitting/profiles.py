"""The lowest loss over the parameters that are on no axis.

Those that enter linearly are solved for. For the rest, many guesses are tried at each point of the sweep and the
best few are settled. Then each point tries its neighbours' answers, so a well that was found anywhere is followed.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from landscape.fitting.default_axes import frequency_scan
from landscape.fitting.frequencies import scannable_waves
from landscape.fitting.guesses import Guesser
from landscape.fitting.solving import LinearSolver
from landscape.fitting.trials import nan_last
from landscape.formulas.centring import Centring
from landscape.formulas.simplest import with_wrapped_phases
from landscape.kernels.settle import NO_CHANGE, Scales, is_bottomless
from landscape.planning.run_spec import PROBE_SIZE
from landscape.planning.scales import measure_scales
from landscape.problems.adapting import centred
from landscape.problems.curves import as_squares, squared_tree, structure_of
from landscape.problems.problem import Problem
from landscape.sweep.axes import Axes
from landscape.sweep.evaluator import Evaluator
from landscape.sweep.execution import Execution
from landscape.sweep.executor import Work
from landscape.sweep.minimise import follow_flow
from landscape.sweep.starts import points_at

_GUESSES = (8, 1024)
_GUESS_WORK = 2e7  # guesses × points of the sweep × rows of data
_SETTLED = (2, 16)
_GUESSES_PER_FREQUENCY = 8


def profile_over(problem: Problem, axes: Axes, execution: Execution) -> dict[str, np.ndarray]:
    """The loss at each point of the axes, and the `profile_params` that give it."""
    held = replace(problem, fixed=problem.fixed | axes.values.keys())
    working, centring = centred(held)
    search = _Search(
        held, axes, LinearSolver(as_squares(held), 4 * axes.size), centring, Evaluator.of(working, 4 * axes.size)
    )
    bytes_each = 8 * (4 * len(search.guesses) + 40 * _SETTLED[1]) * problem.layout.size
    best = Work(search.best_at, 16, bytes_each, "Profiling").rows(axes, execution)
    if not (search.is_exact or axes.paired):
        search.share_with_neighbours(best["point"], best["loss"])
    parts = search.evaluator.loss_parts(best["point"])
    parts["loss"][best["loss"] == -np.inf] = -np.inf
    return parts | {"profile_params": with_wrapped_phases(structure_of(held), centring.to_raw(best["point"]))}


@dataclass(frozen=True, eq=False)
class _Search:
    """Points are centred, but for the guesses."""

    problem: Problem
    axes: Axes
    linear: LinearSolver
    centring: Centring
    evaluator: Evaluator

    @cached_property
    def guessed(self) -> list[str]:
        solved = self.linear.part.names - self.problem.taken_literally if squared_tree(self.problem.loss) else set()
        return [name for name in self.problem.layout.names if name not in self.problem.fixed and name not in solved]

    @property
    def is_exact(self) -> bool:
        return not self.guessed

    @cached_property
    def scales(self) -> Scales:
        starts = points_at(self.problem, self.axes.sample(PROBE_SIZE), PROBE_SIZE)
        return measure_scales(self.evaluator, self.centring.to_centred(starts), rescale=True)

    @cached_property
    def guesses(self) -> np.ndarray:
        """One row for each guess at the `guessed` parameters. The first is the problem's own start."""
        problem, start = self.problem, self.problem.start
        if self.is_exact:
            return np.zeros((1, 0))
        scans = {str(wave.frequency): frequency_scan(problem, wave) for wave in scannable_waves(problem)}
        count = np.clip(_GUESS_WORK / (self.axes.size * (problem.points or 10)), *_GUESSES)
        for scan in scans.values():
            count = max(count, scan.count * (_GUESSES_PER_FREQUENCY if len(self.guessed) > 1 else 1))
        units = zip(self.evaluator.objective.free_names, self.scales.unit, strict=True)
        guesser = Guesser(problem, scans, reach={name: max(abs(start[name]), unit) for name, unit in units})
        points = np.vstack([problem.vector, guesser.draw(2 ** math.ceil(math.log2(count)), seed=0)])
        return points[:, [problem.index_of(name) for name in self.guessed]]

    def best_at(self, index: np.ndarray) -> dict[str, np.ndarray]:
        own = points_at(self.problem, self.axes.at(index), len(index))
        trials = np.repeat(own[:, None], len(self.guesses), axis=1)
        trials[:, :, [self.problem.index_of(name) for name in self.guessed]] = self.guesses
        trials = self._solved(trials)
        losses = nan_last(self.evaluator.losses(trials))
        if not self.is_exact:
            kept = int(np.clip(len(self.guesses) // 16, *_SETTLED))
            promising = np.take_along_axis(trials, np.argsort(losses, axis=1)[:, :kept, None], axis=1)
            trials, losses = self._settled(np.concatenate([promising, self.centring.to_centred(own)[:, None]], axis=1))
        each, best = np.arange(len(index)), losses.argmin(axis=1)
        return {"point": trials[each, best], "loss": losses[each, best]}

    def share_with_neighbours(self, points: np.ndarray, losses: np.ndarray) -> None:
        """Improve the points and their losses in place, until no point gains from a neighbour's parameters."""
        shape, fixed = self.axes.shape, list(self.evaluator.objective.fixed)
        fresh = np.arange(len(points))
        for _ in range(sum(shape)):
            improved = []
            for axis, step in [(axis, step) for axis in range(len(shape)) for step in (-1, 1)]:
                place = np.unravel_index(fresh, shape)[axis] + step
                source = fresh[(place >= 0) & (place < shape[axis]) & np.isfinite(losses[fresh])]
                target = source + step * int(np.prod(shape[axis + 1 :]))
                trials = points[source]
                trials[:, fixed] = points[target][:, fixed]
                lower = nan_last(self.evaluator.losses(trials)) < losses[target] - NO_CHANGE * self.scales.loss
                if lower.any():
                    points[target[lower]], losses[target[lower]] = self._settled(trials[lower])
                    improved.append(target[lower])
            if not improved:
                return
            fresh = np.unique(np.concatenate(improved))

    def _solved(self, raw: np.ndarray) -> np.ndarray:
        return self.centring.to_centred(self.linear.solve(raw.reshape(-1, raw.shape[-1]))).reshape(raw.shape)

    def _settled(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        flow = follow_flow(self.evaluator, points.reshape(-1, points.shape[-1]), self.scales)
        losses = np.where(is_bottomless(flow, self.scales), -np.inf, nan_last(flow.loss))
        return flow.point.reshape(points.shape), losses.reshape(points.shape[:-1])
