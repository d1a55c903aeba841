"""A real scheduler and worker processes, on loopback."""

import importlib
import json
import os
import shlex
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import jax.numpy as jnp
import numpy as np
import psutil
import pytest
import xarray as xr
from support import MOMENTUM, himmelblau, square, surface

import landscape as ls
from landscape.cli.main import run
from landscape.sweep.axes import as_axes
from landscape.sweep.execution import Execution
from landscape.sweep.executor import Work

pytest.importorskip("distributed")
from loopback import loopback
from toy_job import slopes

AXES = {"a": np.linspace(0.1, 2, 40), "b": np.linspace(0.05, 3, 60)}
# The workers run in another folder, and so cannot read either file.
FILES = {
    "helper.py": "def wells(u):\n    return (u * u - 1) ** 2\n",
    "mine.py": """
import jax, numpy as np, landscape as ls
from helper import wells
TILT = np.array([0.1, 0.2])
@jax.jit
def loss(p, batch):
    return wells(p["u"]) + ((p["v"] - batch) ** 2).mean() + TILT[0] * p["u"]
problem = ls.Problem(loss, {"u": 0.5, "v": 0.0}, np.linspace(0, 1, 20))
""",
}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with loopback(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.add_worker()
        cluster.add_worker()
        yield cluster


def test_workers_slice_and_train_a_network(cluster):
    x = np.linspace(-2, 2, 12, dtype=np.float32)[:, None]

    def loss(weights, batch):
        return ((jnp.tanh(batch[0] @ weights[0]) @ weights[1] - batch[1]) ** 2).mean()

    plane = ls.random_plane(ls.Problem(loss, [jnp.ones((1, 3)), jnp.ones((3, 1)) / 3], (x, np.sin(x))))
    axes, options = (
        {"u": [-1, 0, 1], "v": [0, 1]},
        {"metrics": {"far": (loss, (2 * x, np.sin(2 * x)))}, "block_size": 2},
    )
    for job in (
        partial(ls.grid, batch_size=5),
        partial(ls.train, descent=ls.Descent("sgd", 0.1, steps=9), sharpness=True),
    ):
        xr.testing.assert_identical(job(plane, axes, scheduler=cluster.address, **options), job(plane, axes, **options))


def blocks_run(cluster):
    counts = cluster.client.run(lambda dask_worker: dask_worker.state.executed_count, on_error="ignore")
    return {address: count for address, count in counts.items() if isinstance(count, int)}


def jobs(folder):
    for name, text in FILES.items():
        (folder / name).write_text(text)
    own = ls.open_problem(f"{folder / 'mine.py'}:problem")
    return {
        "formula": lambda **to: ls.basins(ls.sinusoid(), AXES, MOMENTUM, block_size=40, **to),
        "file": lambda **to: ls.basins(own, square(2, 40), ls.Descent("adam", 0.05, batch_size=5), block_size=20, **to),
    }


@pytest.mark.parametrize("kind", ["formula", "file"])
def test_two_workers_give_the_result_of_one_process(cluster, tmp_path, kind):
    job, before = jobs(tmp_path)[kind], blocks_run(cluster)
    xr.testing.assert_identical(job(scheduler=cluster.address), job())
    assert all(count > before[address] for address, count in blocks_run(cluster).items())
    assert not any(
        "landscape" in name
        for names in cluster.client.run(lambda dask_worker: list(dask_worker.plugins)).values()
        for name in names
    )


def test_a_library_on_the_python_path_is_not_sent_like_the_users_own_modules(tmp_path, monkeypatch):
    (tmp_path / "locking-1.0.dist-info").mkdir()
    (tmp_path / "locking-1.0.dist-info/RECORD").write_text("locking.py,,\n")
    (tmp_path / "locking.py").write_text(
        "import threading\nLOCK = threading.Lock()\ndef loss(p, _):\n    with LOCK:\n        return p['u'] ** 2\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    problem = ls.Problem(importlib.import_module("locking").loss, {"u": 0.0})
    with loopback(tmp_path) as cluster:  # its workers run in that folder, and so have the library
        cluster.add_worker()
        assert ls.grid(problem, {"u": [1, 2, 3]}, scheduler=cluster.address).loss.values.tolist() == [1, 4, 9]


def test_own_modules_are_sent_from_a_prompt_in_a_folder_of_libraries(cluster, tmp_path, monkeypatch):
    (tmp_path / "libraries/some-1.0.dist-info").mkdir(parents=True)
    (tmp_path / "libraries/some-1.0.dist-info/RECORD").touch()
    (tmp_path / "parabola.py").write_text("def loss(p, _):\n    return p['u'] ** 2\n")
    monkeypatch.chdir(tmp_path / "libraries")
    monkeypatch.setattr(sys, "path", ["", str(tmp_path), *sys.path])
    problem = ls.Problem(importlib.import_module("parabola").loss, {"u": 0.0})
    assert ls.grid(problem, {"u": [1, 2, 3]}, scheduler=cluster.address).loss.values.tolist() == [1, 4, 9]


def test_grids_and_descents_with_a_client(cluster):
    for job in (ls.grid, ls.descend):
        xr.testing.assert_identical(
            job(surface(himmelblau), square(5, 30), scheduler=cluster.client), job(surface(himmelblau), square(5, 30))
        )


@pytest.mark.parametrize("kind", ["formula", "file"])
def test_a_worker_is_killed_midway_and_another_joins_late(tmp_path, kind):
    (tmp_path / "cluster").mkdir()
    job, midway, replaced = jobs(tmp_path)[kind], threading.Event(), threading.Event()

    def hold(share):
        if share > 0.15:
            midway.set()
            assert replaced.wait(300)

    def held_job(cluster):
        with ls.supervised(threading.Event(), hold):
            return job(scheduler=cluster.client, store=tmp_path / "store")

    with loopback(tmp_path / "cluster") as cluster, ThreadPoolExecutor(1) as pool:
        victim = cluster.add_worker()
        cluster.add_worker()
        first, running = set(cluster.client.nthreads()), pool.submit(held_job, cluster)
        while not (midway.wait(0.1) or running.done()):
            pass
        victim.kill()
        cluster.add_worker()
        replaced.set()
        xr.testing.assert_identical(running.result(), job())
        counts = blocks_run(cluster)
        assert len(counts) == 2
        assert counts[(counts.keys() - first).pop()] > 0


def test_the_data_is_loaded_once_by_each_worker_and_few_blocks_are_in_flight(cluster):
    class Data:
        def __reduce__(self):
            return uuid_of_this_copy, ()

    def uuid_of_this_copy():
        return np.random.default_rng().integers(2**62)

    data, copies, known = Data(), set(), []
    blocks = Work(lambda _: data, 1, 1, "").blocks(
        as_axes({"u": np.arange(60)}), Execution(1, scheduler=cluster.client)
    )
    for _, copy in blocks:
        copies.add(copy)
        time.sleep(0.01)
        known.append(
            cluster.client.run_on_scheduler(
                lambda dask_scheduler: sum(
                    task.state in ("processing", "queued") for task in dask_scheduler.tasks.values()
                )
            )
        )
    assert len(copies) <= 2
    assert max(known) <= 4


def test_a_worker_with_other_versions_and_a_lost_scheduler(tmp_path):
    (tmp_path / "optax-0.0.1.dist-info").mkdir()
    (tmp_path / "optax-0.0.1.dist-info/METADATA").write_text("Metadata-Version: 2.1\nName: optax\nVersion: 0.0.1\n")
    with loopback(tmp_path) as cluster:

        def job(meanwhile):
            done = []
            with ls.supervised(threading.Event(), lambda _: done or done.append(meanwhile())):
                ls.grid(ls.sinusoid(), AXES, scheduler=cluster.address)

        odd, path = [], os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
        for meanwhile in (lambda: odd.append(cluster.add_worker(PYTHONPATH=path)), None):  # late, and early
            with pytest.raises(ls.InputError, match=r"other versions: optax 0\.0\.1 \(here"):
                job(meanwhile)
        odd[0].kill()
        with pytest.raises(ls.InputError, match="was lost"):
            job(cluster.scheduler.kill)


def test_a_scheduler_that_cannot_be_reached(monkeypatch):
    monkeypatch.setattr("landscape.sweep.cluster._SECONDS_TO_CONNECT", 1)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        for address in (f"tcp://127.0.0.1:{ours.getsockname()[1]}", "carrier-pigeon://127.0.0.1:1"):
            with pytest.raises(ls.InputError, match="Cannot reach a scheduler at"):
                ls.grid(ls.sinusoid(), AXES, scheduler=address)


def test_a_local_cluster_stays_on_loopback_and_leaves_nothing_running(tmp_path):
    options = shlex.split(
        "basins --vary a=0.1:2:40 --vary b=0.05:3:60 --lr 0.01 --momentum 0.9 --steps 1000 --no-report --json"
    )
    command, addresses, children = (
        [sys.executable, "-m", "landscape", *options, "--workers", "2", "--store", "store"],
        set(),
        set(),
    )
    with psutil.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as process:
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                children |= set(process.children(recursive=True))
                for each in (process, *children):
                    addresses |= {item.laddr.ip for item in each.net_connections() if item.status == "LISTEN"}
            time.sleep(0.2)
        assert json.loads(process.stdout.read())["minima"][0]["loss"] < 1e-20
    assert addresses == {"127.0.0.1"}
    alive = psutil.wait_procs(children, 30)[1]
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in alive)
    xr.testing.assert_identical(ls.load(tmp_path / "store"), ls.basins(ls.sinusoid(), AXES, MOMENTUM))


def test_without_dask_only_clusters_are_refused(tmp_path):
    script = """
import sys
sys.modules["distributed"] = None  # xarray needs Dask itself if it is installed
from landscape.cli.main import run
grid = "grid --vary a=0:1:3 --vary b=0:1:3".split()
assert [run([*grid, *more]) for more in (["--workers", "2"], ["--scheduler", "x"], ["--store", "s"])] == [2, 2, 0]
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count('pip install ".[dask]"')) == (0, 2), done.stderr


@pytest.mark.parametrize(
    ("options", "words"),
    [("--workers 0", "whole number"), ("--workers 2 --scheduler x", "not both"), ("--workers 2 --refine", "refined")],
)
def test_bad_commands(options, words, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run(["basins", *options.split()]) == 2
    assert words in capsys.readouterr().err


def test_a_new_job_runs_on_a_cluster_with_no_further_code(cluster, tmp_path):
    axes = {"b": np.linspace(0.5, 2, 70)}
    shared = slopes(ls.sinusoid(), axes, scheduler=cluster.client, store=tmp_path / "store")
    xr.testing.assert_identical(shared.load(), slopes(ls.sinusoid(), axes))
