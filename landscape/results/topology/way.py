"""The lowest way from one minimum to another, over the saddles between them."""

import numpy as np
import xarray as xr

from landscape.errors import InputError, whole_number
from landscape.results import schema
from landscape.results.kinds import WAY, kind_of
from landscape.results.topology.passes import crossings


def lowest_way(links: xr.Dataset, start: int, end: int) -> xr.Dataset:
    """The way over the lowest pass between two minima: up the gradient flow to each saddle, and down its other side.

    Args:
        links: A result of `saddles`.
        start, end: The numbers of two minima.

    Returns:
        A Dataset with `way_params`, `way_loss` and `way_distance` at each point, the `way_saddles` that are crossed,
        and the `way_minima` that are visited. At a minimum, the way may go on from a copy of it.

    >>> import landscape as ls
    >>> way = ls.lowest_way(ls.saddles(ls.open_problem("muller-brown")), 1, 0)
    >>> way.way_minima.values.tolist(), way.way_loss.values.max().round(2).item()
    ([1, 2, 0], -40.66)
    """
    schema.check(links)
    if "pass_saddle" not in links:
        raise InputError(f"A way needs a result of saddles, and not {kind_of(links).noun}.")
    if (count := links.sizes["minimum"]) < 2:
        raise InputError(f"A way needs two minima, and the result has {count}.")
    start, end = (whole_number("A minimum's number", number, 0, count - 1) for number in (start, end))
    if start == end:
        raise InputError(f"A way needs two different minima, and both are {start}.")
    if links["pass_saddle"].values[start, end] < 0:
        raise InputError(f"No way was found from minimum {start} to minimum {end}.")
    joins = links["saddle_joins"].values
    saddles, sides = np.array(crossings(links["pass_saddle"].values, joins, start, end)).T

    def over(name: str) -> np.ndarray:
        """By saddle, up one side and down the other."""
        flows = links[name].values
        return np.concatenate([flows[saddles, sides, ::-1], flows[saddles, 1 - sides, 1:]], axis=1)

    distance = np.abs(np.diff(over("flow_distance"), axis=1, prepend=over("flow_distance")[:, :1])).cumsum()
    variables = {
        "way_params": (("way_step", "parameter"), np.concatenate(over("flow_params"))),
        "way_loss": ("way_step", over("flow_loss").ravel()),
        "way_distance": ("way_step", distance),
        "way_saddles": ("crossed", saddles),
        "way_minima": ("visited", np.array([start, *joins[saddles, 1 - sides].tolist()])),
    }
    minima = links[[name for name in links.data_vars if str(name).startswith("minimum_")]]
    return schema.stamped(minima.assign(variables), WAY, schema.settings(links))
