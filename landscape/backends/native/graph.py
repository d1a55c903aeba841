"""A kernel as a graph of scalars.

Equal scalars are one node, and each belongs to the innermost loop on which it depends. So shared work is done once,
and work that a loop does not change is done before it. An array along the data's rows is a single scalar that depends
on the `row`, and is computed only inside the sums that use it.
"""

import operator
from collections.abc import Callable, Iterable, Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from landscape.backends.backend import Unsupported

BOOL, INDEX, ADDRESS = np.dtype(bool), np.dtype(np.int32), np.dtype(np.int64)
TESTS = ("lt", "le", "eq", "ne")
_MAX_SCALARS = 60_000  # beyond which XLA's loops compile sooner
_MODEST = (1e-8, 16)  # from the inverse of any number of rows, to the factors that derivatives of powers bring
_numbers = count()


class Scope:
    """A kernel, or a loop's body within it. One that is made later lies further in."""

    def __init__(self, outer: Scope | None = None) -> None:
        self.root: Scope = outer.root if outer else self
        self.depth, self.known, self.size = next(_numbers), dict[Any, Scalar](), 0
        self.row: Scalar = outer.row if outer else Scalar("row", INDEX, self, per_row=True)

    def constant(self, value: Any, dtype: np.dtype, operation: str = "constant") -> Scalar:
        value = dtype.type(value)
        if (key := (operation, dtype, value.tobytes())) not in self.root.known:
            self.root.known[key] = Scalar(operation, dtype, self.root, (), value)
        return self.root.known[key]

    def nothing(self, dtype: np.dtype) -> Scalar:
        """A zero of a mask or of a derivative's structure. Its product with anything is dropped."""
        return self.constant(0, dtype, "nothing")


def _operator(operation: str, swapped: bool = False) -> Callable[[Scalar, Any], Scalar]:
    def method(self: Scalar, other: Any) -> Scalar:
        if isinstance(other, np.ndarray):
            return NotImplemented
        return apply(operation, self.like(other), self) if swapped else apply(operation, self, self.like(other))

    return method


class Scalar:
    def __init__(
        self,
        operation: str,
        dtype: np.dtype,
        scope: Scope,
        arguments: tuple[Scalar, ...] = (),
        value: Any = None,
        per_run: bool = False,
        per_row: bool = False,
    ) -> None:
        self.operation, self.dtype, self.scope, self.arguments, self.value = operation, dtype, scope, arguments, value
        self.number, self.is_constant, passes = next(_numbers), operation in ("constant", "nothing"), 0
        for argument in arguments:
            per_run, per_row = per_run or argument.per_run, per_row or argument.per_row
            if argument.scope is scope and argument.passes > passes:
                passes = argument.passes
        self.per_run: bool = per_run
        self.per_row: bool = per_row and operation != "reduce"
        self.passes: int = passes + (operation == "reduce")
        """Over the rows, that must be made within its scope before it is known."""
        scope.root.size += 1
        if scope.root.size > _MAX_SCALARS:
            raise Unsupported("so many operations")

    def like(self, other: Any) -> Scalar:
        return other if isinstance(other, Scalar) else self.scope.constant(other, self.dtype)

    __add__, __radd__, __sub__, __rsub__ = (_operator(name, side) for name in ("add", "sub") for side in (False, True))
    __mul__, __rmul__ = _operator("mul"), _operator("mul", swapped=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", swapped=True)
    __lt__, __gt__, __le__, __ge__ = (_operator(name, side) for name in ("lt", "le") for side in (False, True))
    __and__, __or__, __xor__, __lshift__, __rshift__ = map(_operator, ("and", "or", "xor", "shl", "lshr"))
    eq, ne, max, min = map(_operator, ("eq", "ne", "max", "min"))

    def __neg__(self) -> Scalar:
        return apply("neg", self)

    def __abs__(self) -> Scalar:
        return apply("abs", self)

    def __invert__(self) -> Scalar:
        return self ^ ~self.dtype.type(0)

    def astype(self, dtype: DTypeLike) -> Scalar:
        """A float must be within the range of the integer that it becomes."""
        if (dtype := np.dtype(dtype)) == self.dtype:
            return self
        return self.ne(0) if dtype == BOOL else apply("convert", self, value=dtype)

    def view(self, dtype: DTypeLike) -> Scalar:
        return apply("bitcast", self, value=np.dtype(dtype))


def where(holds: Scalar, then: Any, otherwise: Any) -> Scalar:
    model = then if isinstance(then, Scalar) else otherwise
    return apply("select", holds, model.like(then), model.like(otherwise))


_FOLDS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "abs", "lt", "le", "eq", "ne", "xor")},
    **{"and": operator.and_, "or": operator.or_, "max": np.maximum, "min": np.minimum, "sqrt": np.sqrt},
    "rem": np.fmod,
    "div": lambda top, bottom: top / bottom if top.dtype.kind == "f" else (top - np.fmod(top, bottom)) // bottom,
}
_COMMUTING = ("add", "mul", "and", "or", "xor", "eq", "ne")


