"""Labelled sweeps that share one numbering of the minima."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import xarray as xr

from landscape.analysis.identify import Sightings, complexity, identify, one_per_cell
from landscape.analysis.plan import Plan
from landscape.analysis.signatures import Signer
from landscape.analysis.simplest import simplest_form
from landscape.analysis.verdicts import TAIL_SAMPLES, judge
from landscape.axes import Axes
from landscape.results.status import Status
from landscape.sweep.executor import Execution, gather, sweep
from landscape.sweep.surface import Surface
from landscape.sweep.tiles import rows_of


@dataclass(eq=False)
class Survey:
    """Runs are labelled with a `sighting`. Which minimum that is can be asked at any time, over all runs so far."""

    plan: Plan
    execution: Execution
    sharpest_not_held: float = 0.0
    _sightings: list[Sightings] = field(default_factory=list)

    def run(self, axes: Axes, title: str) -> dict[str, np.ndarray]:
        """`final_params`, `final_loss`, `steps`, `status` and `sighting`, with one row for each point of the axes."""
        plan = self.plan
        signer = Signer(plan.surface, plan.scales, plan.problem.points)
        size, free = plan.problem.layout.size, len(plan.surface.objective.free)
        bytes_each = 8 * (5 * TAIL_SAMPLES * size + 20 * free**2)

        def job(index: np.ndarray) -> tuple[dict[str, np.ndarray], Sightings, float]:
            verdicts = judge(plan, signer, plan.runs_at(axes, index))
            rows = {name: getattr(verdicts, name) for name in ("final_params", "final_loss", "steps", "status")}
            held = verdicts.status == Status.MINIMUM
            rest, rows["sighting"] = rows_of(verdicts.rest, np.flatnonzero(held)), np.full(len(index), -1, np.int32)
            rank = complexity(rest.point[:, plan.surface.objective.free], plan.scales.unit)
            seen = Sightings(np.floor(verdicts.signature[held]), rest.point, rest.loss, rest.loose.any(axis=1), rank)
            sightings, rows["sighting"][held] = one_per_cell(seen)
            return rows, sightings, verdicts.rest.sharpness[verdicts.status == Status.OSCILLATING].max(initial=0)

        def numbered() -> Iterator[tuple[np.ndarray, dict[str, np.ndarray]]]:
            known = sum(len(part.loss) for part in self._sightings)
            blocks = sweep(job, axes, self.execution, tile=plan.tile, bytes_each=bytes_each, title=title)
            for index, (rows, sightings, sharpest) in blocks:
                rows["sighting"][rows["sighting"] >= 0] += known
                self._sightings.append(sightings)
                self.sharpest_not_held = max(self.sharpest_not_held, sharpest)
                known += len(sightings.loss)
                yield index, rows

        return gather(numbered(), axes.size)

    def basins_of(self, sighting: np.ndarray) -> np.ndarray:
        return np.append(identify(self._sightings)[1], -1).astype(np.int32)[sighting]

    def minima(self, share: np.ndarray) -> xr.Dataset:
        """The table of minima, for the model as the user wrote it."""
        plan, found = self.plan, identify(self._sightings)[0]
        params = simplest_form(plan.problem, plan.centring, found.point, plan.scales.loss)
        sharpness = np.zeros(0)
        if len(params):
            raw = plan.scales._replace(metric=np.ones_like(plan.scales.metric))
            sharpness = Surface.of(plan.problem, plan.surface.runs).settle(params, raw, most_steps=1).curvatures[:, -1]
        return xr.Dataset(
            {
                "minimum_params": (("minimum", "parameter"), params),
                "minimum_loss": ("minimum", found.loss),
                "minimum_share": ("minimum", np.pad(share, (0, len(params) - len(share)))),
                "minimum_sharpness": ("minimum", sharpness),
                "minimum_degenerate": ("minimum", found.degenerate.astype(bool)),
            },
            {"minimum": np.arange(len(params)), "parameter": list(plan.problem.layout.names)},
        )
