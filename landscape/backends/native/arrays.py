"""JAX's primitives that move numbers about or combine them, on NumPy arrays of scalars.

A long axis, such as the data's rows, has a single entry there, which depends on the `row`. An array can have one.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from jax import lax

from landscape.backends.backend import Unsupported
from landscape.backends.native.eigh import eigh
from landscape.backends.native.elementwise import choose
from landscape.backends.native.graph import BOOL, INDEX, Scalar, Scope, apply, at_row, product, reduce_rows, where

Shape = tuple[Any, ...]


@dataclass(frozen=True)
class Axes:
    """How a kernel's axes are held."""

    scope: Scope
    max_short: int
    lengths: dict[Any, Scalar]
    """Of those that are known only when it runs."""

    def is_long(self, size: Any) -> bool:
        return not isinstance(size, int | np.integer) or bool(size > self.max_short)

    def held(self, shape: Shape) -> tuple[int, ...]:
        if sum(map(self.is_long, shape)) > 1:
            raise Unsupported("an array with two long axes")
        return tuple(1 if self.is_long(size) else size for size in shape)

    def holds_records(self, aval: Any) -> bool:
        """Whether it is a table to look things up in, whose numbers for one place stay together in memory."""
        return len(aval.shape) > 2 and self.is_long(aval.shape[0]) and aval.dtype.kind == "f"

    def index(self, size: Any) -> Scalar:
        if isinstance(size, int | np.integer):
            return self.scope.constant(size, INDEX)
        if size not in self.lengths:
            raise Unsupported("arithmetic on the number of rows")
        return self.lengths[size]

    def places(self, size: Any) -> list[Scalar]:
        return [self.scope.row] if self.is_long(size) else [self.index(place) for place in range(size)]


class Call(NamedTuple):
    """One use of a primitive."""

    axes: Axes
    shapes: list[Shape]
    """Its operands' true ones."""
    shape: Shape
    dtype: np.dtype
    settings: dict[str, Any]


def each(function: Callable[..., Scalar], *arrays: Any) -> np.ndarray:
    return np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays), object)


def take(axes: Axes, array: np.ndarray, axis: int, size: Any, place: Scalar) -> np.ndarray:
    """The array at one place along an axis of this size, which it loses."""
    lines = np.moveaxis(array, axis, 0)
    if axes.is_long(size):
        return lines[0, ...] if place is axes.scope.row else each(partial(at_row, row=place), lines[0, ...])
    if place.is_constant:
        return lines[min(max(place.value, 0), size - 1), ...]
    return each(partial(choose, place), *lines)


def put(
    axes: Axes, array: np.ndarray, shape: Shape, at: Sequence[Scalar], change: Callable[[Scalar, Scalar], Scalar]
) -> None:
    """Replace each entry that may be the one `at` these places by `change(whether it is, the entry)`."""
    options = [
        [int(place.value)] if place.is_constant and not axes.is_long(size) else range(held)
        for place, size, held in zip(at, shape, array.shape, strict=True)
    ]
    for choice in np.ndindex(*map(len, options)):
        entry, is_hit = (
            tuple(option[k] for option, k in zip(options, choice, strict=True)),
            axes.scope.constant(True, BOOL),
        )
        for place, size, k in zip(at, shape, entry, strict=True):
            own = axes.scope.row if axes.is_long(size) else axes.index(k)
            if place is not own and axes.is_long(size):
                raise Unsupported("a change to some of the rows")
            is_hit = is_hit if place is own else is_hit & place.eq(own)
        array[entry] = change(is_hit, array[entry])


def _window(call: Call, array: np.ndarray, firsts: Sequence[Scalar], strides: Sequence[int]) -> np.ndarray:
    axes = call.axes
    for axis, (size, kept, first, stride) in enumerate(zip(call.shapes[0], call.shape, firsts, strides, strict=True)):
        if size != kept or stride != 1:
            parts = [take(axes, array, axis, size, first + place * stride) for place in axes.places(kept)]
            array = np.stack(parts, axis) if parts else np.take(array, [], axis)
    return array


def _slice(call: Call, array: np.ndarray) -> np.ndarray:
    strides = call.settings["strides"] or [1] * array.ndim
    return _window(call, array, list(map(call.axes.index, call.settings["start_indices"])), strides)


def _reversed(call: Call, array: np.ndarray) -> np.ndarray:
    flips = [axis in call.settings["dimensions"] for axis in range(array.ndim)]
    firsts = [(call.axes.index(size) - 1) * flip for size, flip in zip(call.shape, flips, strict=True)]
    return _window(call, array, firsts, [1 - 2 * flip for flip in flips])


