"""What a store costs, how its memory grows, what a second worker gains, and what a block costs the coordinator."""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import psutil
import xarray as xr
from benchmark import timed
from loopback import loopback

import landscape as ls

DESCENT = ls.Descent("sgd", 0.01, momentum=0.9, steps=1000)


def job_of(rows: int, columns: int) -> Callable[..., xr.Dataset]:
    axes = {"a": np.linspace(0.1, 2, rows), "b": np.linspace(0.05, 3, columns)}
    return partial(ls.basins, ls.sinusoid(), axes, DESCENT, progress=False)


def check_equal(result: xr.Dataset, expected: xr.Dataset) -> None:
    if not result.identical(expected):
        sys.exit("The results differ.")


def store_cost(folder: Path, shape: tuple[int, int], rounds: int) -> None:
    job, times = job_of(*shape), []
    job_of(min(shape[0], 256), min(shape[1], 256))(store=folder / "warm")
    for number in range(rounds):
        (plain, expected), (stored, result) = timed(job), timed(partial(job, store=folder / f"cost-{number}"))
        check_equal(result, expected)
        times.append((plain, stored))
    plain, stored = map(median, zip(*times, strict=True))
    print(
        f"- {np.prod(shape):,} starts take {plain:.1f} s in memory and {stored:.1f} s into a store "
        f"({stored / plain - 1:+.1%}). The results are equal."
    )


def workers(folder: Path, shape: tuple[int, int]) -> None:
    job, seconds, names = job_of(*shape), [], count()
    expected, cores = job(), psutil.Process().cpu_affinity()
    with loopback(folder) as cluster:
        coordinator = [psutil.Process(), psutil.Process(cluster.scheduler.pid)]
        for core in (cores * 2)[:2]:
            psutil.Process().cpu_affinity([core])  # the worker inherits it
            cluster.add_worker()
            psutil.Process().cpu_affinity(cores)
            job_of(min(shape[0], 256), min(shape[1], 256))(scheduler=cluster.client)
            before = [sum(process.cpu_times()[:2]) for process in coordinator]
            taken, result = timed(
                partial(job, scheduler=cluster.client, store=(store := folder / f"run-{next(names)}"))
            )
            spent = [sum(process.cpu_times()[:2]) - used for process, used in zip(coordinator, before, strict=True)]
            check_equal(result, expected)
            seconds.append(taken)
    one, two = seconds
    print(
        f"- {np.prod(shape):,} starts into a store take {one:.1f} s on one one-core worker "
        f"and {two:.1f} s on two: **{one / two:.2f}×**. The results are equal."
    )
    blocks = len(list((store / "status" / "c").glob("*/*")))
    client, scheduler = (1000 * used / blocks for used in spent)
    print(
        f"- One of those {blocks} blocks, of {np.prod(shape) / blocks:,.0f} starts, takes a worker "
        f"{one / blocks:.2f} s. All told, it costs the process that writes the store {client:.0f} ms "
        f"of processor time, and the scheduler {scheduler:.0f} ms."
    )


def memory(folder: Path, shapes: list[tuple[int, int]]) -> None:
    print("\n| starts | time | peak memory | against the first row | store |\n" + "| --- " * 5 + "|")
    peaks = []
    for rows, columns in shapes:
        store, axes = folder / f"memory-{rows}", f"--vary a=0.1:2:{rows} --vary b=0.05:3:{columns}"
        options = f"basins {axes} --lr 0.01 --momentum 0.9 --steps 1000 --json --store".split()
        began, uncached = time.perf_counter(), os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false"}
        with subprocess.Popen(
            [sys.executable, "-m", "landscape", *options, store], cwd=folder, env=uncached, stdout=subprocess.PIPE
        ) as process:
            printed = json.loads(process.stdout.read())
            peaks.append(os.wait4(process.pid, 0)[2].ru_maxrss * 1024 / 1e9)
        if sum(printed["status"].values()) != rows * columns or abs(printed["minima"][0]["params"]["b"] - 1) > 1e-6:
            sys.exit("The map is not whole, or its best fit is wrong.")
        size = sum(file.stat().st_size for file in store.rglob("*")) / 1e6
        cells = (
            f"{time.perf_counter() - began:.0f} s | {peaks[-1]:.2f} GB | {peaks[-1] / peaks[0]:.2f}× | {size:,.0f} MB"
        )
        print(f"| {rows * columns:,} | {cells} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="small maps, whose times mean nothing")
    small = parser.parse_args().small
    print()
    with TemporaryDirectory() as folder:
        # First, since a child's peak counts what its parent held when it was started.
        memory(Path(folder), [(20, 30)] if small else [(1000, 2000), (4000, 5000)])
        print()
        store_cost(Path(folder), *(((20, 30), 1) if small else ((1000, 1000), 3)))
        workers(Path(folder), (20, 30) if small else (1000, 1000))
