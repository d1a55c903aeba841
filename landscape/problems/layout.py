"""Names for the numbers in a pytree of parameters, and the way between the tree and a flat vector."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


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
    def of(params: Any, constants: Mapping[str, float] | None = None) -> "Layout":
        leaves = [*jax.tree.leaves_with_path(params), *jax.tree.leaves_with_path(constants)]
        paths, shapes = tuple(_path_name(path) for path, _ in leaves), tuple(np.shape(leaf) for _, leaf in leaves)
        return Layout(jax.tree.structure((params, constants) if constants else params), paths, shapes, bool(constants))

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(
            f"{path}[{','.join(map(str, index))}]" if shape else path
            for path, shape in zip(self.paths, self.shapes, strict=True)
            for index in np.ndindex(shape)
        )

    @cached_property
    def index(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.names)}

    @property
    def size(self) -> int:
        return sum(map(math.prod, self.shapes))

    def own(self, tree: Any) -> Any:
        """The part of a tree that the problem's own loss takes."""
        return tree[0] if self.has_constants else tree

    def pick(self, tree: Any, names: Iterable[str]) -> dict[str, Any]:
        """Some of the numbers in a tree, by name."""
        leaves, firsts = jax.tree.leaves(tree), np.cumsum([0, *map(math.prod, self.shapes)])
        holders = {name: np.searchsorted(firsts, self.index[name], "right") - 1 for name in names}
        return {
            name: leaves[k].ravel()[self.index[name] - int(firsts[k])] if self.shapes[k] else leaves[k]
            for name, k in holders.items()
        }

    def flatten(self, params: Any) -> jax.Array:
        return jnp.concatenate([jnp.ravel(leaf) for leaf in jax.tree.leaves(params)])

    def unflatten(self, vector: Any) -> Any:
        leaves, first = [], 0
        for shape in self.shapes:
            leaves.append(vector[first : first + math.prod(shape)].reshape(shape))
            first += math.prod(shape)
        return jax.tree.unflatten(self.structure, leaves)


def _path_name(path: tuple[Any, ...]) -> str:
    text = "".join(
        f"[{key.idx}]"
        if isinstance(key, jax.tree_util.SequenceKey)
        else f".{jax.tree_util.keystr((key,), simple=True)}"
        for key in path
    )
    # A bare array or list has no name of its own, and NetCDF allows no slash in a name.
    return (text[1:] if text.startswith(".") else f"p{text}").replace("/", ".")
