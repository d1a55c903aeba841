"""A real Dask scheduler and its workers, each in a process of its own, on this machine's loopback."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from distributed import Client

_LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


def _start(stack: ExitStack, folder: Path, *arguments: str, **environment: str) -> subprocess.Popen:
    command, quiet = [sys.executable, "-m", "dask", *arguments, *_LOOPBACK], {"DASK_LOGGING__DISTRIBUTED": "error"}
    process = stack.enter_context(subprocess.Popen(command, cwd=folder, env=os.environ | quiet | environment))
    stack.callback(process.kill)
    return process


@dataclass(frozen=True)
class Loopback:
    client: Client
    scheduler: subprocess.Popen
    folder: Path
    stack: ExitStack

    @property
    def address(self) -> str:
        return self.client.scheduler.address

    def add_worker(self, **environment: str) -> subprocess.Popen:
        """One with one thread, and no nanny to restart it. This returns once it can take work."""
        before = self._at_work()
        arguments = ("worker", self.address, "--no-nanny", "--nthreads", "1", "--memory-limit", "0")
        process = _start(self.stack, self.folder, *arguments, PJRT_NPROC="1", OMP_NUM_THREADS="1", **environment)
        _wait(process, lambda: self._at_work() - before)
        return process

    def _at_work(self) -> set[str]:
        return self.client.run_on_scheduler(lambda dask_scheduler: {item.address for item in dask_scheduler.running})


def _wait(process: subprocess.Popen, is_ready: Callable[[], object]) -> None:
    while not is_ready():
        if process.poll() is not None:
            raise RuntimeError(f"{process.args} has ended.")
        time.sleep(0.05)


@contextmanager
def loopback(folder: Path) -> Iterator[Loopback]:
    with ExitStack() as stack:
        file = folder / "scheduler.json"
        scheduler = _start(stack, folder, "scheduler", "--port", "0", "--scheduler-file", str(file))
        _wait(scheduler, lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        client = stack.enter_context(Client(json.loads(file.read_text())["address"], set_as_default=False))
        yield Loopback(client, scheduler, folder, stack)
