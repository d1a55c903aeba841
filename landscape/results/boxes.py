"""An array cut into boxes: the blocks of a stored sweep, and the pieces in which a large result is read."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xarray as xr

from landscape.results import schema

PIECE = 2**20
"""The most runs that are read at once."""


@dataclass(frozen=True)
class Boxes:
    shape: tuple[int, ...]
    sides: tuple[int, ...]

    @staticmethod
    def within(shape: tuple[int, ...], most: int, split_first: Collection[int] = ()) -> Boxes:
        """Nearly equal boxes of up to `most` cells, as square as they can be.

        >>> Boxes.within((1000, 300), 16384).sides
        (143, 100)
        """
        sides = list(shape)
        while math.prod(sides) > most:
            axis = next((axis for axis in split_first if sides[axis] > 1), sides.index(max(sides)))
            sides[axis] = math.ceil(shape[axis] / math.ceil(shape[axis] / (sides[axis] - 1)))
        return Boxes(shape, tuple(sides))

    @cached_property
    def counts(self) -> tuple[int, ...]:
        return tuple(math.ceil(length / side) for length, side in zip(self.shape, self.sides, strict=True))

    def __len__(self) -> int:
        return math.prod(self.counts)

    def place(self, number: int) -> tuple[int, ...]:
        return tuple(map(int, np.unravel_index(number, self.counts)))

    def region(self, number: int) -> tuple[slice, ...]:
        parts = zip(self.place(number), self.sides, self.shape, strict=True)
        return tuple(slice(at * side, min((at + 1) * side, length)) for at, side, length in parts)

    def shape_of(self, number: int) -> tuple[int, ...]:
        return tuple(part.stop - part.start for part in self.region(number))

    def size_of(self, number: int) -> int:
        return math.prod(self.shape_of(number))

    def index(self, number: int) -> np.ndarray:
        """The flat indices of a box's cells."""
        return np.ravel_multi_index(np.ogrid[self.region(number)], self.shape).ravel()


def pieces(result: xr.Dataset, in_order: bool = False) -> Iterator[xr.Dataset]:
    """The result in parts that fit in memory: whole chunks of a store, or else stretches of its runs in order."""
    runs = schema.per_run(result)
    if runs.size <= PIECE:
        yield result
        return
    chunks = {} if in_order else runs.encoding.get("preferred_chunks", {})
    sides = [chunks.get(name, 1) for name in runs.dims]
    for axis in reversed(range(runs.ndim)):
        sides[axis] = min(runs.shape[axis], sides[axis] * max(PIECE // math.prod(sides), 1))
        if sides[axis] < runs.shape[axis]:
            break
    boxes = Boxes(runs.shape, tuple(sides))
    for number in range(len(boxes)):
        yield result.isel(dict(zip(runs.dims, boxes.region(number), strict=True)))


def is_out_of_core(result: xr.Dataset) -> bool:
    """Whether the result is large and still in its store, so that nothing should read all of it unasked."""
    return (
        any("preferred_chunks" in item.encoding for item in result.data_vars.values())
        and (runs := schema.per_run(result)).size > PIECE
        and "preferred_chunks" in runs.encoding
    )


def lowest_cell(result: xr.Dataset) -> xr.Dataset | None:
    """The first point of a grid at which its loss is lowest, or None if that is nowhere finite."""
    best, least = None, math.inf
    for piece in pieces(result, in_order=not is_out_of_core(result)):
        loss = piece["loss"].values
        loss = np.where(np.isfinite(loss), loss, np.inf)
        if loss.min() < least:
            least, best = (
                loss.min(),
                piece.isel(dict(zip(piece["loss"].dims, np.unravel_index(loss.argmin(), loss.shape), strict=True))),
            )
    return best
