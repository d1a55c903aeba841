"""NIST's nonlinear regression problems: landscape beside SciPy's curve_fit.

python experiments/nist.py FOLDER   # which holds NAME.csv for each problem, and cases.json
"""

import argparse
import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import curve_fit

import landscape as ls

LM_STEPS = 1000
STARTS = ("start1", "start2")


class Case:
    def __init__(self, folder: Path, name: str, given: dict) -> None:
        self.given, self.names = given, list(given["certified"])
        self.problem = ls.open_problem(folder / f"{name}.csv", y=given["y"], model=given["model"])
        self.x, self.y = self.problem.data

    def is_certified(self, loss: float | np.ndarray) -> np.ndarray:
        certified = self.given["residual_sum_of_squares"]
        return np.abs(loss * len(self.y) - certified) <= 1e-6 * certified + 1e-19

    def scipy(self, start: dict[str, float]) -> tuple[bool, int, np.ndarray]:
        """Whether curve_fit solves it, its evaluations of the model, and its standard errors."""
        columns, calls = self.x if isinstance(self.x, dict) else {"x": self.x}, []
        functions = {name: getattr(np, name) for name in ("exp", "sin", "cos", "arctan", "pi")}

        def model(_: object, *params: float) -> np.ndarray:
            calls.append(1)
            # landscape has already parsed the formula, and refused anything but arithmetic.
            return eval(self.given["model"], functions | columns | dict(zip(self.names, params, strict=True)))

        try:
            with warnings.catch_warnings(action="ignore"):
                found, covariance = curve_fit(model, None, self.y, [start[name] for name in self.names])
                count, solved = len(calls), self.is_certified(np.mean((model(None, *found) - self.y) ** 2))
                return bool(solved), count, np.sqrt(np.diag(covariance))
        except RuntimeError:
            return False, len(calls), np.full(len(self.names), np.nan)

    def lm(self, start: dict[str, float]) -> tuple[bool, int]:
        """From this start alone, judged where the optimiser itself stops."""
        run = ls.descend(self.problem.start_at(start), {}, ls.Descent("lm", steps=LM_STEPS), record_every=1)
        solved = self.is_certified(run.path_loss.values)
        return bool(solved[-1]), int(solved.argmax()) if solved[-1] else LM_STEPS

    def search(self, start: dict[str, float]) -> tuple[bool, int]:
        result = ls.basins(self.problem.start_at(start), report=False)
        solved = result.sizes["minimum"] and self.is_certified(result.minimum_loss[0].item())
        return bool(solved), json.loads(result.settings)["search"]["runs"] + result.sizes["start"]

    def errors_against_scipy(self) -> float:
        """The largest relative difference of the standard errors, at the certified minimum."""
        best = self.given["certified"]
        result = ls.basins(self.problem.start_at(best), {}, ls.Descent("lm"), report=True)
        return float(np.abs(result.minimum_errors.sel(parameter=self.names)[0] / self.scipy(best)[2] - 1).max())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", help="the names of the problems to run")
    options = parser.parse_args()
    rows, errors = {}, {}
    for name, given in json.loads((options.folder / "cases.json").read_text()).items():
        if name in (options.only or [name]):
            case, starts = Case(options.folder, name, given), {key[-1]: given[key] for key in STARTS}
            ones = {"ones": dict.fromkeys(case.names, 1.0)}
            rows[name] = {f"curve_fit {key}": case.scipy(start)[:2] for key, start in (starts | ones).items()}
            rows[name] |= {f"lm {key}": case.lm(start) for key, start in starts.items()}
            rows[name] |= {f"search {key}": case.search(start) for key, start in (starts | {"none": {}}).items()}
            errors[name] = case.errors_against_scipy()

    table = pd.DataFrame(rows).T
    text = table.map(lambda cell: f"{cell[1]:,}" if cell[0] else "FAILS").assign(
        errors=[f"{e:.1e}" for e in errors.values()]
    )
    text.loc["solved"] = [*table.map(lambda cell: cell[0]).sum().astype(str), ""]
    text.loc["median"] = [
        *(f"{np.median([n for ok, n in table[c] if ok] or [np.nan]):,.0f}" for c in table),
        f"{np.median(list(errors.values())):.1e}",
    ]
    print(text.to_string())
    print("\nCounts: curve_fit's evaluations of the model, those for its Jacobians included; lm's steps, each one")
    print("Jacobian and one evaluation; and the search's runs of lm. errors: how far standard errors are from SciPy's.")


if __name__ == "__main__":
    main()
