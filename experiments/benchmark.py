"""Plain JAX and landscape side by side, and how time and memory grow with the number of starts.

python experiments/benchmark.py           # about five minutes on two cores
python experiments/benchmark.py --small   # only checks that the answers agree
"""

import argparse
import multiprocessing
import os
import platform
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from statistics import median
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from plain_jax import Model, plain_descents

import landscape as ls

PLAIN_STARTS = 8192  # larger batches can slow plain JAX down, so it is timed on these and scaled
AGREEMENT = 1e-3
REPEATS = 5


@dataclass(frozen=True)
class Case:
    title: str
    problem: ls.Problem
    model: Model
    shape: tuple[int, int]
    target: float
    steps: int = 300
    rate: float = 0.001
    batch_size: int | None = None
    job: Callable[..., Any] = ls.descend


def sinusoid(p: Any, x: jax.Array) -> jax.Array:
    return p[0] * jnp.sin(p[1] * x + p[2]) + p[3]


def damped_cosine(p: Any, x: jax.Array) -> jax.Array:
    return p[0] * jnp.exp(-p[3] * x) * jnp.cos(p[1] * x + p[2])


def cases() -> list[Case]:
    x = np.linspace(0, 10, 100)
    ringing = ls.curve("a*exp(-k*x)*cos(b*x + c)", x, np.exp(-0.2 * x) * np.cos(1.5 * x), {"c": 0, "k": 0.2})
    return [
        Case("full batch, sinusoid", ls.sinusoid(), sinusoid, (64, 128), 6),
        Case("full batch, damped cosine", ringing, damped_cosine, (64, 128), 6),
        Case("batch size 5, sinusoid", ls.sinusoid(), sinusoid, (256, 256), 6, batch_size=5),
        Case("whole labelled map", ls.sinusoid(), sinusoid, (256, 256), 4, steps=1000, rate=0.01, job=ls.basins),
    ]


def axes_of(shape: tuple[int, int]) -> dict[str, np.ndarray]:
    return {"a": np.linspace(0.1, 2, shape[0]), "b": np.linspace(0.05, 3, shape[1])}


def timed(job: Callable[[], Any]) -> tuple[float, Any]:
    began = time.perf_counter()
    result = job()
    return time.perf_counter() - began, result


def compare(case: Case, small: bool) -> str:
    axes = axes_of((4, 16) if small else case.shape)
    descent = ls.Descent("sgd", case.rate, momentum=0.9, steps=case.steps, batch_size=case.batch_size)
    ours = partial(case.job, case.problem, axes, descent, progress=False)

    starts = np.tile(list(case.problem.start.values()), (len(axes["a"]) * len(axes["b"]), 1))
    starts[:, :2] = np.stack(np.meshgrid(*axes.values(), indexing="ij"), axis=-1).reshape(-1, 2)
    sample = np.random.default_rng(0).permutation(len(starts))[:PLAIN_STARTS]
    rows = np.array(ls.batches(100, case.batch_size, case.steps)) if case.batch_size else None
    ways = plain_descents(case.model, case.problem.data, case.rate, case.steps, rows)
    plains = [partial(way, starts[sample]) for way in ways]

    first_call, result = timed(ours)
    ends = result["final_params"].values.reshape(starts.shape)[sample]
    # A run that passes near a ridge magnifies rounding, so a few may differ.
    agreeing = min(np.mean(np.abs(plain() - ends).max(axis=1) < AGREEMENT) for plain in plains)
    if agreeing < 0.99:
        sys.exit(f"{case.title}: only {agreeing:.1%} of the end points agree with plain JAX.")

    rounds = [[timed(job)[0] for job in (ours, *plains)] for _ in range(1 if small else REPEATS)]
    our_time, *plain_times = map(median, zip(*rounds, strict=True))
    plain_time = min(plain_times) * len(starts) / len(sample)
    return (
        f"| {case.title} | {len(starts):,} × {case.steps:,} | {plain_time:.2f} s | {our_time:.3f} s "
        f"| **{plain_time / our_time:.1f}×** | {case.target}× | {first_call - our_time:.1f} s | {agreeing:.2%} |"
    )


def label_starts(shape: tuple[int, int]) -> tuple[float, float]:
    """Warm seconds for a labelled map, and this process's peak memory in GB."""
    descent = ls.Descent("sgd", 0.01, momentum=0.9, steps=1000)
    ls.basins(ls.sinusoid(), axes_of((8, 64)), descent, progress=False)
    seconds, _ = timed(lambda: ls.basins(ls.sinusoid(), axes_of(shape), descent, progress=False))
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e9 if sys.platform == "darwin" else 1e9 / 1024
    )


def growth() -> None:
    print("| labelled starts | time | against the row above | peak memory |\n| --- | --- | --- | --- |")
    previous = None
    for shape in ((100, 1000), (1000, 1000)):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            seconds, memory = fresh.submit(label_starts, shape).result()
        ratio = f"{seconds / previous:.1f}×" if previous else ""
        print(f"| {shape[0] * shape[1]:,} | {seconds:.1f} s | {ratio} | {memory:.2f} GB |", flush=True)
        previous = seconds
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--small", action="store_true", help="a few starts, whose times mean nothing")
    small = parser.parse_args().small
    print(f"Python {platform.python_version()}, JAX {jax.__version__}, {os.cpu_count()} cores, {jax.devices()[0]}\n")
    if not small:
        growth()  # first, since a child process inherits its parent's peak memory
    print("| job | runs × steps | plain JAX | landscape | ratio | target | compiling | ends agree |")
    print("| --- " * 8 + "|")
    for case in cases():
        print(compare(case, small), flush=True)


if __name__ == "__main__":
    main()
