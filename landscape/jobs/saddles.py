"""The saddles between a problem's minima, and the lowest pass between each two."""

from typing import Any

import numpy as np
import xarray as xr

from landscape.errors import InputError, option, whole_number
from landscape.formulas.simplest import simplest_form
from landscape.jobs.backdrop import Trails, backdrop_for
from landscape.jobs.basins import basins
from landscape.jobs.given_minima import check_belongs, flow_labeller, sampled_starts, searched_fit, settled
from landscape.labels.labeller import Labeller
from landscape.labels.mapper import BasinMapper
from landscape.problems.curves import is_curve, structure_of
from landscape.problems.problem import Problem
from landscape.results import schema
from landscape.results.identify import CandidateMinima
from landscape.results.kinds import SADDLES
from landscape.results.settings import Settings
from landscape.results.topology import passes
from landscape.sweep.execution import Execution
from landscape.sweep.minimise import trace_flow
from landscape.topology.network import Network
from landscape.topology.saddles import sides

MAX_MINIMA = 2000  # the table of passes grows as their square
MAX_GIVEN, NEW = 256, 32
"""By default, so many of the given minima are searched round, and so many more."""
_SEARCHES, MAX_SEARCHES = 24, 10_000  # round each minimum
_STEPS_ON_A_SIDE = 24
_IN_SIGHT = 3  # times a saddle's size, for which a flow that finds no minimum is shown
_MAX_PROFILED, _MAX_SLICED = 4, 12  # free parameters
_MAX_IN_VIEW = 12  # minima, where the plane is only a part of the space
_EMPTY = {"f": np.nan, "b": False, "i": -1}  # for what only a sweep or a report could say of a new minimum


