"""A map that starts coarse, and is run in full only near its boundaries."""

from collections.abc import Callable, Iterator
from itertools import count

import numpy as np
import scipy

from landscape.labels.mapper import BasinMapper
from landscape.results.status import LABELS
from landscape.sweep.axes import WHOLE_NUMBER_AXES, Axes
from landscape.sweep.executor import Rows
from landscape.sweep.tiles import rows_of

_MIN_CELLS = 48  # along an axis, at the start
_LONGEST_LOOK = 4  # turns, after which strides along a band stop growing
_BLANKS = {"f": np.nan, "i": 0}


def refinements(mapper: BasinMapper, title: str) -> Iterator[tuple[Axes, Rows]]:
    """The rows on ever finer lattices, and last on the plan's own axes.

    `computed` is false for each cell that only has its neighbours' label.
    """
    axes = mapper.plan.axes
    computed, rows = np.zeros(axes.shape, bool), dict[str, np.ndarray]()

    def run(wanted: np.ndarray) -> bool:
        if not len(index := np.flatnonzero(wanted & ~computed)):
            return False
        for name, part in mapper.run(Axes(axes.at(index), paired=True) if axes.values else axes, title).items():
            if name not in rows:
                rows[name] = np.full((axes.size, *part.shape[1:]), _BLANKS[part.dtype.kind], part.dtype)
            rows[name][index] = part
        computed.flat[index] = True
        return True

    strides = np.array([_first_stride(name, values) for name, values in axes.values.items()], int)
    run(_marked(axes.shape, _lattice(axes.shape, strides), True))
    while (strides > 1).any():
        coarse, strides = _lattice(axes.shape, strides), np.maximum(strides // 2, 1)
        so_far = Axes({name: values[at] for (name, values), at in zip(axes.values.items(), coarse, strict=True)})
        index = np.ravel_multi_index(np.ix_(*coarse), axes.shape).ravel()
        yield so_far, rows_of(rows | {"computed": computed.ravel()}, index)
        _subdivide(mapper, rows, computed, coarse, _lattice(axes.shape, strides), run)
    yield axes, rows | {"computed": computed.ravel()}


def _first_stride(name: str, values: np.ndarray) -> int:
    """Values are skipped only where neighbours are alike."""
    gaps = np.diff(values)
    ordered = name not in WHOLE_NUMBER_AXES and ((gaps > 0).all() or (gaps < 0).all())
    return 2 ** int(np.log2(max(len(values) / _MIN_CELLS, 1))) if ordered else 1


def _lattice(shape: tuple[int, ...], strides: np.ndarray) -> list[np.ndarray]:
    return [np.union1d(np.arange(0, size, stride), size - 1) for size, stride in zip(shape, strides, strict=True)]


def _marked(shape: tuple[int, ...], lattice: list[np.ndarray], marks: np.ndarray | bool) -> np.ndarray:
    whole = np.zeros(shape, bool)
    whole[np.ix_(*lattice)] = marks
    return whole


def _subdivide(
    mapper: BasinMapper,
    rows: Rows,
    computed: np.ndarray,
    coarse: list[np.ndarray],
    fine: list[np.ndarray],
    run: Callable[[np.ndarray], bool],
) -> None:
    """Give each new cell its coarse neighbour's label, and run those that touch another label until none is left.

    That follows a thin band to its end, once any part of it has been seen.
    """
    shape, here = computed.shape, np.ix_(*fine)
    source = np.ix_(*(old[np.searchsorted(old, new, "right") - 1] for old, new in zip(coarse, fine, strict=True)))
    status, sighting = (rows[name].reshape(shape) for name in ("status", "sighting"))
    for labels in (status, sighting):
        labels[here] = labels[source]
    reach = [3 if len(new) > len(old) else 1 for old, new in zip(coarse, fine, strict=True)]
    for turn in count():
        outcome = mapper.basins_of(sighting[here]) * len(LABELS) + status[here]
        wanted = (
            scipy.ndimage.maximum_filter(outcome, reach) != scipy.ndimage.minimum_filter(outcome, reach)
        ) & ~computed[here]
        # Each turn has a fixed cost, so a band that goes on is followed by longer strides.
        ahead = np.where(np.array(reach) > 1, 1 + 4 * np.clip(turn - 1, 0, _LONGEST_LOOK), 1)
        if not run(_marked(shape, fine, scipy.ndimage.maximum_filter(wanted, ahead.tolist()))):
            return
