"""Labelled sweeps that share one numbering of the minima."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from landscape.formulas.simplest import simplest_form
from landscape.labels.features import FEATURES
from landscape.labels.kinks import is_on_kink
from landscape.labels.labeller import Verdicts, judge, watched_steps
from landscape.labels.tails import SAMPLES
from landscape.planning.plan import Plan
from landscape.results.identify import CandidateMinima, complexity, identify, one_per_cell
from landscape.results.status import Status, flag_attributes
from landscape.sweep.axes import Axes
from landscape.sweep.evaluator import Evaluator
from landscape.sweep.executor import Execution, gather, sweep
from landscape.sweep.tiles import rows_of

_MAX_REMEMBERED = 1024
_CALMER = 4


class Extremes(NamedTuple):
    """What is kept of the runs that reached no minimum. Parameters are the user's own."""

    sharpest_not_held: float = 0.0
    runaway: tuple[float, Sequence[float]] = (np.inf, [])
    """The least loss to which the flow led without ever coming to rest, and the parameters there."""
    lowest: tuple[float, int, Sequence[float]] = (np.inf, Status.UNRESOLVED, [])
    """The least loss that any of them led to, with that run's status, and the parameters there."""

    def joined(self, other: "Extremes") -> "Extremes":
        runaway, lowest = (min(map(tuple, pair)) for pair in zip(self[1:], other[1:], strict=True))
        return Extremes(max(self.sharpest_not_held, other.sharpest_not_held), runaway, lowest)  # type: ignore[arg-type]


