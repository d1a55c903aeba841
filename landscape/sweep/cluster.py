"""A Dask cluster as a pool for the executor. Workers send their rows back, so they need no disk."""

import logging
import os
import secrets
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import cloudpickle
import dask
import distributed

from landscape.backends.devices import Devices, current_backend
from landscape.errors import InputError, brief
from landscape.problems.snapshots import is_library
from landscape.sweep.execution import Execution
from landscape.sweep.supervision import supervised

_SECONDS_TO_CONNECT = 10
_SECONDS_BETWEEN_COUNTS = 1.0
_LEAVE_CTRL_C_TO_US = "import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)\n"  # a terminal sends it to all
_PACKAGES = ("jax-landscape", "jax", "jaxlib", "optax", "numpy")


def _version_reader() -> Callable[[], dict[str, str]]:
    """A closure travels whole, and so also runs on a worker that lacks this package."""
    names = _PACKAGES

    def versions() -> dict[str, str]:
        from importlib import metadata
        from platform import python_version_tuple

        found = {
            name: next((item.version for item in metadata.distributions(name=name)), "not installed") for name in names
        }
        return {"Python": ".".join(python_version_tuple()[:2])} | found

    return versions


def _check_versions(address: str, theirs: dict[str, str], ours: dict[str, str]) -> None:
    if differences := [f"{name} {theirs[name]} (here {own})" for name, own in ours.items() if theirs[name] != own]:
        raise InputError(
            f"The worker at {address} has other versions: {', '.join(differences)}. Install the same ones everywhere."
        )


class _Shipment(distributed.WorkerPlugin):
    """The scheduler hands a plugin once to each worker, also to one that joins late or is restarted."""

    def __init__(self, work: bytes, versions: dict[str, str]) -> None:
        self.packed, self.versions = work, versions

    def setup(self, worker: distributed.Worker) -> None:
        self.address, self.stop, self.lock = worker.address, threading.Event(), threading.Lock()
        self.work: Callable[[int], Any] | None = None

    def teardown(self, worker: distributed.Worker) -> None:
        self.stop.set()

    def run(self, number: int) -> Any:
        with self.lock:
            if self.work is None:
                _check_versions(self.address, _version_reader()(), self.versions)
                try:
                    self.work, self.devices = cloudpickle.loads(self.packed), Devices()
                except Exception as error:
                    raise InputError(
                        f"The worker at {self.address} cannot load the problem ({brief(error)})."
                    ) from error
        try:
            with supervised(self.stop), self.devices.least_busy():
                return self.work(number)
        except CancelledError:  # the worker is leaving, and another must take the block
            raise distributed.Reschedule from None


def _run_block(shipment: str, number: int) -> Any:
    return distributed.get_worker().plugins[shipment].run(number)  # type: ignore[attr-defined]


def _packed(work: Callable[[int], Any]) -> bytes:
    """The user's own modules are sent by value, since workers may not have the files."""
    own = [
        module
        for name, module in list(sys.modules.items())
        if name.partition(".")[0] not in ("landscape", "__main__", *cloudpickle.list_registry_pickle_by_value())
        and isinstance(file := getattr(module, "__dict__", {}).get("__file__"), str)
        and file.endswith(".py")
        and not is_library(file)
        and module.__name__ == name
    ]
    with ExitStack() as stack:
        for module in own:
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            return cloudpickle.dumps(work)
        except Exception as error:
            raise InputError(f"The problem cannot be sent to workers ({brief(error)}).") from error


