"""What kind of place the gradient flow ends in: a minimum, a saddle, a plateau, or no place at all."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from landscape.analysis import kinks
from landscape.analysis.principal import WEAK, principal_directions
from landscape.analysis.valleys import Finding, explore, follow_outwards
from landscape.kernels import settle
from landscape.kernels.newton import Bottom
from landscape.kernels.settle import Flow, Scales, Watch
from landscape.problems.curves import LeastSquares
from landscape.results.schema import ARRIVED
from landscape.results.status import Status
from landscape.sweep.surface import Surface
from landscape.sweep.tiles import rows_of, set_rows

_NEAR = 0.05  # of the parameters' size: the first distance along a ray
_LONGER, _HIGHEST_POWER = 1.7, 6.5
_DISTANCES = _NEAR * _LONGER ** np.arange(16)
_DOWNWARD = 1e-5  # with a unit diagonal, an eigenvalue below minus this is no error of the point
_DOUBTFUL = -1  # in place of a status
_ALIKE = 1e-9  # ends whose losses are this close, as a share of the scale, are of one kind
_FURTHER_IN = 100  # times the size of the starts
_ONE_VALLEY = 1e-5  # the relative difference of two losses
_VAST = 1e15  # units
_SEEN = 1e-9  # the least change of loss, as a share of its scale, that a straight ray is trusted for


class Rest(NamedTuple):
    """One row for each point that was settled."""

    status: np.ndarray
    point: np.ndarray
    loss: np.ndarray
    sharpness: np.ndarray
    """In the flow's metric. It is NaN on a kink."""
    singular: np.ndarray
    """Whether some direction has no curvature."""
    loose: np.ndarray
    """For each free parameter, whether it varies within a family of equally good points."""
    watch: Watch


class _Shape(NamedTuple):
    """Along each principal direction, over the parameters' own size, as shares of the loss's scale."""

    moves: np.ndarray
    curvatures: np.ndarray
    null: np.ndarray
    least: np.ndarray
    """The lowest eigenvalue, with a unit diagonal."""
    is_still: np.ndarray


