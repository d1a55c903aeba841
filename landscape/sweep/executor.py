"""Runs a job over a sweep block by block, on all cores and devices or on a cluster, until done or stopped."""

import math
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, replace
from importlib.util import find_spec
from itertools import islice
from typing import Any, TypeVar

import numpy as np
from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn

from landscape.backends.devices import Devices, block_limits, usual_threads
from landscape.errors import InputError, whole_number
from landscape.results.boxes import Boxes
from landscape.runtime import with_these_settings
from landscape.sweep.axes import WHOLE_NUMBER_AXES, Axes

Result = TypeVar("Result")
_MIN_LASTING_BLOCKS = 32


@dataclass(frozen=True)
class Execution:
    """How a sweep is run. None of it changes the answer."""

    block_size: int | None = None
    threads: int | None = None
    progress: bool | None = None
    """By default, a bar is shown when standard error is a terminal."""

    workers: int | None = None
    """The processes of a local Dask cluster."""
    scheduler: Any = None
    """The address of a Dask scheduler, or a Client."""

    def __post_init__(self) -> None:
        for name in ("block_size", "threads", "workers"):
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, whole_number(name, value))
        if self.workers and self.scheduler is not None:
            raise InputError("Give --workers to start a cluster, or --scheduler to use one, and not both.")
        if self.threads and self.scheduler is not None:
            raise InputError("A scheduler's workers have their own numbers of threads, so leave --threads out.")
        if self.is_distributed and not find_spec("distributed"):
            raise InputError('--workers and --scheduler need Dask. In the checkout, run: pip install ".[dask]"')

    @property
    def is_distributed(self) -> bool:
        return bool(self.workers) or self.scheduler is not None

    @property
    def local(self) -> "Execution":
        """For small sweeps, which would not repay their journey."""
        return replace(self, workers=None, scheduler=None)


@dataclass
class _Block:
    stop: threading.Event
    share_done: float = 0.0


@dataclass(frozen=True)
class _Supervisor:
    stop: threading.Event
    report: Callable[[float], None] | None = None


_current_block: ContextVar[_Block | None] = ContextVar("block", default=None)
_supervisor: ContextVar[_Supervisor | None] = ContextVar("supervisor", default=None)


@contextmanager
def supervised(stop: threading.Event, report: Callable[[float], None] | None = None) -> Iterator[None]:
    """Let another thread stop the jobs that this one runs. They then raise `concurrent.futures.CancelledError`.

    `report` is told, about ten times a second, what share of the current sweep is done.
    """
    token = _supervisor.set(_Supervisor(stop, report))
    try:
        yield
    finally:
        _supervisor.reset(token)


def checkpoint(share_done: float | None = None) -> None:
    """Jobs call this between compiled calls: to say how far their block has got, and to be stopped."""
    block = _current_block.get()
    if any(source and source.stop.is_set() for source in (block, _supervisor.get())):
        raise CancelledError
    if block and share_done is not None:
        block.share_done = max(block.share_done, share_done)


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


class _Threads:
    """This process's own pool. A cluster has the same methods."""

    def __init__(self, work: Callable[[int], Any], count: int) -> None:
        self._work, self._count, self._supervisor = work, count, _supervisor.get()
        self._pool, self._stop = ThreadPoolExecutor(count, thread_name_prefix="landscape"), threading.Event()
        self._devices, self._running = Devices(), dict[int, _Block]()

    def threads(self) -> int:
        return self._count

    def submit(self, number: int) -> Future[Any]:
        return self._pool.submit(with_these_settings(self._run), number)

    def result(self, future: Future[Any]) -> Any:
        return future.result()

    def share_done(self, number: int) -> float:
        return block.share_done if (block := self._running.get(number)) else 0.0

    def close(self) -> None:
        self._stop.set()
        # Ctrl-C must not wait for a compilation. A supervisor must, or its stopped jobs would pile up.
        self._pool.shutdown(wait=self._supervisor is not None, cancel_futures=True)

    def _run(self, number: int) -> Any:
        _current_block.set(self._running.setdefault(number, _Block(self._stop)))
        _supervisor.set(self._supervisor and _Supervisor(self._supervisor.stop))
        try:
            with self._devices.least_busy(), np.errstate(all="ignore"):  # runs overflow as a matter of course
                return self._work(number)
        finally:
            del self._running[number]


