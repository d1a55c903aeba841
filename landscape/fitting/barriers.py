"""Why a run that ends in the wrong well does not get out: the passes that lie between it and the best fit."""

from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr

from landscape.formulas.waves import find_offset, jointly_linear
from landscape.problems.curves import columns_of, tree_of
from landscape.problems.problem import Problem
from landscape.results import summary
from landscape.results.topology.passes import crossings

_MAX_WORK = 3e6  # rows × parameters³, beyond which the searches would take far longer than the rest of a diagnosis
_EIGEN_ROWS = 100
_COLLAPSED = 0.35  # of an amplitude's start, and of its value at the best fit

Saddles = Callable[[xr.Dataset], xr.Dataset]
"""The search for the saddles between a result's minima."""


def barrier_between(problem: Problem, run: xr.Dataset, best: xr.Dataset, saddles: Saddles) -> dict[str, Any]:
    """From the minimum of a lone run to minimum 0 of another result. It has only what could be found."""
    found: dict[str, Any] = {"well": run["minimum_loss"].item()}
    size = int(problem.is_free.sum())
    if ((problem.points or 0) + _EIGEN_ROWS) * size**3 > _MAX_WORK:
        return found
    names = ["minimum_params", "minimum_loss"]
    both = xr.concat([run[names], best[names].isel(minimum=[0])], "minimum").assign_coords(minimum=[0, 1])
    links = saddles(best.drop_dims("minimum").assign(both))
    joins, losses = links["saddle_joins"].values, links["saddle_loss"].values
    if len(out := np.flatnonzero((joins == 0).sum(axis=1) == 1)):
        found["rim"] = losses[out[0]].item()
    if (highest := links["pass_saddle"].values[0, 1]) >= 0:
        way = crossings(links["pass_saddle"].values, joins, 0, 1)
        params = dict(
            zip(problem.layout.names, summary.rounded_off(links, "saddle_params")[highest].tolist(), strict=True)
        )
        found |= {"pass": losses[highest].item(), "pass_params": params, "saddles": len(way)}
        found["barrier"] = found["pass"] - found["well"]
    return found


def collapsed(
    problem: Problem, start: dict[str, float], end: dict[str, float], best: dict[str, float]
) -> dict[str, Any]:
    """The factors of a formula's terms that a run has shrunk far below what the best fit needs, from and to."""
    if (tree := tree_of(problem.loss)) is None:
        return {}
    offset = find_offset(tree, problem.fixed | columns_of(problem).keys())
    factors = jointly_linear(tree, [name for name in best if name not in (*problem.fixed, offset)])
    return {
        name: [start[name], end[name]]
        for name in factors
        if abs(end[name]) < _COLLAPSED * min(abs(start[name]), abs(best[name]))
    }


def in_words(why: dict[str, Any]) -> list[str]:
    lines = [
        f"The amplitude {name} collapsed, from {start:.3g} to {end:.3g}: while its term fits badly, the quickest "
        "way down is to shrink it, and the slopes of the term's other parameters shrink with it."
        for name, (start, end) in why.get("collapsed", {}).items()
    ]
    if "rim" in why:
        lines.append(f"The well is {why['rim'] - why['well']:.3g} deep, up to the lowest way out that was found.")
    if "pass" in why:
        saddles = f"{why['saddles']} saddle{'s' * (why['saddles'] > 1)}"
        lines.append(
            f"The barrier to the best fit is {why['barrier']:.3g}: the lowest way that was found crosses {saddles}, "
            f"and climbs to a loss of {why['pass']:.6g}, at {summary.assignments(why['pass_params'].items())}."
        )
    return lines
