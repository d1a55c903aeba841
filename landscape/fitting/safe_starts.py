"""How far each parameter can start from the best fit, with the others on it, and still get there."""

import numpy as np

from landscape.labels.mapper import BasinMapper
from landscape.planning.scales import measure_scales
from landscape.problems.curves import structure_of
from landscape.results.schema import axis_for
from landscape.sweep.axes import Axes

REACH = 1000
"""How far a start is tried, in the parameter's own units, unless ten times its size is further."""
_CHECKS = 200  # starts, spread evenly, with which each side is checked for holes
_WORK = 3e4  # starts at a time for each side × rows of data
_FIRST_DISTANCE = 0.03  # units, within which no start should fail
_MIN_INTERVAL = 1e-3  # units. With a hole nearer than this, no start is called safe


def safe_intervals(mapper: BasinMapper, best: np.ndarray) -> dict[str, np.ndarray]:
    """The ends of the safe starts, and of those tried. They are infinite if none failed, and NaN if none worked."""
    plan, free = mapper.plan, mapper.plan.free
    trials, centre = (
        BasinMapper(mapper.labeller.seeking(mapper.found.loss[0]), mapper.execution.local),
        plan.centring.to_centred(best),
    )
    lanes = 1 if plan.evaluator.objective.has_solver else int(np.clip(_WORK / (plan.problem.points or 1), 1, 15))
    sides = np.repeat([[-1], [1]], len(free), axis=1).ravel()
    index, unit = np.tile(free, 2), np.tile(measure_scales(plan.evaluator, centre[None], rescale=False).unit, 2)
    room = np.abs(plan.problem.limits[:, free].ravel() - best[index])

    reach = np.minimum(room, np.maximum(REACH * unit, 10 * np.abs(best[index])))
    values = dict(zip(plan.problem.layout.names, best, strict=True))
    for wave in structure_of(plan.problem).shiftable_waves:  # half a turn each way is every phase
        reach[index == plan.problem.index_of(str(wave.phase))] = np.nan_to_num(abs(wave.turn(values)) / 2)

    def arrive(lines: np.ndarray, distances: np.ndarray) -> np.ndarray:
        points = np.tile(centre, (*distances.shape, 1))
        points[np.arange(len(lines)), :, index[lines]] += sides[lines, None] * distances
        raw = np.clip(plan.centring.to_raw(points).reshape(-1, len(centre)), *plan.problem.limits)
        sighting = trials.run(
            Axes({axis_for(plan.problem.layout.names[i]): raw[:, i] for i in free}, paired=True), "Testing starts"
        )["sighting"]
        reached = np.append(trials.found.loss, np.inf)[trials.basins_of(sighting)]
        return (reached <= mapper.found.loss[0] + plan.tie(mapper.found.loss[0])).reshape(distances.shape)

    works, fails = np.zeros(len(index)), np.full(len(index), np.inf)

    def narrow(lines: np.ndarray, distances: np.ndarray) -> None:
        failed = np.logical_or.accumulate(~arrive(lines, distances), axis=1)
        works[lines] = np.where(failed, works[lines, None], distances).max(axis=1)
        fails[lines] = np.where(failed, distances, fails[lines, None]).min(axis=1)

    ladder = np.geomspace(np.minimum(_FIRST_DISTANCE * unit, reach) + 1e-300, reach + 1e-300, 8 + 3 * lanes, axis=1)
    for rungs in np.array_split(ladder, 1 if lanes > 4 else 4, axis=1):
        if len(lines := np.flatnonzero(np.isinf(fails) & (works < reach))):
            narrow(lines, rungs[lines])
    for _ in range(3 if lanes > 8 else 4):
        if len(lines := np.flatnonzero(np.isfinite(fails))):
            narrow(lines, np.linspace(works[lines], fails[lines], lanes + 2, axis=1)[:, 1:-1])

    # Where failures come in patches, there are finer ones between the starts that were tried. So keep well clear.
    count, lines = _CHECKS if lanes > 8 else 2 * lanes, np.flatnonzero(works > 0)
    while len(lines):
        distances = np.outer(works[lines], np.arange(1, count + 1) / (count + 0.5))
        holes = np.where(arrive(lines, distances), np.inf, distances).min(axis=1)
        lines, holes = lines[np.isfinite(holes)], holes[np.isfinite(holes)]
        works[lines], fails[lines] = np.where(holes > _MIN_INTERVAL * unit[lines], holes / 2, 0), holes
        lines = lines[works[lines] > 0]

    ends = np.full((2, 2, len(best)), np.nan)
    if works.any():
        safe = np.where(np.isinf(fails) & (np.isinf(room) | (reach == room)), room, works)
        ends[:, :, free] = (best[index] + sides * np.stack([safe, reach])).reshape(2, 2, -1)
    names = ("safe_low", "safe_high", "tried_low", "tried_high")
    return dict(zip(names, np.clip(ends, *plan.problem.limits).reshape(4, -1), strict=True))
