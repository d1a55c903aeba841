"""How time and peak memory grow with the starts, the points and the steps. Each row runs in a fresh process."""

import argparse
import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import psutil

import landscape as ls

SINUSOID, DAMPED = "a*sin(b*x + c) + d", "a*exp(-d*x)*sin(b*x + c)"
# The model, starts, points and steps of each map. With no steps, it is a search for the best fit.
JOBS = [
    (SINUSOID, 100_000, 100, 1000),
    (SINUSOID, 1_000_000, 100, 1000),
    (SINUSOID, 10_000_000, 100, 1000),
    (SINUSOID, 100_000, 1000, 1000),
    (SINUSOID, 100_000, 100, 10_000),
    (DAMPED, 10_000, 100, 1000),
    (DAMPED, 100_000, 100, 1000),
    (DAMPED, 10_000, 1000, 1000),
    (DAMPED, 10_000, 100, 10_000),
    (SINUSOID, None, 10_000, None),
    (SINUSOID, None, 100_000, None),
]


def measure(model: str, starts: int | None, points: int, steps: int | None) -> tuple[float, float, float]:
    """Warm seconds, this process's peak memory in GB, and the best minimum's frequency."""
    x = np.linspace(-10, 10, points, endpoint=False)
    problem = ls.curve(model, x, np.sin(x), {"c": 0, "d": 0})

    def job(starts: int | None) -> float:
        axes = starts and {"a": np.linspace(0.1, 2, max(starts // 1000, 1)), "b": np.linspace(0.05, 3, 1000)}
        descent = steps and ls.Descent("sgd", 0.005, momentum=0.9, steps=steps)
        return ls.basins(problem, axes, descent, progress=False).minimum_params.sel(parameter="b")[0].item()

    job(starts and min(starts, 100_000))
    began, frequency = time.perf_counter(), job(starts)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return time.perf_counter() - began, peak / 1e9, frequency


def many_formulas(count: int) -> float:
    """The megabytes that a process gains from a small labelled map of each, after the first."""
    x, sizes = np.linspace(0, 5, 30), []
    for number in range(count + 1):
        problem = ls.curve(f"a*exp(-k*x)*cos(b*x + {number / 1000})", x, np.exp(-0.2 * x) * np.cos(x), {"k": 0.2})
        ls.basins(problem, {"b": np.linspace(0.8, 1.2, 8)}, ls.Descent("lm"), progress=False)
        sizes.append(psutil.Process().memory_info().rss / 1e6)
    return sizes[-1] - sizes[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="one small job, whose time means nothing")
    small = parser.parse_args().small
    jobs, firsts = [(SINUSOID, 1000, 100, 100)] if small else JOBS, {}
    print("\n| model | starts | points | steps | time | against its first row | peak memory |\n" + "| --- " * 7 + "|")
    for model, *sizes in jobs:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            seconds, memory, frequency = fresh.submit(measure, model, *sizes).result()
        if abs(frequency - 1) > 1e-6:
            sys.exit(f"The best fit of {model} has frequency {frequency}, not 1.")
        ratio = seconds / firsts.setdefault((model, bool(sizes[0])), seconds)
        cells = [f"`{model}`", *(f"{size:,}" if size else "a search" for size in sizes), f"{seconds:.1f} s"]
        print("|", " | ".join([*cells, f"{ratio:.1f}×", f"{memory:.2f} GB"]), "|", flush=True)
    count = 2 if small else 300
    print(f"\n{count} different formulas, each mapped in one process, add {many_formulas(count):.0f} MB.")


if __name__ == "__main__":
    main()
