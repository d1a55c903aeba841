"""What the fast paths and --refine do to a map's labels, and how soon a command starts."""

import argparse
import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import jax.numpy as jnp
import numpy as np
import xarray as xr
from benchmark import axes_of, timed
from scipy import ndimage

import landscape as ls

MOMENTUM = ls.Descent("sgd", 0.01, momentum=0.9, steps=1000)


def outcomes(result: xr.Dataset) -> np.ndarray:
    return np.append(result["minimum_loss"].round(7), 0)[result["basin"]] + result["status"].values


def agreement(result: xr.Dataset, reference: xr.Dataset) -> str:
    expected = outcomes(reference)
    differs = outcomes(result) != expected
    inland = differs & (ndimage.maximum_filter(expected, 3) == ndimage.minimum_filter(expected, 3))
    if differs.mean() > 0.001:
        sys.exit(f"{differs.mean():.2%} of the labels differ.")
    return f"{1 - differs.mean():.3%} of labels agree; {differs.sum()} differ, {inland.sum()} of them off a boundary"


def fast_paths(side: int) -> None:
    problem, axes = ls.sinusoid(), axes_of(side, side)

    def loss(p, batch):
        return jnp.mean((p["a"] * jnp.sin(p["b"] * batch[0] + p["c"]) + p["d"] - batch[1]) ** 2)

    # A bare loss takes the plain path, and a schedule of one's own keeps every run going to its last step.
    steady = ls.Descent("sgd", lambda _: 0.01, momentum=0.9, steps=1000)
    with ls.backend("xla"):
        plain = ls.basins(ls.Problem(loss, problem.start, problem.data), axes, steady)
    looped = ls.curve("a*sin(b*x + c) + d + 0*x", *problem.data, problem.start)  # the last term rules out tables
    for name, fast in {"Tables": problem, "The native back end, with no tables": looped}.items():
        print(f"- {name}, against plain XLA: {agreement(ls.basins(fast, axes, MOMENTUM), plain)}.")


def refining(side: int) -> None:
    job = partial(ls.basins, ls.sinusoid(), axes_of(side, side), MOMENTUM)
    job(refine=True)
    (quick, refined), (slow, full) = timed(partial(job, refine=True)), timed(job)
    ran = f"runs {refined['computed'].mean().item():.1%} of the cells, in {quick:.1f} s against {slow:.1f} s"
    print(f"- `--refine` at {side:,} × {side:,} {ran}: {agreement(refined, full)}.")


def start_up() -> None:
    with TemporaryDirectory() as folder:
        cache = Path(folder, "cache")
        given = {"cwd": folder, "env": os.environ | {"JAX_COMPILATION_CACHE_DIR": str(cache)}, "capture_output": True}

        def seconds(*arguments: str) -> float:
            return timed(partial(subprocess.run, [sys.executable, *arguments], check=True, **given))[0]

        rounds = [(seconds("-m", "landscape", "--help"), seconds("-c", "import jax")) for _ in range(5)]
        print(
            "- `landscape --help` takes {:.2f} s, and importing JAX {:.2f} s.".format(
                *map(median, zip(*rounds, strict=True))
            )
        )
        print(f"- The demo, `landscape basins`, takes {seconds('-m', 'landscape', 'basins'):.1f} s.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="small maps only, whose times mean nothing")
    small = parser.parse_args().small
    print()
    fast_paths(16 if small else 256)
    refining(128 if small else 1024)
    if not small:
        start_up()
