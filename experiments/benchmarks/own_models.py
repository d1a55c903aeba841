"""Speed on users' own models: against SciPy, against release 0.1.0, and of whole commands.

The rows on NIST's problems and on reported fits need the test data, which LANDSCAPE_TEST_DATA names.
"""

import argparse
import compileall
import io
import json
import os
import platform
import subprocess
import sys
import tarfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean, median
from tempfile import TemporaryDirectory
from typing import Any

import jax
import numpy as np
import pandas as pd
from scipy.optimize import leastsq

import landscape as ls

BEFORE = "912a146"
HERE = Path(__file__).resolve().parent
STARTS, PEERS_SHARE = 2048, 8
MAPS = {
    "formula": ("a labelled map of a formula that has no tables", 128, 3),
    "function": ("the same, for a loss written as a JAX function", 96, 5),
    "sinusoid": ("the sinusoid's labelled map", 256, 2),
}


def row(job: str, ours: float, against: str, theirs: float, ratio: float, target: str, agreement: str) -> None:
    cells = [
        job,
        f"{ours:.3g} s",
        against,
        f"{theirs:.3g} s",
        f"**{ratio:.{2 if ratio < 1 else 1}f}×**",
        target,
        agreement,
    ]
    print("|", " | ".join(cells), "|", flush=True)


def processor_time(job: Callable[[], Any]) -> tuple[float, Any]:
    began, result = time.process_time(), job()
    return time.process_time() - began, result


def least_squares(name: str, folder: Path, repeats: int) -> float:
    case, table = json.loads((folder / "cases.json").read_text())[name], pd.read_csv(folder / f"{name}.csv")
    x, y, names = table.x.to_numpy(float), table.y.to_numpy(float), list(case["start1"])
    starts = list(case["start1"].values()) * np.exp(np.random.default_rng(0).normal(0, 0.3, (STARTS, len(names))))
    model = eval(f"lambda {', '.join(names)}, x: {case['model'].replace('^', '**')}", vars(np).copy())
    problem, table = ls.curve(case["model"], x, y), pd.DataFrame(starts, columns=names)

    def ours() -> Any:
        return ls.basins(problem, table, ls.Descent("lm", steps=100), threads=1, progress=False)

    def loop() -> np.ndarray:
        with warnings.catch_warnings(action="ignore"):
            ends = [leastsq(lambda p: model(*p, x) - y, start)[0] for start in starts[::PEERS_SHARE]]
            return np.array([np.mean((model(*end, x) - y) ** 2) for end in ends])

    ours()
    rounds = [(processor_time(ours), processor_time(loop)) for _ in range(repeats)]
    (_, result), (_, losses) = rounds[-1]
    best = case["residual_sum_of_squares"] / len(y)
    if abs(result.minimum_loss[0] / best - 1) > 1e-6:
        sys.exit(f"{name}: the best minimum is not NIST's.")
    mine, theirs = (median(each[side][0] for each in rounds) for side in (0, 1))
    shares = [np.mean(ends < 1.00001 * best) for ends in (result.final_loss.values[::PEERS_SHARE], losses)]
    agreement = f"{shares[0]:.0%} reach NIST's fit, and {shares[1]:.0%} of SciPy's"
    row(
        f"2,048 labelled `lm` starts, {name}",
        mine,
        "a loop of `leastsq`",
        theirs * PEERS_SHARE,
        ratio := theirs * PEERS_SHARE / mine,
        "10×",
        agreement,
    )
    return ratio


