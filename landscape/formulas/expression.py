"""Formulas as trees. A tree is hashable, so equal formulas share compiled code."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy

from landscape.formulas import special
from landscape.formulas.complex_pairs import ON_PAIRS, TO_REAL, Pair, lifted

_MAX_CHAINED = 8  # groups


@dataclass(frozen=True)
class Node:
    """An operation on its arguments. The operations `number` and `name` are leaves, and hold a `value`."""

    operation: str
    arguments: tuple[Node, ...] = ()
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

    @cached_property
    def size(self) -> int:
        return 1 + sum(argument.size for argument in self.arguments)

    @cached_property
    def depth(self) -> int:
        return 1 + max((argument.depth for argument in self.arguments), default=0)

    @cached_property
    def is_complex(self) -> bool:
        passes_on = self.operation not in TO_REAL and any(argument.is_complex for argument in self.arguments)
        return passes_on or isinstance(self.value, complex)

    def walk(self) -> Iterator[Node]:
        yield self
        for argument in self.arguments:
            yield from argument.walk()

    def names(self) -> list[str]:
        """Every use of a name, from left to right."""
        return [node.value for node in self.walk() if node.operation == "name"]

    def replace(self, old: Node, new: Node) -> Node:
        if self == old:
            return new
        return Node(self.operation, tuple(argument.replace(old, new) for argument in self.arguments), self.value)


def number(value: complex) -> Node:
    value = complex(value)
    return Node("number", value=value if value.imag else value.real)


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


def _looked_up(group: jax.Array, *members: Any) -> jax.Array:
    """A long chain of choices would take minutes to compile, with its second derivatives."""
    if len(members) <= _MAX_CHAINED or any(map(jnp.ndim, members)):
        return _picked(jnp.where, group, *members)
    return jnp.stack(members).at[group.astype(jnp.int32)].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _picked(where: Callable[..., Any], group: Any, *members: Any) -> Any:
    return reduce(lambda others, k: where(group == k, members[k], others), range(1, len(members)), members[0])


class Operation(NamedTuple):
    arity: int
    host: Callable[..., Any]
    traced: Callable[..., Any]


def _from_numpy(arity: int, names: str) -> dict[str, Operation]:
    return {text: Operation(arity, getattr(np, text), getattr(jnp, text)) for text in names.split()}


def _in_both(arity: int, function: Callable[..., Any]) -> Operation:
    """From a function whose first argument is NumPy's `where`, or JAX's."""
    return Operation(arity, partial(function, np.where), partial(function, jnp.where))


FUNCTIONS = {
    **_from_numpy(1, "sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh sinc"),
    **_from_numpy(1, "exp expm1 log log2 log10 log1p abs sign"),
    **_from_numpy(2, "arctan2 hypot minimum maximum"),
    "sqrt": Operation(1, np.sqrt, lambda value: _safe_at_zero(jnp.sqrt, value)),
    # SciPy loads a part when it is first used.
    "erf": Operation(1, lambda value: scipy.special.erf(value), jax.lax.erf),
    "erfc": Operation(1, lambda value: scipy.special.erfc(value), jax.lax.erfc),
    "sigmoid": Operation(1, lambda value: scipy.special.expit(value), jax.nn.sigmoid),
    "gamma": Operation(1, lambda value: scipy.special.gamma(value), special.gamma),
    "voigt": Operation(3, lambda x, *widths: scipy.special.voigt_profile(x, *map(np.abs, widths)), special.voigt),
    "power": Operation(2, np.power, _power),
    "where": _in_both(3, lambda where, holds, one, other: where(holds != 0, one, other)),
    "real": Operation(1, np.real, lambda value: value),
    "conj": Operation(1, np.conj, lambda value: value),
    "imag": Operation(1, np.imag, jnp.zeros_like),
    "angle": Operation(1, np.angle, lambda value: jnp.where(value < 0, np.pi, 0.0)),
}
TESTS = {
    "is_positive": _in_both(1, lambda where, value: where(value > 0, 1.0, 0.0)),
    "is_not_negative": _in_both(1, lambda where, value: where(value >= 0, 1.0, 0.0)),
    "is_zero": _in_both(1, lambda where, value: where(value == 0, 1.0, 0.0)),
}
OPERATIONS = FUNCTIONS | TESTS | _from_numpy(2, "add subtract multiply divide") | _from_numpy(1, "negative")
OPERATIONS["pick"] = Operation(2, partial(_picked, np.where), _looked_up)
OPERATIONS["component"] = _in_both(2, lambda where, is_imaginary, z: where(is_imaginary != 0, z.imag, z.real))
SELECTIONS = ("where", "pick", "component")
"""Their first argument says, for each row, which of the others or which part to take."""

CENTRED_X = "x - centre"
COLUMNS = ("x", CENTRED_X)
PART = "[]"
"""Complex data has each row twice. This column is 0 for the real part, and 1 for the imaginary one."""


def label_column(column: str) -> str:
    """The name under which the data holds the number of each row's group."""
    return f"[{column}]"


def column_of(key: str) -> str:
    return key[1:-1] if is_label(key) else key


def is_label(key: str) -> bool:
    return key.startswith("[")


def _on_either(text: str, on_reals: Callable[..., Any], *arguments: Any) -> Any:
    is_complex = any(isinstance(item, Pair | complex) for item in arguments)
    return ON_PAIRS[text](*map(lifted, arguments)) if is_complex else on_reals(*arguments)


_HOST = {text: operation.host for text, operation in OPERATIONS.items()}
_TRACED = {text: partial(_on_either, text, operation.traced) for text, operation in OPERATIONS.items()}
_CHOICES = ("minimum", "maximum")
_GUARDED = _TRACED | {
    text: partial(_on_either, text, partial(_guarded, operation.traced))
    for text, operation in OPERATIONS.items()
    if text not in (*_CHOICES, *SELECTIONS, *TESTS)
}
# Each is finite, and has no slope, where all its arguments have this size.
_CUSPS = {"hypot": 0, "arctan2": 0, "arcsin": 1, "arccos": 1, "arccosh": 1}


def _evaluate(node: Node, values: Mapping[str, Any], functions: Mapping[str, Callable[..., Any]]) -> Any:
    if node.operation == "number":
        return node.value
    if node.operation == "name":
        return values[node.value]
    if node.operation == "where" and functions in (_TRACED, _GUARDED):
        holds, (one, other) = _evaluate(node.arguments[0], values, functions), node.arguments[1:]
        one_way = _evaluate(one, _moving_only(holds != 0, one, values), functions)
        return functions["where"](holds, one_way, _evaluate(other, _moving_only(holds == 0, other, values), functions))
    return functions[node.operation](*(_evaluate(argument, values, functions) for argument in node.arguments))


def _moving_only(rows: Any, branch: Node, values: Mapping[str, Any]) -> dict[str, Any]:
    """Or a NaN in the branch that is not taken, as of `sqrt(x - c)` below c, would reach the gradient."""
    return {key: jnp.where(rows, values[key], jax.lax.stop_gradient(values[key])) for key in branch.names()}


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
        return node.operation in ("abs", "sign", "hypot", "sqrt", "voigt", "angle", *_CHOICES, *TESTS)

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
