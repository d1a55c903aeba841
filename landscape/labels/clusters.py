"""Losses that only see the shape of a cluster of points, such as the energy of some atoms.

A minimum has no curvature along any rigid motion, and its copies are the same shape turned, mirrored or renumbered.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from landscape.kernels.settle import Scales, rounding_at
from landscape.labels.tolerances import SURE
from landscape.problems.curves import LeastSquares
from landscape.sweep.evaluator import Evaluator

_MIN_POINTS = 3  # two numbers a point, and two points, are more likely to be something else
_STARTS_TRIED = 4
_COLLINEAR = 1e-7  # of the cluster's size


@dataclass(frozen=True, eq=False)
class Cluster:
    places: np.ndarray
    """By point and coordinate, the index of a parameter."""
    is_trapped: bool
    """Whether it may only turn about the origin, and not shift."""

    @staticmethod
    @np.errstate(all="ignore")
    def of(evaluator: Evaluator, scales: Scales, starts: np.ndarray) -> Cluster | None:
        """Found by turning and shifting a few starts, with the free parameters read as rows or columns of points."""
        free, rng = evaluator.objective.free, np.random.default_rng(0)
        spaces = [d for d in (3, 2) if not len(free) % d and len(free) >= _MIN_POINTS * d]
        if not spaces or isinstance(evaluator.objective.loss, LeastSquares):
            return None
        for places in (places for d in spaces for places in (free.reshape(-1, d), free.reshape(d, -1).T)):
            trials = np.tile(starts[:_STARTS_TRIED], (3, 1, 1))
            trials[:, :, free] += scales.unit * rng.normal(0, 0.1, trials[0][:, free].shape)  # off any symmetry
            turn = np.linalg.qr(rng.normal(size=places.shape[1:] * 2))[0]
            turn[0] *= np.linalg.det(turn)
            trials[1][:, places] = trials[0][:, places] @ turn
            trials[2][:, places] += scales.unit.mean() * rng.normal(size=len(turn))
            losses = evaluator.plain.losses(trials)
            turns, shifts = (np.abs(losses[1:] - losses[0]) < SURE * rounding_at(100 * losses[0], scales)).all(axis=1)
            if turns:
                return Cluster(places, not shifts)
        return None

    def _positions(self, points: np.ndarray) -> np.ndarray:
        positions = np.nan_to_num(points[:, self.places])
        return positions if self.is_trapped else positions - positions.mean(axis=1, keepdims=True)

    def rigid_motions(self, points: np.ndarray) -> np.ndarray:
        """How many independent ones each shape has. A turn of a straight chain about itself moves nothing."""
        space = self.places.shape[1]
        spanned = np.linalg.matrix_rank(self._positions(points), rtol=_COLLINEAR)
        return spanned * (2 * space - spanned - 1) // 2 + space * (not self.is_trapped)

    def distances(self, points: np.ndarray) -> np.ndarray:
        """Between all pairs, and then from the centre, each in ascending order. Copies have the same."""
        positions = self._positions(points)
        first, second = np.array(list(combinations(range(len(self.places)), 2))).T
        gaps = positions[:, first] - positions[:, second]
        return np.hstack([np.sort(np.linalg.norm(vectors, axis=2), axis=1) for vectors in (gaps, positions)])
