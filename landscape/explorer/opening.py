"""Where the page begins, when the user has not said."""

from collections.abc import Mapping

import numpy as np
import xarray as xr

import landscape as ls
from landscape.explorer.view import CELLS
from landscape.fitting.default_axes import frequencies_to_scan
from landscape.fitting.frequencies import STARTS_PER_WELL
from landscape.problems.curves import columns_of, waves_of
from landscape.results import schema

_WELLS_EACH_SIDE = 8


def around_best_fit(problem: ls.Problem, search: xr.Dataset) -> tuple[ls.Problem, Mapping[str, np.ndarray]]:
    """Two axes around a search's best fit, and the problem with its other unset parameters starting there.

    A wave's phase stays unset, since no one value of it suits every frequency.
    """
    if not search.sizes["minimum"]:
        return problem, {}
    best = dict(zip(problem.layout.names, search["minimum_params"].values[0].tolist(), strict=True))
    units = schema.settings(search)["descent"]["units"]
    waves = [wave for wave in waves_of(problem) if wave.frequency and "x" in columns_of(problem)]
    phases, amplitudes = {wave.phase for wave in waves}, {wave.amplitude for wave in waves}
    ranked = [name for wave in waves[:1] for name in (wave.frequency, wave.amplitude) if name]
    ranked += [schema.axis_names(search)[place] for place in (1, 0) if place < len(schema.axis_names(search))]
    chosen = [name for name in dict.fromkeys([*ranked, *units]) if name in units and schema.axis_for(name) == name][
        1::-1
    ]

    def around(name: str) -> np.ndarray:
        value = best[name]
        if abs(value) > 1e-3 * units[name]:
            # Models tend to be singular at zero, so the range stops short of it.
            low, high = sorted([0.05 * value, (2 if name in amplitudes else 4) * value])
        else:
            low, high = -3 * units[name], 3 * units[name]
        if (wells := frequencies_to_scan(problem, name, low, high) / STARTS_PER_WELL) > 2 * _WELLS_EACH_SIDE:
            reach = _WELLS_EACH_SIDE * (high - low) / wells
            low, high = max(low, value - reach), min(high, value + reach)
        digits = 2 - int(np.floor(np.log10(high - low)))
        low, high = np.clip(np.round([low, high], digits), *problem.limits[:, problem.index_of(name)])
        return np.linspace(low, high, CELLS)

    started = problem.start_at({name: best[name] for name in problem.unset - phases - problem.fixed})
    return started, {name: around(name) for name in chosen}
