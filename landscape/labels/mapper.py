"""Labelled sweeps that share one numbering of the minima."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import xarray as xr

from landscape.formulas.simplest import simplest_form
from landscape.labels.features import FEATURES
from landscape.labels.kinks import is_on_kink
from landscape.labels.labeller import Labeller, Labels
from landscape.labels.tails import SAMPLES
from landscape.planning.plan import Plan
from landscape.problems.curves import structure_of
from landscape.results.identify import CandidateMinima, complexity, identify, one_per_cell
from landscape.results.kinds import Kind
from landscape.results.minima import minima_table
from landscape.results.schema import stamped
from landscape.results.settings import Settings
from landscape.results.shares import wilson_interval
from landscape.results.status import Status
from landscape.sweep.axes import Axes
from landscape.sweep.execution import Execution
from landscape.sweep.executor import Rows, Work, gather
from landscape.sweep.minimise import follow_flow
from landscape.sweep.tiles import rows_of

_MAX_REMEMBERED = 1024  # minima, which bounds a long exploration's memory
_CALMER = 4  # the factor by which the rate falls when runs chatter on a kink


class Extremes(NamedTuple):
    """What is kept of the runs that reached no minimum. Parameters are the user's own."""

    sharpest_not_held: float = 0.0
    runaway: tuple[float, Sequence[float]] = (np.inf, [])
    """The least loss to which the flow led without ever coming to rest, and the parameters there."""
    lowest: tuple[float, int, Sequence[float]] = (np.inf, Status.UNRESOLVED, [])
    """The least loss that any of them led to, with that run's status, and the parameters there."""

    def joined(self, other: Extremes) -> Extremes:
        runaway, lowest = (min(map(tuple, pair)) for pair in zip(self[1:], other[1:], strict=True))
        return Extremes(max(self.sharpest_not_held, other.sharpest_not_held), runaway, lowest)  # type: ignore[arg-type]


