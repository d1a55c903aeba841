"""Models given as JAX functions. One that is only a formula is read into a tree, and is then treated as one."""

import inspect
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

from landscape.errors import InputError, brief
from landscape.formulas.expression import PART, Node, apply, name, number
from landscape.problems.capture import Captured
from landscape.problems.layout import Layout
from landscape.problems.programs import shape_in

_SAME_NAME = ("sin", "cos", "tan", "sinh", "cosh", "tanh", "exp", "expm1", "log", "log1p", "sqrt", "abs", "erf")
_PRIMITIVES = {text: text for text in _SAME_NAME} | {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "div": "divide",
    "neg": "negative",
    "pow": "power",
    "atan": "arctan",
    "logistic": "sigmoid",
}
_MAX_NODES = 300


def adapt(function: Callable[..., Any], start: Mapping[str, Any]) -> tuple[Callable[[Any, Any], Any], dict[str, Any]]:
    """The function as `model(params, x)`, whichever way it takes its arguments, and its parameters' starts."""
    given = {text: np.asarray(value, float) for text, value in start.items()}
    arguments = inspect.signature(function).parameters
    named = [text for text, item in arguments.items() if item.kind not in (item.VAR_POSITIONAL, item.VAR_KEYWORD)]
    required = [text for text in named if arguments[text].default is inspect.Parameter.empty]
    if len(required) == 2 and given and not set(given) & set(named):
        x_first = required[0] in ("x", "t") or required[1] in ("params", "p", "theta")
        return partial(_with_x_first, function) if x_first else function, given
    if not given and {"params", "theta"} & set(required):
        raise InputError("A model that takes a dict of parameters needs start={name: value, ...} to name them.")
    takes_any = any(item.kind is item.VAR_KEYWORD for item in arguments.values())
    optional = [text for text in given if text not in required and (takes_any or text in named)]
    names = sorted(required[1:] + optional, key=[*named, *optional].index)
    # JAX would sort a plain dict, and `curve_fit` keeps the signature's order.
    return partial(_with_keywords, function), OrderedDict((text, given.get(text, 1.0)) for text in names)


def _with_x_first(function: Callable[..., Any], params: Any, x: Any) -> Any:
    return function(x, params)


def _with_keywords(function: Callable[..., Any], params: Any, x: Any) -> Any:
    return function(x, **params)


def _one_part(function: Callable[..., Any], params: Any, columns: Mapping[str, Any]) -> Any:
    values = function(params, columns["x"])
    return jnp.where(columns[PART] != 0, values.imag, values.real)


def check_both_complex(model_is: bool, data_is: bool) -> None:
    if data_is and not model_is:
        raise InputError(
            "y has complex values, and the model is real. Fit its real part or its modulus, or use 1j in the model."
        )
    if model_is and not data_is:
        raise InputError(
            "The model is complex, and y is real. Take abs, real, imag or angle of the model, or give y as complex."
        )


def captured_model(function: Callable[[Any, Any], Any], params: Mapping[str, Any], inputs: Any) -> Captured:
    """One that gives a real number for each row. Complex data has further `inputs` beside x."""
    model = Captured(function, params, x := inputs["x"] if isinstance(inputs, Mapping) else inputs)
    try:
        output = shape_in(float, model, params, x)
    except Exception as error:
        raise InputError(
            f"JAX cannot trace the model ({brief(error)}). Write it with jax.numpy, as f(params, x) or f(x, a, b, ...)."
        ) from error
    if getattr(output, "shape", None) not in ((), x.shape[:1]):
        raise InputError(f"The model must return one number for each of the {len(x)} points, and returned {output}.")
    check_both_complex(output.dtype.kind == "c", x is not inputs)
    return model if x is inputs else Captured(partial(_one_part, function), params, inputs)


def as_tree(model: Captured, params: Mapping[str, Any], x: Any) -> Node | None:
    """The function as an expression tree, or None if it does anything that a formula cannot."""
    if isinstance(x, Mapping) or x.ndim > 1 or "x" in params:
        return None
    with jax.enable_x64(True):
        traced = jax.make_jaxpr(model)(params, x)
    return _read(traced, [*map(name, Layout.of(params).paths), name("x")])


def _read(jaxpr: core.Jaxpr, inputs: Sequence[Node]) -> Node | None:
    if any(np.ndim(constant) for constant in jaxpr.consts) or len(jaxpr.outvars) != 1:
        return None
    known = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*map(number, jaxpr.consts), *inputs], strict=True))

    def tree_of(variable: Any) -> Node | None:
        if isinstance(variable, core.Literal):
            return None if np.ndim(variable.val) else number(variable.val)
        return known[variable]

    for equation in jaxpr.eqns:
        arguments = [tree for tree in map(tree_of, equation.invars) if tree is not None]
        tree = _translate(equation, arguments) if len(arguments) == len(equation.invars) else None
        # A tree repeats what the function computes once and reuses, so it could grow without bound.
        if tree is None or len(list(tree.walk())) > _MAX_NODES:
            return None
        known[equation.outvars[0]] = tree
    return tree_of(jaxpr.outvars[0])


def _translate(equation: core.JaxprEqn, arguments: list[Node]) -> Node | None:
    primitive = equation.primitive.name
    if any(getattr(variable.aval, "dtype", None) != np.float64 for variable in equation.outvars):
        return None
    if primitive in _PRIMITIVES:
        return apply(_PRIMITIVES[primitive], *arguments)
    if primitive in ("integer_pow", "square"):
        return apply("power", arguments[0], number(equation.params.get("y", 2)))
    if primitive == "convert_element_type":
        return arguments[0]
    return _read(equation.params["jaxpr"], arguments) if primitive == "jit" else None
