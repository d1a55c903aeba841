"""landscape beside plain JAX, Numba, lmfit and SciPy, on the same jobs.

python experiments/benchmarks/benchmark.py           # needs the `bench` extra
python experiments/benchmarks/benchmark.py --small   # only checks that the answers agree, and without Numba and lmfit
"""

import argparse
import multiprocessing
import os
import platform
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from statistics import median
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from plain_jax import Model, plain_descents, plain_grids
from scipy_loop import final_losses

import landscape as ls

REPEATS = 5
CORES = os.cpu_count() or 1
HEADING = "| job | landscape | compiling | against | its time | ratio | target | answers agree |\n" + "| --- " * 8 + "|"


@dataclass(frozen=True)
class Peer:
    """Several ways to do a share of the job. The fastest counts, and its time is scaled up to the whole."""

    name: str
    target: float
    ways: list[Callable[[], np.ndarray]]
    share: float
    agreement: Callable[[Any, np.ndarray], np.ndarray]
    """From our result and the peer's, whether each answer is the same."""
    least_agreement: float = 0.99  # a run that passes near a ridge magnifies rounding


Race = tuple[str, Callable[[], Any], list[Peer]]


def sinusoid(p: Any, x: jax.Array) -> jax.Array:
    return p[0] * jnp.sin(p[1] * x + p[2]) + p[3]


def damped_cosine(p: Any, x: jax.Array) -> jax.Array:
    return p[0] * jnp.exp(-p[3] * x) * jnp.cos(p[1] * x + p[2])


def peak(p: Any, x: jax.Array) -> jax.Array:
    return p[0] * jnp.exp(-p[2] * (x - p[1]) ** 2) + p[3]


def lorentzian(p: Any, x: jax.Array) -> jax.Array:
    return p[0] / (1 + (p[2] * (x - p[1])) ** 2) + p[3]


def axes_of(rows: int, columns: int) -> dict[str, np.ndarray]:
    return {"a": np.linspace(0.1, 2, rows), "b": np.linspace(0.05, 3, columns)}