@dataclass(eq=False)
class BasinMapper:
    """Runs are labelled with the number of a candidate, their `sighting`. Which minimum that is
    can be asked at any time, over all runs so far."""

    labeller: Labeller
    execution: Execution
    extremes: Extremes = field(default_factory=Extremes)
    remembered: dict[bytes, tuple[np.ndarray, float]] | None = None
    """How each minimum was written, by its features. Small maps of one problem save time by sharing this."""
    branches_of: Callable[[np.ndarray], np.ndarray] | None = None
    """Where a constant varies, a number for each minimum's point. Those that share one count as the lowest of them."""
    _candidates: list[CandidateMinima] = field(default_factory=list)
    _count: int = 0
    _identified: tuple[CandidateMinima, np.ndarray] | None = None

    @property
    def plan(self) -> Plan:
        return self.labeller.plan

    def run(self, axes: Axes, title: str) -> Rows:
        """Each run's end, `status` and `sighting`, with one row for each point of the axes."""

        def numbered() -> Iterator[tuple[np.ndarray, Rows]]:
            for index, (rows, candidates, extremes) in labelling(self.labeller, axes, title).blocks(
                axes, self.execution
            ):
                self.extremes = self.extremes.joined(extremes)
                self.add([candidates], rows)
                yield index, rows

        return gather(numbered(), axes.size)

    @property
    def rate_was_too_high(self) -> bool:
        """Whether an automatic rate could not hold a minimum that the probe had missed."""
        return self.plan.rate_follows_sharpness and self.extremes.sharpest_not_held > self.plan.sharpest

    def absorb(self, other: BasinMapper, rows: Rows) -> None:
        """Take over the rows of another optimiser's map of the same problem, and renumber them in place."""
        ours, theirs = self.plan.centring, other.plan.centring
        parts = other._candidates
        if ours != theirs:
            parts = [part._replace(point=ours.to_centred(theirs.to_raw(part.point))) for part in parts]
        self.add(parts, rows)
        self.extremes = self.extremes.joined(other.extremes._replace(sharpest_not_held=0.0))

    @property
    def found(self) -> CandidateMinima:
        """The distinct minima, best first."""
        return self._identify()[0]

    def basins_of(self, sighting: np.ndarray) -> np.ndarray:
        return np.append(self._identify()[1], -1).astype(np.int32)[sighting]

    def labels(self, axes: Axes, rows: Rows) -> xr.Dataset:
        """The rows as a result's variables, with a `basin` for each run."""
        columns = {name: column for name, column in rows.items() if name != "sighting"}
        columns["basin"] = self.basins_of(rows["sighting"])
        return axes.dataset(columns, parameter=np.array(self.plan.problem.layout.names))

    def counts(self, basin: np.ndarray) -> np.ndarray:
        return np.bincount(basin[basin >= 0], minlength=len(self.found.loss))

    def minima(self, counts: np.ndarray, total: int, with_interval: bool = False) -> xr.Dataset:
        """The table of minima, for the model as the user wrote it, with each one's share of a total of starts."""
        shares = {"share": counts / (total or 1)}
        if with_interval:
            shares["share_low"], shares["share_high"] = wilson_interval(shares["share"], max(total, 1))
        return self.table_of(self.found, **shares)

    def table_of(self, found: CandidateMinima, **shares: np.ndarray) -> xr.Dataset:
        problem, (params, sharpness) = self.plan.problem, self.as_written(found)
        columns = self.plan.evaluator.loss_parts(found.point) if problem.penalty else {}
        columns |= {
            "loss": found.loss,
            **shares,
            "sharpness": sharpness,
            "degenerate": np.asarray(found.loose.any(axis=1)),
        }
        if problem.bounds:
            columns["at_bound"] = (params[:, None] == problem.limits).any(axis=1) & problem.is_free
        return minima_table(problem.layout.names, params, **columns)

    def result(
        self, kind: Kind, axes: Axes, rows: Rows, counted: np.ndarray | None = None, space: int | None = None
    ) -> xr.Dataset:
        """The runs and their minima. Shares are of the `counted` runs, or of the `space` that they stand for."""
        result = self.labels(axes, rows)
        basin = result["basin"].values.ravel()[slice(None) if counted is None else counted]
        minima = self.minima(self.counts(basin), space or basin.size, with_interval=axes.paired and space is None)
        return stamped(result.assign(minima), kind, self.settings(rows["steps"].max()))

    def settings(self, most_steps: int) -> Settings:
        planned = self.plan.sampled.steps
        settings = self.plan.settings(np.append(planned, max(planned.max(), most_steps)))
        loss, status, params = self.extremes.lowest
        if _has_constants(self.plan) or not loss < self.found.loss.min(initial=np.inf) - self.plan.tie(loss):
            return settings
        named = dict(zip(self.plan.problem.layout.names, params, strict=True))
        return settings | {"lowest": {"loss": loss, "status": Status(status).label, "params": named}}

    def as_written(self, found: CandidateMinima) -> tuple[np.ndarray, np.ndarray]:
        """The minima in their simplest form, and their sharpness in the user's own parameters."""
        plan, keys = self.plan, [cell.tobytes() for cell in found.cell]
        remembered = {} if self.remembered is None else self.remembered
        if keys and all(key in remembered for key in keys):
            return np.array([remembered[key][0] for key in keys]), np.array([remembered[key][1] for key in keys])
        params = simplest_form(structure_of(plan.problem), plan.centring, found.point, plan.scales.loss)
        if not keys:
            return params, np.zeros(0)
        evaluator = plan.evaluator.for_problem(
            plan.problem, params
        )  # in the sweep's own form, which is compiled already
        raw = plan.scales._replace(metric=np.ones_like(plan.scales.metric))
        sharpness = follow_flow(evaluator, params, raw, max_steps=1).eigenvalues.max(axis=1)
        sharpness[is_on_kink(plan.evaluator, plan.scales, found.point)] = np.nan
        if len(remembered) + len(keys) <= _MAX_REMEMBERED:
            remembered.update(zip(keys, zip(params, sharpness, strict=True), strict=True))
        return params, sharpness

    def add(self, parts: list[CandidateMinima], rows: Rows | None = None) -> None:
        """Take in further candidates, and renumber in place any rows that refer to them."""
        if rows:
            rows["sighting"][rows["sighting"] >= 0] += self._count
        self._candidates += parts
        self._count += sum(len(part.loss) for part in parts)
        self._identified = None

    def _identify(self) -> tuple[CandidateMinima, np.ndarray]:
        if self._identified is None:
            found, numbers = identify(self._candidates)
            if self.branches_of:
                _, lowest, branch = np.unique(self.branches_of(found.point), return_index=True, return_inverse=True)
                found, numbers = found.take(np.sort(lowest)), np.searchsorted(np.sort(lowest), lowest)[branch][numbers]
            self._identified = found, numbers
        return self._identified