def saddles(
    problem: Problem,
    minima: xr.Dataset | None = None,
    *,
    limit: int | None = None,
    searches: int | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> xr.Dataset:
    """Find the saddles between minima, what each joins, and the lowest pass between any two minima.

    It is a search and not a proof: a pass that it has missed can only be lower than the one that it gives.

    Args:
        problem: As for `basins`.
        minima: Any labelled result of this problem. By default, that of `basins(problem)`.
        limit: The most minima to search round: first those given, and then those that are met on the way. By default
            it is the number given, up to 256, and 32 more.
        searches: How many begin round each minimum. By default 24, or one for each free parameter if that is more.
        threads, progress: As for `basins`.

    Returns:
        A Dataset with the given `minimum_*` variables, and after them any minima that are new. `saddle_params`,
        `saddle_loss` and `saddle_joins` are in ascending loss. `pass_loss` is the highest loss on the lowest way
        between two minima, and is infinite where none was found.

    >>> import landscape as ls
    >>> links = ls.saddles(ls.open_problem("muller-brown"))
    >>> links.saddle_loss.values.round(2).tolist(), links.pass_loss.values[0].round(2).tolist()
    ([-72.25, -40.66], [-146.7, -40.66, -40.66])
    """
    execution = Execution(threads=threads, progress=progress)
    limit = None if limit is None else whole_number(option("limit"), limit, 1, MAX_MINIMA)
    searches = None if searches is None else whole_number(option("searches"), searches, 1, MAX_SEARCHES)
    if minima is None:
        minima = basins(problem, report=False, threads=threads, progress=progress)
    check_belongs(problem, minima)
    labeller, links = links_between(problem, minima, execution, limit, searches)
    settings = schema.settings(links)
    if (drawn := _backdrop(labeller, links, settings, execution)) is None:
        return links
    return schema.with_settings(links.assign(backdrop=drawn[0]), {"backdrop": drawn[1]})


def links_between(
    problem: Problem, minima: xr.Dataset, execution: Execution, limit: int | None = None, searches: int | None = None
) -> tuple[Labeller, xr.Dataset]:
    """The result of `saddles`, with no backdrop."""
    if (given := minima.sizes["minimum"]) > MAX_MINIMA:
        raise InputError(
            f"The result has {given:,} minima, and passes are found between up to {MAX_MINIMA:,}. Map a smaller range."
        )
    starts = sampled_starts(problem, minima)
    labeller = flow_labeller(problem, starts, searched_fit(minima))
    network, limit = Network(labeller, execution, settled(labeller, minima)), limit or min(given, MAX_GIVEN) + NEW
    searches = searches or max(_SEARCHES, len(labeller.plan.free))
    network.grow(labeller.plan.centring.to_centred(starts), searches, limit)

    result = _saddles_table(labeller, network)
    result = result.merge(_minima_table(labeller, network, minima), compat="override", join="exact")
    highest = passes.highest_saddles(result.sizes["minimum"], result["saddle_joins"].values)
    heights = np.append(result["saddle_loss"].values, np.inf)[highest]
    np.fill_diagonal(heights, result["minimum_loss"].values)
    pairs = ("minimum", "to_minimum")
    result = result.assign(pass_loss=(pairs, heights), pass_saddle=(pairs, highest))
    result = result.assign_coords(to_minimum=result["minimum"].values)

    lowest = {"on_kink": network.lowest_kink, "on_ridge": network.lowest_ridge}
    record: dict[str, float] = {"given": given, "limit": limit, "searches": network.searches}
    record |= {name: float(loss) for name, loss in lowest.items() if np.isfinite(loss)}
    settings = Settings(**{**schema.settings(minima), "saddles": record})
    settings.pop("backdrop", None)
    return labeller, schema.stamped(result, SADDLES, settings)


def _saddles_table(labeller: Labeller, network: Network) -> xr.Dataset:
    """Each in its simplest form, with the flow down both sides of that very copy."""
    plan, size = labeller.plan, labeller.plan.problem.layout.size
    found = network.saddles.point[np.lexsort([*network.saddles.point.T[::-1], network.saddles.loss])]
    params = simplest_form(structure_of(plan.problem), plan.centring, found, plan.scales.loss)
    points = plan.centring.to_centred(params)
    joins, ways = np.zeros((0, 2), np.int32), np.zeros((0, 2, _STEPS_ON_A_SIDE, size))
    if len(points):
        flows = trace_flow(plan.evaluator, np.concatenate(sides(labeller, points)), plan.scales)
        joins = network.reached_from(flows[:, -1]).astype(np.int32)
        flows = np.hstack([np.repeat(points, 2, axis=0)[:, None], flows])
        ways = np.array([_evenly(labeller, flow, bool(end >= 0)) for flow, end in zip(flows, joins, strict=True)])
        joins, ways = joins.reshape(-1, 2), ways.reshape(-1, 2, _STEPS_ON_A_SIDE, size)
    # A point between two late steps can lie up the wall of a curved valley, and gives way to the one before it.
    down, losses = ("saddle", "side", "flow_step"), plan.evaluator.losses(ways)
    kept = np.maximum.accumulate(np.arange(_STEPS_ON_A_SIDE) * (losses <= np.fmin.accumulate(losses, axis=2)), axis=2)
    ways, losses = np.take_along_axis(ways, kept[..., None], axis=2), np.take_along_axis(losses, kept, axis=2)
    order = np.argsort(losses[:, 0, 0], kind="stable")
    variables = {
        "saddle_params": (("saddle", "parameter"), params[order]),
        "saddle_loss": ("saddle", losses[order, 0, 0]),
        "saddle_joins": (("saddle", "side"), joins[order]),
        "flow_params": ((*down, "parameter"), plan.centring.to_raw(ways[order])),
        "flow_loss": (down, losses[order]),
        "flow_distance": (down, _distances(labeller, ways[order])),
    }
    return xr.Dataset(variables, {"saddle": np.arange(len(params))})


def _distances(labeller: Labeller, ways: np.ndarray) -> np.ndarray:
    moves = np.diff(ways, axis=-2, prepend=ways[..., :1, :])[..., labeller.plan.free]
    return np.linalg.norm(moves / labeller.plan.scales.metric, axis=-1).cumsum(axis=-1)


def _evenly(labeller: Labeller, flow: np.ndarray, arrives: bool) -> np.ndarray:
    plan, distance = labeller.plan, _distances(labeller, flow)
    reach = _IN_SIGHT * np.linalg.norm(plan.evaluator.size_of(plan.scales, flow[:1]) / plan.scales.metric)
    wanted = np.linspace(0, distance[-1] if arrives else min(distance[-1], reach), _STEPS_ON_A_SIDE)
    return np.column_stack([np.interp(wanted, distance, column) for column in flow.T])


def _minima_table(labeller: Labeller, network: Network, given: xr.Dataset) -> xr.Dataset:
    names = [str(name) for name in given.data_vars if str(name).startswith("minimum_") and name != "minimum_searched"]
    table = given[names].reset_coords(drop=True).load().drop_encoding().drop_attrs(deep=False)
    count, total = table.sizes["minimum"], len(network.searched)
    fills = {name: 0 if "share" in name else _EMPTY[table[name].dtype.kind] for name in names}
    table = table.assign_coords(minimum=np.arange(count)).reindex(minimum=np.arange(total), fill_value=fills)
    if total > count:
        point, loss, loose = (
            column[count:] for column in (network.minima.point, network.minima.loss, network.minima.loose)
        )
        new = BasinMapper(labeller, Execution()).table_of(CandidateMinima(point, point, loss, loose, loss))
        for name in new.keys() & table.keys():
            table[name].values[count:] = new[name].values
        if "minimum_colour" in table:
            table["minimum_colour"].values[count:] = table["minimum_colour"].values.max() + 1 + np.arange(total - count)
    return table.assign(minimum_searched=("minimum", network.searched))


def _backdrop(
    labeller: Labeller, result: xr.Dataset, settings: Settings, execution: Execution
) -> tuple[xr.DataArray, dict[str, Any]] | None:
    """Around the given minima, where a plane can show the landscape: for two parameters, or a small curve."""
    plan, joins, given = labeller.plan, result["saddle_joins"].values, settings["saddles"]["given"]
    is_whole = len(plan.free) <= 2
    if not given or not (is_whole or (is_curve(plan.problem) and len(plan.free) <= _MAX_SLICED)):
        return None
    minima, flows = result["minimum_params"].values[:given], result["flow_params"].values
    places = plan.centring.to_centred(minima)[:, plan.free] / plan.scales.unit
    gaps = np.linalg.norm(places - places[0], axis=1)
    shown = np.argsort(gaps, kind="stable")[: None if is_whole else _MAX_IN_VIEW]
    is_shown = (joins >= 0) & np.isin(joins, shown).any(axis=1, keepdims=True)
    paths = np.vstack([np.repeat(minima[shown, None], flows.shape[2], axis=1), flows[is_shown, ::-1]])
    trails = Trails(paths, np.zeros(len(paths), bool), np.arange(len(paths)), settings["axes"])
    is_profile = 2 < len(plan.free) <= _MAX_PROFILED
    return backdrop_for(plan, trails, {}, is_profile, execution, coarser=3 if is_profile else 1)
