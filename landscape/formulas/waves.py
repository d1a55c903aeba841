"""The sinusoidal terms of a formula, found from its structure and never from its parameters' names."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from landscape.formulas.expression import SELECTIONS, Node, apply, number, on_host

Values = Mapping[str, Any]
ZERO = number(0)


@dataclass(frozen=True)
class Wave:
    """A sine or cosine of `ω·x + φ`, and the free parameters that set it, where it has them."""

    call: Node
    frequency: str | None
    """The one parameter on which ω depends: a frequency, a period or the like."""
    phase: str | None
    """A parameter that shifts φ and does nothing else."""
    amplitude: str | None

    def angle(self, values: Values, x: Any = 0.0) -> Any:
        return on_host(self.call.arguments[0], {**values, "x": x})

    def omega(self, values: Values) -> Any:
        return _slope(self.call.arguments[0], "x", {**values, "x": 0.0})

    def frequency_for(self, omega: Any, values: Values) -> Any:
        """The value of the frequency parameter that gives this ω, if ω is linear in it or goes as its inverse."""
        assert self.frequency is not None
        at_one = self.omega({**values, self.frequency: 1.0})
        if degree(self.call.arguments[0], self.frequency) != 1:
            return at_one / omega
        at_zero = self.omega({**values, self.frequency: 0.0})
        return (omega - at_zero) / (at_one - at_zero)

    def phase_for(self, angle: Any, values: Values) -> Any:
        """The value of the phase parameter that gives this angle at x = 0."""
        assert self.phase is not None
        without = {**values, "x": 0.0, self.phase: 0.0}
        return (angle - self.angle(without)) / _slope(self.call.arguments[0], self.phase, without)

    def turned_into(self, bounds: tuple[float, float] | None, values: Values) -> Any:
        """The phase parameter, moved by whole turns to lie within its bounds if it can."""
        phase, turn = values[str(self.phase)], np.abs(self.turn(values))
        if bounds is None:
            return phase
        low, high = bounds
        return phase + turn * (np.ceil(np.maximum(low - phase, 0) / turn) - np.ceil(np.maximum(phase - high, 0) / turn))

    def turn(self, values: Values) -> Any:
        """The change of the phase parameter that adds 2π to the angle."""
        return self.phase_for(2 * np.pi, values) - self.phase_for(0.0, values)


def find_waves(tree: Node, fixed: Collection[str] = ()) -> list[Wave]:
    uses, waves = tree.names(), []
    for call in dict.fromkeys(tree.walk()):
        if call.operation not in ("sin", "cos") or degree(call.arguments[0], "x") != 1 or not is_plain(call):
            continue
        angle = call.arguments[0]
        free = [name for name in dict.fromkeys(angle.names()) if name != "x" and name not in fixed]
        in_omega = [name for name in free if name in _slope_names(angle)]
        phases = [name for name in free if name not in in_omega and uses.count(name) == 1 == degree(angle, name)]
        products = [factors for term in _operands(tree, _SUM) if call in (factors := list(_operands(term, _PRODUCT)))]
        amplitudes = _lone_names([factor for factors in products for factor in factors], uses, fixed)
        frequency = in_omega[0] if len(in_omega) == 1 else None
        waves.append(Wave(call, frequency, next(iter(phases), None), next(iter(amplitudes), None)))
    return waves


def waves_in(tree: Node | None, columns: Collection[str], fixed: Collection[str]) -> list[Wave]:
    """The sinusoids in x that no other column enters."""
    if tree is None or "x" not in columns:
        return []
    others = set(columns) - {"x"}
    return [wave for wave in find_waves(tree, {*others, *fixed}) if not others & set(wave.call.names())]


def jointly_linear(tree: Node | None, candidates: Iterable[str]) -> list[str]:
    """As many of the names as enter linearly all at once. Earlier ones are preferred."""
    chosen: list[str] = []
    for name in candidates:
        if tree and degree(tree, *chosen, name) == 1:
            chosen.append(name)
    return chosen


def find_offset(tree: Node, fixed: Collection[str] = ()) -> str | None:
    """The free parameter that is simply added to the rest of the formula."""
    return next(iter(_lone_names(list(_operands(tree, ("add",))), tree.names(), fixed)), None)


_SUM, _PRODUCT = ("add", "subtract", "negative"), ("multiply", "negative")
_OF_COMPLEX = ("real", "imag", "conj")


def _operands(node: Node, operations: tuple[str, ...]) -> Iterator[Node]:
    if node.operation not in operations:
        yield node
        return
    for argument in node.arguments:
        yield from _operands(argument, operations)


def _lone_names(nodes: list[Node], uses: list[str], fixed: Collection[str]) -> list[str]:
    names = [node.value for node in nodes if node.operation == "name"]
    return [name for name in names if name != "x" and name not in fixed and uses.count(name) == 1]


def degree(node: Node, *names: str) -> int:
    """0 if the node does not depend on the names, 1 if it does so linearly in all at once, and more otherwise."""
    if not node.arguments:
        return int(node.operation == "name" and node.value in names)
    degrees = [degree(argument, *names) for argument in node.arguments]
    if node.operation in (*_SUM, *_OF_COMPLEX):
        return max(degrees)
    if node.operation in SELECTIONS and not degrees[0]:
        return max(degrees)
    if node.operation == "multiply" or (node.operation == "divide" and not degrees[1]):
        return sum(degrees)
    return 2 if any(degrees) else 0


def is_plain(tree: Node) -> bool:
    """Whether it is real, and the same formula for every row."""
    return not any(node.operation in (*SELECTIONS, *_OF_COMPLEX) or node.is_complex for node in tree.walk())


def _slope_names(node: Node) -> set[str]:
    """The names on which a node's slope against x depends."""
    if "x" not in node.names():
        return set()
    found = {name for argument in node.arguments for name in _slope_names(argument)}
    if node.operation in ("multiply", "divide"):
        found |= {name for argument in node.arguments if "x" not in argument.names() for name in argument.names()}
    return found


def _slope(node: Node, name: str, values: Values) -> Any:
    """A difference of two values would lose digits to a large phase."""
    return on_host(linear_parts(node, name)[0], values)


@cache
def linear_parts(node: Node, name: str) -> tuple[Node, Node]:
    """For a node that is linear in `name`, its slope against it and what is left at zero."""
    if name not in node.names():
        return ZERO, node
    if node.operation == "name":
        return number(1), ZERO
    is_sum = node.operation in _SUM
    pairs = [linear_parts(item, name) if is_sum or name in item.names() else (item, item) for item in node.arguments]

    def joined(parts: tuple[Node, ...]) -> Node:
        if not is_sum and ZERO in parts[: 1 if node.operation == "divide" else 2]:
            return ZERO
        return parts[0] if is_sum and parts[1:] == (ZERO,) else apply(node.operation, *parts)

    slope, rest = map(joined, zip(*pairs, strict=True))
    return slope, rest