def _clamped(axes: Axes, first: Scalar, size: Any, kept: Any) -> Scalar:
    """The start of a window, which XLA keeps within the array."""
    if size == kept:
        return axes.index(0)
    first = first if first.dtype.itemsize >= INDEX.itemsize else first.astype(INDEX)
    return first.max(0).min((axes.index(size) - axes.index(kept)).astype(first.dtype)).astype(INDEX)


def _dynamic_slice(call: Call, array: np.ndarray, *firsts: np.ndarray) -> np.ndarray:
    clamped = [
        _clamped(call.axes, first.item(), *sizes)
        for first, *sizes in zip(firsts, call.shapes[0], call.shape, strict=True)
    ]
    return _window(call, array, clamped, [1] * array.ndim)


def _dynamic_update_slice(call: Call, array: np.ndarray, update: np.ndarray, *firsts: np.ndarray) -> np.ndarray:
    axes, array = call.axes, array.copy()
    clamped = [_clamped(axes, first.item(), *sizes) for first, *sizes in zip(firsts, *call.shapes[:2], strict=True)]
    if any(axes.is_long(size) and size != kept for size, kept in zip(*call.shapes[:2], strict=True)):
        raise Unsupported("a change to some of the rows")
    for entry, new in np.ndenumerate(update):
        at = [first + axes.places(size)[k] for first, size, k in zip(clamped, call.shapes[1], entry, strict=True)]
        put(axes, array, call.shape, at, partial(lambda new, is_hit, old: where(is_hit, new, old), new))
    return array


def _addresses(
    call: Call, indices: np.ndarray, shape: Shape, numbers: tuple[Any, ...], sizes: Sequence[Any]
) -> Iterator[tuple[tuple[int, ...], list[Scalar], Scalar]]:
    """For each entry of what is gathered or scattered: its places in the operand, and whether they were inside it."""
    axes, whole, (windows, collapsed, indexed, batched, index_batched) = call.axes, call.shapes[0], numbers
    outer = [axis for axis in range(len(shape)) if axis not in windows]
    spanned = [axis for axis in range(len(whole)) if axis not in (*collapsed, *batched)]
    offsets = [
        *zip(spanned, windows, strict=True),
        *((a, outer[b]) for a, b in zip(batched, index_batched, strict=True)),
    ]
    places = [axes.places(size) for size in shape]
    for entry in np.ndindex(axes.held(shape)):
        at, is_inside = [axes.index(0)] * len(whole), axes.scope.constant(True, BOOL)
        for axis, first in zip(indexed, indices[tuple(entry[axis] for axis in outer)], strict=True):
            at[axis] = _clamped(axes, first, whole[axis], sizes[axis])
            is_inside &= at[axis].astype(first.dtype).eq(first)
        for axis, source in offsets:
            at[axis] += places[source][entry[source]]
        yield entry, at, is_inside


def _gather(call: Call, array: np.ndarray, indices: np.ndarray) -> np.ndarray:
    axes, settings, found = call.axes, call.settings, np.empty(call.axes.held(call.shape), object)
    # The long axis comes first, so that the other indices keep their own row.
    order = sorted(range(array.ndim), key=lambda axis: not axes.is_long(call.shapes[0][axis]))
    for entry, at, is_inside in _addresses(
        call, indices, call.shape, settings["dimension_numbers"], settings["slice_sizes"]
    ):
        known = tuple(
            slice(None) if axes.is_long(size) or not p.is_constant else p.value
            for p, size in zip(at, call.shapes[0], strict=True)
        )
        value = array.transpose(order)[(*(known[axis] for axis in order), ...)]
        for axis in order:
            value = take(axes, value, 0, call.shapes[0][axis], at[axis]) if isinstance(known[axis], slice) else value
        fills = settings["mode"] == lax.GatherScatterMode.FILL_OR_DROP
        found[entry] = where(is_inside, value[()], settings["fill_value"]) if fills else value[()]
    return found


