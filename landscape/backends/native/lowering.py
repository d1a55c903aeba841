"""Reading a jaxpr into a graph: its calls, loops and branches, and the memory that it reads and writes."""

from collections.abc import Callable, Sequence
from enum import IntEnum
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from jax.extend import core

from landscape.backends.backend import Unsupported
from landscape.backends.native.arrays import ARRAYWISE, Axes, Call, each, take
from landscape.backends.native.elementwise import COSTLY, ELEMENTWISE, SETTINGS
from landscape.backends.native.graph import ADDRESS, INDEX, Scalar, Scope, apply, costly, held_in, loop, where

MAX_PARAMETERS = 24  # a kernel's size grows with their square
_MIN_LONG = 13  # a shorter axis is written out
_MAX_UNROLLED = 64  # steps of a scan that carries a number for each row
_CALLS = ("jit", "closed_call", "eval_jaxpr", "custom_jvp_call", "custom_vjp_call", "remat2", "checkpoint")
Arrays = list[np.ndarray]


class Slot(IntEnum):
    """The first of a kernel's arguments. Then come the axes' `lengths`, and then an address and a stride for each
    input, each output and each table."""

    RUNS = 0
    LANES = 1
    """In each row of the tile."""
    SCRATCH = 2
    COLUMN_BYTES = 3


class Output(NamedTuple):
    address: Scalar
    value: Scalar
    rows: Scalar | None
    """If it lies along a long axis."""


class Graph(NamedTuple):
    axes: Axes
    outputs: list[Output]
    tables: Arrays
    """The long constants."""


def lower(closed: Any, levels: Sequence[int], max_short: int) -> Graph:
    """An input's level is 0 if all runs share it, 1 if each has its own, and 2 if a row of the tile shares it."""
    scope, inputs = Scope(), [variable.aval for variable in closed.jaxpr.invars]
    sizes = dict.fromkeys(size for aval in inputs for size in aval.shape if not isinstance(size, int))
    lengths = {size: _slot(scope, len(Slot) + k).astype(INDEX) for k, size in enumerate(sizes)}
    lowering = _Lowering(Axes(scope, max(max_short, _MIN_LONG - 1), lengths), len(inputs) + len(closed.out_avals))
    with np.errstate(all="ignore"):
        results = lowering.program(
            closed, [lowering.read(*item) for item in zip(range(len(inputs)), inputs, levels, strict=True)]
        )
        outputs = [
            Output(address, value, next(map(lowering.axes.index, filter(lowering.axes.is_long, aval.shape)), None))
            for number, (aval, result) in enumerate(zip(closed.out_avals, results, strict=True), len(inputs))
            for address, value in zip(lowering.addresses(number, aval).flat, result.flat, strict=True)
        ]
    return Graph(lowering.axes, outputs, lowering.tables)


def _slot(scope: Scope, number: int) -> Scalar:
    return apply("slot", scope.constant(number, ADDRESS))


def _checked(dtype: Any) -> np.dtype:
    if not isinstance(dtype, np.dtype) or (dtype.kind not in "biu" and dtype not in (np.float32, np.float64)):
        raise Unsupported(f"numbers of type {dtype}")
    return dtype


