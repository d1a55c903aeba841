"""Every public job and command, on a small input and a large one, with a model that no other benchmark uses."""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd

import landscape as ls

MODEL = "a*tanh((x - c)/w) + b*cos(f*x)"
MOMENTUM = ls.Descent("sgd", 0.02, momentum=0.9)
SIZES = {"small": (40, 16, 8), "large": (2000, 64, 256)}  # rows, cells along an axis, and a network's hidden units


def table(rows: int) -> pd.DataFrame:
    x = np.sort(np.random.default_rng(0).uniform(0, 10, rows))
    return pd.DataFrame(
        {"x": x, "y": np.tanh(x - 4) + 0.5 * np.cos(2 * x) + np.random.default_rng(1).normal(0, 0.1, rows)}
    )


def network_loss(weights: list, data: tuple) -> jnp.ndarray:
    return jnp.mean((jnp.tanh(data[0][:, None] * weights[0] + weights[1]) @ weights[2] - data[1]) ** 2)


def jobs(rows: int, side: int, units: int, folder: Path) -> Iterator[tuple[str, Callable[[], Any]]]:
    x, y = table(rows).to_numpy().T
    curve, axes = ls.curve(MODEL, x, y), {"c": np.linspace(0, 10, side), "f": np.linspace(1, 3, side)}
    yield "grid", partial(ls.grid, curve, {name: np.linspace(1, 3, 8 * side) for name in axes})
    yield "grid, profiled", partial(ls.grid, curve.fix(w=1), axes, profile=True)
    yield "descend", partial(ls.descend, curve, axes, MOMENTUM)
    yield "basins", partial(ls.basins, curve, axes, MOMENTUM)
    yield "basins, by Adam", partial(ls.basins, curve, axes, ls.Descent("adam", 0.02))
    yield "basins, with minibatches", partial(ls.basins, curve, axes, ls.Descent("sgd", 0.02, batch_size=rows // 8))
    yield "basins, by L-BFGS", partial(ls.basins, curve, axes, ls.Descent("lbfgs"))
    yield "basins, a search", partial(ls.basins, curve)
    yield "fit", partial(ls.fit, curve)
    yield "predict", partial(ls.predict, curve, ls.fit(curve, confidence=None), np.linspace(0, 10, 10 * rows))
    yield "Atlas", lambda: ls.Atlas(curve, axes, MOMENTUM).chart(axes).finished()
    yield "boundary", partial(ls.boundary, curve.start_at(c=4), {"f": (1.5, 2.5)}, MOMENTUM)
    yield "compare", partial(ls.compare, curve, axes, [MOMENTUM, ls.Descent("lm")])
    yield "path", partial(ls.path, curve, {"f": [1, 2]}, MOMENTUM)
    yield "diagnose", partial(ls.diagnose, curve, MOMENTUM)
    result = ls.basins(curve, axes, ls.Descent("lm"))
    yield "saddles", partial(ls.saddles, curve, result)
    penalised, weights = curve.with_penalty("k*b^2"), {"k": np.linspace(0, 0.5, 5)}
    yield "continuation", partial(ls.continuation, penalised, weights, axes, ls.Descent("lm"))
    line, momenta = {"f": (1.5, 2.5)}, {"momentum": [0.5, 0.8, 0.9]}
    yield "boundary, along momentum", partial(ls.boundary, curve.start_at(c=4), line, MOMENTUM, along=momenta)
    yield (
        "the measures and scores",
        lambda: [measure(result) for measure in (ls.basin_entropy, ls.robustness, ls.scores)],
    )
    yield "save, as a figure", partial(ls.save, result, folder / "map.png")
    yield "save and load", lambda: (ls.save(result, folder / "map.nc"), ls.load(folder / "map.nc"))

    network, other = (
        ls.Problem(
            network_loss, list(np.random.default_rng(seed).normal(0, 0.3, (3, units)).astype("f")), (x / 5 - 1, y)
        )
        for seed in (0, 1)
    )
    plane = dict.fromkeys("uv", np.linspace(-1, 1, side))
    yield "grid of a network's slice", lambda: ls.grid(ls.random_plane(network), plane)
    yield "barrier", lambda: ls.barrier(ls.line_between(network, network, other))
    yield (
        "sharpness, trace and density",
        lambda: [job(network) for job in (ls.sharpness, ls.hessian_trace, ls.spectral_density)],
    )
    few = dict.fromkeys("uv", np.linspace(-1, 1, 4))
    yield "train", lambda: ls.train(ls.random_plane(network), few, ls.Descent("adam", 0.01, steps=100))


def commands(rows: int, side: int, folder: Path) -> Iterator[tuple[str, Callable[[], Any]]]:
    table(rows).to_csv(folder / "data.csv", index=False)
    problem, descent = ["data.csv", "--model", MODEL], ["--lr", "0.02", "--momentum", "0.9"]
    axes = ["--vary", f"c=0:10:{side}", "--vary", f"f=1:3:{side}"]
    for name, arguments in {
        "grid": [*problem, *axes],
        "basins": [*problem, *axes, *descent, "-o", "map.nc", "-o", "map.png"],
        "fit": problem,
        "diagnose": [*problem, *descent],
        "boundary": [*problem, "--set", "c=4", "--vary", "f=1.5:2.5", *descent],
        "path": [*problem, "--vary", "f=1,2", *descent],
        "compare": [*problem, *axes, "--optimizer", "sgd:lr=0.02,momentum=0.9", "--optimizer", "lm"],
        "saddles": [*problem, *axes, "--optimizer", "lm"],
        "continuation": [*problem, *axes, "--optimizer", "lm", "--penalty=k*b^2", "--along", "k=0:0.5:5"],
        "measure": ["map.nc"],
        "export": ["map.nc", "-o", "map.svg", "-o", "map.csv"],
    }.items():
        command = [sys.executable, "-m", "landscape", name, *arguments]
        environment = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false"}
        yield (
            f"`landscape {name}`",
            partial(subprocess.run, command, cwd=folder, env=environment, capture_output=True, check=True),
        )


def seconds(job: Callable[[], Any]) -> str:
    began = time.perf_counter()
    job()
    return f"{time.perf_counter() - began:.2f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the jobs with these words in their titles")
    only = parser.parse_args().only
    print("\n| job | small, first call | small, again | large |\n" + "| --- " * 4 + "|")
    with TemporaryDirectory() as one, TemporaryDirectory() as two:
        sizes = list(zip(SIZES.values(), (Path(one), Path(two)), strict=True))
        for (title, small), (_, large) in zip(*(jobs(*size, folder) for size, folder in sizes), strict=True):
            if only in title:
                print(f"| {title} | {seconds(small)} | {seconds(small)} | {seconds(large)} |", flush=True)
        for (title, small), (_, large) in zip(*(commands(*size[:2], folder) for size, folder in sizes), strict=True):
            if only in title:
                print(f"| {title} | {seconds(small)} | | {seconds(large)} |", flush=True)


if __name__ == "__main__":
    main()
