"""On a GPU: a million runs beside plain JAX, and a stress run whose every block must have the CPU's labels.

python experiments/benchmarks/accelerator.py           # does nothing on a machine without one
python experiments/benchmarks/accelerator.py --small   # only checks that the answers agree, on any machine
"""

import argparse
import math
import sys
import time
from functools import partial

import jax
import numpy as np
from benchmark import HEADING, REPEATS, axes_of, curves, descent_race, run

import landscape as ls

BLOCK = 32
MAP = {"learning_rate": 0.01, "steps": 1000}


def races(small: bool) -> None:
    print(HEADING)
    many, usual = (axes_of(4, 16),) * 2 if small else (axes_of(1000, 1000), axes_of(256, 256))
    timed = partial(run, repeats=1 if small else REPEATS)
    for name, (problem, model) in curves().items():
        timed(*descent_race(f"a million runs on {name}", problem, model, many, 1))
    for name in ("the sinusoid", "a Gaussian peak"):
        for size, axes in (("a million", many), ("65,536", usual)):
            timed(*descent_race(f"a map of {size} starts on {name}", *curves()[name], axes, 0.33, ls.basins, **MAP))


def stress(blocks: int, side: int) -> str:
    """One map again and again, in small blocks, so that all the threads are always asking for the card."""
    labelled = partial(ls.basins, ls.sinusoid(), axes_of(side, side), ls.Descent("sgd", momentum=0.9, **MAP))
    with jax.default_device("cpu"):
        expected = labelled(progress=False)
    maps, first, began = math.ceil(blocks * BLOCK / side**2), None, time.perf_counter()
    for number in range(maps):
        with ls.backend("xla"):
            found = labelled(block_size=BLOCK, progress=False)
        first = found if first is None else first
        if wrong := np.count_nonzero((found.basin != expected.basin) | (found.status != expected.status)):
            sys.exit(f"In map {number}, {wrong} labels are not the CPU's.")
        if not found.identical(first):
            sys.exit(f"Map {number} differs from the first.")
    return (
        f"{maps * side**2 // BLOCK:,} blocks, in {maps} maps and {time.perf_counter() - began:.0f} s: "
        "every label is the CPU's, and every map is the first to the last bit."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--small", action="store_true", help="a few starts, whose times mean nothing")
    parser.add_argument("--only", choices=["races", "stress"])
    parser.add_argument("--blocks", type=int, default=20_000, help="of the stress run")
    options = parser.parse_args()
    if jax.default_backend() == "cpu" and not options.small:
        print("There is no GPU.")
        return
    print(f"JAX {jax.__version__}, {jax.devices()[0].device_kind}\n")
    if options.only != "stress":
        races(options.small)
    if options.only != "races":
        print("\n" + (stress(4, 8) if options.small else stress(options.blocks, 64)))


if __name__ == "__main__":
    main()
