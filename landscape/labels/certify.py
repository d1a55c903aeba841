"""What kind of place the gradient flow ends in: a minimum, a saddle, a plateau, or no place at all."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from landscape.kernels import settle
from landscape.kernels.settle import Flow, FlowClock, Scales
from landscape.labels import kinks
from landscape.labels.clusters import Cluster
from landscape.labels.critical_points import ALIKE, DOUBTFUL, CriticalPoint, distinct_rows, grouped, loss_cells
from landscape.labels.principal import principal_directions, weak
from landscape.labels.profiler import ValleyProfiler
from landscape.labels.tolerances import LIKELY, SURE
from landscape.results.status import Status
from landscape.sweep.evaluator import Evaluator
from landscape.sweep.minimise import follow_flow, minimise_shor
from landscape.sweep.tiles import rows_of

_NEAR = 0.05  # of the parameters' size: the first distance along a ray
_LONGER = 1.7  # from one distance to the next
_HIGHEST_POWER = 6.5  # of the distance, by which a saddle may fall
_DISTANCES = _NEAR * _LONGER ** np.arange(16)
_VAST = 1e15  # units
_SEEN = 1e-9  # the least change of loss, as a share of its scale, that a straight ray is trusted for
_NEAR_KINK = 1e-6  # units: about as close as a flow gets before it stalls
_NULL_SLOPES = 1e3  # times the rounding, that a null direction's slope may be
_TEST_HEIGHT = 1e5  # roundings, at which a minimum's walls are checked against its Hessian
_PARABOLIC = 1e-3  # of the loss's scale, above which a wall need not be a parabola
_LOPSIDED = 0.75  # of the rise that the Hessian foretells
_SLID_OFF = 16  # times its size, beyond which a walk has left its kink
_CELL = 2.0**-13  # units: above where a finished run in float32 strays, and far within any well
_BESIDE = 4  # cells
_STEPS_FROM_BESIDE = 24  # of the flow, whose steps grow tenfold each time
_INVOLVED = 1e-3  # the share of a null direction at which a parameter takes part in it


class Shape(NamedTuple):
    """Along each principal direction, over the parameters' own size, as shares of the loss's scale."""

    moves: np.ndarray
    curvatures: np.ndarray
    null: np.ndarray
    least: np.ndarray
    """The lowest eigenvalue, with a unit diagonal."""
    downward: np.ndarray
    """How many directions surely curve down."""
    newton_step: np.ndarray
    """To where there is no slope, along all but the null directions."""
    is_still: np.ndarray
    is_rigid: np.ndarray
    """Whether the null directions are just a cluster's rigid motions."""


