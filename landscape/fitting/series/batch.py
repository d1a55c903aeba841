"""Series of about one length, as the runs of one problem."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from landscape.fitting.trials import RUNS, Tried
from landscape.fitting.uncertainty.covariance import plain_slopes
from landscape.kernels.evaluate import fit_and_slopes
from landscape.problems.curves import misfit_of, one_series, targets_of
from landscape.problems.misfits import Robust
from landscape.problems.problem import Problem, Series
from landscape.problems.stacking import is_place, stacked
from landscape.sweep.evaluator import Evaluator
from landscape.sweep.execution import Execution


@dataclass(frozen=True, eq=False)
class Batch:
    """Series of about one length. Points are by series, and then by trial and parameter."""

    problem: Problem
    series: Series
    numbers: np.ndarray
    execution: Execution

    @cached_property
    def _ratios(self) -> np.ndarray:
        """Of each series' own estimated scale to the problem's."""
        if not (isinstance(misfit := misfit_of(self.problem.loss), Robust) and misfit.is_estimated):
            return np.ones(len(self.numbers))
        return np.array([misfit_of(one_series(self.problem, k).loss).scale for k in self.numbers]) / misfit.scale  # type: ignore[attr-defined]

    @cached_property
    def whole(self) -> Problem:
        problem, (y, sigma) = self.problem, targets_of(self.problem)
        if (self._ratios != 1).any():  # a wider scale is a wider sigma, with the loss put back as it was
            ratios = np.ones(len(self.series.counts))
            ratios[self.numbers] = self._ratios
            sigma = np.repeat(ratios, self.series.counts) * (1 if sigma is None else sigma)
            problem = replace(problem, data=(problem.data[0], y, sigma))
        return stacked(problem, int(self.series.counts[self.numbers].max()))

    @cached_property
    def _places(self) -> np.ndarray:
        counts = self.series.counts[self.numbers]
        return np.column_stack([self.series.ends[self.numbers] - counts, counts, self._ratios**2])

    def placed(self, points: np.ndarray, which: np.ndarray) -> np.ndarray:
        whole, extra = np.empty((*points.shape[:2], self.whole.layout.size)), is_place(self.whole)
        whole[:, :, ~extra], whole[:, :, extra] = points, self._places[which, None]
        return whole.reshape(-1, len(extra))

    def unplaced(self, found: Tried, count: int) -> Tried:
        points = found.points[:, ~is_place(self.whole)]
        return Tried(points.reshape(count, -1, points.shape[1]), found.losses.reshape(count, -1))

    @cached_property
    def plain(self) -> Evaluator:
        return Evaluator.of(plain_slopes(self.whole), RUNS)

    def fit_and_slopes(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.plain.map(fit_and_slopes, points, copies=points.shape[1])
