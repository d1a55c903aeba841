"""One model through many series: beside one whole command, and beside a loop of `curve_fit`.

python experiments/benchmarks/many_series.py
python experiments/benchmarks/many_series.py --small   # only checks that the answers agree
"""

import argparse
import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
from benchmark import timed
from scipy.optimize import curve_fit

import landscape as ls

PEAKS = "a*exp(-((x - m)/s)^2/2) + b*exp(-((x - n)/t)^2/2) + c"
PEAK, START = "a*exp(-((x - m)/s)^2/2) + c", {"a": 2, "m": 5, "s": 1, "c": 0}


def peak(x: np.ndarray, a: float, m: float, s: float, c: float = 0.0) -> np.ndarray:
    return a * np.exp(-(((x - m) / s) ** 2) / 2) + c


def peak_slopes(x: np.ndarray, a: float, m: float, s: float, _: float) -> np.ndarray:
    shape = np.exp(-((u := (x - m) / s) ** 2) / 2)
    return np.column_stack([shape, a * shape * u / s, a * shape * u * u / s, np.ones_like(x)])


def peaks(x: np.ndarray, *params: float) -> np.ndarray:
    return peak(x, *params[:3]) + peak(x, *params[3:])


def losses_by_scipy(model, x: np.ndarray, rows: np.ndarray, starts: np.ndarray, slopes=None) -> np.ndarray:
    fits = [curve_fit(model, x, y, start, jac=slopes)[0] for y, start in zip(rows, starts, strict=True)]
    return np.array([np.mean((model(x, *fit) - y) ** 2) for fit, y in zip(fits, rows, strict=True)])


def agreement(ours: np.ndarray, theirs: np.ndarray, least: float) -> str:
    if (share := np.mean(ours <= theirs * (1 + 1e-6))) < least:
        sys.exit(f"Only {share:.1%} of the fits are as good as SciPy's.")
    return f"{share:.1%}"


def row(title: str, ours: str, peer: str, seconds: float, ratio: float, target: str, agree: str) -> str:
    return f"| {title} | {ours} | {peer} | {seconds:.3g} s | **{ratio:.1f}×** | {target} | {agree} |"


def with_no_starts(count: int, repeats: int) -> str:
    rng, x = np.random.default_rng(0), np.linspace(400, 700, 300)
    truths = rng.uniform([200, 430, 4, 200, 560, 4, 0], [2000, 540, 15, 2000, 670, 15, 300], (count, 7))
    rows = np.array([peaks(x, *truth) for truth in truths]) + rng.normal(0, 20, (count, len(x)))
    table = pd.DataFrame({"sample": np.repeat(range(count), len(x)), "x": np.tile(x, count), "y": rows.ravel()})
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(Path(folder, "all.csv"), index=False)
        table[: len(x)][["x", "y"]].to_csv(Path(folder, "one.csv"), index=False)

        def command(*words: str) -> dict:
            whole = [sys.executable, "-m", "landscape", "fit", *words, "--model", PEAKS, "--json", "-o", "fit.png"]
            return json.loads(subprocess.run(whole, cwd=folder, capture_output=True, check=True).stdout)

        jobs = partial(command, "one.csv"), partial(command, "all.csv", "--each", "sample")
        rounds = [[timed(job) for job in jobs] for _ in range(repeats)]
    one, every = (median(seconds for seconds, _ in runs) for runs in zip(*rounds, strict=True))
    ours = np.array([found["loss"] for found in rounds[0][1][1]["series"]])
    agree = agreement(ours, losses_by_scipy(peaks, x, rows, truths), 0.98)
    title = f"`landscape fit --each` on {count} spectra of two peaks, with no starts"
    return row(title, f"{every:.3g} s", "the command on one", one, every / one, "at most 10×", agree)


def from_a_start(count: int, repeats: int) -> str:
    rng, x = np.random.default_rng(1), np.linspace(0, 10, 100)
    truths = rng.uniform([1, 4.3, 0.6, -1], [3, 5.7, 1.4, 1], (count, 4))
    rows = peak(x, *truths.T[:, :, None]) + rng.normal(0, 0.05, (count, len(x)))
    loop = partial(losses_by_scipy, peak, x, rows, np.tile(list(START.values()), (count, 1)))

    def ours() -> np.ndarray:
        return ls.fit(ls.curve(PEAK, x, rows, START), search=False, progress=False).minimum_loss.values

    first, losses = timed(ours)
    agree = agreement(losses, loop(), 0.999)
    rounds = [[timed(job)[0] for job in (ours, loop, partial(loop, peak_slopes))] for _ in range(repeats)]
    own, *theirs = map(median, zip(*rounds, strict=True))
    title, times = f"{count:,} series of one peak, from a start", f"{own:.3g} s, and {first:.3g} s at first"
    return row(title, times, "a loop of `curve_fit`", min(theirs), min(theirs) / own, "10×", agree)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--small", action="store_true", help="a few series, whose times mean nothing")
    small = parser.parse_args().small
    print("| job | landscape | against | its time | ratio | target | as good as SciPy's |\n" + "| --- " * 7 + "|")
    print(from_a_start(*(20, 1) if small else (10_000, 5)), flush=True)
    print(with_no_starts(*(3, 1) if small else (200, 3)))


if __name__ == "__main__":
    main()