@dataclass(frozen=True, eq=False)
class Certifier:
    evaluator: Evaluator
    scales: Scales
    starts: np.ndarray
    """A sample of them. A plateau's edge may be narrow, and lie where they do."""
    profiler: ValleyProfiler
    most_steps: int
    """Of the flow."""
    cluster: Cluster | None

    @np.errstate(all="ignore")
    def plain_minima(self, points: np.ndarray, clock: FlowClock | None) -> tuple[np.ndarray, CriticalPoint, np.ndarray]:
        """Finished runs end on a few points, so each small cell is certified once, from its middle.

        Returns the rows that lie beside a minimum with curvature all round, those minima, and each row's among them.
        A point's cell is its own affair, so no answer depends on the other points.
        """
        free, cell, middles = self.evaluator.objective.free, _CELL * self.scales.unit, points.copy()
        middles[:, free] = np.round(points[:, free] / cell) * cell
        first, which = distinct_rows([middles, *(() if clock is None else (clock.deadlines, clock.stable, clock.lag))])
        rest = self._by_curvature(middles[first], rows_of(clock, first), _STEPS_FROM_BESIDE)[0]
        is_beside = (np.abs(rest.point - middles[first])[:, free] <= _BESIDE * cell).all(axis=1)
        is_plain = (rest.status == Status.MINIMUM) & is_beside
        rows = np.flatnonzero(is_plain[which])
        return rows, rows_of(rest, is_plain), (np.cumsum(is_plain) - 1)[which[rows]]

    def _by_curvature(
        self, points: np.ndarray, clock: FlowClock | None, steps: int
    ) -> tuple[CriticalPoint, Flow, Shape, np.ndarray]:
        """What the flow and its last Hessian show. Also which ends lie on an edge, where a Hessian misleads."""
        evaluator, scales = self.evaluator, self.scales
        flow = follow_flow(evaluator, points, scales, min(steps, self.most_steps), clock)
        shape = self.shape_at(flow)
        singular = np.asarray(shape.null.any(axis=1))
        is_curved = (~singular | shape.is_rigid) & (shape.least > weak(scales))
        verdicts = [
            (~np.isfinite(flow.loss), Status.UNRESOLVED),
            (settle.is_bottomless(flow, scales), Status.DIVERGED),
            (shape.is_still & (shape.least < -settle.DOWNWARD), Status.SADDLE),
            (shape.is_still & is_curved & ~flow.runaway, Status.MINIMUM),
        ]
        status = np.select([holds for holds, _ in verdicts], [kind for _, kind in verdicts], DOUBTFUL).astype(np.int8)
        is_rigid, sharpness = shape.is_rigid & (status == Status.MINIMUM), flow.eigenvalues.max(axis=1)
        loose = np.repeat(is_rigid[:, None], len(scales.unit), axis=1)
        rest = CriticalPoint(
            status, flow.point.copy(), flow.loss.copy(), sharpness, singular, loose, is_rigid, flow.clock
        )
        # A flow that gave up says nothing of where the optimiser goes next.
        gave_up = ~shape.is_still & ~flow.runaway & (flow.clock.time < flow.clock.deadlines[:, 1])
        rest.clock.parting[gave_up] = np.fmax(rest.clock.parting, flow.loss)[gave_up]
        rest.clock.losses[gave_up, 1] = -np.inf

        # Beyond this, the parts of a Hessian can overflow, and leave it looking sound.
        on_edge = (status == Status.MINIMUM) & (
            self.evaluator.size_of(self.scales, flow.point) > _VAST * scales.unit
        ).any(axis=1)
        if evaluator.objective.may_have_kinks and _TEST_HEIGHT * scales.jitter < _PARABOLIC * scales.loss:
            on_edge[self._is_on_an_edge(flow, shape, np.flatnonzero((status == Status.MINIMUM) & ~is_rigid))] = True
        status[on_edge | ~flow.done & (status == Status.MINIMUM) & (steps < self.most_steps)] = DOUBTFUL
        return rest, flow, shape, on_edge

    @np.errstate(all="ignore")
    def certify(self, points: np.ndarray, clock: FlowClock | None = None) -> CriticalPoint:
        """Settle from each point, and certify the end."""
        evaluator, scales = self.evaluator, self.scales
        rest, flow, shape, on_edge = self._by_curvature(points, clock, self.most_steps)
        status, singular = rest.status, rest.singular.copy()
        if not ((status == DOUBTFUL) | (status == Status.SADDLE) | (status == Status.UNRESOLVED)).any():
            return rest
        if evaluator.objective.may_have_kinks:
            stuck = (status == DOUBTFUL) | (status == Status.SADDLE) | (np.isnan(flow.loss) & (flow.steps > 0))
            stuck = np.flatnonzero(stuck & ~flow.runaway)
            self._try_kinks(rest, stuck[kinks.is_on_kink(evaluator, scales, flow.point[stuck], within=_NEAR_KINK)])
        self.profiler.try_further_in(rest, np.flatnonzero((status == DOUBTFUL) & ~flow.runaway))
        has_edge = np.zeros(len(status), bool)
        if len(level := np.flatnonzero((status == DOUBTFUL) & shape.is_still & singular & ~flow.runaway)):
            status[level], has_edge[level] = self._try_rays(rows_of(flow, level), rows_of(shape, level))
        self.profiler.try_valleys(rest, flow, shape.is_still, on_edge)
        nothing_matters = shape.null.all(axis=1) & rest.loose.all(axis=1) & ~has_edge
        status[(status == Status.MINIMUM) & nothing_matters] = Status.FLAT
        return rest

    @np.errstate(all="ignore")
    def shape_at(self, flow: Flow) -> Shape:
        size = self.evaluator.size_of(self.scales, flow.point) / self.scales.metric
        scale = settle.loss_scale_at(np.nan_to_num(flow.loss), self.scales)
        relative = size / np.sqrt(scale)[:, None]
        values, moves, curvatures, null = principal_directions(flow.hessian * relative[:, None] * relative[:, :, None])
        slopes = np.einsum("rkp,rp->rk", moves, flow.gradient * size) / scale[:, None]
        left_to_gain = np.where(null, np.abs(slopes) / _NULL_SLOPES, slopes**2 / np.abs(curvatures)).sum(axis=1)
        is_still = left_to_gain < LIKELY * settle.rounding_at(flow.loss, self.scales) / scale
        values, is_rigid = np.where(null, 1, values), np.zeros(len(null), bool)
        if self.cluster:
            is_rigid = null.sum(axis=1) == self.cluster.rigid_motions(flow.point)
        downward = (values < -weak(self.scales)).sum(axis=1)
        step = np.einsum("rk,rkp->rp", np.where(null, 0, -slopes / curvatures), moves)
        return Shape(moves, curvatures, null, values.min(axis=1), downward, step, is_still, is_rigid)

    def _shifted(self, points: np.ndarray, moves: np.ndarray) -> np.ndarray:
        """Each point after each of its moves, which are over the free parameters and in their size."""
        shifts = np.zeros((*moves.shape[:-1], points.shape[1]))
        shifts[..., self.evaluator.objective.free] = moves * self.evaluator.size_of(self.scales, points)
        return np.clip(points + shifts, *self.evaluator.objective.limits)

    def _is_on_an_edge(self, flow: Flow, shape: Shape, minima: np.ndarray) -> np.ndarray:
        """Those of the minima whose Hessian is that of one side alone, as where a flat bottom meets its wall."""
        key = np.column_stack(
            [loss_cells(self.scales, flow.loss[minima], ALIKE), np.log(shape.curvatures[minima]).round(3)]
        )
        if not (groups := list(grouped(minima, key))):
            return minima
        first = np.array([group[0] for _, group in groups])
        height = _TEST_HEIGHT * settle.rounding_at(flow.loss[first], self.scales)
        scale = settle.loss_scale_at(flow.loss[first], self.scales)
        moves = shape.moves[first] * np.sqrt((2 * height / scale)[:, None] / shape.curvatures[first])[:, :, None]
        trials = self._shifted(flow.point[first], np.stack([moves, -moves]).swapaxes(1, 2))
        rises = (self.evaluator.losses(trials) - flow.loss[first]) / height
        blocked = (trials == self.evaluator.objective.limits[:, None, None, None]).any(axis=(0, 4))
        lopsided = ((rises < _LOPSIDED) & ~blocked).any(axis=(0, 1))
        return np.concatenate([minima[:0], *(group for (_, group), odd in zip(groups, lopsided, strict=True) if odd)])

    def _try_kinks(self, rest: CriticalPoint, rows: np.ndarray) -> None:
        """One that slides off its kink is left where the flow was, and so lies in a valley like any other."""
        if not len(rows):
            return
        evaluator, scales = self.evaluator, self.scales
        ends, finished = minimise_shor(evaluator, rest.point[rows], scales)
        losses = evaluator.losses(ends)
        stayed = (
            self.evaluator.size_of(self.scales, ends)
            < _SLID_OFF * self.evaluator.size_of(self.scales, rest.point[rows])
        ).all(axis=1)
        sound = finished & stayed & ~(losses > rest.loss[rows] + SURE * settle.rounding_at(losses, scales))
        rest.status[rows] = np.where(sound, DOUBTFUL, Status.UNRESOLVED)
        rest.point[rows[sound]], rest.loss[rows[sound]] = ends[sound], losses[sound]
        rows = rows[sound][kinks.is_on_kink(evaluator, scales, ends[sound])]
        for _, group in grouped(rows, loss_cells(self.scales, rest.loss[rows], ALIKE)[:, None]):
            rest.status[group], rest.loose[group] = kinks.certify_kink(evaluator, scales, rest.point[group[0]])
        rest.sharpness[rows], rest.singular[rows] = np.nan, rest.loose[rows].any(axis=1)

    def _try_rays(self, flow: Flow, shape: Shape) -> tuple[np.ndarray, np.ndarray]:
        """Probe the Hessian's null directions, to tell plateaus, saddles and degenerate minima apart.

        Returns each status, and whether the loss changes anywhere.
        """
        free, null = self.evaluator.objective.free, shape.moves * shape.null[:, :, None]
        lone = (np.abs(null) > _INVOLVED).sum(axis=2) == 1
        dead = ((np.abs(null) > 0.5) & lone[:, :, None]).any(axis=1)
        goals = np.vstack([np.zeros(len(free)), self.starts[:4, free]])[:, None]
        towards = dead * (goals - flow.point[:, free]) / self.evaluator.size_of(self.scales, flow.point)
        mixed = np.einsum("mk,rkp->mrp", np.random.default_rng(0).normal(size=(2, len(free))), null)
        scale, count = settle.loss_scale_at(flow.loss, self.scales), len(flow.loss)
        least = _SEEN * scale + SURE * settle.rounding_at(flow.loss, self.scales)
        status, has_edge = np.full(count, DOUBTFUL), np.zeros(count, bool)
        rays = [(side * moves, _DISTANCES) for moves in (*null.swapaxes(0, 1), *mixed) for side in (1, -1)]
        for moves, distances in [*rays, *((moves, 1 - 0.8 ** np.arange(1, 48, 3)) for moves in towards)]:
            if len(rows := np.flatnonzero(moves.any(axis=1) & (status == DOUBTFUL))):
                trials = self._shifted(flow.point[rows], np.multiply.outer(distances, moves[rows]))
                changes = (self.evaluator.losses(trials) - flow.loss[rows]) / least[rows]
                changed = ~(np.abs(changes) <= 1)
                first = changed.argmax(axis=0)
                falls = changes[first, np.arange(len(rows))] < -1
                # A saddle falls as a power of the distance, and a plateau faster than any.
                is_power = (
                    (first == 0) & (changes[1] > changes[0] * _LONGER**_HIGHEST_POWER) & (distances is _DISTANCES)
                )
                kinds = np.where(is_power, Status.SADDLE, Status.FLAT)
                status[rows[falls]] = kinds[falls]
                has_edge[rows] |= changed.any(axis=0)
        return status, has_edge
