"""How a kernel's arrays lie in memory: each number's values for all the runs, or for all the rows, side by side."""

import math
from typing import Any

import numpy as np

from landscape.backends.native.arrays import Axes

PADDING = 16
"""Entries after an array's last row, which the widest vector may reach."""
_CACHE_LINE = 64  # bytes


def aligned(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Zeros whose lines each start a cache line, since a vector that straddles two is twice as slow to load."""
    size = np.dtype(dtype).itemsize
    shape = (*shape[:-1], shape[-1] + -shape[-1] % (_CACHE_LINE // size))
    room = np.zeros(math.prod(shape) * size + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, room, -room.ctypes.data % _CACHE_LINE)


class Table:
    """An array that all runs share, and that is laid out for the kernels only once."""

    def __init__(self, array: np.ndarray, has_any_rows: bool) -> None:
        self.array, self.has_any_rows, self.laid_out = array, has_any_rows, dict[int | None, np.ndarray]()
        self.shape, self.dtype = array.shape, array.dtype


class Port:
    """An input or an output. Methods that lay one out also give the bytes from each of its numbers to the next."""

    def __init__(self, axes: Axes, aval: Any, level: int) -> None:
        self.dtype, self.level, self.held = aval.dtype, level, axes.held(aval.shape)
        self.long_axis = next((axis for axis, size in enumerate(aval.shape) if axes.is_long(size)), None)
        self.holds_records = axes.holds_records(aval) and not level
        size = None if self.long_axis is None else aval.shape[self.long_axis]
        self.length: Any = size
        self.symbol = list(axes.lengths).index(size) if size in axes.lengths else None

    def given(self, leaf: Any, padded: int) -> tuple[np.ndarray, int]:
        """For a tile with so many lanes in a row. The last run fills those that are spare."""
        if self.level != 1:
            array = self._shared(leaf)
            return array, array.shape[-1] * array.itemsize
        array = np.asarray(leaf, self.dtype)
        tile = array.shape[: array.ndim - len(self.held)]
        array = array.transpose(*range(len(tile), array.ndim), *range(len(tile)))
        if tile[-1] == padded:
            room = np.ascontiguousarray(array)
        else:
            room = np.empty((*array.shape[:-1], padded), self.dtype)
            room[..., : tile[-1]], room[..., tile[-1] :] = array, array[..., -1:]
        return room, math.prod(tile[:-1]) * padded * room.itemsize

    def _shared(self, leaf: Any) -> np.ndarray:
        axis, known = self.long_axis, leaf.laid_out if isinstance(leaf, Table) else {}
        if axis not in known:
            array = np.asarray(leaf.array if isinstance(leaf, Table) else leaf, self.dtype)
            if axis is None:
                known[axis] = np.ascontiguousarray(array[..., None])
            elif self.holds_records:
                known[axis] = np.append(array, np.zeros(PADDING, self.dtype))
            else:
                array = np.moveaxis(array, axis + (self.level == 2), -1)
                room = aligned((*array.shape[:-1], array.shape[-1] + PADDING), self.dtype)
                room[..., : array.shape[-1]] = array
                known[axis] = room  # only now, since another thread may read it at once
        return known[axis]

    def blank(self, tile: tuple[int, ...], lengths: list[int]) -> tuple[np.ndarray, int]:
        if self.long_axis is not None:
            tile = (*tile, (self.length if self.symbol is None else lengths[self.symbol]) + PADDING)
        return np.empty((*self.held, *tile), self.dtype), math.prod(tile) * self.dtype.itemsize

    def returned(self, array: np.ndarray, lanes: int) -> np.ndarray:
        """By run, as a view."""
        if self.long_axis is not None:
            array = array[..., :-PADDING].swapaxes(self.long_axis, -1)[..., 0]
        return array[..., :lanes].transpose(*range(len(self.held), array.ndim), *range(len(self.held)))