class Cluster:
    def __init__(self, client: distributed.Client, shipment: str) -> None:
        self._client, self._shipment = client, shipment
        self._address, self._executor = client.scheduler.address, client.get_executor(pure=False)
        self._threads, self._counted = 1, -_SECONDS_BETWEEN_COUNTS

    def threads(self) -> int:
        """Workers come and go, so they are counted again and again."""
        if time.monotonic() > self._counted + _SECONDS_BETWEEN_COUNTS:
            with self._explaining():
                threads = sum(self._client.nthreads().values())
            if self._threads and not threads:
                logging.getLogger(__name__).warning(
                    "The scheduler at %s has no workers. Waiting for one.", self._address
                )
            self._threads, self._counted = threads, time.monotonic()
        return max(self._threads, 1)

    def submit(self, number: int) -> Future[Any]:
        with self._explaining():
            return self._executor.submit(_run_block, self._shipment, number)

    def result(self, future: Future[Any]) -> Any:
        if future.cancelled():
            raise self._lost()
        try:
            return future.result()
        except distributed.KilledWorker as error:
            raise InputError(
                f"A block killed {error.allowed_failures + 1} workers in turn. They may have too little memory."
            ) from error

    def share_done(self, number: int) -> float:
        return 0.0

    def close(self) -> None:
        with suppress(Exception):  # the scheduler may be gone, and the reason for leaving is what matters
            if self._client.status == "running":
                self._executor.shutdown(wait=False)
                self._client.unregister_worker_plugin(self._shipment)

    def _lost(self) -> InputError:
        return InputError(
            f"The connection to the scheduler at {self._address} was lost. A store keeps its finished blocks."
        )

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if isinstance(error, OSError) or self._client.status != "running":
                raise self._lost() from error
            raise


@contextmanager
def cluster_for(work: Callable[[int], Any], execution: Execution) -> Iterator[Cluster]:
    packed, versions, name = _packed(work), _version_reader(), f"landscape-{secrets.token_hex(8)}"
    with _client_for(execution) as client:
        for address, theirs in client.run(versions, on_error="return").items():
            if isinstance(theirs, dict):
                _check_versions(address, theirs, versions())
            elif not isinstance(theirs, OSError):  # one that has just died does not matter
                raise InputError(
                    f"The worker at {address} cannot run our code, and may have another Python ({brief(theirs)})."
                )
        cluster = Cluster(client, name)
        try:
            client.register_plugin(_Shipment(packed, versions()), name)
            yield cluster
        finally:
            cluster.close()


@contextmanager
def _client_for(execution: Execution) -> Iterator[distributed.Client]:
    if isinstance(execution.scheduler, distributed.Client):
        if execution.scheduler.status != "running":
            raise InputError(f"The Client is {execution.scheduler.status}, and has no scheduler to reach.")
        yield execution.scheduler
    elif execution.workers:
        with (
            _local_cluster(execution.workers, execution.threads) as local,
            distributed.Client(local, set_as_default=False) as client,
        ):
            yield client
    elif isinstance(execution.scheduler, str):
        try:
            client = distributed.Client(execution.scheduler, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"Cannot reach a scheduler at {execution.scheduler} ({brief(error)}). An address looks like tcp://host:8786."
            ) from error
        with client:
            yield client
    else:
        raise InputError(
            f"scheduler is an address or a dask.distributed Client, not {type(execution.scheduler).__name__}."
        )


@contextmanager
def _local_cluster(workers: int, threads: int | None) -> Iterator[distributed.LocalCluster]:
    """The cores are shared out among the workers, and XLA is told its share."""
    if workers > (cores := current_backend().threads()):
        logging.getLogger(__name__).warning(
            "Starting %d workers and not %d, since there are only so many cores.", cores, workers
        )
    workers = min(workers, cores)
    threads = threads or cores // workers
    settings = {
        "distributed.nanny.environ": {"PJRT_NPROC": str(threads), "XLA_PYTHON_CLIENT_PREALLOCATE": "false"},
        # Dask's own choice makes each of NumPy's temporaries a system call.
        "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
    }
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    environment = dict(os.environ)
    try:
        with (
            dask.config.set(settings),
            distributed.LocalCluster(
                n_workers=workers,
                preload=[_LEAVE_CTRL_C_TO_US],
                threads_per_worker=threads,
                scheduler_kwargs={"dashboard": False},
                silence_logs=logging.ERROR,
                **loopback,
            ) as cluster,
        ):
            yield cluster
    finally:  # Dask sets its workers' variables in this process
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)
