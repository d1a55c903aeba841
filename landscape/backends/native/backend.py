"""The native back end's side of the seam."""

import math
import os
import threading
from collections.abc import Callable, Hashable
from functools import cache, lru_cache, partial
from typing import Any

import jax
import numpy as np
from numpy.typing import DTypeLike

from landscape.backends.backend import MAX_COMPILED, InAxes, Kernel, Unsupported, Workload
from landscape.backends.native import machine
from landscape.backends.native.assembly import ARCHITECTURES
from landscape.backends.native.memory import Table
from landscape.backends.native.program import Argument, Program

_MAX_TILE, _TILE_ROWS = 2**13, 2**21  # a tile's runs, and the rows that they visit together in one step
_finding, _building = threading.Lock(), threading.RLock()


class Native:
    name = "native"
    seconds_per_call = 0.1
    pads_tiles = False
    repacks = True

    @staticmethod
    @cache
    def is_available() -> bool:
        return os.name == "posix" and machine.host().architecture in ARCHITECTURES and machine.host().has_fma

    def compile(
        self,
        kernel: Kernel,
        static: Hashable,
        dtype: DTypeLike,
        *in_axes: InAxes,
        stays: bool = False,
        alone: bool = False,
    ) -> Callable[..., Any]:
        """A call raises `Unsupported` if the kernel cannot be lowered."""
        with _finding:
            return _compiled(kernel, static, np.dtype(dtype) == np.float64, in_axes, alone)

    def fetch(self, tree: Any) -> Any:
        return tree

    def all(self, flags: Any) -> bool:
        return bool(flags.all())

    def put(self, tree: Any, dtype: DTypeLike, any_rows: bool = False) -> Any:
        return jax.tree.map(lambda leaf: Table(leaf, any_rows) if np.ndim(leaf) else leaf, tree)

    def lanes(self, load: Workload) -> int:
        return 2 ** int(math.log2(min(max(_TILE_ROWS / load.rows, 1), _MAX_TILE)))


class _Compiled:
    """A kernel's programs, by the types of its arguments. One that cannot be made is the reason why."""

    def __init__(
        self, kernel: Kernel, static: Hashable, is_double: bool, in_axes: tuple[InAxes, ...], alone: bool
    ) -> None:
        self._function, self._is_double, self.programs = partial(kernel, static), is_double, dict[Any, Program | str]()
        self._mapped, self._alone = [[axis == 0 for axis in axes] for axes in zip(*in_axes, strict=True)], alone

    def __call__(self, *given: Any) -> Any:
        structure: Any
        (leaves, structure), types, tile, names = jax.tree.flatten(given), list[Any](), (), dict[int, str]()
        leaves = [leaf if hasattr(leaf, "dtype") else np.asarray(leaf) for leaf in leaves]
        for tree, mapped in zip(structure.children(), self._mapped, strict=True):
            level, outer = 1 if mapped[0] else 2 * any(mapped), sum(mapped)
            for leaf in leaves[len(types) : len(types) + tree.num_leaves]:
                shape, tile = leaf.shape[outer:], leaf.shape[:outer] if level == 1 else tile
                if type(leaf) is Table and leaf.has_any_rows:
                    shape = (names.setdefault(shape[0], f"rows{len(names)}"), *shape[1:])
                types.append((shape, leaf.dtype, level))
        if (program := self.programs.get(key := (structure, *types))) is None:
            with _building:  # two threads that built it at once would each compile their own
                program = self.programs[key] = self.programs.get(key) or self._built(structure, types)
        if isinstance(program, str):
            raise Unsupported(program)
        return program(leaves, tile)

    def _built(self, structure: Any, types: list[Any]) -> Program | str:
        with jax.enable_x64(self._is_double):
            arguments = [
                Argument(shape, jax.dtypes.canonicalize_dtype(dtype, True), level) for shape, dtype, level in types
            ]
            try:
                return Program(self._function, structure, arguments, self._alone)
            except Unsupported as reason:
                return str(reason)


_compiled = lru_cache(maxsize=MAX_COMPILED)(_Compiled)