def apply(operation: str, *arguments: Scalar, value: Any = None) -> Scalar:
    """The node for an operation. A `value` that is a dtype is that of its result."""
    if operation in _COMMUTING and arguments[0].number > arguments[1].number:
        arguments = arguments[::-1]
    scope, constants = arguments[0].scope, 0
    for argument in arguments:
        scope = argument.scope if argument.scope.depth > scope.depth else scope
        constants += argument.is_constant
    if (found := scope.known.get(key := (operation, value, arguments))) is None:
        dtype = value if isinstance(value, np.dtype) else BOOL if operation in TESTS else arguments[-1].dtype
        found = scope.known[key] = (
            (_folded(operation, arguments, dtype) if constants == len(arguments) else None)
            or _simplified(operation, *arguments)
            or Scalar(operation, dtype, scope, arguments, value)
        )
    return found


def _folded(operation: str, arguments: Sequence[Scalar], dtype: np.dtype) -> Scalar | None:
    first = arguments[0]
    if operation == "convert":
        is_mask = first.dtype == BOOL or first.operation == "nothing"
        is_nothing = is_mask and dtype.kind == "f" and not first.value
        return first.scope.nothing(dtype) if is_nothing else first.scope.constant(first.value.astype(dtype), dtype)
    if operation not in _FOLDS or (dtype.kind == "f" and _simplified(operation, *arguments)):
        return None
    return first.scope.constant(_FOLDS[operation](*(argument.value for argument in arguments)), dtype)


def _simplified(operation: str, first: Scalar, *others: Scalar) -> Scalar | None:
    if operation == "select":
        then, otherwise = others
        if first.is_constant or then is otherwise:
            return then if first.value else otherwise
        if then.is_constant and otherwise.is_constant and "nothing" in (then.operation, otherwise.operation):
            return None if then.value or otherwise.value else first.scope.nothing(then.dtype)
    if first.operation == "nothing" and operation in ("mul", "div", "neg"):
        return first
    if operation == "sub" and first.operation == "nothing":
        return -others[0]
    if len(others) != 1:
        return None
    for one, other in ((first, others[0]), (others[0], first))[: 1 + (operation in _COMMUTING)]:
        if other.is_constant:
            if operation == "mul" and other.operation == "nothing":
                return other
            if (
                operation in ("add", "sub")
                and other.value == 0
                and (other.operation == "nothing" or not one.is_constant)
            ):
                return one
            if operation in ("mul", "div") and other.value == 1:
                return one
            if operation in ("and", "or") and other.dtype == BOOL:
                return one if other.value == (operation == "and") else other
    return None


def quotient(top: Scalar, bottom: Scalar) -> Scalar:
    """Division is slow, so along the rows all but a model's own quotients of two columns share one reciprocal."""
    is_first = ("divided by", bottom) not in bottom.scope.known
    bottom.scope.known["divided by", bottom] = bottom
    if top.per_row == bottom.per_row and (is_first or not top.per_row):
        return top / bottom
    # Fused into a sum, x·(1/x) could exceed 1.
    if is_first:
        return apply("mul", top, 1 / bottom, value="rounded")
    return bottom.scope.known.get(("div", None, (top, bottom))) or product(top, 1 / bottom)


