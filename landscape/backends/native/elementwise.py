"""JAX's primitives that act on each number alone, as functions of scalars."""

import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from jax import lax

from landscape.backends.backend import Unsupported
from landscape.backends.native import elementary
from landscape.backends.native.elementary import from_libm, with_sign_of
from landscape.backends.native.graph import BOOL, Scalar, apply, product, quotient, where


def _sign(x: Scalar) -> Scalar:
    return where(x > 0, 1, x if x.dtype.kind == "u" else where(x < 0, -1, x))


def _divided(operation: str, top: Scalar, bottom: Scalar) -> Scalar:
    """The processor would trap on the whole numbers that have no quotient, and XLA gives each a value."""
    if top.dtype.kind == "f":
        return quotient(top, bottom) if operation == "div" else from_libm("fmod", top, bottom)
    all_ones = ~top.like(0)
    overflows = top.eq(np.iinfo(top.dtype).min) & bottom.eq(all_ones)
    found = apply(operation, top, where(bottom.eq(0) | overflows & (top.dtype.kind == "i"), 1, bottom))
    return where(bottom.eq(0), all_ones if operation == "div" else top, found)


def _shifted(operation: str, x: Scalar, by: Scalar) -> Scalar:
    bits = 8 * x.dtype.itemsize
    beyond = apply(operation, x, x.like(bits - 1)) if operation == "ashr" else 0
    return where((by >= 0) & (by < bits), apply(operation, x, by), beyond)


def _integer_power(x: Scalar, y: int) -> Scalar:
    if y < 2:
        return x if y == 1 else x.like(1) if y == 0 else _integer_power(1 / x, -y)
    root = _integer_power(x, y // 2)
    return root * root * x if y % 2 else root * root


def _power(x: Scalar, y: Scalar) -> Scalar:
    return elementary.power(x, y.astype(x.dtype))


def _rounded(x: Scalar, rounding_method: Any) -> Scalar:
    if rounding_method == lax.RoundingMethod.TO_NEAREST_EVEN:
        return apply("roundeven", x)
    whole = apply("floor", abs(x))
    return with_sign_of(where(abs(x) - whole < 0.5, whole, whole + 1), x)


def _converted(x: Scalar, new_dtype: np.dtype) -> Scalar:
    if x.dtype.kind != "f" or new_dtype.kind not in "iu":
        return x.astype(new_dtype)
    low, high = np.iinfo(new_dtype).min, np.iinfo(new_dtype).max
    inside = where(x > low, x, where(x.eq(x), x.like(low), 0))
    return where(inside < float(high + 1), inside.astype(new_dtype), high)


def _reinterpreted(x: Scalar, new_dtype: np.dtype) -> Scalar:
    if x.dtype.itemsize != new_dtype.itemsize:
        raise Unsupported("bitcast_convert_type to another size")
    return x.view(new_dtype)


def choose(which: Scalar, *cases: Scalar) -> Scalar:
    """The case of that number, or else the last."""
    if which.is_constant:
        return cases[min(max(int(which.value), 0), len(cases) - 1)]
    if which.dtype == BOOL:
        return where(which, cases[-1], cases[0])
    chosen = cases[-1]
    for number, case in enumerate(cases[:-1]):
        chosen = where(which.eq(number), case, chosen)
    return chosen


_POLYNOMIALS = ("sin", "cos", "exp", "exp2", "expm1", "log", "log1p", "atan", "sinh", "cosh", "tanh")
_FROM_LIBM = ("asin", "acos", "atan2", "asinh", "acosh", "atanh", "erf", "erfc", "cbrt", "lgamma", "nextafter")
ELEMENTWISE: dict[str, Callable[..., Scalar]] = {
    **{name: partial(apply, name) for name in ("add", "sub", "max", "min", "and", "or", "xor")},
    **{name: partial(apply, name) for name in ("lt", "le", "eq", "ne", "sqrt", "floor", "ceil")},
    **{name: getattr(elementary, name) for name in _POLYNOMIALS},
    **{name: partial(from_libm, name) for name in _FROM_LIBM},
    **{name: partial(_divided, name) for name in ("div", "rem")},
    "add_any": operator.add,
    "mul": product,
    "neg": lambda x: 0 - x if x.dtype.kind != "f" else product(x, x.like(-1)) if x.per_row else -x,
    "abs": lambda x: abs(x) if x.dtype.kind == "f" else x.max(0 - x),
    "gt": operator.gt,
    "ge": operator.ge,
    "not": operator.invert,
    "shift_left": partial(_shifted, "shl"),
    "shift_right_logical": partial(_shifted, "lshr"),
    "shift_right_arithmetic": partial(_shifted, "ashr"),
    "sign": _sign,
    "square": lambda x: x * x,
    "polynomial": lambda x, *coefficients: reduce(lambda total, term: total * x + term, coefficients[::-1]),
    "rsqrt": lambda x: 1 / apply("sqrt", x),
    "tan": lambda x: elementary.sin(x) / elementary.cos(x),
    "log2": lambda x: elementary.log(x) * (1 / math.log(2)),
    "one_minus_square": lambda x: (1 - x) * (1 + x),
    "logistic": lambda x: 1 / (1 + elementary.exp(-x)),
    "is_finite": lambda x: abs(x) < np.inf,
    "clamp": lambda low, x, high: x.max(low).min(high),
    "select_n": choose,
    "pow": _power,
    "integer_pow": _integer_power,
    "round": _rounded,
    "convert_element_type": _converted,
    "bitcast_convert_type": _reinterpreted,
}
COSTLY = {*_POLYNOMIALS, *_FROM_LIBM, "pow", "tan", "logistic"}
SETTINGS = ("y", "rounding_method", "new_dtype")
"""The parameters of a primitive that these functions take."""
