import gc
import os
import signal
from collections import Counter
from pathlib import Path

import jax
import pytest
from examples import RESULTS

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # the tests' many processes share one GPU
SLOW_FILES = ("experiments/", "explorer/test_page.py", "sweep/test_cluster.py")
LONGEST = "test_nist.py"
# Most of a test's time goes on compiling, for a few runs.
QUICK_COMPILING = "--xla_backend_optimization_level=1 --xla_llvm_disable_expensive_passes=true"
QUICK_COMPILING += " --xla_cpu_parallel_codegen_split_count=1"
QUICK_COMPILING += " --xla_backend_extra_options=xla_cpu_optimize_for_size,xla_cpu_disable_loop_unrolling,"
QUICK_COMPILING += "xla_cpu_disable_slp_vectorizer"


def pytest_configure(config):
    """All processes share their compiled code. The slow tests have it compiled as a user's is."""
    if "not slow" in config.getoption("markexpr"):
        os.environ.setdefault("XLA_FLAGS", QUICK_COMPILING)
    folder = os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(config.rootpath / "build" / "compiled"))
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    gc.set_threshold(50_000)  # tracing makes many small objects, and each collection walks through JAX's caches
    jax.config.update("jax_traceback_in_locations_limit", 0)
    jax.config.update("jax_compilation_cache_dir", folder)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: LONGEST not in item.nodeid)  # or one core waits while the other ends with it
    cases = Counter()
    for item in items:
        needs_data = "data_folder" in getattr(item, "fixturenames", ())
        if needs_data or item.nodeid.removeprefix("tests/").startswith(SLOW_FILES):
            item.add_marker(pytest.mark.slow)
        cases[test := item.nodeid.partition("[")[0]] += 1
        if (mark := item.get_closest_marker("further")) and cases[test] <= mark.kwargs.get("after", 0):
            item.own_markers.remove(mark)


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
    if maps.exists() and maps.read_bytes().count(b"\n") > 45_000:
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
    return RESULTS["map"]


@pytest.fixture(scope="session")
def results():
    return RESULTS
