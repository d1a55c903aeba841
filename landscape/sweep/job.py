"""The one way to run a job: in memory or into a store, on threads or on a cluster."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import xarray as xr

from landscape.io.files import load
from landscape.io.stores import with_runs
from landscape.results.boxes import Boxes
from landscape.results.kinds import Kind, with_flags
from landscape.results.schema import stamped
from landscape.results.settings import Settings
from landscape.sweep.axes import WHOLE_NUMBER_AXES, Axes
from landscape.sweep.execution import Execution
from landscape.sweep.executor import Rows, Work, run_blocks

if TYPE_CHECKING:
    from landscape.io.store_writer import Store


@dataclass(frozen=True, eq=False)
class Job:
    """A kernel over axes, whose rows are the variables of its result."""

    kind: Kind
    axes: Axes
    work: Work
    settings: Settings
    result_bytes: int
    """What the result keeps for each point."""
    fingerprint: Callable[[], Mapping[str, str]]
    """All that the values depend on, in words, so that a store can tell whether it holds this sweep."""
    coords: Mapping[str, Any] = field(default_factory=dict)
    """Any beyond the axes."""

    def dataset(self, rows: Rows) -> xr.Dataset:
        return stamped(self.axes.dataset(rows).assign_coords(self.coords), self.kind, self.settings)

    def in_memory(self, execution: Execution) -> xr.Dataset:
        return self.dataset(self.work.rows(self.axes, execution))

    def into_store(self, store: Store, execution: Execution) -> None:
        """Run what is missing, and seal the store."""
        function = self.work.function
        fill(store, replace(self.work, function=lambda index: (function(index), {})), execution)
        if not store.is_sealed():
            store.seal(with_flags(with_runs(self.dataset({}), store.ledger, store.ledger.offsets >= 0)))


def run(job: Job, execution: Execution) -> xr.Dataset:
    """The job's result. One in a store is read from there lazily."""
    axes = job.axes
    execution.check_fits(axes.size, job.result_bytes)
    if execution.store is None:
        return job.in_memory(execution)
    from landscape.io.store_writer import locked_store  # Zarr is slow to import

    slow = [axes.dims.index(name) for name in WHOLE_NUMBER_AXES if name in axes.dims]
    boxes = Boxes.within(axes.shape, job.work.block_size(axes.size, execution), slow)
    with locked_store(execution.store, job.fingerprint(), job.dataset({}), axes.dims, boxes, job.result_bytes) as store:
        job.into_store(store, execution)
        return load(execution.store)


def fill(store: Store, work: Work, execution: Execution) -> None:
    """Run the blocks that the store lacks. The work gives a block's rows, and notes for its record."""
    if len(missing := store.missing_blocks()):
        store.fill(run_blocks(work.function, store.ledger.boxes, execution, work.title, missing))
