"""Rows of runs, cut into tiles of a fixed shape.

A fixed shape is compiled once, and gives each run the same arithmetic whatever its neighbours.
"""

from collections.abc import Callable, Hashable, Iterator
from typing import Any

import jax
import numpy as np
from numpy.typing import DTypeLike

from landscape.backends.backend import Kernel
from landscape.backends.devices import current_backend
from landscape.sweep.supervision import checkpoint


def map_tiles(function: Callable[[Any, int], Any], rows: Any, tile: int) -> Any:
    """`function(rows of a tile, how many are real)` over the NumPy arrays in `rows`. There must be at least one."""
    count, parts = len(jax.tree.leaves(rows)[0]), []
    for first in range(0, count, tile):
        checkpoint()
        real = min(tile, count - first)
        index = slice(first, first + tile) if real == tile else first + np.minimum(np.arange(tile), real - 1)
        parts.append(jax.tree.map(np.asarray, function(rows_of(rows, index), real)))
    return joined(parts, count)


def map_kernel(kernel: Kernel, static: Hashable, rows: Any, shared: Any, tile: int, dtype: DTypeLike = float) -> Any:
    """`kernel(static, row, shared)` for each row."""
    function = current_backend().compile(kernel, static, dtype, (0, None))
    return map_tiles(lambda part, _: function(part, shared), rows, tile)


def pack(seeds: np.ndarray, rows: int, lanes: int) -> Iterator[np.ndarray]:
    """Tiles of run numbers, with one seed to a row."""
    order = np.argsort(seeds, kind="stable")
    by_seed = np.split(order, np.flatnonzero(np.diff(seeds[order])) + 1)
    lines = np.concatenate([in_rows(group, lanes) for group in by_seed])
    return (lines[numbers] for numbers in in_rows(np.arange(len(lines)), rows))


def in_rows(items: np.ndarray, length: int) -> np.ndarray:
    """The gap at the end is filled by repeating the last item."""
    return items[np.minimum(np.arange(len(items) + -len(items) % length), len(items) - 1)].reshape(-1, length)


def joined(parts: list[Any], count: int) -> Any:
    """Tiles laid end to end, without the last one's padding."""
    return jax.tree.map(lambda *pieces: np.concatenate(pieces)[:count], *parts)


def rows_of(tree: Any, index: np.ndarray | slice | int) -> Any:
    return jax.tree.map(lambda leaf: leaf[index], tree)


def set_rows(tree: Any, index: np.ndarray, rows: Any) -> None:
    jax.tree.map(lambda leaf, new: leaf.__setitem__(index, new), tree, rows)