def _scatter(adds: bool, call: Call, array: np.ndarray, indices: np.ndarray, updates: np.ndarray) -> np.ndarray:
    axes, numbers, array, shape = call.axes, call.settings["dimension_numbers"], array.copy(), call.shapes[2]
    widths = iter(shape[axis] for axis in numbers[0])
    sizes = [1 if axis in (*numbers[1], *numbers[3]) else next(widths) for axis in range(array.ndim)]
    summed = [size for axis, size in enumerate(shape) if axes.is_long(size) and axis not in numbers[0]]
    is_partial = any(axes.is_long(size) and size != kept for size, kept in zip(call.shape, sizes, strict=True))
    if is_partial or (summed and not adds) or (not adds and call.settings["update_jaxpr"] is not None):
        raise Unsupported("this scatter")

    def changed(new: Scalar, is_inside: Scalar, is_hit: Scalar, old: Scalar) -> Scalar:
        is_hit = is_hit if call.settings["mode"] == lax.GatherScatterMode.CLIP else is_hit & is_inside
        if not adds:
            return where(is_hit, new, old)
        term = where(is_hit, new, 0)
        return old + (reduce_rows("add", term, axes.index(summed[0]), term.like(0)) if summed else term)

    for entry, at, is_inside in _addresses(call, indices, shape, numbers, sizes):
        put(axes, array, call.shape, at, partial(changed, updates[entry], is_inside))
    return array


