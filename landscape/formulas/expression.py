"""Formulas as trees. A tree is hashable, so equal formulas share compiled code."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy


@dataclass(frozen=True)
class Node:
    """An operation on its arguments. The operations `number` and `name` are leaves, and hold a `value`."""

    operation: str
    arguments: tuple["Node", ...] = ()
    value: Any = None

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process hashes text differently."""
        return Node, (self.operation, self.arguments, self.value)

    @cached_property
    def _hash(self) -> int:
        """Remembered, since each call of a kernel looks it up by its formula."""
        return hash((self.operation, self.arguments, self.value))

    def walk(self) -> Iterator["Node"]:
        yield self
        for argument in self.arguments:
            yield from argument.walk()

    def names(self) -> list[str]:
        """Every use of a name, from left to right."""
        return [node.value for node in self.walk() if node.operation == "name"]

    def replace(self, old: "Node", new: "Node") -> "Node":
        if self == old:
            return new
        return Node(self.operation, tuple(argument.replace(old, new) for argument in self.arguments), self.value)


def number(value: float) -> Node:
    return Node("number", value=float(value))


def name(text: str) -> Node:
    return Node("name", value=text)


def apply(operation: str, *arguments: Node) -> Node:
    """A node for the operation or, where all its arguments are numbers, for its value."""
    node = Node(operation, arguments)
    return node if node.names() else number(on_host(node, {}))


def _power(base: jax.Array, exponent: jax.Array | float) -> jax.Array:
    if isinstance(exponent, float) and exponent.is_integer() and abs(exponent) <= 64:
        return base ** int(exponent)
    return _safe_at_zero(lambda value: value**exponent, base)


def _safe_at_zero(function: Callable[[jax.Array], jax.Array], base: jax.Array) -> jax.Array:
    """A root's slope is infinite at 0, which would make one point at x = 0 turn `(x/k)**n`'s gradient into NaN."""
    zero = base == 0
    return jnp.where(zero, jax.lax.stop_gradient(function(jnp.zeros_like(base))), function(jnp.where(zero, 1, base)))


def _guarded(function: Callable[..., jax.Array], *arguments: Any) -> jax.Array:
    """Constant wherever it, its slope or an argument is not finite. The chain rule would give 0·∞ there."""
    moving = [place for place, item in enumerate(arguments) if not isinstance(item, float)]

    def of(*values: jax.Array) -> jax.Array:
        given = dict(zip(moving, values, strict=True))
        return function(*(given.get(place, item) for place, item in enumerate(arguments)))

    values = jnp.broadcast_arrays(*(arguments[place] for place in moving))
    still = list(map(jax.lax.stop_gradient, values))
    value, slope = jax.jvp(of, still, list(map(jnp.ones_like, still)))
    is_odd = ~jnp.isfinite(value + sum(still)) | ~jnp.isfinite(slope) & ~jnp.isnan(value)
    return jnp.where(is_odd, value, of(*(jnp.where(is_odd, 0.5, item) for item in values)))


class Operation(NamedTuple):
    arity: int
    host: Callable[..., Any]
    traced: Callable[..., Any]


def _from_numpy(arity: int, names: str) -> dict[str, Operation]:
    return {text: Operation(arity, getattr(np, text), getattr(jnp, text)) for text in names.split()}


FUNCTIONS = {
    **_from_numpy(1, "sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh sinc"),
    **_from_numpy(1, "exp expm1 log log2 log10 log1p abs sign"),
    **_from_numpy(2, "arctan2 hypot minimum maximum"),
    "sqrt": Operation(1, np.sqrt, lambda value: _safe_at_zero(jnp.sqrt, value)),
    # SciPy loads a part when it is first used.
    "erf": Operation(1, lambda value: scipy.special.erf(value), jax.lax.erf),
    "erfc": Operation(1, lambda value: scipy.special.erfc(value), jax.lax.erfc),
    "sigmoid": Operation(1, lambda value: scipy.special.expit(value), jax.nn.sigmoid),
    "power": Operation(2, np.power, _power),
}
OPERATIONS = FUNCTIONS | _from_numpy(2, "add subtract multiply divide") | _from_numpy(1, "negative")

CENTRED_X = "x - centre"
COLUMNS = ("x", CENTRED_X)

_HOST = {text: operation.host for text, operation in OPERATIONS.items()}
_TRACED = {text: operation.traced for text, operation in OPERATIONS.items()}
_CHOICES = ("minimum", "maximum")
_GUARDED = {text: function if text in _CHOICES else partial(_guarded, function) for text, function in _TRACED.items()}
# Each is finite, and has no slope, where all its arguments have this size.
_CUSPS = {"hypot": 0, "arctan2": 0, "arcsin": 1, "arccos": 1, "arccosh": 1}


def _evaluate(node: Node, values: Mapping[str, Any], functions: Mapping[str, Callable[..., Any]]) -> Any:
    if node.operation == "number":
        return node.value
    if node.operation == "name":
        return values[node.value]
    return functions[node.operation](*(_evaluate(argument, values, functions) for argument in node.arguments))


def on_host(node: Node, values: Mapping[str, Any]) -> Any:
    """The tree's value in NumPy, with nothing compiled."""
    with np.errstate(all="ignore"):
        return _evaluate(node, values, _HOST)


def has_singular_rows(tree: Node, values: Mapping[str, Any]) -> bool:
    """Whether, at some row where the formula is finite, a part of it is infinite or has no slope."""
    odd: Any = False

    def noting(text: str, *arguments: Any) -> Any:
        nonlocal odd
        value = _HOST[text](*arguments)
        odd = odd | np.isinf(value) & (text != "exp")  # overflow is the parameters' doing, and not the data's
        if text in _CUSPS:
            odd = odd | (sum(map(np.abs, arguments)) == _CUSPS[text])
        return np.where(np.isinf(value) & (text == "exp") & np.isfinite(arguments[0]), 1.0, value)

    with np.errstate(all="ignore"):
        whole = _evaluate(tree, values, {text: partial(noting, text) for text in _HOST})
    return bool((odd & np.isfinite(whole)).any())


def has_kinks(tree: Node) -> bool:
    """Whether the formula's slope can jump as a parameter changes."""

    def is_kinked(node: Node) -> bool:
        if node.operation == "power":
            return node.arguments[1].operation == "number" and not node.arguments[1].value.is_integer()
        return node.operation in ("abs", "sign", "hypot", "sqrt", *_CHOICES)

    return any(is_kinked(node) and set(node.names()) - set(COLUMNS) for node in tree.walk())


def traced(node: Node, values: Mapping[str, Any]) -> jax.Array:
    """The tree's value in JAX."""
    return _evaluate(node, values, _TRACED)


@dataclass(frozen=True)
class Formula:
    """A tree as a JAX model. `x` is one array, or several by name."""

    tree: Node
    guarded: bool = False
    """Whether the data has a row at which a part of the formula is infinite, though the whole is not."""

    def __call__(self, params: Mapping[str, jax.Array], x: Any) -> jax.Array:
        columns = x if isinstance(x, Mapping) else {"x": x}
        functions = _GUARDED if self.guarded else _TRACED
        return _evaluate(self.tree, {**params, **columns}, functions)
