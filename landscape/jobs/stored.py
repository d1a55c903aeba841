"""Jobs whose results go to a store. Each returns the finished store, opened lazily."""

import os
from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import xarray as xr

from landscape.fitting.report import with_report
from landscape.io import store_writer as storing
from landscape.io.files import load
from landscape.io.ledger import SIGHTING, Record
from landscape.io.numbering import Numbering, sightings_record
from landscape.io.stores import array_at, with_runs
from landscape.jobs.maps import ATTEMPTS, Work, check_defined, rate_was_too_high, result_bytes, with_minima
from landscape.labels.mapper import BasinMapper, Extremes
from landscape.planning.fingerprints import plan_fingerprint
from landscape.planning.plan import Plan
from landscape.results import schema
from landscape.results.status import Status, flag_attributes, with_outcome_flags
from landscape.sweep.axes import Axes
from landscape.sweep.executor import Execution, block_size

Folder: TypeAlias = str | os.PathLike[str]


def stored_rows(
    folder: Folder,
    fingerprint: storing.Fingerprint,
    frame: xr.Dataset,
    axes: Axes,
    work: Work,
    bytes_each: int,
    execution: Execution,
) -> xr.Dataset:
    """For a job whose rows are its whole result."""
    job, size = (
        work.job,
        block_size(axes.size, execution, work.tile, work.bytes_each, lasting=True, lightness=work.lightness),
    )
    with storing.opened(folder, fingerprint, frame, axes, size, bytes_each) as store:
        store.fill(lambda index: (job(index), {}), execution, work.title)
        if not store.is_sealed():
            store.seal(with_outcome_flags(with_runs(frame, store.ledger, store.ledger.offsets >= 0)))
        return load(folder)


def stored_basins(folder: Folder, plan: Plan, execution: Execution, report: bool) -> xr.Dataset:
    axes, mapper = plan.axes, BasinMapper(plan, execution)
    frame = _frame(plan)
    size = block_size(axes.size, execution, plan.tile, mapper.bytes_each, lasting=True)
    with storing.opened(folder, plan_fingerprint("basins", plan), frame, axes, size, result_bytes(plan, 1)) as store:
        while True:
            attempt, sharpest = store.ledger.attempt, store.ledger.sharpest
            mapper = BasinMapper(replace(plan, sharpest=sharpest) if attempt else plan, execution)
            store.fill(_noting(mapper), execution, "Mapping")
            for record in store.ledger.records():
                mapper.extremes = mapper.extremes.joined(Extremes(*record["extremes"]))
            if attempt == ATTEMPTS - 1 or not rate_was_too_high(mapper):
                break
            sharpest = mapper.extremes.sharpest_not_held
            store.start_again(sharpest, _frame(replace(plan, sharpest=sharpest)))
        if not store.is_sealed({"report": report}):
            _label(store, mapper, frame, report)
        return load(folder)


def _frame(plan: Plan) -> xr.Dataset:
    frame = plan.axes.dataset({}).assign_coords(parameter=list(plan.problem.layout.names))
    return schema.stamped(frame, "basins", plan.settings(plan.probe.steps))


def _noting(mapper: BasinMapper) -> Callable[[np.ndarray], tuple[dict[str, np.ndarray], Record]]:
    """The mapper's job, with all that labelling needs of a block in its record."""
    judged, writer = mapper.job_over(mapper.plan.axes), BasinMapper(mapper.plan, Execution(), remembered={})

    def job(index: np.ndarray) -> tuple[dict[str, np.ndarray], Record]:
        rows, sightings, extremes = judged(index)
        counts = np.bincount(rows["sighting"] + 1, minlength=len(sightings.loss) + 1)[1:]
        return rows, {
            "sightings": sightings_record(sightings, *writer.as_written(sightings), counts),
            "extremes": extremes,
            "most_steps": int(rows["steps"].max()),
            "all_diverged": bool((rows["status"] == Status.DIVERGED).all()),
        }

    return job


def _label(store: storing.Store, mapper: BasinMapper, frame: xr.Dataset, report: bool) -> None:
    """Number the minima from the records, and then write each block's labels."""
    ledger, axes = store.ledger, mapper.plan.axes
    numbering, sighting, files = Numbering.of(ledger.records()), array_at(store.path / SIGHTING), Record()
    mapper.add([numbering.cells or mapper.no_sightings])
    most_steps, all_diverged = 0, True
    store.unseal()
    for record in ledger.records():
        basins = numbering.basins(record, np.asarray(sighting[ledger.boxes.region(record["block"])]).ravel())
        files |= store.write_block("basin", record["block"], basins)
        most_steps, all_diverged = max(most_steps, record["most_steps"]), all_diverged and record["all_diverged"]
    check_defined(mapper.plan.problem, axes, most_steps, all_diverged)

    result = with_runs(frame, ledger, ledger.offsets >= 0)
    result["status"].attrs = flag_attributes()
    result = with_minima(result, mapper, numbering.counts, axes.size, with_interval=axes.paired)
    result = schema.stamped(result, "basins", mapper.settings(most_steps))
    store.seal(with_report(result, mapper) if report else result, {"report": report}, files)
