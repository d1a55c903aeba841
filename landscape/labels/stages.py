"""Mapping a plan's own axes, and starting again at a lower rate if the automatic one was too high."""

from collections import deque
from collections.abc import Iterator

from landscape.labels.labeller import Labeller
from landscape.labels.mapper import BasinMapper
from landscape.labels.refine import refinements
from landscape.sweep.axes import Axes
from landscape.sweep.execution import Execution
from landscape.sweep.executor import Rows

ATTEMPTS = 4  # each costs a whole sweep


def map_in_stages(
    labeller: Labeller, execution: Execution, title: str, refine: bool
) -> Iterator[tuple[BasinMapper, Axes, Rows]]:
    """Yield each stage on the way. Only a refined map has more than one."""
    whole = labeller.plan.axes
    for tries_left in reversed(range(ATTEMPTS)):
        mapper = BasinMapper(labeller, execution)
        for axes, rows in refinements(mapper, title) if refine else [(whole, mapper.run(whole, title))]:
            if tries_left and mapper.rate_was_too_high:
                break
            yield mapper, axes, rows
        else:
            return
        labeller = labeller.holding(mapper.extremes.sharpest_not_held)


def map_basins(
    labeller: Labeller, execution: Execution, title: str = "Mapping", refine: bool = False
) -> tuple[BasinMapper, Rows]:
    [(mapper, _, rows)] = deque(map_in_stages(labeller, execution, title, refine), maxlen=1)
    return mapper, rows
