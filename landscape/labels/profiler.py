"""Which doubtful ends get a profile of their valley. Profiles are costly, so ends that lie alike share one."""

from dataclasses import dataclass, field

import numpy as np

from landscape.kernels import settle
from landscape.kernels.newton import NewtonResult, is_vast
from landscape.kernels.settle import Flow, Scales
from landscape.labels.critical_points import ALIKE, DOUBTFUL, CriticalPoint, grouped, loss_cells
from landscape.labels.tolerances import LIKELY, SURE
from landscape.labels.valleys import ValleyEnd, explore, follow_outwards
from landscape.problems.curves import LeastSquares
from landscape.results.schema import ARRIVED
from landscape.results.status import Status
from landscape.sweep.evaluator import Evaluator
from landscape.sweep.minimise import minimise_newton
from landscape.sweep.tiles import rows_of, set_rows

_FURTHER_IN = 100  # times the size of the starts
_STEPS_FURTHER_IN = 24  # of Newton's method. A search that needs more has missed the valley
_ONE_VALLEY = 1e-5  # the relative difference of two losses
_COARSER = 1e3  # than other ends, since these were moved before they were compared
_IN_THAT_WELL = 10  # times the loss that is left, by which predictions may differ
_MOVED = 1e-7  # units: a tenth of the cell that tells minima apart