def against_before(folder: Path, small: bool) -> None:
    """In a small run, this release stands in for the earlier one."""
    if not small:
        archive = subprocess.check_output(["git", "archive", BEFORE, "landscape"], cwd=HERE.parents[1])
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="data")

    def both(job: str, side: int) -> tuple[dict, dict, str]:
        command = [sys.executable, HERE / "first_calls.py", job, str(side)]
        ours, theirs = (
            json.loads(
                subprocess.check_output(
                    command, env=os.environ | {"PYTHONPATH": str(path), "JAX_ENABLE_COMPILATION_CACHE": "false"}
                )
            )
            for path in (HERE.parents[1], HERE.parents[1] if small else folder)
        )
        new, old = np.array(ours["outcomes"]), np.array(theirs["outcomes"])
        held = (new > -0.5) & (old > -0.5)  # what counts as reaching a minimum has since become stricter
        if (same := np.isclose(new, old, 1e-6, 1e-9)[held].mean()) < 0.99:
            sys.exit(f"{job}: only {same:.1%} of the minima agree.")
        return ours, theirs, f"{same:.2%} of the {held.mean():.0%} that both give a minimum"

    for job, (title, side, target) in list(MAPS.items())[: 1 if small else None]:
        ours, theirs, agreement = both(job, 8 if small else side)
        row(
            title,
            ours["seconds"],
            "before",
            theirs["seconds"],
            theirs["seconds"] / ours["seconds"],
            f"{target}×",
            agreement,
        )
    if not small:
        ours, theirs, agreement = both("new formula", 0)
        for title, key, target in (("formula", "seconds", "at most 0.25×"), ("number of rows", "other rows", "0")):
            row(
                f"the extra time of a first call, for a new {title}",
                ours[key],
                "before",
                theirs[key],
                ours[key] / theirs[key],
                target,
                agreement,
            )


def command(title: str, arguments: list, best: float, target: int, repeats: int) -> None:
    """Between imports of JAX, since a machine's speed drifts."""

    def timed(*given: Any) -> tuple[float, str]:
        with TemporaryDirectory() as empty:
            environment, began = os.environ | {"JAX_COMPILATION_CACHE_DIR": empty}, time.perf_counter()
            done = subprocess.run(
                [sys.executable, *given], cwd=empty, env=environment, capture_output=True, text=True, check=True
            )
            return time.perf_counter() - began, done.stdout

    rounds = [
        (timed("-c", "import jax"), timed("-m", "landscape", "basins", *arguments, "--json")) for _ in range(repeats)
    ]
    theirs = median([*(each[0][0] for each in rounds), timed("-c", "import jax")[0]])
    ours, found = median(each[1][0] for each in rounds), json.loads(rounds[-1][1][1])["minima"][0]["loss"]
    if found > best * (1 + 1e-6):
        sys.exit(f"{title}: the best loss is {found}, and not {best}.")
    row(
        title,
        ours,
        "`import jax`",
        theirs,
        ours / theirs,
        f"at most {target}×",
        "the known best loss",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="a few jobs, whose times mean nothing")
    small, data = parser.parse_args().small, os.environ.get("LANDSCAPE_TEST_DATA")
    print(f"\nPython {platform.python_version()}, JAX {jax.__version__}\n")
    print("| job | landscape | against | its time | ratio | target | answers agree |\n" + "| --- " * 7 + "|")
    if data and not small:
        ratios = [least_squares(name, Path(data, "nist"), 5) for name in ("Misra1a", "Thurber", "Gauss1", "ENSO")]
        print(f"| their geometric mean | | | | **{geometric_mean(ratios):.1f}×** | 30× | |")
    compileall.compile_dir(Path(ls.__file__).parent, quiet=1)  # as installing it would, and as JAX has been
    with TemporaryDirectory() as folder:
        against_before(Path(folder), small)
        x = np.linspace(80, 760, 14)
        y = 240 * (1 - np.exp(-5.5e-4 * x)) + np.random.default_rng(0).normal(0, 0.1, 14)
        pd.DataFrame({"x": x, "y": y}).to_csv(table := Path(folder, "small.csv"), index=False)
        residuals = leastsq(lambda p: p[0] * (1 - np.exp(-p[1] * x)) - y, (240, 5.5e-4), full_output=True)[2]["fvec"]
        arguments = [table, "--model", "a*(1 - exp(-b*x))"]
        command("`landscape basins` on 14 rows", arguments, np.mean(residuals**2), 4, 1 if small else 5)
    if data and not small and (fits := Path(data).resolve().parent / "cases" / "fits").is_dir():
        for name, case in json.loads((fits / "cases.json").read_text()).items():
            try:
                arguments = [fits / case["file"], *case["arguments"]]
                command(f"the same, on the case `{name}`", arguments, case["loss"], 10, 1)
            except (KeyError, subprocess.CalledProcessError) as error:
                if getattr(error, "returncode", 2) != 2:  # or else its model cannot be stated as a command
                    raise


if __name__ == "__main__":
    main()
