"""A few numbers that are the same for all copies of a minimum, and differ between distinct minima.

They are measured in cells: two sets of features belong to one minimum if they are within about one cell.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import jax
import numpy as np

from landscape.kernels.settle import NO_CHANGE, Scales
from landscape.labels.clusters import Cluster
from landscape.labels.critical_points import CriticalPoint
from landscape.labels.kinks import representatives
from landscape.labels.tolerances import SURE
from landscape.problems.curves import LeastSquares
from landscape.sweep.evaluator import Evaluator
from landscape.sweep.minimise import follow_flow

_DIRECTIONS = 6  # random ones, along all of which two minima would have to agree
FEATURES = _DIRECTIONS + 3
_CELL = 1e-6  # far above the error of a settled point
_BROAD_CELL = 1e-2  # a minimum with no curvature, as of x⁴, cannot be located finely
_PENALTY_CELL = 1e-2  # of its typical size
_BY_FAMILY, _BY_POSITION, _BY_DATA, _BY_SHAPE = 10.0, 20.0, 30.0, 40.0  # many cells apart, so that no two are joined


@dataclass(frozen=True, eq=False)
class Featurizer:
    evaluator: Evaluator
    scales: Scales
    points: int | None
    penalty_scale: float
    cluster: Cluster | None

    def features(self, rest: CriticalPoint) -> np.ndarray:
        """Their kind, the loss, the penalty, and a projection of the predictions, the shape or the position."""
        kind = np.zeros(len(rest.loss))
        if isinstance(self.evaluator.objective.loss, LeastSquares):
            marks = self.evaluator.projections(rest.point, self._over_points) / np.sqrt(self.scales.loss) / self._cell
        else:
            marks, kind = np.zeros((len(kind), _DIRECTIONS)), np.where(rest.singular, _BY_FAMILY, _BY_POSITION)
            if self._scrambled and (fitted := self._set_by_data(rest.point)).any():
                losses = np.column_stack([evaluator.data_losses(rest.point) for evaluator in self._scrambled])
                fitted &= np.isfinite(losses).all(axis=1)
                marks[fitted], kind[fitted] = self._in_cells(losses[fitted]), _BY_DATA
            if self.cluster and rest.is_rigid.any():
                distances = self.cluster.distances(rest.point[rest.is_rigid]) / self.scales.unit.mean()
                marks[rest.is_rigid], kind[rest.is_rigid] = _projected(distances) / _CELL, _BY_SHAPE
            points, placed = rest.point.copy(), kind <= _BY_POSITION
            if (broad := kind == _BY_FAMILY).any():
                points[broad] = representatives(
                    self.evaluator, self.scales, points[broad], rest.loose[broad], rest.sharpness[broad]
                )
            marks[placed] = (self._positions(points) / np.where(broad, _BROAD_CELL, _CELL)[:, None])[placed]
        return np.column_stack([kind, self._in_cells(rest.loss), self._penalties(rest.point), marks])

    def _penalties(self, points: np.ndarray) -> np.ndarray:
        """On a scale of their own, since even a faint penalty makes copies of a minimum distinct."""
        objective = self.evaluator.objective
        if objective.penalty is None or not self.penalty_scale:
            return np.zeros(len(points))
        return np.arcsinh(objective.penalty.at(objective.layout, points) / self.penalty_scale) / _PENALTY_CELL

    def _in_cells(self, losses: np.ndarray) -> np.ndarray:
        return np.arcsinh((losses - self.scales.floor) / self.scales.loss) / self._cell

    @property
    def _cell(self) -> float:
        return max(_CELL, (SURE * self.scales.grain + np.sqrt(self.scales.jitter)) / np.sqrt(self.scales.loss))

    @cached_property
    def _over_points(self) -> np.ndarray:
        assert self.points is not None
        return np.random.default_rng(0).normal(size=(self.points, _DIRECTIONS)) / np.sqrt(self.points)

    def _positions(self, points: np.ndarray) -> np.ndarray:
        free = self.evaluator.objective.free
        position = np.arcsinh(points)  # a fixed parameter has no unit, and tells runs apart only if on an axis
        position[:, free] = points[:, free] / self.scales.unit
        return _projected(position)

    @cached_property
    def _scrambled(self) -> list[Evaluator]:
        """The problem on data whose columns are each resampled alone.

        A bare loss does not show its predictions. But where two points predict alike, their losses agree on any
        pairing of the same inputs and targets, so these losses serve as a random projection of the predictions.
        """
        if self.points is None or self.points <= 2 * len(self.evaluator.objective.free):
            return []
        rng = np.random.default_rng(0)

        def resample(leaf: np.ndarray) -> np.ndarray:
            # Only a lone table holds both inputs and targets. Elsewhere a row stays whole.
            apart = len(jax.tree.leaves(self.evaluator.data)) == 1 and leaf.ndim == 2
            rows = rng.integers(len(leaf), size=leaf.shape if apart else len(leaf))
            return np.take_along_axis(leaf, rows, axis=0) if apart else leaf[rows]

        return [replace(self.evaluator, data=jax.tree.map(resample, self.evaluator.data)) for _ in range(_DIRECTIONS)]

    def _set_by_data(self, points: np.ndarray) -> np.ndarray:
        """Whether other data would move every parameter. If not, equal losses say nothing about predictions."""
        slopes = follow_flow(self._scrambled[0], points, self.scales, max_steps=1).gradient
        return (np.abs(slopes) * self.scales.unit / self.scales.metric > NO_CHANGE * self.scales.loss).all(axis=1)


def _projected(rows: np.ndarray) -> np.ndarray:
    return rows @ np.random.default_rng(0).normal(size=(rows.shape[1], _DIRECTIONS))