def sample_of(problem: ls.Problem, axes: dict[str, np.ndarray], count: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Some of the starts: their places in the flattened result, and their parameters."""
    starts = np.tile(list(problem.start.values()), (len(axes["a"]) * len(axes["b"]), 1))
    starts[:, :2] = np.stack(np.meshgrid(*axes.values(), indexing="ij"), axis=-1).reshape(-1, 2)
    places = np.random.default_rng(0).permutation(len(starts))[:count]
    return places, starts[places]


def curves() -> dict[str, tuple[ls.Problem, Model]]:
    x = np.linspace(0, 10, 100)
    ringing = ls.curve("a*exp(-k*x)*cos(b*x + c)", x, np.exp(-0.2 * x) * np.cos(1.5 * x), {"c": 0, "k": 0.2})
    return {
        "the sinusoid": (ls.sinusoid(), sinusoid),
        "a damped cosine": (ringing, damped_cosine),
        "a Gaussian peak": (ls.curve("a*exp(-c*(x - b)^2) + d", x, np.exp(-0.5 * (x - 2) ** 2), {"d": 0}), peak),
        "a Lorentzian": (ls.curve("a/(1 + (c*(x - b))^2) + d", x, 1 / (1 + (x - 2) ** 2), {"d": 0}), lorentzian),
    }


def descent_race(
    title: str,
    problem: ls.Problem,
    model: Model,
    axes: dict[str, np.ndarray],
    target: float,
    job: Any = ls.descend,
    with_numba: bool = False,
    **given: Any,
) -> Race:
    descent = ls.Descent("sgd", **{"learning_rate": 0.001, "momentum": 0.9, "steps": 300} | given)
    rate, steps = descent.arguments["learning_rate"], descent.steps
    sampled = 8192 if problem.points == 100 else 256
    places, starts = sample_of(problem, axes, sampled if jax.default_backend() == "cpu" else None)  # to fill a GPU
    share = len(starts) / (len(axes["a"]) * len(axes["b"]))

    def same_ends(result: Any, ends: np.ndarray) -> np.ndarray:
        return np.abs(result["final_params"].values.reshape(-1, 4)[places] - ends).max(axis=1) < 1e-3

    rows = np.array(ls.batches(problem.points, descent.batch_size, steps)) if descent.batch_size else None
    ways = [partial(way, starts) for way in plain_descents(model, problem.data, rate, steps, rows)]
    rivals = [Peer("plain JAX", target, ways, share, same_ends)]
    if with_numba:
        from peers import numba_damped_cosine

        way = partial(numba_damped_cosine, *map(np.float32, (starts, *problem.data, rate, 0.9)), steps)
        rivals.append(Peer("parallel Numba", 3, [way], share, same_ends))
    return title, partial(job, problem, axes, descent, progress=False), rivals


def descent_races(small: bool) -> Iterator[Race]:
    axes, known = axes_of(4, 16) if small else axes_of(256, 256), curves()
    uneven, wave = np.sort(np.random.default_rng(0).uniform(-10, 10, 300 if small else 10_000)), known["the sinusoid"]
    yield descent_race("sinusoid descent, 100 points", *wave, axes, 25)
    yield descent_race(
        "sinusoid descent, 10,000 uneven points", ls.sinusoid(uneven, np.sin(uneven)), sinusoid, axes, 1000
    )
    for name, target in {"a damped cosine": 7, "a Gaussian peak": 6, "a Lorentzian": 8}.items():
        with_numba = known[name][1] is damped_cosine and not small
        yield descent_race(f"descent on {name}", *known[name], axes, target, with_numba=with_numba)
    yield descent_race("batch size 5", *wave, axes, 10, batch_size=5)
    yield descent_race("the whole labelled map", *wave, axes, 20, ls.basins, learning_rate=0.01, steps=1000)


def grid_race(small: bool) -> Race:
    problem, side, stride = ls.sinusoid(), 28 if small else 1000, 9
    axes = axes_of(side, side)
    cells = [jnp.asarray(values, jnp.float32) for values in np.meshgrid(*axes.values(), indexing="ij")]

    def same_losses(stride: int, result: Any, losses: np.ndarray) -> np.ndarray:
        return np.abs(result["loss"].values[::stride, ::stride] - losses) < 1e-4

    ways = [partial(way, *cells) for way in plain_grids(sinusoid, problem.data)]
    rivals = [Peer("plain JAX", 20, ways, 1, partial(same_losses, 1), 1)]
    if not small:
        from peers import lmfit_grid

        a, b = (values[::stride] for values in axes.values())
        ways = [partial(lmfit_grid, a, b, problem.data, 1)]
        rivals.append(Peer("lmfit's brute", 500, ways, (len(a) / side) ** 2, partial(same_losses, stride), 1))
    return "a 1,000 × 1,000 loss grid", partial(ls.grid, problem, axes, progress=False), rivals


def least_squares_race(small: bool, pool: ProcessPoolExecutor) -> Race:
    problem, axes = ls.sinusoid(), axes_of(4, 16) if small else axes_of(100, 100)
    places, starts = sample_of(problem, axes, 2000)

    def loop(with_jacobian: bool) -> np.ndarray:
        parts = pool.map(partial(final_losses, problem.data, with_jacobian), np.array_split(starts, 8 * CORES))
        return np.concatenate(list(parts))

    def same_losses(result: Any, losses: np.ndarray) -> np.ndarray:
        return (np.abs(result["final_loss"].values.ravel()[places] - losses) < 1e-4)[np.isfinite(losses)]

    share = len(starts) / (len(axes["a"]) * len(axes["b"]))
    # The two take steps of different lengths, so a start near a boundary can end in another well.
    rival = Peer("a loop of curve_fit", 30, [partial(loop, False), partial(loop, True)], share, same_losses, 0.8)
    return "10,000 least-squares starts", partial(ls.descend, problem, axes, ls.Descent("lm"), progress=False), [rival]


def timed(job: Callable[[], Any]) -> tuple[float, Any]:
    began = time.perf_counter()
    result = job()
    return time.perf_counter() - began, result


def run(title: str, ours: Callable[[], Any], rivals: list[Peer], repeats: int) -> None:
    first_call, result = timed(ours)
    agreements = [min(peer.agreement(result, way()).mean() for way in peer.ways) for peer in rivals]
    for peer, agreement in zip(rivals, agreements, strict=True):
        if agreement < peer.least_agreement:
            sys.exit(f"{title}: only {agreement:.1%} of the answers agree with {peer.name}.")
    fastest = [min(peer.ways, key=lambda way: timed(way)[0]) for peer in rivals]
    rounds = [[timed(job)[0] for job in (ours, *fastest)] for _ in range(repeats)]
    our_time, *times = map(median, zip(*rounds, strict=True))
    for peer, seconds, agreement in zip(rivals, times, agreements, strict=True):
        ratio = seconds / peer.share / our_time
        cells = [title, f"{our_time:.3g} s", f"{first_call - our_time:.1f} s", peer.name]
        cells += [
            f"{seconds / peer.share:,.{2 if seconds / peer.share > 0.1 else 4}f} s",
            f"**{ratio:,.{(ratio < 1) + (ratio < 100)}f}×**",
            f"{peer.target:,}×",
        ]
        print("|", " | ".join([*cells, f"{agreement:.2%}"]), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--small", action="store_true", help="a few starts, whose times mean nothing")
    parser.add_argument("--only", default="", help="run the jobs with these words in their titles")
    options = parser.parse_args()
    print(f"Python {platform.python_version()}, JAX {jax.__version__}, {CORES} cores, {jax.devices()[0].device_kind}\n")
    print(HEADING)
    with ProcessPoolExecutor(CORES, multiprocessing.get_context("spawn")) as pool:
        for race in [*descent_races(options.small), grid_race(options.small), least_squares_race(options.small, pool)]:
            if options.only in race[0]:
                run(*race, 1 if options.small else REPEATS)


if __name__ == "__main__":
    main()