@dataclass(frozen=True, eq=False)
class ValleyProfiler:
    """Its methods fill in the doubtful rows of a `CriticalPoint`. It remembers its findings for the whole sweep."""

    evaluator: Evaluator
    scales: Scales
    starts: np.ndarray
    ceiling: float = np.inf
    """An end above this loss is not worth a profile, and stays unresolved."""
    most_fall: float = np.inf
    """A run is credited with nothing that lies this much lower, so a profile need go no deeper."""
    _runaways: set[bytes] = field(default_factory=set)
    _followed: dict[bytes, ValleyEnd] = field(default_factory=dict)
    _known: dict[bytes, tuple[ValleyEnd, float, bool]] = field(default_factory=dict)

    def try_further_in(self, rest: CriticalPoint, rows: np.ndarray) -> None:
        """A quick optimiser runs away until rounding hides its valley. That is judged where it still has digits."""
        free, scales = self.evaluator.objective.free, self.scales
        usual = np.median(self.evaluator.size_of(self.scales, self.starts), axis=0)
        rows = rows[(self.evaluator.size_of(self.scales, rest.point[rows]) > _FURTHER_IN**2 * usual).any(axis=1)]
        if not len(rows := rows[~(rest.loss[rows] > self.ceiling)]):
            return
        far = np.abs(rest.point[rows][:, free]) / (_FURTHER_IN * usual)
        lead, factor = far.argmax(axis=1), far.max(axis=1, keepdims=True)
        is_lead, trials = np.arange(len(free)) == lead[:, None], np.repeat(rest.point[rows, None], 2, axis=1)
        trials[:, :, free] /= np.where(np.stack([is_lead, far > 1], axis=1), factor[:, None], 1)
        bottoms = minimise_newton(self.evaluator, trials, scales, is_lead, _STEPS_FURTHER_IN)
        side = np.sign(bottoms.point[:, free][is_lead])
        keys = np.column_stack([loss_cells(self.scales, bottoms.loss, _COARSER * ALIKE), lead, side])
        for key, group in grouped(np.flatnonzero(bottoms.converged), keys[bottoms.converged]):
            if (found := self._followed.get(key.tobytes())) is None:
                found = follow_outwards(self.evaluator, scales, bottoms.point[group[0]], int(lead[group[0]]))
                self._followed[key.tobytes()] = found
            ends = rows[group][np.abs(rest.loss[rows[group]] - found.loss) < ARRIVED * scales.loss]
            if found.status == Status.RUNAWAY:
                rest.status[ends], rest.point[ends], rest.loss[ends] = found.status, found.point, found.loss

    def try_valleys(self, rest: CriticalPoint, flow: Flow, is_still: np.ndarray, on_edge: np.ndarray) -> None:
        """Ends that lie alike share one search. Where it leads to a minimum elsewhere, each goes there for itself."""
        rest.status[(rest.status == DOUBTFUL) & (rest.loss > self.ceiling)] = Status.UNRESOLVED
        rows, free = np.flatnonzero(rest.status == DOUBTFUL), self.evaluator.objective.free
        growing, rows = flow.runaway, rows[(flow.runaway | is_still)[rows]]  # no other two flows give up alike
        lead = np.where(growing, (np.abs(rest.point[:, free]) / flow.growth.first_size).argmax(axis=1), -1)
        side = np.sign(rest.point[np.arange(len(lead)), free[lead]]) * growing
        cells = loss_cells(self.scales, rest.loss, np.where(flow.runaway, settle.RUNAWAY_GAIN, ALIKE))
        for key, group in grouped(rows, np.column_stack([cells, lead, side, is_still, on_edge])[rows]):
            found, gain, has_moved = self._explored(rest.point[group[0]], rest.loss[group[0]], key)
            if found.status != Status.MINIMUM or not (
                has_moved or gain > LIKELY * settle.rounding_at(found.loss, self.scales)
            ):
                set_rows((rest.status, rest.loose, rest.singular), group, (found.status, found.loose, found.singular))
        self._try_slow_runaways(rest, flow, on_edge)
        self._follow_down(rest, np.flatnonzero(rest.status == DOUBTFUL), on_edge)

    def _try_slow_runaways(self, rest: CriticalPoint, flow: Flow, on_edge: np.ndarray) -> None:
        """A slow flow gives up long before it has doubled, but can still share the fate of another in its valley."""
        rows, free = np.flatnonzero(rest.status == DOUBTFUL), self.evaluator.objective.free
        grown = np.abs(rest.point[rows][:, free]) / flow.growth.first_size[rows]
        rows, lead = rows[grown.max(axis=1) > 1], grown.argmax(axis=1)[grown.max(axis=1) > 1]
        cells = np.floor(np.log(np.abs(rest.loss[rows] - self.scales.floor)) / _ONE_VALLEY)
        groups = list(grouped(rows, np.column_stack([cells, lead, np.sign(rest.point[rows, free[lead]])])))
        firsts = {key.tobytes(): group[0] for key, group in groups if key.tobytes() not in self._runaways}
        self._follow_down(rest, np.array(list(firsts.values()), int), on_edge)
        self._runaways.update(key for key, row in firsts.items() if rest.status[row] == Status.RUNAWAY)
        for key, group in groups:
            if key.tobytes() in self._runaways:
                rest.status[group] = Status.RUNAWAY

    def _follow_down(self, rest: CriticalPoint, rows: np.ndarray, on_edge: np.ndarray) -> None:
        if not len(rows):
            return
        bottoms = self._polish(rest, rows)
        rows, bottoms = rows_of((rows, bottoms), rest.status[rows] == DOUBTFUL)
        if len(slow := np.flatnonzero(~bottoms.converged)):  # cheaper than a profile for each
            set_rows(bottoms, slow, self._polish(rest, rows[slow]))
            rows, bottoms = rows_of((rows, bottoms), rest.status[rows] == DOUBTFUL)
        keys = np.column_stack(
            [loss_cells(self.scales, bottoms.loss, ALIKE), np.tile([-1, 0, 0], (len(rows), 1)), on_edge[rows]]
        )
        for key, group in grouped(rows, keys):
            found, gain, _ = self._explored(rest.point[group[0]], rest.loss[group[0]], key)
            status = (
                Status.FLAT if found.status == Status.MINIMUM and gain > ARRIVED * self.scales.loss else found.status
            )
            set_rows((rest.status, rest.loose, rest.singular), group, (status, found.loose, found.singular))
            if status == Status.MINIMUM and gain > ALIKE * self.scales.loss + SURE * bottoms.noise[rows == group[0]]:
                # Only the profile leads all the way. Curves that already predict as its end does are in that well.
                if isinstance(self.evaluator.objective.loss, LeastSquares):
                    is_there = self.evaluator.prediction_changes(found.point, rest.point[group]) <= _IN_THAT_WELL * gain
                    rest.point[group[is_there]], rest.loss[group[is_there]] = found.point, found.loss
                    group = group[~is_there]
                for row in group:
                    found = explore(self.evaluator, self.scales, rest.point[row], None, False, False)
                    set_rows((rest.status, rest.point, rest.loss, rest.loose, rest.singular), row, tuple(found))

    def _polish(self, rest: CriticalPoint, rows: np.ndarray) -> NewtonResult:
        """Move these ends down by Newton's method, and give a status to those that need no profile of their own."""
        bottoms = minimise_newton(self.evaluator, rest.point[rows, None], self.scales)
        metric = self.scales.metric / bottoms.size
        hessians = np.nan_to_num(bottoms.hessian * metric[:, None] * metric[:, :, None], posinf=0, neginf=0)
        polished = bottoms.point, bottoms.loss, np.linalg.eigvalsh(hessians)[:, -1]
        # One that is still crawling inwards is no runaway, and too far from any minimum for a run to be credited.
        has_shrunk = (
            np.log(
                self.evaluator.size_of(self.scales, bottoms.point)
                / self.evaluator.size_of(self.scales, rest.point[rows])
            ).sum(axis=1)
            < 0
        )
        is_crawling = has_shrunk & ~bottoms.converged & (rest.loss[rows] - bottoms.loss > SURE * bottoms.noise)
        has_fallen = rest.loss[rows] - bottoms.loss > self.most_fall
        free = self.evaluator.objective.free
        is_crawling |= is_vast(bottoms.point[:, free], rest.point[rows][:, free], self.scales)
        set_rows((rest.point, rest.loss, rest.sharpness), rows, polished)
        rest.status[rows[is_crawling | has_fallen]] = Status.UNRESOLVED
        self.try_further_in(rest, rows[~is_crawling & ~has_fallen & (SURE * bottoms.noise > ALIKE * self.scales.loss)])
        return bottoms

    def _explored(self, point: np.ndarray, loss: float, key: np.ndarray) -> tuple[ValleyEnd, float, bool]:
        """The finding for ends with this key, how much lower it lies, and whether it is an isolated point elsewhere."""
        if key.tobytes() not in self._known:
            _, lead, _, is_still, on_edge = key
            found = explore(
                self.evaluator,
                self.scales,
                point,
                None if lead < 0 else int(lead),
                bool(is_still),
                bool(on_edge),
                self.most_fall,
            )
            moved = np.abs(found.point - point)[self.evaluator.objective.free] > _MOVED * self.scales.unit
            self._known[key.tobytes()] = found, loss - found.loss, moved.any() and not found.loose.any()
        return self._known[key.tobytes()]
