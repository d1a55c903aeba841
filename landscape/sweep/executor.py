"""Runs a job over a sweep block by block, on all cores and devices or on a cluster, until done or stopped."""

import math
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from landscape.backends.devices import current_backend
from landscape.progress import progress
from landscape.results.boxes import Boxes
from landscape.sweep.axes import WHOLE_NUMBER_AXES, Axes
from landscape.sweep.execution import Execution
from landscape.sweep.supervision import checkpoint, current_supervisor
from landscape.sweep.threads import ThreadPool

Rows = dict[str, np.ndarray]
"""A result's variables, each with one row for each point."""
_MIN_LASTING_BLOCKS = 32


@dataclass(frozen=True)
class Work:
    """A function of a block's flat indices, and what it takes to cut a sweep into blocks for it."""

    function: Callable[[np.ndarray], Any]
    tile: int
    bytes_each: int
    """What a point needs while it is worked on."""
    title: str
    lightness: int = 1
    """How many points are as much work as one run of an optimiser."""
    is_heavy: bool = False
    """Then blocks are many and small, so that the threads end together and the progress shows."""

    def rows(self, axes: Axes, execution: Execution) -> Rows:
        """For a function that gives rows."""
        return gather(self.blocks(axes, execution), axes.size)

    def blocks(self, axes: Axes, execution: Execution) -> Iterator[tuple[np.ndarray, Any]]:
        """Yield the flat indices of each block, with the function's result for them, as blocks finish."""
        blocks = _Stretches(axes, self.block_size(axes.size, execution))
        with closing(run_blocks(self.function, blocks, execution, self.title)) as results:
            for number, result in results:
                yield blocks.index(number), result

    def block_size(self, points: int, execution: Execution) -> int:
        """Whole tiles, within the memory bound, and the same number of blocks for each thread.

        A sweep in a store or on a cluster has many blocks, so that a stop loses little and a newcomer has work.
        Each costs a write or a journey, so light points go in larger ones.
        """
        backend = current_backend()
        is_lasting = self.is_heavy or execution.is_distributed or execution.store is not None
        most_runs, most_bytes = backend.block_limits()
        most = max(self.tile, min(most_runs * (self.lightness if is_lasting else 1), most_bytes // self.bytes_each))
        threads, needed = execution.threads or backend.threads(), math.ceil(points / most)
        each = max(min(threads, 2), math.ceil(needed / threads))  # a second one lets a thread help a slower one
        blocks = max(_MIN_LASTING_BLOCKS, needed) if is_lasting else threads * each
        return execution.block_size or self.tile * math.ceil(points / blocks / self.tile)


@dataclass(frozen=True)
class _Stretches:
    """Blocks of consecutive runs."""

    axes: Axes
    length: int

    def __len__(self) -> int:
        return math.ceil(self.axes.size / self.length)

    def size_of(self, number: int) -> int:
        return min(self.length, self.axes.size - number * self.length)

    def index(self, number: int) -> np.ndarray:
        return self.axes.block(first := number * self.length, first + self.size_of(number), WHOLE_NUMBER_AXES)


def _pool_for(work: Callable[[int], Any], execution: Execution) -> AbstractContextManager[Any]:
    if not execution.is_distributed:
        return closing(ThreadPool(work, execution.threads or current_backend().threads()))
    from landscape.sweep.cluster import cluster_for  # Dask is optional

    return cluster_for(work, execution)


def run_blocks(
    job: Callable[[np.ndarray], Any],
    blocks: Boxes | _Stretches,
    execution: Execution,
    title: str,
    wanted: np.ndarray | None = None,
) -> Generator[tuple[int, Any]]:
    """Yield the number of each wanted block, with the job's result for its flat indices, as blocks finish."""
    numbers = range(len(blocks)) if wanted is None else wanted
    waiting, finished, supervisor = map(int, numbers), len(blocks) - len(numbers), current_supervisor.get()
    running: dict[Future[Any], int] = {}
    with (
        _pool_for(lambda number: job(blocks.index(number)), execution) as pool,
        progress(title, execution.progress) as show,
    ):
        while finished < len(blocks):
            checkpoint()
            # Enough to keep every thread busy, and few enough that results never pile up.
            for number in islice(waiting, max(2 * pool.threads() - len(running), 0)):
                running[pool.submit(number)] = number
            for future in wait(running, timeout=0.1, return_when=FIRST_COMPLETED).done:
                finished += 1
                yield running.pop(future), pool.result(future)
            done = finished + sum(map(pool.share_done, running.values()))
            show(done / len(blocks))
            if supervisor and supervisor.report:
                supervisor.report(done / len(blocks))


def gather(blocks: Iterator[tuple[np.ndarray, Rows]], size: int) -> Rows:
    """Put each block's rows in their places."""
    whole: Rows = {}
    for index, part in blocks:
        for name, rows in part.items():
            if name not in whole:
                whole[name] = np.empty((size, *rows.shape[1:]), rows.dtype)
            whole[name][index] = rows
    return whole
