"""Rows of runs, cut into tiles.

XLA's all have one shape, which is compiled once, and gives each run the same arithmetic whatever its neighbours.
"""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from landscape.sweep.supervision import checkpoint


def map_tiles(function: Callable[[Any, int], Any], rows: Any, tile: int, padded: bool = True) -> Any:
    """`function(rows of a tile, how many are real)` over the NumPy arrays in `rows`. There must be at least one."""
    count, parts = len(jax.tree.leaves(rows)[0]), []
    for first in range(0, count, tile):
        checkpoint()
        is_short = padded and first + tile > count
        index = np.minimum(first + np.arange(tile), count - 1) if is_short else slice(first, first + tile)
        parts.append(jax.tree.map(np.asarray, function(rows_of(rows, index), min(tile, count - first))))
    return joined(parts, count)


def pack(seeds: np.ndarray, rows: int, lanes: int, padded: bool = True) -> Iterator[np.ndarray]:
    """Tiles of run numbers, with one seed to a row."""
    order = np.argsort(seeds, kind="stable")
    by_seed = np.split(order, np.flatnonzero(np.diff(seeds[order])) + 1)
    if rows == 1:
        return (line[None] for group in by_seed for line in cut(group, lanes, padded))
    return iter(cut(np.concatenate([in_rows(group, lanes) for group in by_seed]), rows, padded))


def cut(items: np.ndarray, length: int, padded: bool) -> list[np.ndarray]:
    return list(in_rows(items, length)) if padded else np.split(items, range(length, len(items), length))


def in_rows(items: np.ndarray, length: int) -> np.ndarray:
    """The gap at the end is filled by repeating the last item."""
    return items[np.minimum(np.arange(len(items) + -len(items) % length), len(items) - 1)].reshape(
        -1, length, *items.shape[1:]
    )


def joined(parts: list[Any], count: int) -> Any:
    """Tiles laid end to end, without the last one's padding."""

    def join(first: np.ndarray, *others: np.ndarray) -> np.ndarray:
        return (np.concatenate([first, *others]) if others or not first.flags.writeable else first)[:count]

    return jax.tree.map(join, *parts)


def rows_of(tree: Any, index: np.ndarray | slice | int) -> Any:
    return jax.tree.map(lambda leaf: leaf[index], tree)


def set_rows(tree: Any, index: np.ndarray, rows: Any) -> None:
    jax.tree.map(lambda leaf, new: leaf.__setitem__(index, new), tree, rows)
