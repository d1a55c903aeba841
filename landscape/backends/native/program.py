"""One kernel, compiled for arguments of given types, and called on NumPy's arrays."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from landscape.backends.backend import Unsupported
from landscape.backends.native import machine
from landscape.backends.native.assembly import Lanes, all_nodes, assemble
from landscape.backends.native.lowering import MAX_PARAMETERS, Slot, lower
from landscape.backends.native.memory import PADDING, Port, Table, aligned

_MANY_ROWS = 512  # beyond which they fill the lanes of a single run as well as runs would
_MANY_ROWS_IF_ALONE = 32
# Runs that take different numbers of steps gain sooner, since none then waits for its neighbours. But the rest of
# their work is then done in one lane, so that on the rows must be this many times as much.
_MOSTLY_ROWS = 24
_QUICK, _THOROUGH = 0, 1  # LLVM's levels. Both give the same answers, to the last bit
_SECONDS_FOR_A_SCALAR = 4e-5  # the quick code first runs for about half of what thorough compiling will take
_MAX_STACK = 2**21  # bytes. The quick code can keep every value on the stack
_SYMBOLS = jax.export.SymbolicScope()


class Argument(NamedTuple):
    shape: tuple[int | str, ...]
    """For one run. A name stands for any length."""
    dtype: Any
    level: int


class Program:
    def __init__(
        self, function: Callable[..., Any], structure: Any, arguments: Sequence[Argument], alone: bool = False
    ) -> None:
        widest = max((int(size) for item in arguments if item.level == 1 for size in item.shape), default=0)
        if widest > MAX_PARAMETERS:
            raise Unsupported(f"more than {MAX_PARAMETERS} parameters")
        examples = [jax.ShapeDtypeStruct(tuple(map(_size, item.shape)), item.dtype) for item in arguments]
        closed, shapes = jax.make_jaxpr(function, return_shape=True)(*jax.tree.unflatten(structure, examples))
        self.graph = graph = lower(closed, [item.level for item in arguments], widest)
        self._inputs = [
            Port(graph.axes, aval, item.level) for aval, item in zip(closed.in_avals, arguments, strict=True)
        ]
        self._outputs, self._structure = (
            [Port(graph.axes, aval, 1) for aval in closed.out_avals],
            jax.tree.structure(shapes),
        )
        self._tables = [Port(graph.axes, table, 0).given(Table(table, False), 0) for table in graph.tables]
        symbols = [port.symbol for port in self._inputs]
        self._measured = [symbols.index(number) for number in range(len(graph.axes.lengths))]

        nodes, known = all_nodes(graph), list(graph.axes.lengths.values())
        passes = {node.arguments[0] for node in nodes if node.operation == "reduce"}
        self._passes = [known.index(rows) for rows in passes if rows in known]
        self._most_fixed_rows = max((int(rows.value) for rows in passes if rows.is_constant), default=0)
        self._is_uneven = any(node.operation == "loop" and node.value.goes_on.per_run for node in nodes)
        on_rows = sum(node.per_row for node in nodes)
        many = _MOSTLY_ROWS * (len(nodes) - on_rows) / max(on_rows, 1) if self._is_uneven else _MANY_ROWS
        self._many_rows = _MANY_ROWS_IF_ALONE if alone else min(many, _MANY_ROWS)
        self._itemsize = max((port.dtype.itemsize for port in self._inputs if port.dtype.kind == "f"), default=8)
        self._size, self._spent, self._lock = len(nodes), 0.0, threading.Lock()
        self._code = dict[tuple[Lanes, int, bool], tuple[Callable[[int, int], int], int]]()

    def __call__(self, leaves: Sequence[Any], tile: tuple[int, ...]) -> Any:
        lengths = [leaves[place].shape[0] for place in self._measured]
        rows = max([self._most_fixed_rows, *(lengths[number] for number in self._passes)])
        lanes = self.lanes(rows)
        padded = (*tile[:-1], tile[-1] if lanes.are_rows else tile[-1] + -tile[-1] % lanes.width)
        inputs = [port.given(leaf, padded[-1]) for port, leaf in zip(self._inputs, leaves, strict=True)]
        outputs = [port.blank(padded, lengths) for port in self._outputs]
        slots = [math.prod(padded), padded[-1], 0, 8 * (rows + -rows % PADDING + PADDING), *lengths]
        for array, stride in (*inputs, *outputs, *self._tables):
            slots += array.ctypes.data, stride
        if slots[Slot.RUNS]:
            self._run(lanes, np.array(slots, np.int64))
        returned = [port.returned(array, tile[-1]) for port, (array, _) in zip(self._outputs, outputs, strict=True)]
        return jax.tree.unflatten(self._structure, returned)

    def lanes(self, rows: int) -> Lanes:
        """They depend on the kernel and the data alone, so that no run's rounding depends on the others."""
        has_long_output = any(port.long_axis is not None for port in self._outputs)
        are_rows = has_long_output or rows >= self._many_rows
        registers = 1 if are_rows or self._is_uneven else 2  # a second one hides the first one's latency
        return Lanes(registers * machine.host().vector_bytes // self._itemsize, are_rows)

    def _run(self, lanes: Lanes, slots: np.ndarray) -> None:
        """Rare cases, such as huge angles, would slow all the others. So code for them is made once one is met."""
        is_bulky = not lanes.are_rows and self._size * lanes.width * self._itemsize > _MAX_STACK
        effort, done = _THOROUGH if is_bulky or self._spent > _SECONDS_FOR_A_SCALAR * self._size else _QUICK, 0
        for is_general in (False, True):
            function, columns = self._machine_code(lanes, effort, is_general)
            scratch, began = aligned((columns * int(slots[Slot.COLUMN_BYTES]),), np.uint8), time.perf_counter()
            slots[Slot.SCRATCH] = scratch.ctypes.data
            done = function(slots.ctypes.data, done)
            self._spent += time.perf_counter() - began
            if done >= slots[Slot.RUNS]:
                return

    def _machine_code(self, lanes: Lanes, effort: int, is_general: bool) -> tuple[Callable[[int, int], int], int]:
        """While one thread compiles thoroughly, the others go on with the quick code."""
        key, quick = (lanes, effort, is_general), (lanes, _QUICK, is_general)
        if key not in self._code and self._lock.acquire(blocking=quick not in self._code):
            try:
                if key not in self._code:
                    assembly = assemble(self.graph, lanes, machine.host().architecture, is_general)
                    self._code[key] = machine.compiled(assembly, machine.host(), effort), assembly.columns
            finally:
                self._lock.release()
        return self._code.get(key) or self._code[quick]


def _size(size: int | str) -> Any:
    return size if isinstance(size, int) else jax.export.symbolic_shape(size, scope=_SYMBOLS)[0]
