"""This process's threads as a pool for the executor."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from landscape.backends.devices import Devices
from landscape.runtime import with_these_settings
from landscape.sweep.supervision import BlockProgress, Supervisor, current_block, current_supervisor


class ThreadPool:
    """A cluster has the same methods."""

    def __init__(self, work: Callable[[int], Any], count: int) -> None:
        self._work, self._count, self._supervisor = work, count, current_supervisor.get()
        self._pool, self._stop = ThreadPoolExecutor(count, thread_name_prefix="landscape"), threading.Event()
        self._devices, self._running = Devices(), dict[int, BlockProgress]()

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
        current_block.set(self._running.setdefault(number, BlockProgress(self._stop)))
        current_supervisor.set(self._supervisor and Supervisor(self._supervisor.stop))
        try:
            with self._devices.least_busy(), np.errstate(all="ignore"):  # runs overflow as a matter of course
                return self._work(number)
        finally:
            del self._running[number]