class _Lowering:
    def __init__(self, axes: Axes, arrays: int) -> None:
        self.axes, self.tables, self._arrays, self._closed_over = axes, list[np.ndarray](), arrays, dict[int, Any]()

    def addresses(self, number: int, aval: Any, level: int = 0) -> np.ndarray:
        """Of each number of an array. Beyond it in memory lie its values for the other runs, or the other rows."""
        _checked(aval.dtype)
        scope, held = self.axes.scope, self.axes.held(aval.shape)
        first, stride = (_slot(scope, len(Slot) + len(self.axes.lengths) + 2 * number + k) for k in (0, 1))
        count = int(np.prod(held))
        first = first + Scalar("tile row", ADDRESS, scope) * stride * count if level == 2 else first
        return np.array([first + stride * k for k in range(count)], object).reshape(held)

    def read(self, number: int, aval: Any, level: int) -> np.ndarray:
        axes, addresses = self.axes, self.addresses(number, aval, level)
        sizes = list(filter(axes.is_long, aval.shape))
        if axes.holds_records(aval) and not level:
            given = addresses.flat[0], axes.scope.row, axes.index(sizes[0]) - 1, axes.index(addresses.size)
            fields = [apply("field", *given, axes.index(k), value=aval.dtype) for k in range(addresses.size)]
            return np.array(fields, object).reshape(addresses.shape)
        if level != 1:
            place, last = (axes.scope.row, axes.index(sizes[0]) - 1) if sizes else (axes.index(0), axes.index(0))
            return each(lambda address: apply("load", address, place, last, value=aval.dtype), addresses)
        if sizes:
            raise Unsupported("a run that holds so many numbers")
        return each(lambda address: Scalar("input", aval.dtype, axes.scope, (address,), per_run=True), addresses)

    def constant(self, value: Any, aval: Any) -> np.ndarray:
        dtype = _checked(aval.dtype)
        if not any(map(self.axes.is_long, aval.shape)):
            return each(partial(self.axes.scope.constant, dtype=dtype), np.asarray(value, dtype))
        if id(value) not in self._closed_over:
            # The value is held too, so that no other can take its id.
            self._closed_over[id(value)] = value, self.read(self._arrays + len(self.tables), aval, 0)
            self.tables.append(np.asarray(value, dtype))
        return self._closed_over[id(value)][1]

    def program(self, jaxpr: Any, arguments: Sequence[np.ndarray]) -> Arrays:
        if jaxpr.effects:
            raise Unsupported("a side effect")
        known = dict(zip(jaxpr.invars, arguments, strict=True))
        for variable, value in zip(jaxpr.constvars, jaxpr.consts, strict=True):
            known[variable] = self.constant(value, variable.aval)

        def read(item: Any) -> np.ndarray:
            return self.constant(item.val, item.aval) if isinstance(item, core.Literal) else known[item]

        for equation in jaxpr.eqns:
            known.update(zip(equation.outvars, self._equation(equation, list(map(read, equation.invars))), strict=True))
        return list(map(read, jaxpr.outvars))

    def _equation(self, equation: Any, operands: Arrays) -> Arrays:
        name, settings = equation.primitive.name, equation.params
        if name in _CALLS:
            return self.program(settings.get("jaxpr") or settings["call_jaxpr"], operands)
        if name in ("while", "scan", "cond"):
            return getattr(self, f"_{name}")(equation, operands)
        if name not in ELEMENTWISE and name not in ARRAYWISE:
            raise Unsupported(name)
        result = equation.outvars[0].aval
        dtype = _checked(result.dtype)
        if name in ELEMENTWISE:
            if len(result.shape) > 1:
                self.axes.held(result.shape)
            given = [settings[key] for key in SETTINGS if key in settings]
            if name in COSTLY:
                return [each(lambda *xs: costly(ELEMENTWISE[name](*xs)), *operands)]
            return [each((lambda x: ELEMENTWISE[name](x, *given)) if given else ELEMENTWISE[name], *operands)]
        call = Call(self.axes, [item.aval.shape for item in equation.invars], result.shape, dtype, settings)
        self.axes.held(result.shape)
        return found if isinstance(found := ARRAYWISE[name](call, *operands), list) else [found]

    def _loop(self, initial: Arrays, body: Callable[[Scalar, Arrays], tuple[Scalar, Arrays]]) -> Arrays:
        def shaped(scalars: list[Scalar]) -> Arrays:
            parts = np.split(np.array(scalars, object), np.cumsum([array.size for array in initial], dtype=int))
            return [part.reshape(array.shape) for part, array in zip(parts, initial, strict=False)]

        def flat_body(iteration: Scalar, carries: list[Scalar]) -> tuple[Scalar, list[Scalar]]:
            goes_on, updated = body(iteration, shaped(carries))
            return goes_on, [item for array in updated for item in array.flat]

        return shaped(loop(self.axes.scope, [item for array in initial for item in array.flat], flat_body))

    def _while(self, equation: Any, operands: Arrays) -> Arrays:
        settings = equation.params
        tested, stepped = settings["cond_nconsts"], settings["cond_nconsts"] + settings["body_nconsts"]
        initial, step = operands[stepped:], settings["body_jaxpr"].jaxpr
        makers = {item.outvars[0]: item for item in step.eqns if item.primitive.name == "add"}

        def counted(iteration: Scalar, carry: np.ndarray, first: np.ndarray, before: Any, after: Any) -> np.ndarray:
            """All runs that are still going agree on a counter, so what it indexes is read once for them all."""
            if after is before:
                return first
            terms = [] if isinstance(after, core.Literal) or after not in makers else makers[after].invars
            if not terms or terms[0] is not before or not isinstance(terms[1], core.Literal):
                return carry
            if carry.ndim or before.aval.dtype.kind != "i":
                return carry
            return np.array(first[()] + iteration.astype(before.aval.dtype) * int(terms[1].val))

        def body(iteration: Scalar, carries: Arrays) -> tuple[Scalar, Arrays]:
            carries = list(
                map(
                    partial(counted, iteration),
                    carries,
                    initial,
                    step.invars[stepped - tested :],
                    step.outvars,
                    strict=True,
                )
            )
            [goes_on] = self.program(settings["cond_jaxpr"], [*operands[:tested], *carries])
            return goes_on.item(), self.program(settings["body_jaxpr"], [*operands[tested:stepped], *carries])

        return self._loop(initial, body)

    def _scan(self, equation: Any, operands: Arrays) -> Arrays:
        axes, step, length = self.axes, equation.params["jaxpr"], equation.params["length"]
        scanned = sum(outer.aval.ndim > inner.ndim for outer, inner in zip(equation.invars, step.in_avals, strict=True))
        carried = sum(
            outer.aval.ndim == inner.ndim for outer, inner in zip(equation.outvars, step.out_avals, strict=True)
        )
        first, stacked = len(operands) - scanned - carried, [item.aval for item in equation.outvars[carried:]]
        if stacked and axes.is_long(length):
            raise Unsupported("a scan that keeps so many results")

        def body(iteration: Scalar, state: Arrays) -> tuple[Scalar, Arrays]:
            place = axes.index(length) - 1 - iteration if equation.params["reverse"] else iteration
            slices = [take(axes, array, 0, length, place) for array in operands[first + carried :]]
            results, kept = self.program(step, [*operands[:first], *state[:carried], *slices]), []
            for array, result in zip(state[carried:], results[carried:], strict=True):
                kept.append(np.stack([each(partial(where, place.eq(k)), result, array[k]) for k in range(length)]))
            return iteration < axes.index(length), [*results[:carried], *kept]

        blanks = [np.full(axes.held(aval.shape), axes.scope.constant(0, _checked(aval.dtype))) for aval in stacked]
        state = [*operands[first : first + carried], *blanks]
        has_rows = any(axes.is_long(size) for item in equation.outvars for size in item.aval.shape)
        if not isinstance(length, int) or not (
            equation.params["unroll"] >= length or (has_rows and length <= _MAX_UNROLLED)
        ):
            return self._loop(state, body)
        for iteration in range(length):
            state = body(axes.index(iteration), state)[1]
        return state

    def _cond(self, equation: Any, operands: Arrays) -> Arrays:
        """Each branch is a loop of one step for the runs that take it, and so is skipped if none does."""
        which, branches = operands[0].item(), equation.params["branches"]
        if which.is_constant:
            return self.program(branches[which.value], operands[1:])
        avals = [item.aval for item in equation.outvars]
        results = [np.full(self.axes.held(aval.shape), which.scope.constant(0, _checked(aval.dtype))) for aval in avals]

        def body(number: int, iteration: Scalar, _: Arrays) -> tuple[Scalar, Arrays]:
            held = [each(partial(held_in, iteration), array) for array in operands[1:]]
            return (iteration < 1) & which.eq(number), self.program(branches[number], held)

        for number in range(len(branches)):
            results = self._loop(results, partial(body, number))
        return results