@dataclass(eq=False)
class BasinMapper:
    """Runs are labelled with a `sighting`. Which minimum that is can be asked at any time, over all runs so far."""

    plan: Plan
    execution: Execution
    extremes: Extremes = field(default_factory=Extremes)
    remembered: dict[bytes, tuple[np.ndarray, float]] | None = None
    """How each minimum was written, by its features. Small surveys of one problem save time by sharing this."""
    _sightings: list[CandidateMinima] = field(default_factory=list)
    _count: int = 0
    _identified: tuple[CandidateMinima, np.ndarray] | None = None

    def run(self, axes: Axes, title: str) -> dict[str, np.ndarray]:
        """Each run's end, `status` and `sighting`, with one row for each point of the axes."""

        def numbered() -> Iterator[tuple[np.ndarray, dict[str, np.ndarray]]]:
            job, tile = self.job_over(axes), self.plan.tile
            blocks = sweep(job, axes, self.execution, tile=tile, bytes_each=self.bytes_each, title=title)
            for index, (rows, sightings, extremes) in blocks:
                self.extremes = self.extremes.joined(extremes)
                self.add([sightings], rows)
                yield index, rows

        return gather(numbered(), axes.size)

    @property
    def bytes_each(self) -> int:
        """What a run needs while it is judged."""
        size, free = self.plan.problem.layout.size, len(self.plan.evaluator.objective.free)
        return 8 * (5 * SAMPLES * size + 20 * free**2 + watched_steps(self.plan) * (3 * size + 6))

    def job_over(self, axes: Axes) -> Callable[[np.ndarray], tuple[dict[str, np.ndarray], CandidateMinima, Extremes]]:
        """For a block: its rows, its own sightings and its extremes."""
        plan, has_constants = self.plan, self.has_constants
        _ = plan.featurizer, plan.certifier, plan.labelling_descender  # measured once, for every thread and worker

        def job(index: np.ndarray) -> tuple[dict[str, np.ndarray], CandidateMinima, Extremes]:
            verdicts = judge(plan, plan.runs_at(axes, index))
            rows = verdicts.ends | {"status": verdicts.status}
            held = verdicts.status == Status.MINIMUM
            rest, rows["sighting"] = rows_of(verdicts.rest, np.flatnonzero(held)), np.full(len(index), -1, np.int32)
            rank = complexity(rest.point[:, plan.evaluator.objective.free], plan.scales.unit)
            seen = CandidateMinima(np.floor(verdicts.features[held]), rest.point, rest.loss, rest.loose, rank)
            sightings, rows["sighting"][held] = one_per_cell(seen)
            if has_constants:  # each value has its own best loss
                rows["settled_loss"] = verdicts.rest.loss
            return rows, sightings, _extremes(plan, verdicts)

        return job

    def absorb(self, other: "BasinMapper", rows: dict[str, np.ndarray]) -> None:
        """Take over the rows of another optimiser's mapper of the same problem, and renumber them in place."""
        ours, theirs = self.plan.centring, other.plan.centring
        parts = other._sightings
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

    def labels(self, axes: Axes, rows: dict[str, np.ndarray]) -> xr.Dataset:
        """The rows as a result's variables, with a `basin` for each run."""
        columns = {name: column for name, column in rows.items() if name != "sighting"}
        result = axes.dataset(columns | {"basin": self.basins_of(rows["sighting"])})
        result["status"].attrs = flag_attributes()
        return result.assign_coords(parameter=list(self.plan.problem.layout.names))

    def counts(self, basin: np.ndarray) -> np.ndarray:
        return np.bincount(basin[basin >= 0], minlength=len(self.found.loss))

    @property
    def no_sightings(self) -> CandidateMinima:
        size, free = self.plan.problem.layout.size, len(self.plan.evaluator.objective.free)
        return CandidateMinima(
            np.zeros((0, FEATURES)), np.zeros((0, size)), np.zeros(0), np.zeros((0, free), bool), np.zeros(0)
        )

    def minima(self, counts: np.ndarray, total: int) -> xr.Dataset:
        """The table of minima, for the model as the user wrote it, with each one's share of a total of starts."""
        plan, found = self.plan, self.found
        params, sharpness = self.as_written(found)
        parts = plan.evaluator.loss_parts(found.point) if plan.problem.penalty else {}
        columns = parts | {
            "loss": found.loss,
            "share": counts / (total or 1),
            "sharpness": sharpness,
            "degenerate": found.loose.any(axis=1),
            "kink": np.isnan(sharpness),
        }
        variables: dict[str, Any] = {f"minimum_{name}": ("minimum", column) for name, column in columns.items()}
        if plan.problem.bounds:
            variables["minimum_at_bound"] = (
                ("minimum", "parameter"),
                (params[:, None] == plan.problem.limits).any(axis=1) & plan.problem.is_free,
            )
        return xr.Dataset(
            {"minimum_params": (("minimum", "parameter"), params)} | variables,
            {"minimum": np.arange(len(params)), "parameter": list(plan.problem.layout.names)},
        )

    def settings(self, most_steps: int) -> dict[str, Any]:
        planned = self.plan.probe.steps
        settings = self.plan.settings(np.append(planned, max(planned.max(), most_steps)))
        loss, status, params = self.extremes.lowest
        if self.has_constants or not loss < self.found.loss.min(initial=np.inf) - self.plan.tie(loss):
            return settings
        named = dict(zip(self.plan.problem.layout.names, params, strict=True))
        return settings | {"lowest": {"loss": loss, "status": Status(status).label, "params": named}}

    @property
    def has_constants(self) -> bool:
        return any(self.plan.problem.is_held(name) and np.ptp(values) for name, values in self.plan.axes.values.items())

    def as_written(self, found: CandidateMinima) -> tuple[np.ndarray, np.ndarray]:
        """The minima in their simplest form, and their sharpness in the user's own parameters."""
        plan, keys = self.plan, [cell.tobytes() for cell in found.cell]
        remembered = {} if self.remembered is None else self.remembered
        if keys and all(key in remembered for key in keys):
            return np.array([remembered[key][0] for key in keys]), np.array([remembered[key][1] for key in keys])
        params = simplest_form(plan.problem, plan.centring, found.point, plan.scales.loss)
        if not keys:
            return params, np.zeros(0)
        evaluator = Evaluator.of(plan.problem, plan.evaluator.runs)
        raw = plan.scales._replace(metric=np.ones_like(plan.scales.metric))
        if plan.evaluator.cells:  # the sweep's own way, which is already compiled
            evaluator = evaluator.tabulated(params)
        elif plan.descent.is_lm and not plan.evaluator.objective.is_scalar:
            evaluator = evaluator.narrow
        sharpness = evaluator.settle(params, raw, most_steps=1).eigenvalues.max(axis=1)
        sharpness[is_on_kink(plan.evaluator, plan.scales, found.point)] = np.nan
        if len(remembered) + len(keys) <= _MAX_REMEMBERED:
            remembered.update(zip(keys, zip(params, sharpness, strict=True), strict=True))
        return params, sharpness

    def add(self, parts: list[CandidateMinima], rows: dict[str, np.ndarray] | None = None) -> None:
        """Take in further sightings, and renumber in place any rows that refer to them."""
        if rows:
            rows["sighting"][rows["sighting"] >= 0] += self._count
        self._sightings += parts
        self._count += sum(len(part.loss) for part in parts)
        self._identified = None

    def _identify(self) -> tuple[CandidateMinima, np.ndarray]:
        if self._identified is None:
            self._identified = identify(self._sightings)
        return self._identified


def _extremes(plan: Plan, verdicts: Verdicts) -> Extremes:
    rest, status = verdicts.rest, verdicts.status

    def lowest_of(chosen: np.ndarray) -> tuple[float, int, list[float]]:
        if not len(rows := np.flatnonzero(chosen & ~np.isnan(rest.loss))):
            return np.inf, Status.UNRESOLVED, []
        row = rows[rest.loss[rows].argmin()]
        kind = rest.status[row] if rest.status[row] == Status.RUNAWAY else status[row]
        return float(rest.loss[row]), int(kind), plan.centring.to_raw(rest.point[row]).tolist()

    loss, _, params = lowest_of((rest.status == Status.RUNAWAY) | (rest.status == Status.DIVERGED))
    # A kink has no sharpness, but a lower rate calms the chatter on it.
    on_kink = _CALMER * plan.scales.loss / plan.probe.arguments["learning_rate"].max() if plan.picks_rate else 0
    sharpest = np.nan_to_num(rest.sharpness[status == Status.OSCILLATING], nan=on_kink).max(initial=0)
    return Extremes(float(sharpest), (loss, params), lowest_of(status != Status.MINIMUM))