@dataclass(frozen=True, eq=False)
class Certifier:
    surface: Surface
    scales: Scales
    starts: np.ndarray
    """A sample of them. A plateau's edge may be narrow, and lie where they do."""
    most_steps: int = settle.MOST_STEPS
    """Of the flow."""
    _runaways: set[bytes] = field(default_factory=set)
    _followed: dict[bytes, Finding] = field(default_factory=dict)
    _known: dict[bytes, tuple[Finding, float, bool]] = field(default_factory=dict)

    @np.errstate(all="ignore")
    def come_to_rest(self, points: np.ndarray, watch: Watch | None = None) -> Rest:
        """Settle from each point, and certify the end."""
        surface, scales = self.surface, self.scales
        flow = surface.settle(points, scales, self.most_steps, watch)
        shape = self._shape(flow)
        singular = np.asarray(shape.null.any(axis=1))
        verdicts = [
            (~np.isfinite(flow.loss), Status.UNRESOLVED),
            (settle.is_bottomless(flow, scales), Status.DIVERGED),
            (shape.is_still & (shape.least < -_DOWNWARD), Status.SADDLE),
            (shape.is_still & ~singular & (shape.least > WEAK) & ~flow.runaway, Status.MINIMUM),
        ]
        status = np.select([holds for holds, _ in verdicts], [kind for _, kind in verdicts], _DOUBTFUL).astype(np.int8)
        loose, sharpness = np.zeros(flow.gradient.shape, bool), flow.curvatures.max(axis=1)
        rest = Rest(status, flow.point.copy(), flow.loss.copy(), sharpness, singular, loose, flow.watch)
        # A flow that gave up says nothing of where the optimiser goes next.
        gave_up = ~shape.is_still & ~flow.runaway & (flow.watch.time < flow.watch.deadlines[:, 1])
        rest.watch.parting[gave_up] = np.fmax(rest.watch.parting, flow.loss)[gave_up]
        rest.watch.losses[gave_up, 1] = -np.inf

        # Beyond this, the parts of a Hessian can overflow, and leave it looking sound.
        on_edge = (status == Status.MINIMUM) & (self._size(flow.point) > _VAST * scales.unit).any(axis=1)
        if surface.objective.may_have_kinks:
            on_edge[self._is_on_an_edge(flow, shape, np.flatnonzero(status == Status.MINIMUM))] = True
        status[on_edge] = _DOUBTFUL
        if surface.objective.may_have_kinks:
            stuck = (status == _DOUBTFUL) | (status == Status.SADDLE) | (np.isnan(flow.loss) & (flow.steps > 0))
            stuck = np.flatnonzero(stuck & ~flow.runaway)
            self._try_kinks(rest, stuck[kinks.is_on_kink(surface, scales, flow.point[stuck], within=1e-6)])
        self._try_further_in(rest, np.flatnonzero((status == _DOUBTFUL) & ~flow.runaway))
        has_edge = np.zeros(len(status), bool)
        if len(level := np.flatnonzero((status == _DOUBTFUL) & shape.is_still & singular & ~flow.runaway)):
            status[level], has_edge[level] = self._try_rays(rows_of(flow, level), rows_of(shape, level))
        self._try_valleys(rest, flow, shape.is_still, on_edge)
        nothing_matters = shape.null.all(axis=1) & rest.loose.all(axis=1) & ~has_edge
        status[(status == Status.MINIMUM) & nothing_matters] = Status.FLAT
        return rest

    def _size(self, points: np.ndarray) -> np.ndarray:
        return np.fmax(np.abs(points[:, self.surface.objective.free]), self.scales.unit)

    def _shape(self, flow: Flow) -> _Shape:
        size = self._size(flow.point) / self.scales.metric
        scale = settle.loss_scale_at(np.nan_to_num(flow.loss), self.scales)
        relative = size / np.sqrt(scale)[:, None]
        values, moves, curvatures, null = principal_directions(flow.hessian * relative[:, None] * relative[:, :, None])
        slopes = np.einsum("rkp,rp->rk", moves, flow.gradient * size) / scale[:, None]
        left_to_gain = np.where(null, np.abs(slopes) / 1e3, slopes**2 / np.abs(curvatures)).sum(axis=1)
        is_still = left_to_gain < 10 * settle.rounding_at(flow.loss, self.scales) / scale
        return _Shape(moves, curvatures, null, np.where(null, 1, values).min(axis=1), is_still)

    def _shifted(self, points: np.ndarray, moves: np.ndarray) -> np.ndarray:
        """Each point after each of its moves, which are over the free parameters and in their size."""
        shifts = np.zeros((*moves.shape[:-1], points.shape[1]))
        shifts[..., self.surface.objective.free] = moves * self._size(points)
        return np.clip(points + shifts, *self.surface.objective.limits)

    def _is_on_an_edge(self, flow: Flow, shape: _Shape, minima: np.ndarray) -> np.ndarray:
        """Those of the minima whose Hessian is that of one side alone, as where a flat bottom meets its wall."""
        key = np.column_stack([self._cells(flow.loss[minima], _ALIKE), np.log(shape.curvatures[minima]).round(3)])
        if not (groups := list(_groups(minima, key))):
            return minima
        first = np.array([group[0] for _, group in groups])
        height = 1e5 * settle.rounding_at(flow.loss[first], self.scales)
        scale = settle.loss_scale_at(flow.loss[first], self.scales)
        moves = shape.moves[first] * np.sqrt((2 * height / scale)[:, None] / shape.curvatures[first])[:, :, None]
        trials = self._shifted(flow.point[first], np.stack([moves, -moves]).swapaxes(1, 2))
        rises = (self.surface.losses(trials) - flow.loss[first]) / height
        blocked = (trials == self.surface.objective.limits[:, None, None, None]).any(axis=(0, 4))
        lopsided = ((rises < 0.75) & ~blocked).any(axis=(0, 1))
        return np.concatenate([minima[:0], *(group for (_, group), odd in zip(groups, lopsided, strict=True) if odd)])

    def _try_kinks(self, rest: Rest, rows: np.ndarray) -> None:
        """One that slides off its kink is left where the flow was, and so lies in a valley like any other."""
        if not len(rows):
            return
        surface, scales = self.surface, self.scales
        ends, finished = surface.walk(rest.point[rows], scales)
        losses = surface.losses(ends)
        stayed = (self._size(ends) < 16 * self._size(rest.point[rows])).all(axis=1)
        sound = finished & stayed & ~(losses > rest.loss[rows] + 100 * settle.rounding_at(losses, scales))
        rest.status[rows] = np.where(sound, _DOUBTFUL, Status.UNRESOLVED)
        rest.point[rows[sound]], rest.loss[rows[sound]] = ends[sound], losses[sound]
        rows = rows[sound][kinks.is_on_kink(surface, scales, ends[sound])]
        for _, group in _groups(rows, self._cells(rest.loss[rows], _ALIKE)[:, None]):
            rest.status[group], rest.loose[group] = kinks.certify_kink(surface, scales, rest.point[group[0]])
        rest.sharpness[rows], rest.singular[rows] = np.nan, rest.loose[rows].any(axis=1)

    def _try_further_in(self, rest: Rest, rows: np.ndarray) -> None:
        """A quick optimiser runs away until rounding hides its valley. That is judged where it still has digits."""
        free, scales = self.surface.objective.free, self.scales
        usual = np.median(self._size(self.starts), axis=0)
        rows = rows[(self._size(rest.point[rows]) > _FURTHER_IN**2 * usual).any(axis=1)]
        if not len(rows):
            return
        far = np.abs(rest.point[rows][:, free]) / (_FURTHER_IN * usual)
        lead, factor = far.argmax(axis=1), far.max(axis=1, keepdims=True)
        is_lead, trials = np.arange(len(free)) == lead[:, None], np.repeat(rest.point[rows, None], 2, axis=1)
        trials[:, :, free] /= np.where(np.stack([is_lead, far > 1], axis=1), factor[:, None], 1)
        bottoms = self.surface.minimise(trials, scales, is_lead)
        side = np.sign(bottoms.point[:, free][is_lead])
        keys = np.column_stack([self._cells(bottoms.loss, 1e3 * _ALIKE), lead, side])
        for key, group in _groups(np.flatnonzero(bottoms.converged), keys[bottoms.converged]):
            if (found := self._followed.get(key.tobytes())) is None:
                found = follow_outwards(self.surface, scales, bottoms.point[group[0]], int(lead[group[0]]))
                self._followed[key.tobytes()] = found
            ends = rows[group][np.abs(rest.loss[rows[group]] - found.loss) < ARRIVED * scales.loss]
            if found.status == Status.RUNAWAY:
                rest.status[ends], rest.point[ends], rest.loss[ends] = found.status, found.point, found.loss

    def _try_rays(self, flow: Flow, shape: _Shape) -> tuple[np.ndarray, np.ndarray]:
        """Look straight along the null directions. Returns each status, and whether the loss changes anywhere."""
        free, null = self.surface.objective.free, shape.moves * shape.null[:, :, None]
        lone = (np.abs(null) > 1e-3).sum(axis=2) == 1
        dead = ((np.abs(null) > 0.5) & lone[:, :, None]).any(axis=1)
        goals = np.vstack([np.zeros(len(free)), self.starts[:4, free]])[:, None]
        towards = dead * (goals - flow.point[:, free]) / self._size(flow.point)
        mixed = np.einsum("mk,rkp->mrp", np.random.default_rng(0).normal(size=(2, len(free))), null)
        scale, count = settle.loss_scale_at(flow.loss, self.scales), len(flow.loss)
        least = _SEEN * scale + 100 * settle.rounding_at(flow.loss, self.scales)
        status, has_edge = np.full(count, _DOUBTFUL), np.zeros(count, bool)
        rays = [(side * moves, _DISTANCES) for moves in (*null.swapaxes(0, 1), *mixed) for side in (1, -1)]
        for moves, distances in [*rays, *((moves, 1 - 0.8 ** np.arange(1, 48, 3)) for moves in towards)]:
            if len(rows := np.flatnonzero(moves.any(axis=1) & (status == _DOUBTFUL))):
                trials = self._shifted(flow.point[rows], np.multiply.outer(distances, moves[rows]))
                changes = (self.surface.losses(trials) - flow.loss[rows]) / least[rows]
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

    def _try_valleys(self, rest: Rest, flow: Flow, is_still: np.ndarray, on_edge: np.ndarray) -> None:
        """Ends that lie alike share one search. Where it leads to a minimum elsewhere, each goes there for itself."""
        rows, free = np.flatnonzero(rest.status == _DOUBTFUL), self.surface.objective.free
        growing, rows = flow.runaway, rows[(flow.runaway | is_still)[rows]]  # no other two flows give up alike
        lead = np.where(growing, (np.abs(rest.point[:, free]) / flow.growth.first_size).argmax(axis=1), -1)
        side = np.sign(rest.point[np.arange(len(lead)), free[lead]]) * growing
        cells = self._cells(rest.loss, np.where(flow.runaway, settle.RUNAWAY_GAIN, _ALIKE))
        for key, group in _groups(rows, np.column_stack([cells, lead, side, is_still, on_edge])[rows]):
            found, gain, has_moved = self._explored(rest.point[group[0]], rest.loss[group[0]], key)
            if found.status != Status.MINIMUM or not (
                has_moved or gain > 10 * settle.rounding_at(found.loss, self.scales)
            ):
                set_rows((rest.status, rest.loose, rest.singular), group, (found.status, found.loose, found.singular))

        # A slow flow gives up long before it has doubled, but can still share the fate of another in its valley.
        rows = np.flatnonzero(rest.status == _DOUBTFUL)
        grown = np.abs(rest.point[rows][:, free]) / flow.growth.first_size[rows]
        rows, lead = rows[grown.max(axis=1) > 1], grown.argmax(axis=1)[grown.max(axis=1) > 1]
        cells = np.floor(np.log(np.abs(rest.loss[rows] - self.scales.floor)) / _ONE_VALLEY)
        groups = list(_groups(rows, np.column_stack([cells, lead, np.sign(rest.point[rows, free[lead]])])))
        scouts = {key.tobytes(): group[0] for key, group in groups if key.tobytes() not in self._runaways}
        self._follow_down(rest, np.array(list(scouts.values()), int), on_edge)
        self._runaways.update(key for key, row in scouts.items() if rest.status[row] == Status.RUNAWAY)
        for key, group in groups:
            if key.tobytes() in self._runaways:
                rest.status[group] = Status.RUNAWAY
        self._follow_down(rest, np.flatnonzero(rest.status == _DOUBTFUL), on_edge)

    def _follow_down(self, rest: Rest, rows: np.ndarray, on_edge: np.ndarray) -> None:
        if not len(rows):
            return
        bottoms = self._polish(rest, rows)
        rows, bottoms = rows_of((rows, bottoms), rest.status[rows] == _DOUBTFUL)
        if len(slow := np.flatnonzero(~bottoms.converged)):  # cheaper than a profile for each
            set_rows(bottoms, slow, self._polish(rest, rows[slow]))
            rows, bottoms = rows_of((rows, bottoms), rest.status[rows] == _DOUBTFUL)
        keys = np.column_stack([self._cells(bottoms.loss, _ALIKE), np.tile([-1, 0, 0], (len(rows), 1)), on_edge[rows]])
        for key, group in _groups(rows, keys):
            found, gain, _ = self._explored(rest.point[group[0]], rest.loss[group[0]], key)
            status = (
                Status.FLAT if found.status == Status.MINIMUM and gain > ARRIVED * self.scales.loss else found.status
            )
            set_rows((rest.status, rest.loose, rest.singular), group, (status, found.loose, found.singular))
            if status == Status.MINIMUM and gain > _ALIKE * self.scales.loss + 100 * bottoms.noise[rows == group[0]]:
                # Only the profile leads all the way. Curves that already predict as its end does are in that well.
                if isinstance(self.surface.objective.loss, LeastSquares):
                    is_there = self.surface.prediction_changes(found.point, rest.point[group]) <= 10 * gain
                    rest.point[group[is_there]], rest.loss[group[is_there]] = found.point, found.loss
                    group = group[~is_there]
                for row in group:
                    found = explore(self.surface, self.scales, rest.point[row], None, False, False)
                    set_rows((rest.status, rest.point, rest.loss, rest.loose, rest.singular), row, tuple(found))

    def _polish(self, rest: Rest, rows: np.ndarray) -> Bottom:
        """Move these ends down by Newton's method, and give a status to those that need no profile of their own."""
        bottoms = self.surface.minimise(rest.point[rows, None], self.scales)
        metric = self.scales.metric / bottoms.size
        hessians = np.nan_to_num(bottoms.hessian * metric[:, None] * metric[:, :, None], posinf=0, neginf=0)
        polished = bottoms.point, bottoms.loss, np.linalg.eigvalsh(hessians)[:, -1]
        # One that is still crawling inwards is no runaway, and too far from any minimum for a run to be credited.
        has_shrunk = np.log(self._size(bottoms.point) / self._size(rest.point[rows])).sum(axis=1) < 0
        is_crawling = has_shrunk & ~bottoms.converged & (rest.loss[rows] - bottoms.loss > 100 * bottoms.noise)
        set_rows((rest.point, rest.loss, rest.sharpness), rows, polished)
        rest.status[rows[is_crawling]] = Status.UNRESOLVED
        self._try_further_in(rest, rows[~is_crawling & (100 * bottoms.noise > _ALIKE * self.scales.loss)])
        return bottoms

    def _explored(self, point: np.ndarray, loss: float, key: np.ndarray) -> tuple[Finding, float, bool]:
        """The finding for ends with this key, how much lower it lies, and whether it is an isolated point elsewhere."""
        if key.tobytes() not in self._known:
            _, lead, _, is_still, on_edge = key
            found = explore(
                self.surface, self.scales, point, None if lead < 0 else int(lead), bool(is_still), bool(on_edge)
            )
            moved = np.abs(found.point - point)[self.surface.objective.free] > 1e-7 * self.scales.unit
            self._known[key.tobytes()] = found, loss - found.loss, moved.any() and not found.loose.any()
        return self._known[key.tobytes()]

    def _cells(self, losses: np.ndarray, width: Any) -> np.ndarray:
        return np.floor(np.arcsinh((losses - self.scales.floor) / self.scales.loss) / width)


def _groups(rows: np.ndarray, keys: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each distinct key, with its rows."""
    if len(rows):
        order = np.lexsort(keys.T)
        firsts = np.flatnonzero(np.append(True, np.diff(keys[order], axis=0).any(axis=1)))
        yield from zip(keys[order[firsts]] + 0.0, np.split(rows[order], firsts[1:]), strict=True)
