"""The job behind `basins`. Its blocks are labelled alone, and its minima are numbered once all are in."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from landscape.fitting.report import with_report
from landscape.io.ledger import SIGHTING, Record
from landscape.io.numbering import Numbering, sightings_record
from landscape.io.stores import array_at, with_runs
from landscape.jobs.inputs import result_bytes
from landscape.labels.faults import check_defined
from landscape.labels.labeller import Labeller
from landscape.labels.mapper import BasinMapper, Extremes, labelling, no_candidates
from landscape.labels.stages import ATTEMPTS, map_basins
from landscape.planning.fingerprints import plan_fingerprint
from landscape.results.kinds import BASINS
from landscape.results.schema import stamped
from landscape.results.status import Status
from landscape.sweep.execution import Execution
from landscape.sweep.executor import Rows, Work
from landscape.sweep.job import Job, fill

if TYPE_CHECKING:
    from landscape.io.store_writer import Store


@dataclass(frozen=True, eq=False, kw_only=True)
class BasinsJob(Job):
    labeller: Labeller
    refine: bool
    report: bool

    @staticmethod
    def of(labeller: Labeller, refine: bool = False, report: bool = False) -> BasinsJob:
        plan = labeller.plan
        return BasinsJob(
            BASINS,
            plan.axes,
            labelling(labeller, plan.axes, "Mapping"),
            plan.settings(plan.sampled.steps),
            result_bytes(plan),
            partial(plan_fingerprint, "basins", plan),
            {"parameter": list(plan.problem.layout.names)},
            labeller=labeller,
            refine=refine,
            report=report,
        )

    def in_memory(self, execution: Execution) -> xr.Dataset:
        mapper, rows = map_basins(self.labeller, execution, refine=self.refine)
        check_defined(mapper.plan, rows["steps"].max(), (rows["status"] == Status.DIVERGED).all())
        result = mapper.result(BASINS, self.axes, rows)
        return with_report(result, mapper) if self.report else result

    def into_store(self, store: Store, execution: Execution) -> None:
        """The store's journal keeps any lower rate with which the sweep has had to start again."""
        while True:
            job = BasinsJob.of(self.labeller.holding(store.ledger.sharpest))
            fill(store, job._with_notes(), execution)
            mapper = BasinMapper(job.labeller, execution)
            for record in store.ledger.records():
                mapper.extremes = mapper.extremes.joined(Extremes(*record["extremes"]))
            if store.ledger.attempt == ATTEMPTS - 1 or not mapper.rate_was_too_high:
                break
            sharpest = mapper.extremes.sharpest_not_held
            store.start_again(sharpest, BasinsJob.of(self.labeller.holding(sharpest)).dataset({}))
        if not store.is_sealed({"report": self.report}):
            self._number_the_minima(store, mapper)

    def _with_notes(self) -> Work:
        """Each block's record gets all that numbering needs to know of it."""
        label, writer = self.work.function, BasinMapper(self.labeller, Execution(), remembered={})

        def noted(index: np.ndarray) -> tuple[Rows, Record]:
            rows, candidates, extremes = label(index)
            counts = np.bincount(rows["sighting"] + 1, minlength=len(candidates.loss) + 1)[1:]
            return rows, {
                "sightings": sightings_record(candidates, *writer.as_written(candidates), counts),
                "extremes": extremes,
                "most_steps": int(rows["steps"].max()),
                "all_diverged": bool((rows["status"] == Status.DIVERGED).all()),
            }

        return replace(self.work, function=noted)

    def _number_the_minima(self, store: Store, mapper: BasinMapper) -> None:
        """From the records alone. Then write each block's labels, and seal the store."""
        ledger, axes = store.ledger, self.axes
        numbering, sighting, files = Numbering.of(ledger.records()), array_at(store.path / SIGHTING), Record()
        mapper.add([numbering.cells or no_candidates(mapper.plan)])
        most_steps, all_diverged = 0, True
        store.unseal()
        for record in ledger.records():
            basins = numbering.basins(record, np.asarray(sighting[ledger.boxes.region(record["block"])]).ravel())
            files |= store.write_block("basin", record["block"], basins)
            most_steps, all_diverged = max(most_steps, record["most_steps"]), all_diverged and record["all_diverged"]
        check_defined(mapper.plan, most_steps, all_diverged)
        result = with_runs(self.dataset({}), ledger, ledger.offsets >= 0)
        result = result.assign(mapper.minima(numbering.counts, axes.size, with_interval=axes.paired))
        result = stamped(result, BASINS, mapper.settings(most_steps))
        store.seal(with_report(result, mapper) if self.report else result, {"report": self.report}, files)