def _neutral(operation: str, dtype: np.dtype) -> Any:
    if operation in ("max", "min") and dtype != BOOL:
        ends = (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        return ends[operation == "min"]
    return ~dtype.type(0) if operation in ("and", "min") else operation == "mul"


def _reduced(operation: str, axes: Axes, array: np.ndarray, sizes: dict[int, Any], dtype: np.dtype) -> np.ndarray:
    neutral = axes.scope.constant(_neutral(operation, dtype), dtype)
    for axis in sorted(sizes, reverse=True):
        lines = list(np.moveaxis(array, axis, 0)) or [np.full(np.delete(array.shape, axis), neutral)]
        array = np.asarray(reduce(partial(each, partial(apply, operation)), lines), object)
    for size in filter(axes.is_long, sizes.values()):
        array = each(partial(reduce_rows, operation, rows=axes.index(size), neutral=neutral), array)
    return array


def _reduction(operation: str, call: Call, array: np.ndarray) -> np.ndarray:
    return _reduced(
        operation, call.axes, array, {axis: call.shapes[0][axis] for axis in call.settings["axes"]}, call.dtype
    )


def _dot(call: Call, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    contracted, batched = call.settings["dimension_numbers"]
    sides, count = [], len(batched[0])
    for array, summed, shared in zip((left, right), contracted, batched, strict=True):
        own = [axis for axis in range(array.ndim) if axis not in (*summed, *shared)]
        sides.append(each(partial(Scalar.astype, dtype=call.dtype), array.transpose([*shared, *own, *summed])))
    first, second = (array.ndim - count - len(contracted[0]) for array in sides)
    left = np.expand_dims(sides[0], tuple(range(count + first, count + first + second)))
    right = np.expand_dims(sides[1], tuple(range(count, count + first)))
    sizes = {count + first + second + k: call.shapes[0][axis] for k, axis in enumerate(contracted[0])}
    call.axes.held((*call.shape, *sizes.values()))
    return _reduced("add", call.axes, each(product, left, right), sizes, call.dtype)


def _short(call: Call, axis: int, *shapes: Shape) -> int:
    if any(call.axes.is_long(shape[axis]) for shape in shapes):
        raise Unsupported("joining, parting or running along the rows")
    return axis


def _extreme(is_better: Callable[[Scalar, Scalar], Scalar], call: Call, array: np.ndarray) -> np.ndarray:
    def place_of(best: Scalar, *others: Scalar) -> Scalar:
        place = best.scope.constant(0, call.dtype)
        for number, other in enumerate(others, 1):
            wins = is_better(other, best) | other.ne(other) & best.eq(best)
            best, place = where(wins, other, best), where(wins, number, place)
        return place

    return each(place_of, *np.moveaxis(array, _short(call, call.settings["axes"][0], *call.shapes), 0))


def _running(operation: str, call: Call, array: np.ndarray) -> np.ndarray:
    axis, step = _short(call, call.settings["axis"], call.shape), -1 if call.settings["reverse"] else 1
    totals = accumulate(np.moveaxis(array, axis, 0)[::step], partial(each, partial(apply, operation)))
    return np.stack([np.asarray(total, object) for total in totals][::step], axis)


def _reshaped(call: Call, array: np.ndarray) -> np.ndarray:
    def around_rows(shape: Shape) -> list[tuple[int, Any]]:
        return [(math.prod(shape[:axis]), size) for axis, size in enumerate(shape) if call.axes.is_long(size)]

    if call.settings.get("dimensions") and "new_sizes" in call.settings:
        raise Unsupported("a reshape that transposes")
    if around_rows(call.shapes[0]) != around_rows(call.shape):
        raise Unsupported("reshaping the rows")
    return array.reshape(call.axes.held(call.shape))


def _broadcast(call: Call, array: np.ndarray) -> np.ndarray:
    new = [axis for axis in range(len(call.shape)) if axis not in call.settings["broadcast_dimensions"]]
    return np.broadcast_to(np.expand_dims(array, new), call.axes.held(call.shape))


def _iota(call: Call) -> np.ndarray:
    axis = call.settings["dimension"]
    line = np.array([place.astype(call.dtype) for place in call.axes.places(call.shape[axis])], object)
    others = [other for other in range(len(call.shape)) if other != axis]
    return np.broadcast_to(np.expand_dims(line, others), call.axes.held(call.shape))


def _padded(call: Call, array: np.ndarray, filling: np.ndarray) -> np.ndarray:
    for axis, (before, after, between) in enumerate(call.settings["padding_config"]):
        if before or after or between:
            size = call.shapes[0][_short(call, axis, call.shapes[0], call.shape)]
            source, rest = np.divmod(np.arange(call.shape[axis]) - before, between + 1)
            extra = np.broadcast_to(filling, (*array.shape[:axis], 1, *array.shape[axis + 1 :]))
            chosen = np.where((rest == 0) & (source >= 0) & (source < size), source, size)
            array = np.concatenate([array, extra], axis).take(chosen, axis)
    return array


def _tiled(call: Call, array: np.ndarray) -> np.ndarray:
    for axis in np.flatnonzero(np.array(call.settings["reps"]) != 1).tolist():
        _short(call, axis, call.shape)
    return np.tile(array, call.settings["reps"])


def _split(call: Call, array: np.ndarray) -> list[np.ndarray]:
    return np.split(array, np.cumsum(call.settings["sizes"])[:-1], _short(call, call.settings["axis"], *call.shapes))


def _unstacked(call: Call, array: np.ndarray) -> list[np.ndarray]:
    lines = np.moveaxis(array, _short(call, call.settings["axis"], *call.shapes), 0)
    return [lines[k, ...] for k in range(len(lines))]


def _eigh(call: Call, matrix: np.ndarray) -> list[np.ndarray]:
    if matrix.ndim > 2 or call.settings["subset_by_index"]:
        raise Unsupported("eigh of a stack or of a subset")
    return list(eigh(matrix if call.settings["lower"] else matrix.T))


def _platform(call: Call) -> np.ndarray:
    options = call.settings["platforms"]
    return np.array(call.axes.index(next(k for k, names in enumerate(options) if names is None or "cpu" in names)))


_REDUCTIONS = {"sum": "add", "prod": "mul", "max": "max", "min": "min", "and": "and", "or": "or"}
ARRAYWISE: dict[str, Callable[..., Any]] = {
    **{f"reduce_{name}": partial(_reduction, operation) for name, operation in _REDUCTIONS.items()},
    **{f"cum{name}": partial(_running, _REDUCTIONS[name]) for name in ("sum", "prod", "max", "min")},
    **{
        name: lambda _, *arrays: list(arrays)
        for name in ("copy", "stop_gradient", "optimization_barrier", "name", "stage")
    },
    "argmax": partial(_extreme, lambda one, other: one > other),
    "argmin": partial(_extreme, lambda one, other: one < other),
    "dot_general": _dot,
    "eigh": _eigh,
    "reshape": _reshaped,
    "squeeze": _reshaped,
    "broadcast_in_dim": _broadcast,
    "transpose": lambda call, array: array.transpose(call.settings["permutation"]),
    "concatenate": lambda call, *arrays: np.concatenate(arrays, _short(call, call.settings["dimension"], call.shape)),
    "stack": lambda call, *arrays: np.stack(arrays, _short(call, call.settings["axis"], call.shape)),
    "unstack": _unstacked,
    "split": _split,
    "tile": _tiled,
    "pad": _padded,
    "iota": _iota,
    "empty": lambda call: np.full(call.axes.held(call.shape), call.axes.scope.constant(0, call.dtype)),
    "slice": _slice,
    "rev": _reversed,
    "dynamic_slice": _dynamic_slice,
    "dynamic_update_slice": _dynamic_update_slice,
    "gather": _gather,
    "scatter": partial(_scatter, False),
    "scatter-add": partial(_scatter, True),
    "dim_as_value": lambda call: np.array(call.axes.index(call.settings["dim"]).astype(call.dtype)),
    "platform_index": _platform,
}
