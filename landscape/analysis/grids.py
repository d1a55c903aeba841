"""The loss over parameters, as a slice or as a profile."""

import numpy as np
import xarray as xr

from landscape.analysis.plan import MOST_FREE_PARAMETERS
from landscape.analysis.profiles import profile_over
from landscape.analysis.quadratics import linear_axes, quadratic_grid
from landscape.analysis.starts import GivenAxes, checked_axes, points_at, sweep_settings
from landscape.axes import check_memory
from landscape.errors import InputError
from landscape.problems.defaults import SIDE
from landscape.problems.problem import Problem
from landscape.results.schema import stamped
from landscape.sweep.executor import Execution, gather, sweep
from landscape.sweep.surface import Surface

_CELLS_FOR_TABLES = 2000  # fewer are evaluated in less time than tables take to build


def grid(
    problem: Problem,
    axes: GivenAxes = None,
    *,
    profile: bool = False,
    block_size: int | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> xr.Dataset:
    """The loss at each point of the axes, in float64. A dict stands for its product, and a DataFrame for its rows.

    The other parameters keep their start values. With `profile`, the loss is minimised over those that are not fixed.

    >>> import landscape as ls
    >>> ls.grid(ls.sinusoid(), {"a": [0, 1]}).loss.values.round(4).tolist()
    [0.4775, 0.0]
    >>> ls.grid(ls.sinusoid().start_at(c=2), {"b": [1]}, profile=True).loss.values.round(4).tolist()
    [0.0]
    """
    execution = Execution(block_size, threads, progress)
    points = checked_axes(problem, axes, SIDE // 2 if profile else SIDE)
    for name in points.values:
        problem.index_of(name)
    settings = sweep_settings(problem, points)
    hidden = [name for name in problem.layout.names if name not in problem.fixed and name not in points.values]
    if profile and hidden:
        if len(hidden) > MOST_FREE_PARAMETERS:
            raise InputError(f"A profile takes up to {MOST_FREE_PARAMETERS} free parameters, not {len(hidden):,}.")
        check_memory(points.size, 8 * (4 * problem.layout.size + 3))
        result = points.dataset(profile_over(problem, points, execution))
        return stamped(
            result.assign_coords(parameter=list(problem.layout.names)), "grid", settings | {"profiled": hidden}
        )

    check_memory(points.size, 24 if problem.penalty else 8)
    surface = Surface.of(problem, points.size)
    if points.size >= _CELLS_FOR_TABLES and surface.objective.harmonic:
        surface = surface.tabulated(points_at(problem, points.sample(64), 64))
    if linear := linear_axes(surface, points):
        return stamped(quadratic_grid(problem, points, linear, execution), "grid", settings)

    def job(index: np.ndarray) -> dict[str, np.ndarray]:
        return surface.loss_parts(points_at(problem, points.at(index), len(index)))

    bytes_each = 8 * (2 * problem.layout.size + 4)
    blocks = sweep(job, points, execution, tile=surface.loss_tile, bytes_each=bytes_each, title="Evaluating")
    return stamped(points.dataset(gather(blocks, points.size)), "grid", settings)
