"""Names for the numbers in a pytree of parameters, and the way between the tree and a flat vector."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from landscape.results.schema import parameter_of

_ELEMENT = re.compile(r"(?P<path>.*)\[(?P<index>(?:0|[1-9][0-9]*)(?:,(?:0|[1-9][0-9]*))*)\]", re.DOTALL)


@dataclass(frozen=True)
class Layout:
    """Where there are constants, the tree is a pair: the problem's own parameters, and the constants by name.

    >>> Layout.of({"bias": 0.0, "layer": {"w": np.zeros(2)}}).names
    ('bias', 'layer.w[0]', 'layer.w[1]')
    """

    structure: Any
    paths: tuple[str, ...]
    shapes: tuple[tuple[int, ...], ...]
    has_constants: bool

    @staticmethod
    def of(params: Any, constants: Mapping[str, float] | None = None) -> Layout:
        leaves = [*jax.tree.leaves_with_path(params), *jax.tree.leaves_with_path(constants)]
        paths, shapes = tuple(path_name(path) for path, _ in leaves), tuple(np.shape(leaf) for _, leaf in leaves)
        return Layout(jax.tree.structure((params, constants) if constants else params), paths, shapes, bool(constants))

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(name for leaf in zip(self.paths, self.shapes, strict=True) for name in _names_in(*leaf))

    @cached_property
    def index(self) -> Mapping[str, int]:
        return _Index(self)

    @cached_property
    def firsts(self) -> list[int]:
        """Where each leaf begins in the flat vector, and where the last one ends."""
        return np.cumsum([0, *map(math.prod, self.shapes)]).tolist()

    def under(self, branch: str) -> list[str]:
        """The names of all the numbers in an array, or in a branch of the tree.

        >>> Layout.of({"bias": 0.0, "layer": {"w": np.zeros(2)}}).under("layer")
        ['layer.w[0]', 'layer.w[1]']
        """
        leaves = zip(self.paths, self.shapes, strict=True)
        return [name for path, shape in leaves if is_under(path, branch) for name in _names_in(path, shape)]

    @property
    def size(self) -> int:
        return self.firsts[-1]

    def own(self, tree: Any) -> Any:
        """The part of a tree that the problem's own loss takes."""
        return tree[0] if self.has_constants else tree

    def pick(self, tree: Any, names: Iterable[str]) -> dict[str, Any]:
        """Some of the numbers in a tree, by name."""
        leaves, firsts = jax.tree.leaves(tree), self.firsts
        holders = {name: np.searchsorted(firsts, self.index[name], "right") - 1 for name in names}
        return {
            name: leaves[k].ravel()[self.index[name] - firsts[k]] if self.shapes[k] else leaves[k]
            for name, k in holders.items()
        }

    def flatten(self, params: Any) -> jax.Array:
        return jnp.concatenate([jnp.ravel(leaf) for leaf in jax.tree.leaves(params)])

    def unflatten(self, vector: Any) -> Any:
        # The derivative of one split is one join. That of many slices is a sum, which can take minutes to compile.
        parts = (jnp.split if isinstance(vector, jax.Array) else np.split)(vector, self.firsts[1:-1])
        return jax.tree.unflatten(
            self.structure, [a.reshape(shape) for a, shape in zip(parts, self.shapes, strict=True)]
        )


class _Index(Mapping[str, int]):
    """Each name's place in the flat vector. It is read from the name, since a network has too many to list."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._leaves = dict(zip(layout.paths, zip(layout.firsts, layout.shapes, strict=False), strict=True))

    def __getitem__(self, name: str) -> int:
        name = name if name in self._leaves else parameter_of(str(name))
        if name in self._leaves and not self._leaves[name][1]:
            return self._leaves[name][0]
        if (parts := _ELEMENT.fullmatch(str(name))) and parts["path"] in self._leaves:
            first, shape = self._leaves[parts["path"]]
            with suppress(ValueError, TypeError):
                return first + int(np.ravel_multi_index(tuple(map(int, parts["index"].split(","))), shape))
        raise KeyError(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._layout.names)

    def __len__(self) -> int:
        return self._layout.size


def is_under(path: str, branch: str) -> bool:
    return path == branch or path.startswith((f"{branch}.", f"{branch}["))


def _names_in(path: str, shape: tuple[int, ...]) -> list[str]:
    return [f"{path}[{','.join(map(str, index))}]" for index in np.ndindex(shape)] if shape else [path]


def path_name(path: tuple[Any, ...]) -> str:
    text = "".join(
        f"[{key.idx}]"
        if isinstance(key, jax.tree_util.SequenceKey)
        else f".{jax.tree_util.keystr((key,), simple=True)}"
        for key in path
    )
    # A bare array or list has no name of its own, and NetCDF allows no slash in a name.
    return (text[1:] if text.startswith(".") else f"p{text}").replace("/", ".")
