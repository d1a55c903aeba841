"""The two things that a search does with points: screen many cheaply, and take a few to the bottom."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from landscape.fitting.guesses import Guesser
from landscape.fitting.probing import Traits
from landscape.fitting.solving import LinearSolver
from landscape.formulas.centring import Centring
from landscape.formulas.simplest import with_wrapped_phases
from landscape.kernels.settle import Scales
from landscape.optimisers.descent import Descent
from landscape.planning.run_spec import PROBE_SIZE
from landscape.planning.scales import measure_scales
from landscape.problems.adapting import centred
from landscape.problems.curves import as_squares, is_curve, misfit_of, structure_of, tree_of
from landscape.problems.problem import Problem
from landscape.sweep.axes import Axes
from landscape.sweep.descender import Descender
from landscape.sweep.evaluator import Evaluator
from landscape.sweep.execution import Execution
from landscape.sweep.executor import Work
from landscape.sweep.minimise import follow_flow, minimise_shor
from landscape.sweep.stepping import Runs
from landscape.sweep.tiles import rows_of

RUNS = 1024
"""The size of sweep that a search's kernels are compiled for."""
_SCREENED_ROWS = 1000  # enough to rank guesses


class Tried(NamedTuple):
    """Points are the user's own parameters, one to a row. A loss that is NaN is given as infinite."""

    points: np.ndarray
    losses: np.ndarray

    def best(self, count: int) -> np.ndarray:
        return self.points[np.argsort(self.losses, kind="stable")[:count]]


@dataclass(frozen=True, eq=False)
class Trials:
    problem: Problem
    execution: Execution
    traits: Traits = field(default_factory=Traits)
    fit: np.ndarray | None = None
    """The best so far, at each row. Linear parameters are solved for with the weights that the loss has there."""

    @cached_property
    def _centred(self) -> tuple[Evaluator, Centring]:
        working, centring = centred(self.problem)
        return Evaluator.of(working, RUNS), centring

    @property
    def evaluator(self) -> Evaluator:
        return self._centred[0]

    @property
    def centring(self) -> Centring:
        return self._centred[1]

    def losses(self, points: np.ndarray) -> np.ndarray:
        return nan_last(self.evaluator.losses(self.centring.to_centred(points)))

    def screened(self, points: np.ndarray, thinned: bool = False) -> Tried:
        """With their linear parameters solved for, on all the rows or on a sample."""
        problem, rows = self.problem, self.problem.points or 0
        if thinned and rows > _SCREENED_ROWS and tree_of(problem.loss):
            chosen = np.random.default_rng(0).choice(rows, _SCREENED_ROWS, replace=False)
            few = replace(problem, data=rows_of(problem.data, chosen))
            return replace(self, problem=few, fit=rows_of(self.fit, chosen)).screened(points)
        solver = is_curve(problem) and LinearSolver(as_squares(problem, self.fit), RUNS, self.traits.linear)

        def solved(part: np.ndarray) -> Tried:
            if not solver:
                return Tried(part, self.losses(part))
            found = np.where(np.isfinite(found := solver.solve(part)), found, part)
            found = self.centring.to_raw(with_wrapped_phases(structure_of(problem), self.centring.to_centred(found)))
            losses = self.losses(found)
            if misfit_of(problem.loss).has_known_noise:  # least squares may have made the expected counts negative
                turned = np.where(np.isin(problem.layout.names, solver.part.coefficients), np.abs(found), found)
                found = np.where(np.isinf(losses)[:, None], np.clip(turned, *problem.limits), found)
                losses = self.losses(found)
            return Tried(found, losses)

        return self._each(solved, points, "Screening", self.evaluator.tile("loss"))

    def refined(self, points: np.ndarray, steps: int) -> Tried:
        """By Levenberg–Marquardt or, where there are no residuals, by the flow."""
        if not is_curve(self.problem):
            return self._each(self._settled, points, "Searching", self.evaluator.tile("flow"))
        descender = Descender(self.evaluator, Descent("lm").spec(), np.ones(self.problem.layout.size))

        def ends(part: np.ndarray) -> Tried:
            found = self.traits.wrapped(self.problem, descended(descender, self.centring.to_centred(part), steps))
            return Tried(self.centring.to_raw(found), nan_last(self.evaluator.losses(found)))

        return self._each(ends, points, "Searching", descender.tile_shape(0)[1])

    def polished(self, points: np.ndarray, scales: Scales | None = None) -> Tried:
        """By the r-algorithm, which goes on along the kinks that other methods stop at."""
        starts = self.centring.to_centred(points)
        ends = minimise_shor(self.evaluator, starts, scales or self.scales_at(points[0]))[0]
        return Tried(self.centring.to_raw(ends), nan_last(self.evaluator.losses(ends)))

    def scales_at(self, point: np.ndarray) -> Scales:
        return measure_scales(self.evaluator, self.centring.to_centred(point[None]), rescale=True)

    def _settled(self, points: np.ndarray) -> Tried:
        flow = follow_flow(self.evaluator, points, self._scales)
        return Tried(flow.point, nan_last(flow.loss))

    @cached_property
    def _scales(self) -> Scales:
        is_boxed = self.problem.box.keys() >= set(self.evaluator.objective.free_names)
        starts = Guesser(self.problem, {}).draw(PROBE_SIZE, seed=0) if is_boxed else self.problem.vector[None]
        return measure_scales(self.evaluator, starts, rescale=True)

    def _each(self, function: Callable[[np.ndarray], Tried], points: np.ndarray, title: str, tile: int) -> Tried:
        if not len(points):
            return Tried(points, np.zeros(0))
        work = Work(
            lambda index: function(points[index])._asdict(), self.evaluator.granule(tile), points[0].nbytes * 8, title
        )
        return Tried(**work.rows(Axes({"row": np.arange(len(points))}), self.execution))


def descended(descender: Descender, points: np.ndarray, steps: int, **arguments: np.ndarray) -> np.ndarray:
    none = np.zeros(len(points), int)
    runs = Runs(points, arguments, none + steps, none, none, none + steps, none)
    return descender.descend(runs, lambda steps: np.array([steps])).params[:, -1]


def nan_last(losses: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(losses), np.inf, losses)