def _is_modest(node: Scalar) -> bool:
    """A small constant, or one made from the number of rows. Moving it through a product overflows nothing."""
    if node.is_constant:
        return bool(_MODEST[0] <= abs(node.value) <= _MODEST[1])
    is_arithmetic = node.operation in ("mul", "div", "convert") and not (node.per_run or node.per_row)
    return node.operation == "slot" or (is_arithmetic and all(map(_is_modest, node.arguments)))


def _factored(node: Scalar) -> tuple[Scalar, Scalar]:
    """A modest factor, and the rest."""
    if node.operation == "mul" and node.value is None and node.per_row:
        for factor, rest in (node.arguments, node.arguments[::-1]):
            if _is_modest(factor):
                return factor, rest
    return (node, node.like(1)) if _is_modest(node) else (node.like(1), node)


def product(one: Scalar, other: Scalar) -> Scalar:
    """Along the rows, modest factors are kept outermost, from where they can leave a sum."""
    if one.dtype.kind != "f" or not (one.per_row or other.per_row):
        return one * other
    (first, left), (second, right) = map(_factored, sorted((one, other), key=operator.attrgetter("per_row")))
    if not _is_modest(factor := first * second):
        return one * other
    return factor * (left * right) if left.per_row else factor * left * right


def reduce_rows(operation: str, term: Scalar, rows: Scalar, neutral: Scalar) -> Scalar:
    """The sum, or another reduction, of a term over so many rows."""
    if operation != "add" or term.dtype.kind != "f":
        return apply("reduce", rows, neutral, term, value=operation)
    factor, rest = _factored(term)
    return term if term.operation == "nothing" else factor * apply("reduce", rows, neutral, rest, value=operation)


def reachable(roots: Iterable[Scalar], is_wanted: Callable[[Scalar], Any]) -> tuple[list[Scalar], list[Scalar]]:
    """The wanted nodes that lead to the roots, each after its arguments, and the unwanted ones on which they rest."""
    waiting, seen, wanted, others = list(roots), set[Scalar](), [], []
    while waiting:
        if (node := waiting.pop()) not in seen:
            seen.add(node)
            if is_wanted(node):
                wanted.append(node)
                waiting += node.arguments
            else:
                others.append(node)
    return sorted(wanted, key=operator.attrgetter("number")), others


def at_row(node: Scalar, row: Scalar) -> Scalar:
    """What the node is at another row."""
    moved = {node.scope.row: row}
    for item in reachable([node], lambda item: item.per_row and item not in moved)[0]:
        moved[item] = apply(item.operation, *(moved.get(part, part) for part in item.arguments), value=item.value)
    return moved.get(node, node)


class Loop(NamedTuple):
    """A run that has stopped keeps its carries while the others go on."""

    iteration: Scalar
    carries: list[Scalar]
    goes_on: Scalar
    updated: list[Scalar]


Body = Callable[[Scalar, list[Scalar]], tuple[Scalar, list[Scalar]]]


def loop(outer: Scope, initial: list[Scalar], body: Body) -> list[Scalar]:
    """The last carries. `body(iteration, carries)` says whether to go on from these, and gives the next."""
    scope = Scope(outer)
    iteration = Scalar("iteration", INDEX, scope)
    carries = [Scalar("carry", item.dtype, scope, per_run=True) for item in initial]
    goes_on, updated = body(iteration, carries)
    if any(item.per_row for item in (*initial, *updated)):
        raise Unsupported("a loop that carries a number for each row")
    read = (*initial, *reachable([goes_on, *updated], lambda item: item.scope is scope or item.per_row)[1])
    home = max((outer.root, *(item.scope for item in read)), key=operator.attrgetter("depth"))
    node = Scalar("loop", BOOL, home, read, Loop(iteration, carries, goes_on, updated), per_run=True)
    return [Scalar("result", carry.dtype, home, (node,), carry) for carry in carries]


def costly(node: Scalar) -> Scalar:
    """The same number, which is worth keeping from one pass over the rows to the next."""
    return apply("costly", node) if node.per_row else node


def held_in(iteration: Scalar, node: Scalar) -> Scalar:
    """The same number, but what is computed from it stays within that iteration's loop."""
    return node if node.is_constant else apply("hold", iteration, node)
