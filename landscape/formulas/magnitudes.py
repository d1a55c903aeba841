"""How large a formula's parameters are likely to be, from its structure and the data's ranges alone.

The terms of a sum should be alike in size, the argument of `exp` or `sin` should be near 1, and the whole should be as
large as y. In logarithms these are linear equations. Their solution follows any change of the data's units.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from landscape.formulas.expression import TESTS, Node
from landscape.formulas.groups import first_members, tied
from landscape.formulas.structure import Structure
from landscape.formulas.waves import ZERO, degree

Form = dict[object, float]
"""A log-magnitude, as coefficients of unknown ones. The key 1 holds the constant."""

_SUMS = ("add", "subtract", "negative")
_ALIKE = ("add", "subtract", "minimum", "maximum", "hypot")
_ANY_ARGUMENT = ("log", "log2", "log10", "sign", "angle", *TESTS)
_WEAK = 1e-3  # the weight of an equation that only breaks ties


def offsets(model: Structure) -> dict[str, Node]:
    """Parameters that shift a sum which depends on the data, as the centre of a peak does, each with that sum."""
    tree, columns = model.tree and tied(model.tree), model.columns.keys()
    found: dict[str, Node] = {}
    for node in tree.walk() if tree else ():
        if node.operation in ("add", "subtract") and columns & set(node.names()):
            for term in _terms(node):
                if term.operation == "name" and term.value not in columns and degree(node, term.value) == 1:
                    found.setdefault(term.value, node)
    return found


def magnitudes(model: Structure) -> dict[str, float]:
    """The parameters of all groups are taken to be alike."""
    if model.tree is None:
        return {name: abs(value) or 1.0 for name, value in model.start.items()}
    tree, first = tied(model.tree), first_members(model.tree)
    system = _System(model, set(offsets(model).values()))
    system.equate(system.size_of(tree, shifted=False), {1: _log(np.sqrt(np.mean(model.targets[0] ** 2)))})
    unknowns = list(dict.fromkeys([*model.names, *(key for row in system.rows for key in row if key != 1)]))
    matrix = np.array([[row.get(key, 0.0) for key in unknowns] for row in system.rows])
    solved = np.linalg.lstsq(matrix, [-row.get(1, 0.0) for row in system.rows])[0]
    sizes = dict(zip(unknowns, np.clip(solved, -250, 250).tolist(), strict=True))
    return {name: 10 ** sizes[first.get(name, name)] for name in model.names}


def _terms(node: Node) -> Iterator[Node]:
    if node.operation not in _SUMS:
        yield node
    for argument in node.arguments if node.operation in _SUMS else ():
        yield from _terms(argument)


def _log(value: float) -> float:
    return float(np.log10(abs(value))) if value else 0.0


def _combined(first: Form, second: Form, factor: float) -> Form:
    return {key: first.get(key, 0.0) + factor * second.get(key, 0.0) for key in {**first, **second}}


@dataclass
class _System:
    model: Structure
    shifted_sums: set[Node]
    rows: list[Form] = field(default_factory=list)

    def equate(self, one: Form, other: Form) -> None:
        self.rows.append(_combined(one, other, -1))

    def size_of(self, node: Node, shifted: bool) -> Form:
        """Within a sum that has an offset, it is a column's spread that counts and not its distance from zero."""
        if node.operation == "number":
            return {1: _log(node.value)}
        if node.operation == "name":
            if (column := self.model.columns.get(node.value)) is not None:
                return {1: _log((shifted and np.std(column)) or np.sqrt(np.mean(column**2)))}
            return {1: _log(self.model.start[node.value])} if node.value in self.model.fixed else {node.value: 1.0}
        passes_on = node.operation in (*_SUMS, "multiply", "divide")
        first, *rest = (
            self.size_of(item, passes_on and (shifted or node in self.shifted_sums)) for item in node.arguments
        )
        match node.operation:
            case "multiply" | "divide":
                return _combined(first, rest[0], 1 if node.operation == "multiply" else -1)
            case "negative" | "abs" | "real" | "imag" | "conj":
                return first
            case "component":
                return rest[0]
            case "where":
                sized = [size for size, item in zip(rest, node.arguments[1:], strict=True) if item != ZERO] or rest
                self.equate(sized[0], sized[-1])
                return sized[0]
            case "voigt":
                for width in rest:
                    self.equate(first, width)
                return _combined({}, first, -1)
            case "sqrt":
                return _combined({}, first, 0.5)
            case "power" if node.arguments[1].operation == "number":
                return _combined({}, first, node.arguments[1].value)
            case "power":  # with an unknown exponent, only a base near 1 has a known size
                self.equate(rest[0], {})
                self.rows.append(_combined({}, first, _WEAK))
                return {node: 1.0} if set(first) == {1} else {}
            case "arctan2":
                self.equate(first, rest[0])
            case operation if operation in _ALIKE:
                self.equate(first, rest[0])
                return first
            case operation:
                self.rows.append(_combined({}, first, _WEAK if operation in _ANY_ARGUMENT else 1))
        return {}
