"""Confidence intervals from the profile likelihood.

A parameter is held further and further from its best value, with the others fitted again, until the loss has risen by
as much as chance allows. All parameters, both sides and any rival minima are walked side by side.
"""

from dataclasses import dataclass, replace

import numpy as np

from landscape.fitting.trials import RUNS, descended
from landscape.fitting.uncertainty.covariance import Covariance
from landscape.optimisers.descent import Descent
from landscape.optimisers.levenberg_marquardt import lm_holding
from landscape.problems.problem import Problem
from landscape.sweep.descender import Descender
from landscape.sweep.evaluator import Evaluator

_MAX_ROUNDS = 80
_STEPS = 300  # of lm, at each value
_CLOSE = 1e-5  # of the allowed rise's root
_NARROW = 1e-6  # of its distance, a bracket that holds a jump
_DOUBTED = 1e-2  # likewise, one whose outer end is fitted again, from closer by
_DOUBTS = 3  # times that an end may be so doubted
_ENDLESS = 1e7  # times a parameter's size and its error
_MAX_GROWTH = 3  # of the distance in one of the first rounds


def profile_intervals(problem: Problem, points: np.ndarray, roots: list[Covariance], level: float) -> np.ndarray:
    """By minimum, parameter and side: where the profile first reaches this loss or a bound, if it ever does."""
    walk = _Walk.of(problem, points, roots, level)
    for _ in range(_MAX_ROUNDS):
        if len(lanes := np.flatnonzero(np.isnan(walk.ends))):
            walk.step(lanes)
    reach = np.where(np.isnan(walk.ends), np.where(np.isfinite(walk.outside), walk.inside, np.inf), walk.ends)
    ends = np.full((*points.shape, 2), np.nan)
    ends[:, problem.is_free] = (walk.origin + walk.side * reach).reshape(len(points), -1, 2)
    return np.clip(ends, problem.limits[0, :, None], problem.limits[1, :, None])


def united(intervals: np.ndarray) -> np.ndarray:
    """By parameter, part and side, the union over the minima. Parts that a parameter lacks are NaN."""
    parts: list[list[list[float]]] = [[] for _ in range(intervals.shape[1])]
    for own, spans in zip(parts, intervals.swapaxes(0, 1), strict=True):
        for low, high in sorted(spans[~np.isnan(spans).any(axis=1)].tolist()):
            if own and low <= own[-1][1]:
                own[-1][1] = max(own[-1][1], high)
            else:
                own.append([low, high])
    most = max(1, *map(len, parts))
    return np.array([own + [[np.nan, np.nan]] * (most - len(own)) for own in parts])


