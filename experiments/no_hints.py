"""How often a fit with no starting values is as good as SciPy's from the true parameters.

python experiments/no_hints.py [problems for each family] [seed] [--alone]
"""

import argparse
import json
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from families import FAMILIES, Drawn, Family, drawn
from scipy.optimize import curve_fit, differential_evolution, least_squares
from scipy.special import xlogy

import landscape as ls

AS_GOOD = 1e-5
GENEROUS = 10  # times each true value, to either side of zero
GENERATIONS = 300


def residuals_of(family: Family, case: Drawn) -> Callable[[np.ndarray], np.ndarray]:
    def residuals(params: np.ndarray) -> np.ndarray:
        fit, y = family.plain(case.x, *params), case.y
        if family.loss == "poisson":
            return np.sign(fit - y) * np.sqrt(2 * np.abs(fit - y + xlogy(y, y / fit))) * np.where(fit > 0, 1, np.nan)
        return np.concatenate([(fit - y).real, (fit - y).imag]) if np.iscomplexobj(y) else fit - y

    return residuals


def loss_of(residuals: np.ndarray) -> float:
    return float(np.nan_to_num(np.mean(residuals**2), nan=np.inf, posinf=np.inf))


def from_the_truth(family: Family, case: Drawn) -> float:
    truth, residuals = np.array(list(case.truth.values())), residuals_of(family, case)
    size = np.sqrt(loss_of(residuals(truth)))
    found = least_squares(lambda p: residuals(p * truth) / size, np.ones(len(truth)), ftol=1e-12, xtol=1e-12)
    return loss_of(found.fun * size)


def by_landscape(family: Family, case: Drawn) -> tuple[float, bool]:
    """The loss of its parameters, as NumPy gives it, and whether it says that it is in doubt or has no fit."""
    best = ls.fit(ls.curve(family.model, case.x, case.y, loss=family.loss), confidence=None, progress=False)
    settings = json.loads(best.settings)
    if not best.sizes["minimum"]:
        return np.inf, True
    params = best.minimum_params[0].sel(parameter=list(case.truth)).values
    return loss_of(residuals_of(family, case)(params)), settings["search"]["doubt"] or "lowest" in settings


def from_all_ones(family: Family, case: Drawn) -> float:
    residuals = residuals_of(family, case)
    try:
        ones = np.ones(len(case.truth))
        return loss_of(
            residuals(curve_fit(lambda _, *p: residuals(np.array(p)), None, np.zeros_like(residuals(ones)), ones)[0])
        )
    except RuntimeError, ValueError:
        return np.inf


def by_evolution(family: Family, case: Drawn) -> float:
    """In units of the truth, and finished by `least_squares`, both of which help it."""
    sizes, residuals = np.abs(list(case.truth.values())), residuals_of(family, case)
    bounds, noise = [(-GENEROUS, GENEROUS)] * len(sizes), np.std(case.y)
    found = differential_evolution(
        lambda p: loss_of(residuals(p * sizes) / noise), bounds, maxiter=GENERATIONS, polish=False, rng=0
    )
    try:
        return loss_of(
            least_squares(lambda p: residuals(p * sizes) / noise, found.x, ftol=1e-12, xtol=1e-12).fun * noise
        )
    except ValueError:
        return np.inf


def timed(method: Callable[[Family, Drawn], Any], family: Family, case: Drawn) -> tuple[Any, float]:
    began = time.perf_counter()
    return method(family, case), time.perf_counter() - began


def trial(each: int, seed: int, with_peers: bool = True, only: str = "") -> pd.DataFrame:
    rows, peers = [], {"curve_fit": from_all_ones, "evolution": by_evolution} if with_peers else {}
    for number, (name, family) in enumerate(FAMILIES.items()):
        for repeat in range(each * (only in name)):
            case = drawn(family, np.random.default_rng([seed, number, repeat]))
            with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
                goal = from_the_truth(family, case) * (1 + AS_GOOD)
                others = {peer: timed(method, family, case) for peer, method in peers.items()}
            (loss, is_in_doubt), seconds = timed(by_landscape, family, case)
            row = {"family": name, "repeat": repeat, "ratio": loss / goal, "in doubt": is_in_doubt}
            for method, (found, spent) in ({"landscape": (loss, seconds)} | others).items():
                row |= {method: found <= goal, f"{method} seconds": spent}
            rows.append(row)
    return pd.DataFrame(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("each", type=int, nargs="?", default=14)
    parser.add_argument("seed", type=int, nargs="?", default=2027)
    parser.add_argument("--alone", action="store_true", help="without SciPy's two")
    parser.add_argument("--only", default="", help="the families with these words in their names")
    options = parser.parse_args()
    table = trial(options.each, options.seed, not options.alone, options.only)
    methods = [name for name in ("landscape", "curve_fit", "evolution") if name in table]
    print("| family | " + " | ".join(methods) + " |\n" + "| --- " * (1 + len(methods)) + "|")
    for name, rows in [*table.groupby("family", sort=False), (f"all {len(table)}", table)]:
        print(
            "|",
            " | ".join([name, *(f"{rows[m].sum()}, in {rows[f'{m} seconds'].median():.2g} s" for m in methods)]),
            "|",
        )
    missed = table[~table["landscape"]]
    print(f"\nOf the {len(missed)} that landscape missed, {missed['in doubt'].sum()} say that they are in doubt.")
    print(f"So do {table['in doubt'][table['landscape']].sum()} of the others.")
    print(missed[["family", "repeat", "ratio", "in doubt"]].to_string(index=False) * bool(len(missed)))


if __name__ == "__main__":
    main()
