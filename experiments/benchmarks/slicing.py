"""Slices of networks beside a jitted JAX loop and PyTorch's loss-landscapes, and the memory of a large one.

python experiments/benchmarks/slicing.py           # needs the `bench` extra
python experiments/benchmarks/slicing.py --small   # only checks that the answers agree, and without PyTorch
"""

import argparse
import multiprocessing
import resource
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from statistics import median

import jax
import numpy as np
from benchmark import CORES, timed
from digits import cross_entropy, layers_of, split

import landscape as ls

jax.config.update("jax_default_matmul_precision", "highest")  # on a GPU, the peers must keep as many digits as we do


def dense(rows: int) -> ls.Problem:
    return ls.Problem(cross_entropy, layers_of([64, 32, 10]), split(rows)[0])


def convolutional(rows: int) -> ls.Problem:
    [first], [last] = layers_of([9, 8]), layers_of([6 * 6 * 8, 10])
    return ls.Problem(cross_entropy, [first | {"w": first["w"].reshape(3, 3, 1, 8)}, last], split(rows)[0])


def large(rows: int) -> ls.Problem:
    return ls.Problem(cross_entropy, layers_of([64, 1000, 940, 10]), split(rows)[0])


def jax_loops(plane: ls.Problem, steps: np.ndarray) -> list[Callable[[], np.ndarray]]:
    """A jitted loss in a Python loop that never waits, and the whole loop compiled."""
    arguments = jax.device_put((plane.whole.params, *plane.directions, plane.data))
    points = np.stack(np.meshgrid(steps, steps, indexing="ij"), axis=-1).reshape(-1, 2).astype(np.float32)

    def at(point: jax.Array, origin: list, first: list, second: list, data: tuple) -> jax.Array:
        return cross_entropy(jax.tree.map(lambda w, a, b: w + point[0] * a + point[1] * b, origin, first, second), data)

    one, every = jax.jit(at), jax.jit(lambda points, *rest: jax.lax.map(lambda point: at(point, *rest), points))
    return [
        lambda: np.array(jax.device_get([one(point, *arguments) for point in points])).reshape(len(steps), -1),
        lambda: np.asarray(every(points, *arguments)).reshape(len(steps), -1),
    ]


def race(name: str, problem: ls.Problem, side: int, repeats: int, with_torch: bool) -> None:
    plane, steps = ls.random_plane(problem), np.linspace(-1, 1, side)
    rivals = {"landscape": [lambda: ls.grid(plane, {"u": steps, "v": steps}, progress=False).loss.values]}
    rivals["a jitted JAX loop"] = jax_loops(plane, steps)
    if with_torch:
        from torch_slices import torch_slice

        rivals["loss-landscapes"] = [partial(torch_slice, plane, side, threads) for threads in (1, CORES)]
    first, expected = timed(rivals["landscape"][0])
    ways = [way for group in rivals.values() for way in group]
    if max(np.nanmax(np.abs(way() / expected - 1)) for way in ways) > 1e-3:
        sys.exit(f"The slices of {name} differ.")
    rounds = [[timed(way)[0] for way in ways] for _ in range(repeats)]
    seconds = dict(zip(ways, map(median, zip(*rounds, strict=True)), strict=True))
    ours, *theirs = (min(map(seconds.get, group)) for group in rivals.values())
    cells = [name, f"{problem.layout.size:,}", f"{problem.points:,}", f"{ours:.3g} s", f"{max(first - ours, 0):.1f} s"]
    print("| " + " | ".join(cells + [f"{time:.3g} s, **{time / ours:.2f}×**" for time in theirs]) + " |", flush=True)


def memory(rows: int, side: int) -> str:
    problem, steps = large(rows), np.linspace(-1, 1, side)
    slicing, loss = timed(lambda: ls.grid(ls.random_plane(problem), {"u": steps, "v": steps}, progress=False).loss)
    measuring, sharpness = timed(partial(ls.sharpness, problem))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    if not np.isclose(loss[side // 2, side // 2], cross_entropy(problem.params, problem.data), rtol=1e-5):
        sys.exit("The large slice's centre is not the network's loss.")
    return (
        f"With {problem.layout.size:,} parameters and {rows:,} rows, a {side} × {side} slice takes {slicing:.3g} s, "
        f"and the sharpness ({sharpness:.4g}) {measuring:.1f} s. The process peaks at **{peak:.2f} GB**."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="small slices, whose times mean nothing")
    small = parser.parse_args().small
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        print(f"\n{fresh.submit(memory, *((16, 3) if small else (1797, 51))).result()}\n")
    print("| network | parameters | rows | landscape | compiling | a jitted JAX loop | loss-landscapes |")
    print("| --- " * 7 + "|")
    races = [("64-32-10", dense(256), 7), ("64-32-10", dense(1797), 7), ("convolutional", convolutional(1797), 5)]
    for name, problem, repeats in [*races, ("64-1000-940-10", large(256), 3)]:
        race(name, problem, *((3, 1) if small else (51, repeats)), with_torch=not small)