def labelling(labeller: Labeller, axes: Axes, title: str) -> Work:
    """For each block it gives the rows, the block's own candidates and its extremes."""
    plan, has_constants = labeller.plan, _has_constants(labeller.plan)

    def label(index: np.ndarray) -> tuple[Rows, CandidateMinima, Extremes]:
        ends, labels = labeller.label(plan.runs_at(axes, index))
        rows, held = ends | {"status": labels.status}, labels.status == Status.MINIMUM
        rest, rows["sighting"] = rows_of(labels.rest, np.flatnonzero(held)), np.full(len(index), -1, np.int32)
        rank = complexity(rest.point[:, plan.free], plan.scales.unit)
        seen = CandidateMinima(np.floor(labels.features[held]), rest.point, rest.loss, rest.loose, rank)
        candidates, rows["sighting"][held] = one_per_cell(seen)
        if has_constants:  # each value has its own best loss
            rows["settled_loss"] = labels.rest.loss
        return rows, candidates, _extremes(plan, labels)

    size = plan.problem.layout.size
    numbers = 5 * SAMPLES * size + 20 * len(plan.free) ** 2 + labeller.watched_steps * (3 * size + 6)
    return Work(label, plan.tile, 8 * numbers, title)


def no_candidates(plan: Plan) -> CandidateMinima:
    none, size = np.zeros(0), plan.problem.layout.size
    return CandidateMinima(
        np.zeros((0, FEATURES)), np.zeros((0, size)), none, np.zeros((0, len(plan.free)), bool), none
    )


def _has_constants(plan: Plan) -> bool:
    return any(plan.problem.is_held(name) and np.ptp(values) for name, values in plan.axes.values.items())


def _extremes(plan: Plan, labels: Labels) -> Extremes:
    rest, status = labels.rest, labels.status

    def lowest_of(chosen: np.ndarray) -> tuple[float, int, list[float]]:
        if not len(rows := np.flatnonzero(chosen & ~np.isnan(rest.loss))):
            return np.inf, Status.UNRESOLVED, []
        row = rows[rest.loss[rows].argmin()]
        kind = rest.status[row] if rest.status[row] == Status.RUNAWAY else status[row]
        return float(rest.loss[row]), int(kind), plan.centring.to_raw(rest.point[row]).tolist()

    loss, _, params = lowest_of((rest.status == Status.RUNAWAY) | (rest.status == Status.DIVERGED))
    # A kink has no sharpness, but a lower rate calms the chatter on it.
    on_kink = _CALMER * plan.scales.loss / plan.sampled.arguments["learning_rate"].max() if plan.picks_rate else 0
    sharpest = np.nan_to_num(rest.sharpness[status == Status.OSCILLATING], nan=on_kink).max(initial=0)
    return Extremes(float(sharpest), (loss, params), lowest_of(status != Status.MINIMUM))
