"""What a user needs to act on a map: errors, periods, aliases, safe starts and restarts."""

import math
from typing import Any

import numpy as np
import xarray as xr

from landscape.fitting.fits import best_fit
from landscape.fitting.frequencies import scannable_waves, window
from landscape.fitting.residuals import dominant_rows, fitted, has_uneven_noise, is_plainly_not_noise
from landscape.fitting.safe_starts import REACH, safe_intervals
from landscape.fitting.uncertainty.covariance import covariance_at, is_moving
from landscape.labels.mapper import BasinMapper
from landscape.problems.curves import columns_of, is_curve, misfit_of, name_rows
from landscape.problems.problem import Problem
from landscape.results import schema, scores
from landscape.results.boxes import pieces
from landscape.results.schema import ARRIVED
from landscape.results.shares import wilson_interval

CHANCE = 0.99  # with which the restarts are to find the best fit
DETAILED = 30
"""How many of the best minima get errors and are checked for being aliases."""
_MAX_SAFE_INTERVALS = 12  # each takes hundreds of runs
_TIED = 6.0  # in χ², which is odds of 20 to 1
_SAME_WELL = 0.7  # of a well's width


def with_report(
    result: xr.Dataset, mapper: BasinMapper, absolute_sigma: bool = False, of_starts: bool = True
) -> xr.Dataset:
    """There is none where the loss or the optimiser changes from run to run, for then there is no one best fit.

    The restarts and the safe starts are the part `of_starts`.
    """
    problem, settings = mapper.plan.problem, schema.settings(result)
    if schema.tuned_axes(result) or any(map(problem.is_held, settings["axes"])):
        return result
    record: dict[str, Any] = {"chance": CHANCE, "restarts": None, "reach": REACH, "runaway": _runaway(result, mapper)}
    if result.sizes["minimum"]:
        record["restarts"] = _restarts(result) if of_starts else None
        loose = np.zeros(result["minimum_params"].shape, bool)
        loose[:, mapper.plan.free] = mapper.found.loose
        result = result.assign(minimum_loose=(("minimum", "parameter"), loose))
        if of_starts and len(mapper.plan.free) <= _MAX_SAFE_INTERVALS:
            ends = safe_intervals(mapper, result["minimum_params"].values[0])
            result = result.assign({name: ("parameter", values) for name, values in ends.items()})
        if is_curve(problem):
            result, record = _with_curve(result, problem, absolute_sigma), record | _of_the_residuals(result, problem)
    return schema.with_settings(result, {"report": record})


def _runaway(result: xr.Dataset, mapper: BasinMapper) -> dict[str, Any] | None:
    """The runaway that does better than every minimum, if there is one."""
    (loss, point), plan = mapper.extremes.runaway, mapper.plan
    best = min(
        result["minimum_loss"].values.min(initial=np.inf), mapper.extremes.lowest[0] + ARRIVED * plan.scales.loss
    )
    if not loss < best - plan.tie(best):
        return None
    ends = (piece["final_loss"].values for piece in pieces(result))
    further = min(
        each.min(initial=loss, where=each > loss - ARRIVED * plan.scales.loss) for each in ends
    )  # down the same valley
    return {
        "loss": float(further),
        "params": dict(zip(plan.problem.layout.names, point, strict=True)),
    }


def _restarts(result: xr.Dataset) -> int | None:
    """From the least share that the runs leave likely, so that the promised chance holds."""
    sample, runs = schema.settings(result).get("search", {}).get("sample", {}), result["status"].size
    if "sampled" in result:
        best = scores.reaches_best(result).values[result["sampled"].values]
        reached, runs = best.sum(), best.size
    else:  # from the table, since the runs may be in a store
        losses = result["minimum_loss"]
        reached = round(
            result["minimum_share"][scores.is_as_good(result, losses, scores.lowest_known(result))].sum().item() * runs
        )
    if not reached:
        return None
    if sample.get("kind") == "scan":
        share = max(reached - 1, 0.5) / sample["of"]
    else:
        share = float(wilson_interval(np.array(reached / runs), runs)[0]) if "start" in result.dims else reached / runs
    return 1 if share >= CHANCE else math.ceil(math.log(1 - CHANCE) / math.log1p(-share))


