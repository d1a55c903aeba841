"""Seven Lennard-Jones atoms beside pele, from the `bench` extra, and the sinusoid's saddles beside its map."""

import argparse
import logging
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

import landscape as ls

MINIMA = np.array([-16.505384, -15.935043, -15.593211, -15.533060])
SADDLES = {
    -15.444734: (0, 1),
    -15.319864: (1, 2),
    -15.283421: (1, 3),
    -15.097846: (1, 1),
    -15.033384: (0, 2),
    -15.026438: (0, 3),
}
STARTS, SEEDS = 16, range(1, 16)
KICKS = (0.1, 0.15, 0.2, 0.3)  # the spread of each coordinate about a minimum, from which pele's searches start
MOST_SEARCHES = 3000


def timed(job: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    began, result = time.perf_counter(), job(*arguments)
    return time.perf_counter() - began, result


def is_complete(links: list[tuple[float, float, float]]) -> bool:
    """Whether these saddles, each with the energies on its two sides, include the six lowest."""
    found = np.reshape([(saddle, *sorted(sides)) for saddle, *sides in links], (-1, 3))
    wanted = [(saddle, *MINIMA[list(sides)]) for saddle, sides in SADDLES.items()]
    return all((np.abs(found - link) < 2e-6).all(axis=1).any() for link in wanted)


def ours(seed: int, threads: int | None) -> None:
    """A whole default search, which is not told when to stop."""
    atoms = ls.open_problem("lennard-jones")
    minima = ls.basins(
        atoms, ls.sample(atoms.ranges, STARTS, seed=seed), ls.Descent("lbfgs"), threads=threads, progress=False
    )
    links = ls.saddles(atoms, minima, threads=threads, progress=False)
    sides = np.append(links.minimum_loss, np.nan)[links.saddle_joins]
    if not is_complete(list(zip(links.saddle_loss.values, *sides.T, strict=True))):
        sys.exit(f"With seed {seed}, a saddle was missed.")


def theirs(seed: int, kick: float) -> int:
    """Searches from round each minimum in turn, stopped as soon as the six are found. Returns their number."""
    from pele.systems import LJCluster
    from pele.transition_states import findTransitionState, minima_from_ts

    np.random.seed(seed)  # noqa: NPY002
    system, rng = LJCluster(7), np.random.default_rng(seed)
    potential, quench, minima, links = system.get_potential(), system.get_minimizer(tol=1e-6), {}, []

    def enter(end: Any) -> float:
        if end.success and end.energy < -15:
            minima.setdefault(round(end.energy, 4), end.coords)
        return end.energy

    for _ in range(STARTS):
        enter(quench(system.get_random_configuration()))
    for count in range(MOST_SEARCHES):
        start = list(minima.values())[count % len(minima)] + rng.normal(0, kick, 21)
        found = findTransitionState(start, potential, verbosity=0, nsteps=40, index_seed=seed)
        if found.success and not any(abs(found.energy - link[0]) < 1e-5 for link in links):
            links.append((found.energy, *map(enter, minima_from_ts(potential, found.coords, found.eigenvec, quench))))
            if is_complete(links):
                return count + 1
    sys.exit(f"With seed {seed}, pele missed a saddle.")


@contextmanager
def silenced() -> Iterator[None]:
    """pele's Fortran writes its warnings straight to standard output."""
    logging.disable(logging.WARNING)
    sys.stdout.flush()
    kept = os.dup(1)
    with Path(os.devnull).open("w") as nowhere:
        os.dup2(nowhere.fileno(), 1)
    yield
    sys.stdout.flush()
    os.dup2(kept, 1)


def row(job: str, ours: float, against: str, theirs: float, target: str = "") -> None:
    print(f"| {job} | {ours:.3g} s | {against} | {theirs:.3g} s | **{theirs / ours:.2g}×** | {target} |", flush=True)


def beside_pele() -> None:
    os.environ["GFORTRAN_UNBUFFERED_PRECONNECTED"] = "y"
    first = timed(ours, 0, None)[0]
    with silenced():
        rounds = [
            [timed(ours, seed, 1)[0], timed(ours, seed, None)[0], *(timed(theirs, seed, kick)[0] for kick in KICKS)]
            for seed in SEEDS
        ]
    (alone, shared), peers = np.median(rounds, axis=0)[:2], np.array(rounds)[:, 2:]
    usual, enough = np.median(peers, axis=0).min(), peers.max(axis=0).min()
    row("seven atoms", shared, "pele, stopped once it has all six", usual, "2×")
    row("the same, on one thread", alone, "the same", usual)
    row("the same, on one thread", alone, "pele, for long enough to succeed with every seed", enough)
    row("the same, as a first call", first, "pele, stopped once it has all six", usual)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="only the sinusoid, whose times then mean nothing")
    small = parser.parse_args().small
    print("\n| job | landscape | against | its time | ratio | target |\n" + "| --- " * 6 + "|")
    if not small:
        beside_pele()
    sinusoid = ls.sinusoid()
    ls.saddles(sinusoid, minima := ls.basins(sinusoid, {"b": [1.2, 2]} if small else None))
    rounds = [[timed(ls.saddles, sinusoid, minima)[0], timed(ls.basins, sinusoid)[0]] for _ in range(1 if small else 7)]
    searching, mapping = np.median(rounds, axis=0)
    row("the sinusoid's saddles", searching, "its default map", mapping, "1×")


if __name__ == "__main__":
    main()