@dataclass(eq=False)
class _Walk:
    """One lane for each end. Distances are from the minimum, and a height is 1 where the profile reaches the level."""

    descender: Descender
    level: float
    floor: np.ndarray
    held: np.ndarray
    side: np.ndarray
    origin: np.ndarray
    room: np.ndarray
    far: np.ndarray
    point: np.ndarray
    """The last that was inside."""
    slope: np.ndarray
    """How the parameters change with the distance there."""
    distance: np.ndarray
    """The next to try."""
    inside: np.ndarray
    outside: np.ndarray
    heights: np.ndarray
    """Inside and outside."""
    doubts: np.ndarray
    ends: np.ndarray
    rounds: int = 0

    @staticmethod
    @np.errstate(all="ignore")
    def of(problem: Problem, points: np.ndarray, roots: list[Covariance], level: float) -> _Walk:
        evaluator, free = Evaluator.of(problem, RUNS), np.flatnonzero(problem.is_free)
        which, held, side = (a.ravel() for a in np.meshgrid(range(len(points)), free, [-1, 1], indexing="ij"))
        rows = np.stack([item.matrix for item in roots])[which, held]
        variance, origin, floor = rows[np.arange(len(held)), held], points[which, held], evaluator.losses(points)[which]
        has_error = np.isfinite(rows).all(axis=1) & (variance > 0)
        slope = side[:, None] * np.where(has_error[:, None], rows / variance[:, None], np.eye(points.shape[1])[held])
        errors = np.sqrt(variance * (level - floor) * len(problem.data[1]) / roots[0].dispersion)
        distance = np.where(has_error & (errors > 0), errors, np.fmax(1e-3 * np.abs(origin), 1e-30))
        room, none = np.abs(problem.limits[(side + 1) // 2, held] - origin), np.zeros(len(held))
        spec = replace(Descent("lm").spec(), factory=lm_holding)
        return _Walk(
            descender=Descender(evaluator, spec, np.ones(points.shape[1])),
            level=level,
            floor=floor,
            held=held,
            side=side,
            origin=origin,
            room=room,
            far=_ENDLESS * (abs(origin) + np.where(has_error | (origin != 0), distance, 1)),
            point=points[which],
            slope=slope,
            distance=distance.clip(max=room),
            inside=none.copy(),
            outside=none + np.inf,
            heights=np.column_stack([none, none + np.inf]),
            doubts=none + _DOUBTS,
            ends=np.where((room == 0) | ~(level > floor), 0, np.nan),
        )

    @np.errstate(all="ignore")
    def step(self, lanes: np.ndarray) -> None:
        self.rounds += 1
        distance, (points, heights) = self.distance[lanes], self._profile(lanes)
        is_inside = heights <= 1
        moved, out = lanes[is_inside], lanes[~is_inside]
        self.slope[moved] = (points[is_inside] - self.point[moved]) / (self.distance - self.inside)[moved, None]
        self.point[moved], self.inside[moved], self.heights[moved, 0] = (
            points[is_inside],
            distance[is_inside],
            heights[is_inside],
        )
        self.outside[out], self.heights[out, 1] = distance[~is_inside], heights[~is_inside]

        inside, outside, (low, high) = self.inside[lanes], self.outside[lanes], self.heights[lanes].T
        is_open, gap = np.isinf(outside), (outside - inside) / outside
        # A fit from far off may have failed, and left a wall where there is none.
        is_doubted = (gap < _DOUBTED) & (high - low > 10 * _DOUBTED) & (self.doubts[lanes] > 0)
        self.doubts[lanes] -= is_doubted
        self.outside[lanes[is_doubted]] = np.inf
        share = np.clip((1 - low) / (high - low), 0.02, 0.98) if self.rounds % 3 else 0.5
        further = inside * np.clip(1.001 / low, 1.001, _MAX_GROWTH + self.rounds // 8)
        between = inside + np.where(np.isfinite(high), share, 0.3) * (outside - inside)
        self.distance[lanes] = np.minimum(
            np.select([is_doubted, is_open], [outside, further], between), self.room[lanes]
        )
        self.ends[lanes] = np.select(
            [np.abs(heights - 1) < _CLOSE, inside >= self.room[lanes], gap < _NARROW, inside > self.far[lanes]],
            [distance, inside, inside, np.inf],
            np.nan,
        )

    def _profile(self, lanes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From the last point inside: as it is, moved along the valley, and moved along it by equal factors."""
        evaluator, point, each = self.descender.evaluator, self.point[lanes], np.arange(len(lanes))
        held, value = self.held[lanes], (self.origin + self.side * self.distance)[lanes]
        move = self.slope[lanes] * (self.distance - self.inside)[lanes, None]
        powers = move / point / (move / point)[each, held, None]
        starts = np.stack([point, point + move, point * (value / point[each, held])[:, None] ** powers])
        starts = np.where(np.isfinite(starts), starts, point)
        starts[:, each, held] = value
        starts = np.clip(starts, *evaluator.objective.limits).reshape(-1, point.shape[1])
        ends = descended(self.descender, starts, _STEPS, held=np.tile(held, 3).astype(float))
        losses = np.nan_to_num(evaluator.losses(ends), nan=np.inf, posinf=np.inf).reshape(3, -1)
        rise = (losses.min(axis=0) - self.floor[lanes]) / (self.level - self.floor[lanes])
        return ends.reshape(3, *point.shape)[losses.argmin(axis=0), each], np.sqrt(np.maximum(rise, 0))