def _of_the_residuals(result: xr.Dataset, problem: Problem) -> dict[str, Any]:
    fit = fitted(problem, result["minimum_params"].values[0])
    record: dict[str, Any] = {"patterned": is_plainly_not_noise(problem, fit), "uneven": has_uneven_noise(problem, fit)}
    rows, share = dominant_rows(problem, fit)
    if share and misfit_of(problem.loss).is_squares:
        named = {"rows": rows[:DETAILED].tolist(), "text": name_rows(problem, rows)}
        record["dominant"] = {"count": len(rows), "share": share, **named}
    return record


def _with_curve(result: xr.Dataset, problem: Problem, absolute_sigma: bool) -> xr.Dataset:
    params, waves = result["minimum_params"].values, scannable_waves(problem)
    if problem.penalty is None:  # with one, the fit is biased and its scatter says little
        errors, spreads = (
            np.full(params.shape, np.nan),
            [covariance_at(problem, p, absolute_sigma) for p in params[:DETAILED]],
        )
        errors[:DETAILED] = np.where(is_moving(problem, params[:DETAILED]), [item.errors for item in spreads], np.nan)
        errors[:DETAILED][result["minimum_loose"].values[:DETAILED]] = np.inf
        errors[result["minimum_kink"].values & (not misfit_of(problem.loss).has_kinks)] = np.nan
        ties = _ties(result, len(problem.data[1]) / max(float(spreads[0].dispersion), 1e-300))
        result = result.assign(minimum_errors=(("minimum", "parameter"), errors), minimum_tied=("minimum", ties))
    period = None
    if waves:
        values = dict(zip(problem.layout.names, params.T, strict=True))
        with np.errstate(all="ignore"):
            omegas = np.column_stack([np.abs(wave.omega(values)) for wave in waves])
            periods = 2 * np.pi / omegas
        result = result.assign(
            minimum_period=(("minimum", "wave"), periods),
            minimum_alias_of=("minimum", _aliases(columns_of(problem)["x"], omegas)),
        ).assign_coords(wave=[wave.frequency for wave in waves])
        period = periods[0, 0] if len(waves) == 1 and periods[0, 0] < np.ptp(columns_of(problem)["x"]) else None
    return result if problem.ranges else result.assign(best_fit(problem, result["minimum_params"][0], period))


@np.errstate(over="ignore")
def _ties(result: xr.Dataset, to_chi_squared: float) -> np.ndarray:
    """Which other minima fit nearly as well as the first."""
    losses = result["minimum_loss"].values
    is_close = (losses - losses[0]) * to_chi_squared < _TIED
    return (is_close | scores.is_as_good(result, result["minimum_loss"], losses[0]).values) & (
        np.arange(len(losses)) > 0
    )


def _aliases(x: np.ndarray, omegas: np.ndarray) -> np.ndarray:
    """For each minimum, the best one whose frequencies look like its own at these points, or −1."""
    alias_of, well = np.full(len(omegas), -1, np.int32), 2 * np.pi / np.ptp(x)
    x = x[np.random.default_rng(0).permutation(len(x))[:2000]]
    alike = np.clip(3 / np.sqrt(len(x)), 0.4, 0.9)  # above a side lobe, and above chance
    ordered = np.sort(np.nan_to_num(omegas[:DETAILED], posinf=0), axis=1)
    for index, own in enumerate(ordered):
        for better in np.flatnonzero(alias_of[:index] < 0):
            gaps = np.stack([np.abs(own[:, None] - ordered[better]), own[:, None] + ordered[better]])
            same = (gaps[0] < _SAME_WELL * well).any(axis=1)
            echo = ((window(x, gaps) > alike) & (gaps > _SAME_WELL * well)).any(axis=(0, 2))
            if (same | echo).all() and not same.all():
                alias_of[index] = better
                break
    return alias_of