def _pool_for(work: Callable[[int], Any], execution: Execution) -> AbstractContextManager[Any]:
    if not execution.is_distributed:
        return closing(_Threads(work, execution.threads or usual_threads()))
    from landscape.sweep.cluster import cluster_for  # Dask is optional

    return cluster_for(work, execution)


def run_blocks(
    job: Callable[[np.ndarray], Result],
    blocks: Boxes | _Stretches,
    execution: Execution,
    title: str,
    wanted: np.ndarray | None = None,
) -> Iterator[tuple[int, Result]]:
    """Yield the number of each wanted block, with the job's result for its flat indices, as blocks finish."""
    numbers = range(len(blocks)) if wanted is None else wanted
    waiting, finished, supervisor = map(int, numbers), len(blocks) - len(numbers), _supervisor.get()
    running: dict[Future[Result], int] = {}
    shown = sys.stderr.isatty() if execution.progress is None else execution.progress
    columns = (*Progress.get_default_columns(), TimeElapsedColumn())
    bar = Progress(*columns, console=Console(stderr=True), transient=True, disable=not shown, redirect_stdout=False)
    task = bar.add_task(title, total=len(blocks), completed=finished)
    with _pool_for(lambda number: job(blocks.index(number)), execution) as pool, bar if shown else nullcontext():
        while finished < len(blocks):
            checkpoint()
            # Enough to keep every thread busy, and few enough that results never pile up.
            for number in islice(waiting, max(2 * pool.threads() - len(running), 0)):
                running[pool.submit(number)] = number
            for future in wait(running, timeout=0.1, return_when=FIRST_COMPLETED).done:
                finished += 1
                yield running.pop(future), pool.result(future)
            done = finished + sum(map(pool.share_done, running.values()))
            bar.update(task, completed=done)
            if supervisor and supervisor.report:
                supervisor.report(done / len(blocks))


def sweep(
    job: Callable[[np.ndarray], Result],
    axes: Axes,
    execution: Execution,
    *,
    tile: int,
    bytes_each: int,
    title: str,
    lightness: int = 1,
    is_heavy: bool = False,
) -> Iterator[tuple[np.ndarray, Result]]:
    """Yield the flat indices of each block, with the job's result for them, as blocks finish."""
    lasting = is_heavy or execution.is_distributed
    blocks = _Stretches(axes, block_size(axes.size, execution, tile, bytes_each, lasting, lightness))
    with closing(run_blocks(job, blocks, execution, title)) as results:  # type: ignore[type-var]
        for number, result in results:
            yield blocks.index(number), result


def block_size(runs: int, execution: Execution, tile: int, bytes_each: int, lasting: bool, lightness: int = 1) -> int:
    """Whole tiles, within the memory bound, and the same number of blocks for each thread.

    A `lasting` sweep, in a store or on a cluster, has many blocks, so that a stop loses little and a newcomer has work.
    Each costs a write or a journey, so they hold more points where `lightness` of those are as much work as a run.
    """
    most_runs, most_bytes = block_limits()
    most = max(tile, min(most_runs * (lightness if lasting else 1), most_bytes // bytes_each))
    threads = execution.threads or usual_threads()
    blocks = (
        max(_MIN_LASTING_BLOCKS, math.ceil(runs / most))
        if lasting
        else threads * max(2, math.ceil(runs / most / threads))
    )
    return execution.block_size or tile * math.ceil(runs / blocks / tile)


def gather(blocks: Iterator[tuple[np.ndarray, dict[str, np.ndarray]]], size: int) -> dict[str, np.ndarray]:
    """Put each block's rows in their places."""
    whole: dict[str, np.ndarray] = {}
    for index, part in blocks:
        for name, rows in part.items():
            if name not in whole:
                whole[name] = np.empty((size, *rows.shape[1:]), rows.dtype)
            whole[name][index] = rows
    return whole
