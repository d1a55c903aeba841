import os
import signal
from collections.abc import Mapping
from functools import cache
from pathlib import Path

import jax
import jaxlib.version
import numpy as np
import pytest
from support import MOMENTUM, X, Y

import landscape as ls

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # the tests' many processes share one GPU
SLOW_FILES = ("experiments/", "explorer/test_page.py", "sweep/test_cluster.py")
# Most of a test's time goes on compiling, for a few runs.
QUICK_COMPILING = "--xla_backend_optimization_level=1 --xla_llvm_disable_expensive_passes=true"
QUICK_COMPILING += " --xla_cpu_parallel_codegen_split_count=1"
QUICK_COMPILING += " --xla_backend_extra_options=xla_cpu_optimize_for_size,xla_cpu_disable_loop_unrolling,"
QUICK_COMPILING += "xla_cpu_disable_slp_vectorizer"
QUICK_COMPILING += " --xla_cpu_use_fusion_emitters=false" * (jaxlib.version.__version_info__ < (0, 11))


def pytest_configure(config):
    """All processes share their compiled code. The slow tests have it compiled as a user's is."""
    if config.getoption("markexpr") == "not slow":
        os.environ.setdefault("XLA_FLAGS", QUICK_COMPILING)
    folder = os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(config.rootpath / "build" / "compiled"))
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    jax.config.update("jax_compilation_cache_dir", folder)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def pytest_collection_modifyitems(items):
    for item in items:
        if item.nodeid.removeprefix("tests/").startswith(SLOW_FILES) or "data_folder" in getattr(
            item, "fixturenames", ()
        ):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session", autouse=True)
def _folders_of_our_own(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for kind in ("CACHE", "STATE"):
            patch.setenv(f"XDG_{kind}_HOME", str(tmp_path_factory.mktemp(kind)))
        yield


@pytest.fixture(autouse=True)
def _room_for_compiled_code():
    """Each compiled loop takes memory maps, and Linux allows a process 65,530 of them."""
    yield
    maps = Path("/proc/self/maps")
    if maps.exists() and maps.read_bytes().count(b"\n") > 25_000:
        jax.clear_caches()


@pytest.fixture
def on_the_cpu(monkeypatch):
    """For what only a CPU does, also where there is a GPU."""
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")  # for the processes that the test starts
    with jax.default_device("cpu"):
        yield


@pytest.fixture
def interruptible():
    """A process that was started in the background ignores SIGINT, and so would its children."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture(scope="session")
def data_folder():
    if not os.environ.get("LANDSCAPE_TEST_DATA"):
        pytest.skip("LANDSCAPE_TEST_DATA does not name the folder of real data")
    return Path(os.environ["LANDSCAPE_TEST_DATA"])


@pytest.fixture(scope="session")
def small_map():
    return ls.basins(ls.sinusoid(), {"a": np.linspace(0.1, 2, 8), "b": np.linspace(0.05, 3, 60)}, MOMENTUM)


class Lazy(Mapping):
    """Each value is made when it is first asked for."""

    def __init__(self, jobs):
        self.jobs = {name: cache(job) for name, job in jobs.items()}

    def __getitem__(self, name):
        return self.jobs[name]()

    def __iter__(self):
        return iter(self.jobs)

    def __len__(self):
        return len(self.jobs)


@pytest.fixture(scope="session")
def results(small_map):
    """One of each kind and shape of result."""
    problem, noisy = ls.sinusoid(), ls.Descent("sgd", 0.003, batch_size=5, steps=1000)
    table = small_map.basin.to_dataframe().reset_index()[["a", "b"]].sample(50, random_state=0)
    plane = {"a": np.linspace(-2, 2, 9), "b": np.linspace(0, 3, 13)}
    tuning = {"momentum": [0, 0.5, 0.9], "learning_rate": np.geomspace(0.01, 0.2, 12)}
    jobs = {
        "search": lambda: ls.basins(ls.curve("a*sin(b*x + c) + m*x", X, Y + X).bound(a=(0, 0.9))),
        "columns": lambda: ls.basins(ls.curve("a*u + exp(b*v)", {"u": X, "v": Y}, X + np.exp(Y))),
        "profile": lambda: ls.grid(problem.with_penalty("w*a^2", w=0.1), {"b": plane["b"]}, profile=True),
        "runs": lambda: ls.path(problem, {"b": [1.2, 2]}, {"=slow $x$": noisy, "quick": MOMENTUM}, records=6),
        "swarm": lambda: ls.path(problem, {"a": [0.5, 1], "b": plane["b"][1:]}, MOMENTUM, records=6),
        "tuning": lambda: ls.basins(problem.start_at(b=1.3), tuning, ls.Descent(steps=1000)),
        "samples": lambda: ls.basins(problem, ls.sample({"a": (0, 2), "b": (0, 3), "c": [0, 1]}, 64), MOMENTUM),
        "weights": lambda: ls.basins(problem.with_penalty("-w*a"), {"w": np.linspace(0, 1, 8), "b": [1, 2]}, MOMENTUM),
        "comparison": lambda: ls.compare(problem, {"a": [0.5, 1], "b": plane["b"][1:]}, [MOMENTUM, noisy]),
        "compared seeds": lambda: ls.compare(problem, {"b": [1.2, 1.47, 2]}, [MOMENTUM, noisy], seeds=4),
        "curve": lambda: ls.grid(problem, {"b": plane["b"]}),
        "contours": lambda: ls.grid(problem, plane),
        "volume": lambda: ls.grid(problem, plane | {"c": [0, 1]}),
        "dots": lambda: ls.grid(problem, table),
        "paths": lambda: ls.descend(problem, plane, MOMENTUM, record_every=400),
        "map": lambda: small_map,
        "strip": lambda: small_map.isel(a=3),
        "table": lambda: ls.basins(problem, table, MOMENTUM),
        "no minima": lambda: ls.basins(problem, {"b": np.linspace(0.9, 1.1, 40)}, ls.Descent("sgd", 50.0)),
        "seeds": lambda: ls.basins(problem, {"a": [0.5, 1], "b": np.linspace(1, 2, 6)}, noisy, seeds=16),
        "boundaries": lambda: ls.boundary(problem, {"b": np.linspace(0.3, 1.7, 40)}, MOMENTUM, tolerance=1e-3),
        "no boundaries": lambda: ls.boundary(problem, {"b": np.linspace(0.9, 1.1, 5)}, MOMENTUM),
        "shares": lambda: ls.boundary(problem, {"b": np.linspace(1, 1.7, 8)}, noisy, seeds=32),
    }
    return Lazy(jobs)
